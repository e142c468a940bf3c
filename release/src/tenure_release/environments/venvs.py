"""Virtual environments and downloads. Only `_fetch` reaches a package index, through pip and the
caller's pip settings."""

import hashlib
import os
import re
import shutil
import sys
import sysconfig
import venv
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

from filelock import FileLock
from packaging.utils import canonicalize_name

from tenure_release.errors import BadInput
from tenure_release.output.console import progress
from tenure_release.system import process
from tenure_release.system.files import cache_folder, require_writable

_PYTHON = Path(sys.executable)
_WINDOWS = os.name == "nt"
_PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-input")

# Before Python 3.12, two threads that make the first call can see half-filled settings.
sysconfig.get_config_vars()


@dataclass(frozen=True)
class Environment:
    path: Path

    @classmethod
    def create(cls, path: Path, python: Path = _PYTHON) -> "Environment":
        """Create an empty environment. It needs no pip, since our own pip installs into it."""
        if python == _PYTHON:
            venv.create(path, symlinks=not _WINDOWS)
        else:
            process.run(
                [python, "-I", "-m", "venv", "--without-pip", path],
                to=f"make an environment with {python}",
                error=BadInput,
            )
        return cls(path)

    @property
    def bin(self) -> Path:
        return self.path / ("Scripts" if _WINDOWS else "bin")

    @property
    def python(self) -> Path:
        return self.bin / ("python.exe" if _WINDOWS else "python")

    @property
    def python_version(self) -> str:
        found = re.search(
            r"^version = (.*)", (self.path / "pyvenv.cfg").read_text("utf-8"), re.MULTILINE
        )
        return found[1] if found else ""

    def versions(self) -> dict[str, str]:
        pattern = "Lib/site-packages" if _WINDOWS else "lib/python*/site-packages"
        folders = [str(folder) for folder in self.path.glob(pattern)]
        return {canonicalize_name(each.name): each.version for each in distributions(path=folders)}

    def install(self, *arguments: str | Path, to: str) -> None:
        """Run `pip install` with none of the caller's pip settings, so that every file comes from
        where `arguments` say."""
        options = ("--no-compile", "--no-cache-dir", "--only-binary=:all:")
        process.run(
            [*_PIP, "--python", self.python, "install", *options, *arguments],
            to=to,
            env=process.plain_environment() | {"PIP_CONFIG_FILE": os.devnull},
        )


def cached_environment(
    name: str, requirements: Iterable[str], pins: Path | None, python: Path = _PYTHON
) -> Environment:
    def fill(folder: Path, wanted: list[str]) -> None:
        own = Environment.create(folder, python).python
        _fetch(name, ["--python", own, "install", "--no-user"], wanted, pins)

    return Environment(_cached(name, requirements, pins, fill, python))


def cached_packages(
    name: str, requirements: Iterable[str], python: Path, platforms: Sequence[str]
) -> Path:
    """Return a folder like site-packages, with just these packages, for other platform tags."""
    options = ["--no-deps", "--no-compile", "--no-user", *(f"--platform={p}" for p in platforms)]

    def fill(folder: Path, wanted: list[str]) -> None:
        _fetch(name, ["--python", python, "install", *options, "--target", folder], wanted, None)

    return _cached(name, requirements, None, fill, python, ("packages", *platforms))


def cached_downloads(
    name: str,
    requirements: Iterable[str],
    pins: Path | None,
    python: Path = _PYTHON,
    *,
    platforms: Sequence[str] = (),
    no_deps: bool = False,
) -> Path:
    """Return a folder of wheels that satisfy `requirements` on `python`, for pip's --find-links.

    The wheels are for this machine, unless `platforms` gives other platform tags.
    """
    more = ["--no-deps"] if no_deps else []
    options = [*(f"--platform={each}" for each in platforms), *more]

    def fill(folder: Path, wanted: list[str]) -> None:
        folder.mkdir()
        if wanted:
            _fetch(name, ["--python", python, "download", *options, "--dest", folder], wanted, pins)

    return _cached(name, requirements, pins, fill, python, ("downloads", *platforms, *more))


def _cached(
    name: str,
    requirements: Iterable[str],
    pins: Path | None,
    fill: Callable[[Path, list[str]], None],
    python: Path,
    kind: tuple[str, ...] = (),
) -> Path:
    wanted = sorted(set(requirements))
    parent = cache_folder() / "packages"
    # An environment holds absolute paths, to its Python and to itself.
    pinned = pins.read_bytes() if pins else b""
    identity: tuple[object, ...] = (wanted, pinned, sys.version, sys.base_prefix, parent)
    identity += kind if python == _PYTHON else (*kind, python.resolve())
    folder = parent / hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
    require_writable(parent, "Choose another folder for the cache with TENURE_RELEASE_CACHE.")
    parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "complete").exists():
            if wanted:
                progress("fetch", f"{name}: {', '.join(each.split(';')[0] for each in wanted)}")
            shutil.rmtree(folder, ignore_errors=True)
            fill(folder, wanted)
            (folder / "complete").touch()
    return folder


def _fetch(name: str, action: list[str | Path], wanted: list[str], pins: Path | None) -> None:
    options = ["--only-binary=:all:", *(["-c", str(pins)] if pins else [])]
    result = process.attempt([*_PIP, *action, *options, "--", *wanted])
    if not result.ok:
        raise BadInput(
            f"cannot download {name}\n{result.excerpt(r'^ERROR|total=0')}",
            tip="Check the network and pip's index settings (pip config list), and the pinned "
            "versions; then run again. pip's whole output is in "
            f"{result.save(f'fetch {name}')}",
        )
