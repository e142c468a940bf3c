"""Adds Tenure's own counters to those that the engine has for any process."""

import gc
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping

from tenure import _core, cuda
from tenure._backends.cuda import forked, opened_gpus, opened_places
from tenure._contexts import CPU, FILE, trim
from tenure.testing._engine import (
    TYPES,
    Counter,
    Kind,
    Reader,
    References,
    all_types,
    containers,
    empty_python_caches,
    find_objects,
    process_counters,
    sees_malloc,
)

Watches = Mapping[str, Callable[[], int]]

# The core's count of malloc is exact in a process that has glibc's thread cache turned on.
_PROCESS = process_counters() | {Counter(Kind.MALLOC): _core.malloc_in_use}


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


def collect_garbage() -> int:
    """Run the garbage collector, and return the bytes that it freed on the ledger."""

    def live() -> int:
        synchronize()
        return sum(root.stats()[0] for root in root_accounts().values())

    before = live()
    gc.collect()
    return before - live()


def read_ledger() -> Iterator[tuple[Counter, int]]:
    """Empty Tenure's caches, and yield its counters. `pytest --leaks` calls this too."""
    empty_caches()
    for place, root in root_accounts().items():
        live, _, _, blocks = root.stats()
        yield Counter(Kind.LEDGER, place), live
        yield Counter(Kind.BLOCKS, place), blocks
    for gpu in [] if forked() else list(opened_gpus.values()):
        free, total, _ = gpu.call("ask for the free memory", gpu.driver.memory)
        yield Counter(Kind.DEVICE, gpu.name), total - free


def read(fn: object, types: References, watches: Watches) -> Iterator[tuple[Counter, int]]:
    yield from read_ledger()
    empty_python_caches()
    yield from ((counter, reader()) for counter, reader in _PROCESS.items())
    yield TYPES, types.total()
    # These are found anew each time, since an extra reference could change what `fn` does.
    used = find_objects(fn)
    for name in used:
        yield Counter(Kind.REFERENCES, name), sys.getrefcount(used[name])
    yield from ((Counter(Kind.ITEMS, name), len(each)) for name, each in containers(used).items())
    for name, watch in watches.items():
        yield Counter(Kind.WATCHED, name), watch()


def find_reader(fn: object, counter: Counter) -> Reader | None:
    """Return a quick way to read that one counter, if there is any."""
    used = find_objects(fn)
    groups = References(used.values(), used), all_types()
    of_objects = (group.find_reader(counter) for group in groups)
    return _PROCESS.get(counter) or next(filter(None, of_objects), None)


def warn_if_malloc_is_replaced() -> None:
    if not sees_malloc(_core.malloc_in_use):
        warnings.warn(
            "another malloc has replaced glibc's, so small leaks in C code cannot be seen. "
            "Test without LD_PRELOAD.",
            RuntimeWarning,
            stacklevel=3,
        )
