"""Loads and configures the bundled OpenBLAS.

OpenBLAS exits or hangs when it cannot allocate memory. So before loading or calling it, Tenure
checks that the memory which it needs can still be mapped.
"""

import contextlib
import importlib
import os
from collections.abc import Iterator
from types import ModuleType

from tenure._backends.memory_limits import can_map, stack_size
from tenure._errors import OutOfMemory
from tenure._util.sizes import format_size

_MiB = 2**20
_BUFFER_SIZE = 33 * _MiB  # one buffer for each thread, and one more for the caller
_CODE_SIZE = 32 * _MiB  # which only RLIMIT_AS counts
CALL_OVERHEAD = 4 * _MiB  # what one call takes from malloc
_MAX_THREADS = 64

# An idle thread spins for 2**N cycles before it sleeps. The default, about 0.1 s, takes cores from
# NumPy's own OpenBLAS. This is just long enough to span the gaps within one LAPACK call.
_THREAD_TIMEOUT = "18"


class _Threads:
    count = 1
    stopped = False  # a fork stops them, and the next call starts them again

    @classmethod
    def mark_stopped(cls) -> None:
        cls.stopped = True


os.register_at_fork(before=_Threads.mark_stopped)


def load() -> ModuleType:
    """Load OpenBLAS with as many threads as memory allows.

    The caller must make one large call straight away, so that OpenBLAS allocates its buffers.
    """
    wanted = threads = _threads_wanted()
    while threads > 1 and not can_map(_memory_to_load(threads), _CODE_SIZE):
        threads //= 2
    _require_memory(_memory_to_load(threads), "load OpenBLAS", _CODE_SIZE)
    variables = {"OPENBLAS_NUM_THREADS": str(threads)} if threads < wanted else {}
    if threads > 1 and "OPENBLAS_THREAD_TIMEOUT" not in os.environ:
        variables["OPENBLAS_THREAD_TIMEOUT"] = _THREAD_TIMEOUT
    with _native_environment(variables):  # NumPy's OpenBLAS is loaded, and has read its own
        module = importlib.import_module("tenure._blas")
    _Threads.count, _Threads.stopped = threads, False
    return module


def require_memory_for_call() -> None:
    stacks = (_Threads.count - 1) * stack_size() if _Threads.stopped else 0
    _require_memory(CALL_OVERHEAD + stacks, "call OpenBLAS")


def _threads_wanted() -> int:
    cores = min(len(os.sched_getaffinity(0)), _MAX_THREADS)
    for name in "OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "OMP_NUM_THREADS":
        with contextlib.suppress(KeyError, ValueError):
            if (count := int(os.environ[name])) > 0:
                return min(count, cores)
    return cores


def _memory_to_load(threads: int) -> int:
    return (threads + 1) * _BUFFER_SIZE + (threads - 1) * stack_size() + CALL_OVERHEAD


def _require_memory(size: int, action: str, read_only: int = 0) -> None:
    if not can_map(size, read_only):
        raise OutOfMemory(
            f"cannot {action}: it needs {format_size(size + read_only)} of its own, which the "
            "system refuses.\nRaise the process's limit (ulimit -d or -v), or free some memory."
        )


@contextlib.contextmanager
def _native_environment(variables: dict[str, str]) -> Iterator[None]:
    """Set environment variables for a while, for native code only: `os.environ` does not change."""
    try:
        for name, value in variables.items():
            os.putenv(name, value)
        yield
    finally:
        for name in variables:
            if name in os.environ:
                os.putenv(name, os.environ[name])
            else:
                os.unsetenv(name)
