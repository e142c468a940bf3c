"""The system's limits on this process's memory."""

import contextlib
import mmap
from resource import RLIM_INFINITY, RLIMIT_AS, RLIMIT_DATA, RLIMIT_STACK, getrlimit

from _tenure_run.mounts import read
from tenure import _core

_NO_OVERCOMMIT = read("/proc/sys/vm/overcommit_memory") == "2"


def is_limited() -> bool:
    """Whether a small mapping can fail: under `ulimit -d` or `-v`, or with overcommit off."""
    return (
        _NO_OVERCOMMIT or not getrlimit(RLIMIT_DATA)[0] == getrlimit(RLIMIT_AS)[0] == RLIM_INFINITY
    )


def stack_size() -> int:
    """The size of a new thread's stack."""
    limit = getrlimit(RLIMIT_STACK)[0]
    return 2 * 2**20 if limit == RLIM_INFINITY else limit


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
