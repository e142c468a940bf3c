"""Finds the lines whose memory grows, as far as tracemalloc sees: Python's and NumPy's."""

import collections
import contextlib
import gc
import sys
import sysconfig
import tracemalloc
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tenure._util.frames import LIBRARY_FOLDERS
from tenure.testing._counters import collector

_FRAMES = 32
_MAX_LINES = 3
_PYTHONS = sysconfig.get_path("stdlib"), "<frozen "

# Python takes larger objects from malloc, or all of them if it has been told to.
LARGEST_SMALL_OBJECT = 512 if sys.getallocatedblocks() else 0

_Tally = collections.Counter[tuple[str, str]]  # by line, and a field of Traced


class Traced(NamedTuple):
    """Growth per call."""

    lines: dict[str, float]  # bytes
    small_objects: float
    small_bytes: float
    other_bytes: float


NOTHING = Traced({}, 0, 0, 0)


def trace(fn: Callable[[], object], calls: int, *, warmup: int = 0, collect: bool = True) -> Traced:
    """Calls `fn` `warmup` and three times `calls` more."""

    def held_after(times: int) -> _Tally:
        for _ in range(times):
            fn()
        if collect:
            gc.collect()
        return _tally(tracemalloc.take_snapshot())

    with _tracing(), collector(off=True):
        first, second, third = held_after(warmup + calls), held_after(calls), held_after(calls)
    growth = (second - first) & (third - second)  # the lesser of the two

    totals: collections.Counter[str] = collections.Counter()
    by_line: collections.Counter[str] = collections.Counter()
    for (line, field), amount in growth.items():
        totals[field] += amount
        by_line[line] += 0 if field == "small_objects" else amount
    largest = by_line.most_common(_MAX_LINES)
    lines = {line: size / calls for line, size in largest if size and size >= largest[0][1] / 20}
    return Traced(lines, *(totals[field] / calls for field in Traced._fields[1:]))


def _tally(snapshot: tracemalloc.Snapshot) -> _Tally:
    held: _Tally = collections.Counter()
    for each, count in collections.Counter(snapshot.traces).items():
        if line := _users_line(each.traceback):
            small = each.domain == 0 and each.size <= LARGEST_SMALL_OBJECT
            held[line, "small_objects"] += count * small
            held[line, "small_bytes" if small else "other_bytes"] += count * each.size
    return held


def _users_line(traceback: tracemalloc.Traceback) -> str | None:
    """The innermost line outside Python, NumPy, CuPy and Tenure, among those that `fn` ran."""
    for frame in reversed(traceback):
        file = frame.filename
        if file == __file__:
            break
        pythons = file.startswith(_PYTHONS) and "site-packages" not in file
        if not pythons and not file.startswith(LIBRARY_FOLDERS):
            return f"{file}:{frame.lineno}"
    return None


@contextlib.contextmanager
def _tracing() -> Iterator[None]:
    ours = not tracemalloc.is_tracing()
    if ours:
        tracemalloc.start(_FRAMES)
    try:
        yield
    finally:
        if ours:
            tracemalloc.stop()
