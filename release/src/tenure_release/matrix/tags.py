"""What a wheel's tags say about the Python and the system that it needs."""

import re
from collections.abc import Iterable
from pathlib import Path

from packaging import tags

from tenure_release.evidence.artifacts import wheel_tags

_PLATFORM = re.compile(r"(manylinux|musllinux|linux|macosx|win)(?:\d+|_\d+_\d+)?_?(.*)")
_SYSTEMS = {"musllinux": "musl Linux", "macosx": "macOS", "win": "Windows"}


def short_tag(file: str) -> str:
    """Return the name of a wheel among its distribution's: its tags, with only one platform."""
    *others, platforms = file.removesuffix(".whl").split("-")[2:] or [file]
    return "-".join([*others, platforms.partition(".")[0]])


def platform_of(wheel: Path) -> str:
    return short_tag(wheel.name).rpartition("-")[2]


def split_platform(platform: str) -> tuple[str, str]:
    """Return the family and the architecture of a platform tag, such as ("macosx", "arm64")."""
    match = _PLATFORM.fullmatch(platform)
    return (match[1], match[2] or "x86") if match else (platform, "")


def architecture_of(wheel: Path) -> str:
    """Return the processor that a wheel needs, or "" if any will do."""
    return split_platform(platform_of(wheel))[1]


def linux_platforms(architecture: str, libc: str) -> list[str]:
    """Return the platform tags of a Linux whose C library is such as "glibc 2.28", best first."""
    newest = int(found[1]) if (found := re.match(r"glibc 2\.(\d+)", libc)) else 0
    families = [f"manylinux_2_{minor}" for minor in range(newest, 16, -1)]
    families += ["manylinux2014"] if families else []
    return [f"{each}_{architecture}" for each in (*families, "linux")]


def system_name(platform: str) -> str:
    family, architecture = split_platform(platform)
    return f"{_SYSTEMS.get(family, 'Linux')} {architecture}" if architecture else platform


def supported_tags(version: str, platforms: Iterable[str], pypy_abi: str = "") -> list[tags.Tag]:
    """Return the tags that a Python such as "3.12" or "3.14t" installs, with the best first."""
    platforms, digits = list(platforms), version.replace(".", "")
    numbers = tuple(map(int, version.removesuffix("t").split(".")))
    if pypy_abi:
        interpreter = f"pp{digits}"
        own = tags.generic_tags(interpreter, [pypy_abi], platforms)
    else:
        interpreter = f"cp{digits.removesuffix('t')}"
        own = tags.cpython_tags(numbers, [f"cp{digits}"], platforms)
    return [*own, *tags.compatible_tags(numbers, interpreter, platforms)]


def fits_version(wheel: Path, version: str) -> bool:
    """Whether that CPython can install the wheel, on a system that the wheel is for."""
    return not wheel_tags(wheel.name).isdisjoint(supported_tags(version, [platform_of(wheel)]))
