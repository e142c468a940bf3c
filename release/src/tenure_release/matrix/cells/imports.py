"""Makes sure that a cell's tests import the installed wheel, and not the source beside them."""

import re
from importlib.resources import files
from pathlib import Path

from tenure_release.archives.reading import open_wheel
from tenure_release.environments.venvs import Environment
from tenure_release.matrix.cells.suite import site_packages
from tenure_release.matrix.sources import PACKAGE_FOLDERS, TEST_NAMES

# A plain libNAME.so is a shared library, not a module.
_MODULE = re.compile(
    r"(?:[^/]+\.data/(?:pure|plat)lib/)?((?:\w+/)*(?!lib\w*\.so$)\w+)(?:\.[\w-]+)?\.(?:py|so|pyd)"
)


def copy_module(name: str, environment: Environment, new_name: str) -> None:
    source = files("tenure_release.matrix.cells.inside") / f"{name}.py"
    (site_packages(environment) / f"{new_name}.py").write_bytes(source.read_bytes())


def pin_to_wheel(wheel: Path, environment: Environment, source: Path) -> Path | None:
    """Return a file that will exist once the wheel has been imported, or None if a test may well
    use the wheel without importing it."""
    with open_wheel(wheel) as archive:
        members = archive.namelist()
    site, witness = site_packages(environment), environment.path / "imported"
    folders = {}
    for name in top_modules(members):
        path = Path(*name.split("."))
        folders[name] = str(site / path.parent)
        # Many wheels leave out the tests that the source keeps inside the package.
        for copy in (source / folder / path for folder in PACKAGE_FOLDERS):
            for tests in ("tests", "test", "conftest.py"):
                if (copy / tests).exists() and not (site / path / tests).exists():
                    folders[f"{name}.{tests.removesuffix('.py')}"] = str(copy)
    copy_module("wheel_only", environment, module := "_matrix_wheel_only")
    start = f"import {module}; {module}.install({folders!a}, {str(witness)!a})\n"
    (site / f"{module}.pth").write_text(start, encoding="ascii")
    has_program = any(".data/scripts/" in each for each in members)
    return witness if folders and not has_program else None


def top_modules(members: list[str]) -> set[str]:
    """Return a wheel's outermost modules and packages, inside any namespace package."""
    paths = {tuple(match[1].split("/")) for each in members if (match := _MODULE.fullmatch(each))}

    def outermost(path: tuple[str, ...]) -> tuple[str, ...]:
        packages = (path[:end] for end in range(1, len(path)))
        return next((each for each in packages if (*each, "__init__") in paths), path)

    return {".".join(outermost(path)) for path in paths if path[0] not in TEST_NAMES}
