"""Finds the source lines whose memory grows. tracemalloc sees only Python's and NumPy's."""

from __future__ import annotations

import collections
import contextlib
import gc
import sys
import sysconfig
import tracemalloc
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .counters import gc_disabled

_FRAMES = 32
_MAX_LINES = 3
_STDLIB = sysconfig.get_path("stdlib"), "<frozen "

# Python gets larger objects from malloc. With PYTHONMALLOC=malloc, it gets all of them there.
LARGEST_SMALL_OBJECT = 512 if sys.getallocatedblocks() else 0

_Totals = collections.Counter[tuple[str, str]]  # keyed by source line and field of Traced


class Traced(NamedTuple):
    """Growth per call."""

    lines: dict[str, float]  # bytes
    small_objects: float
    small_bytes: float
    other_bytes: float


NOTHING = Traced({}, 0, 0, 0)


def trace(
    fn: Callable[[], object],
    calls: int,
    libraries: tuple[str, ...],
    *,
    warmup: int = 0,
    collect: bool = True,
) -> Traced:
    """Return the growth per call. This calls `fn` another `warmup + 3 * calls` times.

    What the code in the folders `libraries` allocates is put down to the line that called it.
    """

    def held_after(times: int) -> _Totals:
        for _ in range(times):
            fn()
        if collect:
            gc.collect()
        return _totals_by_line(tracemalloc.take_snapshot(), libraries)

    with _tracing(), gc_disabled():
        first, second, third = held_after(warmup + calls), held_after(calls), held_after(calls)
    growth = (second - first) & (third - second)  # the smaller of the two deltas

    totals: collections.Counter[str] = collections.Counter()
    by_line: collections.Counter[str] = collections.Counter()
    for (line, field), amount in growth.items():
        totals[field] += amount
        by_line[line] += 0 if field == "small_objects" else amount
    largest = by_line.most_common(_MAX_LINES)
    lines = {line: size / calls for line, size in largest if size and size >= largest[0][1] / 20}
    return Traced(lines, *(totals[field] / calls for field in Traced._fields[1:]))


def _totals_by_line(snapshot: tracemalloc.Snapshot, libraries: tuple[str, ...]) -> _Totals:
    held: _Totals = collections.Counter()
    for each, count in collections.Counter(snapshot.traces).items():
        if line := _user_line(each.traceback, libraries):
            small = each.domain == 0 and each.size <= LARGEST_SMALL_OBJECT
            held[line, "small_objects"] += count * small
            held[line, "small_bytes" if small else "other_bytes"] += count * each.size
    return held


def _user_line(traceback: tracemalloc.Traceback, libraries: tuple[str, ...]) -> str | None:
    """Return the innermost line of `fn`'s stack that is outside Python and the `libraries`."""
    for frame in reversed(traceback):
        file = frame.filename
        if file == __file__:
            break
        in_stdlib = file.startswith(_STDLIB) and "site-packages" not in file
        if not in_stdlib and not file.startswith(libraries):
            return f"{file}:{frame.lineno}"
    return None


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
