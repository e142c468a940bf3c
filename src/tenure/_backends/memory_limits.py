"""Limits on the process's memory, for the cache and for what cannot simply try and fail."""

import contextlib
import mmap
import os
import resource
from pathlib import Path

from tenure import _core

# By the controllers that /proc/self/cgroup names: none in version 2.
_CGROUP_LIMITS = {"": ("memory.max", "memory.high"), "memory": ("memory.limit_in_bytes",)}


def _read(path: Path) -> str:
    """Empty if this system has no such file."""
    with contextlib.suppress(OSError):
        return os.fsdecode(path.read_bytes()).strip()
    return ""


_STRICT_SYSTEM = _read(Path("/proc/sys/vm/overcommit_memory")) == "2"


def is_limited() -> bool:
    data, addresses = (
        resource.getrlimit(resource.RLIMIT_DATA),
        resource.getrlimit(resource.RLIMIT_AS),
    )
    return _STRICT_SYSTEM or not data[0] == addresses[0] == resource.RLIM_INFINITY


def ram(root: Path = Path("/")) -> int:
    """The machine's memory, or the lowest limit of this process's cgroup and those above it."""
    limits = [os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE]
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for file in _CGROUP_LIMITS.get(controllers, ()):
            for folder in group, *group.parents:  # a container sees its own group as the top
                limit = _read(root / "sys/fs/cgroup" / controllers / folder / file)
                limits += [int(limit)] if limit.isdecimal() else []
    return min(limits)


def stack_size() -> int:
    """Of a new thread."""
    limit = resource.getrlimit(resource.RLIMIT_STACK)[0]
    return 2 * 2**20 if limit == resource.RLIM_INFINITY else limit


def can_map(size: int, code: int = 0) -> bool:
    """Whether the system would give that much now, and `code` bytes more that are only read."""

    def probe() -> bool:
        with (
            contextlib.suppress(OSError),
            mmap.mmap(-1, code or 1, mmap.MAP_PRIVATE, mmap.PROT_READ),
        ):
            mmap.mmap(-1, size, mmap.MAP_PRIVATE).close()
            return True
        return False

    if probe():
        return True
    _core.host.trim()
    return probe()
