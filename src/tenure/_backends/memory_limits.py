"""The system's limits on this process's memory."""

import contextlib
import mmap
import os
import resource
from pathlib import Path

from tenure import _core

# The files that hold a limit, by the controllers field of /proc/self/cgroup (empty in cgroup v2).
_CGROUP_LIMITS = {"": ("memory.max", "memory.high"), "memory": ("memory.limit_in_bytes",)}


def _read(path: Path) -> str:
    """The file's text, or an empty string if it cannot be read."""
    with contextlib.suppress(OSError):
        return os.fsdecode(path.read_bytes()).strip()
    return ""


_NO_OVERCOMMIT = _read(Path("/proc/sys/vm/overcommit_memory")) == "2"


def is_limited() -> bool:
    """Whether a small mapping can fail: under `ulimit -d` or `-v`, or with overcommit off."""
    data = resource.getrlimit(resource.RLIMIT_DATA)[0]
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    return _NO_OVERCOMMIT or not data == address_space == resource.RLIM_INFINITY


def ram(root: Path = Path("/")) -> int:
    """The machine's memory, or the lowest limit of this process's cgroup and those above it."""
    limits = [os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE]
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for file in _CGROUP_LIMITS.get(controllers, ()):
            for folder in group, *group.parents:  # a container sees its own group as the root
                limit = _read(root / "sys/fs/cgroup" / controllers / folder / file)
                limits += [int(limit)] if limit.isdecimal() else []
    return min(limits)


def stack_size() -> int:
    """The size of a new thread's stack."""
    limit = resource.getrlimit(resource.RLIMIT_STACK)[0]
    return 2 * 2**20 if limit == resource.RLIM_INFINITY else limit


def can_map(size: int, read_only: int = 0) -> bool:
    """Whether `size` writable bytes, and `read_only` bytes more, can be mapped right now.

    If they cannot, it trims the host's cache and tries once more.
    """

    def probe() -> bool:
        with (
            contextlib.suppress(OSError),
            mmap.mmap(-1, read_only or 1, mmap.MAP_PRIVATE, mmap.PROT_READ),
        ):
            mmap.mmap(-1, size, mmap.MAP_PRIVATE).close()
            return True
        return False

    if probe():
        return True
    _core.host.trim()
    return probe()
