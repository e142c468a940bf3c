"""Finds the source lines whose memory grows. tracemalloc sees only Python's and NumPy's."""

from __future__ import annotations

import collections
import contextlib
import gc
import os
import sys
import sysconfig
import tracemalloc
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Union

from .counters import empty_python_caches, gc_disabled

_FRAMES = 12
_MAX_LINES = 3
_STDLIB = sysconfig.get_path("stdlib"), "<frozen "
_ENGINE = f"{Path(__file__).parent}{os.sep}"

# Python gets larger objects from malloc. With PYTHONMALLOC=malloc, it gets all of them there.
# A free-threaded Python gets none there.
_OWN_LIMIT = sys.maxsize if sysconfig.get_config_var("Py_GIL_DISABLED") else 512
LARGEST_SMALL_OBJECT = _OWN_LIMIT if sys.getallocatedblocks() else 0

# Keyed by source line, and by a field of Traced or else a size, whose blocks are then counted.
_Totals = collections.Counter[tuple[str, Union[str, int]]]


class Traced(NamedTuple):
    """Growth per call."""

    lines: list[str]  # the one with the most bytes first
    small_objects: float
    small_bytes: float
    other_bytes: float
    sizes: list[int]  # of the blocks that may hold objects, the commonest first


NOTHING = Traced([], 0, 0, 0, [])


def trace(
    fn: Callable[[], object],
    calls: int,
    libraries: tuple[str, ...],
    *,
    warmup: int = 0,
    collect: bool = True,
    stride: int = sys.maxsize,
) -> Traced:
    """Return the growth per call. This calls `fn` another `warmup + 3 * calls` times.

    What the code in the folders `libraries` allocates is put down to the line that called it.
    With `collect`, garbage is collected after every `stride` calls and before each snapshot.
    """

    def held_after(times: int) -> _Totals:
        if collect:  # a leaked tuple could otherwise reuse one of the snapshot's, which is untraced
            gc.collect()
        for done in range(0, times, stride):
            for _ in range(min(stride, times - done)):
                fn()
            if collect:
                gc.collect()
        empty_python_caches()
        return _totals_by_line(tracemalloc.take_snapshot(), libraries)

    with _tracing(), gc_disabled():
        first, second, third = held_after(warmup + calls), held_after(calls), held_after(calls)
    growth = (second - first) & (third - second)  # the smaller of the two deltas

    totals: collections.Counter[str | int] = collections.Counter()
    by_line: collections.Counter[str] = collections.Counter()
    for (line, field), amount in growth.items():
        totals[field] += amount
        by_line[line] += amount if field in ("small_bytes", "other_bytes") else 0
    largest = by_line.most_common(_MAX_LINES)
    return Traced(
        [line for line, size in largest if size and size >= largest[0][1] / 20],
        totals["small_objects"] / calls,
        totals["small_bytes"] / calls,
        totals["other_bytes"] / calls,
        [field for field, _ in totals.most_common() if isinstance(field, int)],
    )


def _totals_by_line(snapshot: tracemalloc.Snapshot, libraries: tuple[str, ...]) -> _Totals:
    held: _Totals = collections.Counter()
    # The public wrappers around these tuples would take most of the time of a trace.
    traces = vars(snapshot.traces)["_traces"]
    for (domain, size, stack, _), count in collections.Counter(traces).items():
        if line := user_line(stack, libraries):
            small = domain == 0 and size <= LARGEST_SMALL_OBJECT
            held[line, "small_objects"] += count * small
            held[line, "small_bytes" if small else "other_bytes"] += count * size
            held[line, size] += count * (domain == 0)
    return held


def user_line(stack: Iterable[tuple[str, int]], libraries: tuple[str, ...]) -> str | None:
    """Return the first of the user's lines in a stack, which starts with its innermost frame."""
    for file, number in stack:
        if file.startswith(_ENGINE):  # beyond this are the lines that started the check
            break
        if is_users(file, libraries):
            return f"{file}:{number}"
    return None


def is_users(file: str, libraries: tuple[str, ...]) -> bool:
    in_stdlib = file.startswith(_STDLIB) and "site-packages" not in file
    return not in_stdlib and not file.startswith((_ENGINE, *libraries))


@contextlib.contextmanager
def _tracing() -> Iterator[None]:
    started_here = not tracemalloc.is_tracing()
    if started_here:
        tracemalloc.start(_FRAMES)
    try:
        yield
    finally:
        if started_here:
            tracemalloc.stop()
