"""Limits on the process's memory, for what cannot simply try and fail."""

import contextlib
import mmap
import resource
from pathlib import Path

from tenure import _core


def _overcommit_is_off() -> bool:
    with contextlib.suppress(OSError):
        return Path("/proc/sys/vm/overcommit_memory").read_text().strip() == "2"
    return False


_STRICT_SYSTEM = _overcommit_is_off()


def is_capped() -> bool:
    data, addresses = (
        resource.getrlimit(resource.RLIMIT_DATA),
        resource.getrlimit(resource.RLIMIT_AS),
    )
    return _STRICT_SYSTEM or not data[0] == addresses[0] == resource.RLIM_INFINITY


def stack_size() -> int:
    """Of a new thread."""
    limit = resource.getrlimit(resource.RLIMIT_STACK)[0]
    return 2 * 2**20 if limit == resource.RLIM_INFINITY else limit


def has_room(size: int, code: int = 0) -> bool:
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
