"""The counters that the interpreter, the C library and the system keep for the whole process."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import enum
import functools
import gc
import mmap
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

_GIB = 2**30
_LIBC = ctypes.CDLL(None) if os.name == "posix" else None

# Tests replace these, as pyfakefs does.
_open, _read, _close, _listdir = os.open, os.read, os.close, os.listdir

# A sanitizer keeps mapping memory for its own records, so only large steps count under one.
_SANITIZER_COUNT = "__sanitizer_get_current_allocated_bytes"
SANITIZED = hasattr(_LIBC, _SANITIZER_COUNT)
_MAPPING_STEP = 2 * 2**20 if SANITIZED else mmap.PAGESIZE


class Kind(enum.Enum):
    """A kind of counter.

    Its value is its label, the smallest amount by which it can grow, and the total growth at which
    it is unsafe to keep calling the function.
    """

    LEDGER = "bytes of Tenure's arrays on {}", 1, _GIB
    BLOCKS = "allocations on {}", 1, sys.maxsize
    MALLOC = "bytes from malloc", 32, _GIB
    OBJECTS = "Python objects", 1, 2**22
    MAPPED = "bytes of mappings", _MAPPING_STEP, 256 * _GIB  # a thread takes 72 MiB
    DEVICE = "bytes that the driver counts on {}", 256, _GIB
    DESCRIPTORS = "descriptors", 1, 256
    THREADS = "threads", 1, 128
    REFERENCES = "references to {}", 1, sys.maxsize
    ITEMS = "items in {}", 1, sys.maxsize
    WATCHED = "{}", 1, sys.maxsize

    def __init__(self, label: str, step: int, abort_at: int) -> None:
        self.label, self.step, self.abort_at = label, step, abort_at


class Counter(NamedTuple):
    kind: Kind
    subject: str = ""

    def __str__(self) -> str:
        return self.kind.label.format(self.subject)


def format_rate(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"


@functools.cache
def process_counters() -> dict[Counter, Callable[[], int]]:
    """Return a reader for each counter that this system has.

    glibc counts the chunks in a thread's cache as in use. So for malloc's count to be exact, that
    cache must be turned off, or be full at every reading.
    """
    # Only Linux lists every thread. Elsewhere, those that Python started are counted.
    threads = _entry_counter("/proc/self/task") or (lambda: len(sys._current_frames()))
    descriptors = {"linux": "/proc/self/fd", "darwin": "/dev/fd"}.get(sys.platform)
    readers = {
        Kind.OBJECTS: sys.getallocatedblocks,
        Kind.MALLOC: _malloc_counter(),
        Kind.MAPPED: functools.partial(_statm, 0) if _statm(0) else None,
        Kind.DESCRIPTORS: _entry_counter(descriptors) if descriptors else None,
        Kind.THREADS: threads,
    }
    return {Counter(kind): read for kind, read in readers.items() if read}


def resident_bytes() -> int:
    """Return the process's resident memory, or 0 on a system that does not tell."""
    return _statm(1)


def _statm(field: int) -> int:
    try:
        file = _open("/proc/self/statm", os.O_RDONLY)
    except FileNotFoundError:
        return 0
    try:
        return int(_read(file, 256).split()[field]) * mmap.PAGESIZE
    finally:
        _close(file)


def _entry_counter(folder: str) -> Callable[[], int] | None:
    return (lambda: len(_listdir(folder))) if Path(folder).is_dir() else None


def _malloc_counter() -> Callable[[], int] | None:
    if sanitizer := _c_function(_SANITIZER_COUNT, ctypes.c_size_t):
        return sanitizer
    # glibc's counts wrap around at 4 GiB before version 2.33. A reading across that is one drop.
    for name, field in ("mallinfo2", ctypes.c_size_t), ("mallinfo", ctypes.c_uint):
        names = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
        if info := _c_function(name, _struct(names, field)):
            return lambda: (now := info()).uordblks + now.hblkhd
    names = "bytes_total chunks_used bytes_used chunks_free bytes_free"
    if stats := _c_function("mstats", _struct(names, ctypes.c_size_t)):  # macOS
        return lambda: stats().bytes_used
    return None


def _struct(names: str, field: type) -> type:
    return type("Info", (ctypes.Structure,), {"_fields_": [(n, field) for n in names.split()]})


def _c_function(name: str, returns: type) -> Callable[..., Any] | None:
    function: Any = getattr(_LIBC, name, None)
    if function:
        function.restype = returns
    return function or None


def sees_malloc(read: Callable[[], int]) -> bool:
    """Whether `read` counts what malloc gives out. It does not if another malloc is preloaded."""
    malloc, free = (_c_function(name, ctypes.c_void_p) for name in ("malloc", "free"))
    if not (malloc and free):
        return False
    for count in 1, 8, 64, 512:  # what other threads free meanwhile can hide a small probe
        before = read()
        probes = [ctypes.c_void_p(malloc(ctypes.c_size_t(2**15))) for _ in range(count)]
        grew = read() - before >= count * 2**14
        for probe in probes:
            free(probe)
        if grew:
            return True
    return False


def empty_python_caches() -> None:
    for stream in sys.stdout, sys.stderr:
        with contextlib.suppress(AttributeError, OSError, ValueError):  # it is None, or closed
            stream.flush()
    # CPython's attribute cache keeps up to 4,096 names that C code made on the fly.
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()


@contextlib.contextmanager
def gc_disabled() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def most_common_file() -> str | None:
    """Return what most of the open descriptors are for, on a system that tells."""
    files: collections.Counter[str] = collections.Counter()
    for link in Path("/proc/self/fd").glob("*"):
        with contextlib.suppress(OSError):  # the listing's own descriptor is closed by now
            files[str(link.readlink()).partition(":[")[0]] += 1
    return next((name for name, _ in files.most_common(1)), None)
