"""The platforms and Python ABIs of packaging/build.toml. A variant has a wheel for each pair."""

import re
import sys
import sysconfig
from dataclasses import dataclass
from platform import machine

from tenure_release.settings.table import Table

_PLATFORM = re.compile(r"manylinux_\d+_\d+_(\w+)")
_ABI = re.compile(r"(cp3\d+)-(abi3|\1t?)")


def native_architecture() -> str:
    """Return this machine's architecture, by the name that Linux gives it."""
    return {"AMD64": "x86_64", "ARM64": "aarch64"}.get(machine().upper(), machine())


def is_free_threaded() -> bool:
    return bool(sysconfig.get_config_var("Py_GIL_DISABLED"))


@dataclass(frozen=True)
class Platform:
    tag: str  # such as manylinux_2_28_aarch64
    environment: tuple[tuple[str, str], ...] = ()  # over the variables that all builds share

    @property
    def architecture(self) -> str:
        """Also the platform's name, in settings and on the command line."""
        return self.tag.split("_", 3)[3]

    @property
    def is_native(self) -> bool:
        return sys.platform == "linux" and self.architecture == native_architecture()


@dataclass(frozen=True)
class Abi:
    tag: str  # a Python tag and an ABI tag, such as cp311-abi3 or cp314-cp314t

    @property
    def name(self) -> str:
        return self.tag.partition("-")[2]

    @property
    def is_stable(self) -> bool:
        return self.name == "abi3"

    @property
    def minor(self) -> int:
        return int(self.tag.partition("-")[0].removeprefix("cp3"))

    @property
    def python(self) -> str:
        """The oldest Python that has it, such as 3.11 or 3.14t."""
        return f"3.{self.minor}" + "t" * self.name.endswith("t")

    @property
    def fits_this_python(self) -> bool:
        if self.python.endswith("t") != is_free_threaded():
            return False
        own = sys.version_info.minor
        return own >= self.minor if self.is_stable else own == self.minor


@dataclass(frozen=True)
class WheelTag:
    """Which of a variant's wheels."""

    abi: Abi | None  # None if the project lists no ABIs, and leaves them to its backend
    platform: Platform

    def __str__(self) -> str:
        return f"{self.abi.tag}-{self.platform.tag}" if self.abi else self.platform.tag


def read_platforms(build: Table) -> tuple[Platform, ...]:
    """Read the [platforms.TAG] tables, or the single `platform` that stands for one."""
    if "platforms" not in build:
        return (Platform(_checked(build, build.text("platform"))),)
    if "platform" in build:
        raise build.error("platform and platforms are both set", tip="Remove platform.")
    tables, platforms = build.open_table("platforms"), []
    for tag in tables.names():
        environment = tables.table(tag, {"environment"}).text_table("environment")
        platforms.append(Platform(_checked(tables, tag), tuple(environment.items())))
    if not platforms or len({each.architecture for each in platforms}) < len(platforms):
        raise build.error("platforms must have one table for each architecture", key="platforms")
    return tuple(platforms)


def _checked(table: Table, tag: str) -> str:
    if not _PLATFORM.fullmatch(tag):
        raise table.error(f"platform must be a tag such as manylinux_2_28_x86_64, not {tag!r}")
    return tag


def read_abis(build: Table) -> tuple[Abi, ...]:
    abis = tuple(map(Abi, build.texts("abis", ())))
    for abi in abis:
        if not _ABI.fullmatch(abi.tag):
            problem = f"abis must be tags such as cp311-abi3 or cp314-cp314t, not {abi.tag!r}"
            raise build.error(problem, key="abis")
    if len({abi.name for abi in abis}) < len(abis):
        raise build.error("abis names the same ABI twice", key="abis")
    return abis
