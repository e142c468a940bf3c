"""Finds an installed CPython by its version. None is downloaded."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from tenure_release.system import process

_QUERY = """
import sys, sysconfig
usable = sys.implementation.name == "cpython" and not sysconfig.get_config_var("Py_GIL_DISABLED")
print(usable, "%d.%d" % sys.version_info[:2], sys.executable)
"""


def find_python(version: str) -> Path | None:
    """Run each possible interpreter to check it: a pyenv shim may have no Python behind it."""
    if version == "{}.{}".format(*sys.version_info):
        return Path(sys.executable)
    for interpreter in _interpreters(version):
        answer = process.attempt([interpreter, "-I", "-c", _QUERY], timeout=60)
        if answer.ok and answer.stdout.startswith(expected := f"True {version} "):
            return Path(answer.stdout.removeprefix(expected).removesuffix("\n"))
    return None


def _interpreters(version: str) -> Iterator[Path]:
    name = f"python{version}"
    yield from (
        Path(found) for each in os.get_exec_path() if (found := shutil.which(name, path=each))
    )
    for variable, default in (
        ("PYENV_ROOT", ".pyenv"),
        ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
    ):
        root = Path(os.environ.get(variable) or Path.home() / default)
        found_there = (*root.glob(f"versions/*/bin/{name}"), *root.glob(f"*/bin/{name}"))
        yield from (each for each in sorted(found_there, reverse=True) if os.access(each, os.X_OK))
