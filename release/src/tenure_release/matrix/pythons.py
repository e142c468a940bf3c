"""Finds the Pythons on this machine, and the wheels that each can install."""

import json
import platform
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging import tags
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from tenure_release.environments.interpreters import python_programs
from tenure_release.evidence.artifacts import read_metadata, wheel_platforms, wheel_tags
from tenure_release.matrix.tags import (
    linux_platforms,
    platform_of,
    split_platform,
    supported_tags,
    system_name,
)
from tenure_release.system import process

_QUERY = """
import json, platform, sys, sysconfig
assert sys.version_info >= (3, 8) and sys.implementation.name in ("cpython", "pypy")
variable, pypy = sysconfig.get_config_var, sys.implementation.name == "pypy"
print(json.dumps({
    "path": sys.executable,
    "release": "%d.%d.%d" % sys.version_info[:3],
    "free_threaded": bool(variable("Py_GIL_DISABLED")),
    "pypy_abi": "_".join(variable("SOABI").split("-")[:2]) if pypy else "",
    "processor": [platform.machine(), sys.maxsize],
    "platform": sysconfig.get_platform(),
    "libc": " ".join(platform.libc_ver()) if sys.platform == "linux" else "",
}))
"""


@dataclass(frozen=True)
class Python:
    path: Path
    release: str  # such as 3.14.2
    free_threaded: bool
    pypy_abi: str  # empty for CPython
    platforms: tuple[str, ...]

    @property
    def numbers(self) -> tuple[int, ...]:
        return tuple(map(int, self.release.split(".")))

    @property
    def version(self) -> str:
        """Such as 3.12 or 3.14t."""
        return self.release.rpartition(".")[0] + "t" * self.free_threaded

    @property
    def name(self) -> str:
        return f"{'PyPy' if self.pypy_abi else 'CPython'} {self.version}"

    @property
    def platform(self) -> str:
        """Its best platform tag that names the C library too, as linux_x86_64 does not."""
        return min(self.platforms, key=lambda each: each.startswith("linux_"))

    @property
    def architecture(self) -> str:
        return split_platform(self.platform)[1]

    @property
    def description(self) -> str:
        return f"{self.name} on {system_name(self.platform)}"

    def choose(self, wheels: Sequence[Path]) -> Path | None:
        """Return the wheel that pip would install."""
        offered = {wheel: wheel_tags(wheel.name) for wheel in wheels}
        supported = supported_tags(self.version, self.platforms, self.pypy_abi)
        fitting = (wheel for tag in supported for wheel, own in offered.items() if tag in own)
        return next(filter(self._is_allowed, fitting), None)

    def _is_allowed(self, wheel: Path) -> bool:
        try:
            return self.release in SpecifierSet(read_metadata(wheel).get("Requires-Python", ""))
        except InvalidSpecifier:
            return True  # as pip has it

    def wrong_system(self, wheel: Path) -> str:
        """Return the reason if no version of this Python could install the wheel, or else ""."""
        if wheel_platforms(wheel.name) & {*self.platforms, "any"}:
            return ""
        needed, here = system_name(platform_of(wheel)), system_name(self.platform)
        if needed == here:
            return f"the wheel needs {platform_of(wheel)}, and the test machine is older"
        return f"the wheel is for {needed}, and the test machine is {here}"


def inspect_python(program: Path) -> Python | None:
    """Run the program to find out what it is. Return None unless it is a usable Python."""
    if not shutil.which(str(program)):
        return None
    try:
        answer = process.attempt([program, "-I", "-c", _QUERY], timeout=60)
        facts = json.loads(answer.stdout.rstrip().rpartition("\n")[2])
    except InterruptedError:
        raise
    except (OSError, ValueError):  # it is for another processor, is too old, or is no Python
        return None
    machine, maxsize = facts["processor"]
    if (machine, maxsize) == (platform.machine(), sys.maxsize):
        platforms = list(tags.platform_tags())
    elif facts["libc"] and machine != platform.machine():  # it runs under an emulator
        platforms = linux_platforms(machine, facts["libc"])
    else:  # such as a 32-bit Python on Windows
        platforms = [re.sub(r"[-.]", "_", facts["platform"])]
    return Python(
        Path(facts["path"]),
        facts["release"],
        facts["free_threaded"],
        facts["pypy_abi"],
        tuple(platforms),
    )


def installed_pythons() -> list[Python]:
    """Return the Pythons on PATH, then pyenv's and uv's, then those of Windows's launcher."""
    programs = {each.resolve(): each for each in python_programs()}
    return [python for each in programs.values() if (python := inspect_python(each))]
