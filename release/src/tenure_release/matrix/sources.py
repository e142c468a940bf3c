"""Finds a project's tests, and takes them from its checkout if its sdist lacks them."""

import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from tenure_release.output.console import listed, progress
from tenure_release.settings.cibuildwheel import CONFIG_FILES, settings_text
from tenure_release.settings.matrix import MATRIX_FILE, has_matrix
from tenure_release.settings.project import Project
from tenure_release.system.git import tracked_files

TEST_NAMES = ("tests", "test", "testing")  # for a folder, an extra or a dependency group
PYTEST_FILES = ("pytest.toml", "pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
PACKAGE_FOLDERS = (".", "src", "lib", "python")

_PYTEST_TABLE = re.compile(rb"\[\s*(tool\s*[.:]\s*)?pytest\b")
_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py")


def find_tests(root: Path) -> list[str]:
    """Return the paths to give pytest: a top folder of tests, or else the packages that hold
    tests, or else the test files at the top."""
    groups = (
        [root / name for name in TEST_NAMES],
        [file.parent for each in PACKAGE_FOLDERS for file in (root / each).glob("*/__init__.py")],
        root.glob("*.py"),
    )
    for paths in groups:
        if found := sorted(each.relative_to(root).as_posix() for each in paths if _has_tests(each)):
            return found
    return []


def _has_tests(path: Path) -> bool:
    return any(_TEST_FILE.fullmatch(each.name) for each in (path, *path.rglob("*.py")))


def complete_from_checkout(
    project: Project, checkout: Path, variables: Mapping[str, str]
) -> tuple[str, ...]:
    """If the unpacked sdist lacks a file of the tests or of their settings, add every file that
    git tracks and the sdist lacks, and return their names. No file of the sdist is replaced."""
    if has_matrix(project) or not (checkout / ".git").exists():
        return ()
    absent = [
        name
        for name in tracked_files(checkout)
        if (checkout / name).is_file() and not (project.root / name).exists()
    ]
    wanted = set(_wanted_paths(project, checkout, variables))
    needed = [
        str(path)
        for path in map(PurePosixPath, absent)
        if path in wanted or not (path.name.startswith(".") or wanted.isdisjoint(path.parents))
    ]
    if not needed:
        return ()
    progress("matrix", f"the sdist lacks {listed(needed)}, so the tests come from the checkout")
    for name in absent:
        (project.root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(checkout / name, project.root / name)
    return tuple(absent)


def _wanted_paths(
    project: Project, checkout: Path, variables: Mapping[str, str]
) -> Iterator[PurePosixPath]:
    """Any word in the test settings may be a path, as in `pytest {project}/checks`."""
    settings = settings_text(checkout, project.policy.tests, variables)
    words = re.findall(r"[\w.][\w./-]*", re.sub(r"\{(project|package)\}", " ", settings))
    words = [each for each in words if each.replace("-", "_") != project.name.replace("-", "_")]
    names = (str(MATRIX_FILE), *CONFIG_FILES, "pytest.ini", "conftest.py", *find_tests(checkout))
    return (path for path in map(PurePosixPath, (*names, *words)) if path.parts)


def confine_pytest(folder: Path) -> None:
    """Give the folder empty pytest settings if it has none.

    pytest would otherwise look in the folders above it, and the tests' ids would change too. Those
    folders may be another project's, as when nox puts the temporary folder in a checkout.
    """
    names = (*PYTEST_FILES, ".pytest.toml", ".pytest.ini")
    files = [folder / name for name in names if (folder / name).is_file()]
    if not any("pytest" in file.name or _PYTEST_TABLE.search(file.read_bytes()) for file in files):
        (folder / "pytest.ini").touch()
