"""Keeps the bundled OpenBLAS out of trouble. Refused memory, it would end or hang the process, so
the room for it is tried first. And its idle threads and NumPy's must not fight for cores."""

import contextlib
import ctypes
import importlib
import os
import sys
from collections.abc import Iterator
from types import ModuleType

from tenure._backends.memory_limits import can_map, is_limited, stack_size
from tenure._errors import OutOfMemory
from tenure._util.sizes import format_size

_MiB = 2**20
_BUFFER = 33 * _MiB  # for each thread, and one more for the caller
_LIBRARY = 32 * _MiB  # its code, which only RLIMIT_AS counts
CALL_OVERHEAD = 4 * _MiB  # what one call takes from malloc
_MAX_THREADS = 64

# An idle thread spins for 2**N cycles. That must span the gaps within one LAPACK call, and no more.
_CALM = {"OPENBLAS_THREAD_TIMEOUT": "18"}


class _Threads:
    count = 1
    stopped = False  # by a fork, after which a call starts them again


os.register_at_fork(before=lambda: setattr(_Threads, "stopped", True))


def load() -> ModuleType:
    """With as many of its threads as there is room for. Its first large call must follow."""
    wanted = threads = _threads_wanted()
    while threads > 1 and not can_map(_room_to_load(threads), _LIBRARY):
        threads //= 2
    _require(_room_to_load(threads), "load OpenBLAS", _LIBRARY)
    settings = {"OPENBLAS_NUM_THREADS": str(threads)} if threads < wanted else {}
    calm = threads > 1 and "OPENBLAS_THREAD_TIMEOUT" not in os.environ
    with _environment(settings | _CALM if calm else settings):
        module = importlib.import_module("tenure._blas")
    if calm:
        _calm_numpys_threads()
    _Threads.count, _Threads.stopped = threads, False
    return module


def require_room_for_a_call() -> None:
    _require(
        CALL_OVERHEAD + _Threads.stopped * (_Threads.count - 1) * stack_size(), "call OpenBLAS"
    )


def _calm_numpys_threads() -> None:
    """They spin for 0.1 s after each call, which halves the speed of ours. Their timeout is read as
    they start, so they are restarted, as at any fork. That is safe only while no one can be using
    them, and possible only where NumPy's OpenBLAS exports these steps."""
    if is_limited() or len(sys._current_frames()) > 1:
        return
    with contextlib.suppress(AttributeError, KeyError, OSError):
        library = ctypes.PyDLL(sys.modules["numpy._core._multiarray_umath"].__file__)
        steps = library.openblas_read_env, library.blas_thread_shutdown_, library.blas_thread_init
        with _environment(_CALM):
            for step in steps:
                step()


def _threads_wanted() -> int:
    cores = min(len(os.sched_getaffinity(0)), _MAX_THREADS)
    for name in "OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "OMP_NUM_THREADS":
        with contextlib.suppress(KeyError, ValueError):
            if (count := int(os.environ[name])) > 0:
                return min(count, cores)
    return cores


def _room_to_load(threads: int) -> int:
    return (threads + 1) * _BUFFER + (threads - 1) * stack_size() + CALL_OVERHEAD


def _require(size: int, action: str, code: int = 0) -> None:
    if not can_map(size, code):
        raise OutOfMemory(
            f"cannot {action}: it needs {format_size(size + code)} of its own, which the system "
            "refuses.\nRaise the process's limit (ulimit -d or -v), or free some memory."
        )


@contextlib.contextmanager
def _environment(settings: dict[str, str]) -> Iterator[None]:
    """Only native code sees these, and only for the length of the block."""
    try:
        for name, value in settings.items():
            os.putenv(name, value)
        yield
    finally:
        for name in settings:
            if name in os.environ:
                os.putenv(name, os.environ[name])
            else:
                os.unsetenv(name)
