"""Finds a Python of a given version on this machine, or fetches it from conda-forge."""

import functools
import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from platform import machine, python_version

from filelock import FileLock

from tenure_release.errors import BadInput
from tenure_release.output.console import progress
from tenure_release.settings.platforms import is_free_threaded
from tenure_release.system import process
from tenure_release.system.files import cache_folder

_PROGRAM = re.compile(r"(python|pypy)(3(\.\d+t?)?)?" + (r"\.exe" if os.name == "nt" else ""))
_QUERY = """
import platform, sysconfig
variable = sysconfig.get_config_var
print(platform.python_version() + "t" * bool(variable("Py_GIL_DISABLED")))
print(platform.machine(), variable("INCLUDEPY"), sep="\\n")
"""


@dataclass(frozen=True)
class Interpreter:
    path: Path
    version: str  # such as 3.11.7 or 3.14.2t
    headers: Path

    @property
    def release(self) -> str:
        return self.version.removesuffix("t")

    @property
    def has_headers(self) -> bool:
        return (self.headers / "Python.h").is_file()

    def matches(self, version: str) -> bool:
        same_kind = version.endswith("t") == self.version.endswith("t")
        return same_kind and f"{self.release}.".startswith(f"{version.removesuffix('t')}.")


def this_python() -> Interpreter:
    version = python_version() + "t" * is_free_threaded()
    return Interpreter(Path(sys.executable), version, Path(sysconfig.get_config_var("INCLUDEPY")))


def require_python(version: str) -> Interpreter:
    """Return a CPython that has its headers, for a version such as 3.11, 3.14t or 3.14.2t."""
    if not re.fullmatch(r"3\.\d+[\w.+]*", version):  # it may come from a candidate's evidence
        raise BadInput(f"{version!r} is not a version of Python")
    name = "python" + re.sub(r"^(\d+\.\d+)\.\w+?(t?)$", r"\1\2", version)
    fetched = sorted(cache_folder().glob("pythons/*/complete"))
    programs = [
        *(each for each in python_programs() if each.name == name),
        *(each.parent / "bin/python" for each in fetched),
    ]
    for python in chain([this_python()], filter(None, map(_inspect, programs))):
        if python.matches(version) and python.has_headers:
            return python
    return _fetch(version, name)


def python_programs() -> Iterator[Path]:
    """Yield the Pythons on PATH, then pyenv's and uv's, then those of Windows's launcher."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    uv = Path(os.environ.get("UV_PYTHON_INSTALL_DIR") or Path.home() / ".local/share/uv/python")
    # pyenv's shims are slow, and most of them have no Python behind them.
    folders = [Path(each) for each in os.get_exec_path() if Path(each) != pyenv / "shims"]
    folders += sorted([*pyenv.glob("versions/*/bin"), *uv.glob("*/bin")], reverse=True)
    for folder in folders:
        yield from (each for each in sorted(folder.glob("py*")) if _PROGRAM.fullmatch(each.name))
    if sys.platform == "win32" and shutil.which("py"):
        listing = process.attempt(["py", "--list-paths"], timeout=60).stdout
        yield from map(Path, re.findall(r"[A-Za-z]:\\.*\.exe", listing))


@functools.cache
def _inspect(program: Path) -> Interpreter | None:
    """Return None for a program that does not run, or that is for another processor."""
    if not shutil.which(str(program)):
        return None
    try:
        answer = process.attempt([program, "-I", "-c", _QUERY], timeout=60)
        version, processor, headers = answer.stdout.splitlines()[-3:]
    except InterruptedError:
        raise
    except (OSError, ValueError):
        return None
    return Interpreter(program, version, Path(headers)) if processor == machine() else None


def _fetch(version: str, name: str) -> Interpreter:
    missing = f"there is no Python {version} with its headers on this machine"
    tip = f"Install it as {name} on PATH, or with pyenv or uv."
    if not shutil.which("micromamba"):
        raise BadInput(missing, tip=f"{tip} Or install micromamba, which can then fetch it.")
    prefix = cache_folder() / "pythons" / version
    # The build string tells the two kinds of Python apart. The solver prefers the one with the GIL.
    package = f"python={version.removesuffix('t')}.*" + "=*_cp3*t" * version.endswith("t")
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not (prefix / "complete").exists():
            progress("fetch", f"Python {version}, from conda-forge")
            shutil.rmtree(prefix, ignore_errors=True)
            where = ("--root-prefix", prefix.parent / "downloads", "--prefix", prefix)
            channel = ("--override-channels", "--channel=conda-forge")
            command = ["micromamba", "create", "-qy", *where, *channel, package]
            if not (result := process.attempt([str(each) for each in command])).ok:
                raise BadInput(
                    f"{missing}, and micromamba cannot fetch it\n{result.excerpt()}", tip=tip
                )
            (prefix / "complete").touch()
    python = _inspect(prefix / "bin/python")
    if not (python and python.matches(version)):
        raise BadInput(f"{missing}, and the one in {prefix} does not work", tip=tip)
    return python
