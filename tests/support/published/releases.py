"""Downloads other projects' releases, once, into a folder of the running environment."""

import contextlib
import shutil
import subprocess
import sys
import tarfile
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).parents[3]
CACHE = Path(sys.prefix, "published")

_INSTALL = ("install", "--only-binary=:all:", "--no-compile")


def _pip(*arguments, python=sys.executable):
    command = [sys.executable, "-m", "pip", "--python", python, "--quiet", "--no-input"]
    subprocess.run([*command, "--disable-pip-version-check", *arguments], check=True)


@contextlib.contextmanager
def _filling(folder):
    """Start from nothing, and mark the folder as complete only at the end."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    yield
    (folder / ".complete").touch()


def _is_complete(folder):
    return (folder / ".complete").exists()


def wheel(package, version):
    """Return a folder for PYTHONPATH, with that release and what it needs."""
    folder = CACHE / "wheels" / f"{package}-{version}"
    if not _is_complete(folder):
        with _filling(folder):
            _pip(*_INSTALL, "--no-warn-conflicts", "--target", folder, f"{package}=={version}")
    return folder


def environment(package, version, tools):
    """Return the Python of an environment with that release, pytest, memray and the `tools`."""
    folder = CACHE / "environments" / "-".join([package, version, *tools])
    python = folder / "bin/python"
    if not _is_complete(folder):
        with _filling(folder):
            venv.create(folder, symlinks=True)
            pinned = ("--constraint", ROOT / "ci/constraints.txt", "pytest", "memray", "psutil")
            _pip(*_INSTALL, *pinned, *tools, f"{package}=={version}", python=python)
    return python


def suite(package, version, tests):
    """Return a folder with the sdist's `tests` and top-level files, but not its source."""
    folder = CACHE / "suites" / f"{package}-{version}"
    if not _is_complete(folder):
        with _filling(folder), tempfile.TemporaryDirectory() as work:
            options = ("--no-deps", "--no-binary", package, "--dest", work)
            _pip("download", *options, f"{package}=={version}")
            with tarfile.open(next(Path(work).iterdir())) as sdist:
                sdist.extractall(Path(work, "sdist"), filter="data")
            (top,) = Path(work, "sdist").iterdir()
            shutil.copytree(top / tests, folder / Path(tests).name)
            for file in filter(Path.is_file, top.iterdir()):
                shutil.copy(file, folder)
    # For a suite with no settings of its own, pytest searches upwards. It must not reach ours.
    (folder.parent / "pytest.ini").touch()
    return folder
