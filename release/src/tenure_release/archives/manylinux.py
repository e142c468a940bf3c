"""Reads the architecture and the glibc version from a Linux platform tag.

`packaging` splits a wheel's name into tags, but treats each platform as an opaque string.
"""

import re

_TAG = re.compile(r"(?:manylinux(?:_(\d+)_(\d+)|(1|2010|2014))|musllinux_\d+_\d+|linux)_(\w+)")
_OLD_NAMES = {"1": (2, 5), "2010": (2, 12), "2014": (2, 17)}


def architecture_of(platform: str) -> str:
    """Return "" if `platform` is not a Linux tag."""
    match = _TAG.fullmatch(platform)
    return match[4] if match else ""


def glibc_of(platform: str) -> tuple[int, int] | None:
    """Return the oldest glibc that the tag supports, or None if it is not a manylinux tag."""
    match = _TAG.fullmatch(platform)
    if not match or not (match[1] or match[3]):
        return None
    return _OLD_NAMES[match[3]] if match[3] else (int(match[1]), int(match[2]))


def tags_up_to(platform: str) -> list[str]:
    """Return the manylinux tags for this architecture that need no newer glibc than `platform`."""
    (major, minor), architecture = glibc_of(platform) or (0, 0), architecture_of(platform)
    names = [f"_{major}_{each}" for each in range(minor, 4, -1)]
    names += [name for name, glibc in _OLD_NAMES.items() if glibc <= (major, minor)]
    return [f"manylinux{name}_{architecture}" for name in names]
