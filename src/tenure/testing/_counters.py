"""Counters of everything that can leak, from Tenure's ledger and from independent sources."""

import contextlib
import ctypes
import enum
import gc
import mmap
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from tenure import _core, cuda
from tenure._backends.cuda import forked, opened_gpus, opened_places
from tenure._contexts import CPU, FILE, trim
from tenure.testing._refcounts import count_references_and_items

Watches = Mapping[str, Callable[[], int]]

GIB = 2**30
_STATM = Path("/proc/self/statm")

# A sanitizer keeps mapping memory for its own records, so only large steps count under one.
_SANITIZED = hasattr(ctypes.CDLL(None), "__sanitizer_get_current_allocated_bytes")
_MAPPING_STEP = 2 * 2**20 if _SANITIZED else mmap.PAGESIZE


class Kind(enum.Enum):
    """A kind of counter.

    Its value is its label, the smallest amount by which it can grow, and the total growth at which
    it is unsafe to keep calling the function.
    """

    LEDGER = "bytes of Tenure's arrays on {}", 1, GIB
    BLOCKS = "allocations on {}", 1, sys.maxsize
    MALLOC = "bytes from malloc", 32, GIB
    OBJECTS = "Python objects", 1, 2**22
    MAPPED = "bytes of mappings", _MAPPING_STEP, 256 * GIB  # a thread takes 72 MiB
    DEVICE = "bytes that the driver counts on {}", 256, GIB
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


def root_accounts() -> dict[str, _core.Account]:
    places = [] if forked() else opened_places()
    return {CPU: _core.host, FILE: _core.files} | {each.name: each.root for each in places}


def synchronize() -> None:
    """Wait for the GPUs: pending copies hold pinned memory, and queued work holds the driver's."""
    if not forked():
        cuda.synchronize()


def empty_caches() -> None:
    synchronize()
    if forked():
        _core.host.trim()
        _core.files.trim()
    else:
        trim()


@contextlib.contextmanager
def gc_disabled() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def collect_garbage() -> int:
    """Run the garbage collector, and return the bytes that it freed on the ledger."""

    def live() -> int:
        synchronize()
        return sum(root.stats()[0] for root in root_accounts().values())

    before = live()
    gc.collect()
    return before - live()


def read(fn: object, watches: Watches) -> Iterator[tuple[Counter, int]]:
    empty_caches()
    for stream in sys.stdout, sys.stderr:
        with contextlib.suppress(AttributeError, OSError, ValueError):  # it is None, or closed
            stream.flush()
    # CPython's attribute cache keeps up to 4,096 names that C code made on the fly.
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    yield Counter(Kind.OBJECTS), sys.getallocatedblocks()
    yield Counter(Kind.MALLOC), _core.malloc_in_use()
    yield Counter(Kind.MAPPED), _mapped_bytes()
    yield Counter(Kind.DESCRIPTORS), len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    yield Counter(Kind.THREADS), len(os.listdir("/proc/self/task"))  # noqa: PTH208
    for place, root in root_accounts().items():
        live, _, _, blocks = root.stats()
        yield Counter(Kind.LEDGER, place), live
        yield Counter(Kind.BLOCKS, place), blocks
    for gpu in [] if forked() else list(opened_gpus.values()):
        free, total, _ = gpu.call("ask for the free memory", gpu.driver.memory)
        yield Counter(Kind.DEVICE, gpu.name), total - free
    references, items = count_references_and_items(fn)
    yield from ((Counter(Kind.REFERENCES, name), count) for name, count in references.items())
    yield from ((Counter(Kind.ITEMS, name), count) for name, count in items.items())
    for name, watch in watches.items():
        yield Counter(Kind.WATCHED, name), watch()


def _mapped_bytes() -> int:
    """Return the size of all mappings, including pages that were never touched."""
    return int(_STATM.read_bytes().split()[0]) * mmap.PAGESIZE


def resident_bytes() -> int:
    return int(_STATM.read_bytes().split()[1]) * mmap.PAGESIZE


def warn_if_malloc_is_replaced() -> None:
    before, probe = _core.malloc_in_use(), bytearray(2**16)
    if _core.malloc_in_use() == before and probe:
        warnings.warn(
            "another malloc has replaced glibc's, so small leaks in C code cannot be seen. "
            "Test without LD_PRELOAD.",
            RuntimeWarning,
            stacklevel=3,
        )
