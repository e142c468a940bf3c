"""Puts a leak into words, and finds the lines that allocated it."""

import collections
import contextlib
import functools
import gc
import sysconfig
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path

from tenure._errors import TenureError
from tenure._frames import LIBRARIES
from tenure.testing._counters import Counter, Kind, collector

_FRAMES = 32
_MOST_LINES = 3
_LARGEST_SMALL_OBJECT = 512  # Python takes larger ones from malloc


class LeakError(TenureError, AssertionError):
    """Something grew with every call, and did not stop."""

    bytes_per_call: float = 0.0
    """0 if what leaks is not memory."""


def leak_error(
    fn: Callable[[], object],
    leaks: dict[Counter, float],
    calls: int,
    trial: int,
    warmup: int | None,
) -> LeakError:
    """`leaks` are per call. To find their lines, `fn` is called `warmup` and three times `trial`
    more. `warmup` is None if the first one had to be cut short."""

    def total(*kinds: Kind) -> float:
        return sum(rate for counter, rate in leaks.items() if counter.kind in kinds)

    counted = total(Kind.LEDGER, Kind.MALLOC)
    possible = 1.1 * counted + _LARGEST_SMALL_OBJECT * total(Kind.OBJECTS)
    traced = _traced_lines(fn, trial, warmup or 0) if possible else {}
    lines = traced if sum(traced.values()) <= possible else {}  # if not, they are a cache's
    size = max(counted, sum(lines.values()))

    # The system's and the driver's counts include the others, and move in large steps.
    coarse = total(Kind.MAPPED, Kind.DEVICE)
    if coarse > 2 * size and not total(Kind.THREADS):
        size = coarse
    else:
        leaks = {each: rate for each, rate in leaks.items() if each.kind is not Kind.MAPPED}

    handles = [each.words for each in (Kind.DESCRIPTORS, Kind.THREADS) if total(each)]
    what = [*handles, f"{_number(size)} bytes per call"] if size else map(str, leaks)
    text = [f"{_name(fn)} leaks {' and '.join(what)}.", f"Growth per call, after {calls:,} calls:"]
    text += _table({str(counter): rate for counter, rate in leaks.items()})
    if lines:
        text += ["Bytes per call, by allocating line:", *_table(lines)]
    if total(Kind.DESCRIPTORS):
        text.append(f"The commonest descriptor is for {_commonest_file()}.")
    if warmup is None:
        text.append("It was unsafe to go on. If this is a pool or a cache, fill it beforehand.")
    return _error(text, size)


def cycle_error(fn: Callable[[], object], size: float, trial: int) -> LeakError:
    text = [
        f"{_name(fn)} leaves {_number(size)} bytes per call of Tenure's arrays in cycles.",
        "Only the collector frees those, and it does not know how large they are.",
    ]
    if lines := _traced_lines(fn, trial, 0, collect=False):
        text += ["Bytes per call, by allocating line:", *_table(lines)]
    return _error([*text, "Break the reference cycle, or make the arrays in a scope."], size)


def _error(text: list[str], size: float) -> LeakError:
    error = LeakError("\n".join(text))
    error.bytes_per_call = size
    return error


def _name(fn: object) -> str:
    while isinstance(fn, functools.partial):
        fn = fn.func
    name = getattr(fn, "__name__", type(fn).__name__)
    code = getattr(getattr(fn, "__wrapped__", fn), "__code__", None)
    return f"{name} ({code.co_filename}:{code.co_firstlineno})" if code else name


def _number(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"


def _table(rates: dict[str, float]) -> list[str]:
    width = max(map(len, rates))
    return [f"  {words:<{width}}  {_number(rate):>6}" for words, rate in rates.items()]


def _commonest_file() -> str:
    files: collections.Counter[str] = collections.Counter()
    for link in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):  # the listing's own
            files[str(link.readlink()).partition(":[")[0]] += 1
    return files.most_common(1)[0][0]


def _traced_lines(
    fn: Callable[[], object], calls: int, warmup: int, *, collect: bool = True
) -> dict[str, float]:
    """Bytes per call, for what tracemalloc sees: Python's objects and NumPy's data."""

    def held_after_calls() -> collections.Counter[str]:
        for _ in range(calls):
            fn()
        if collect:
            gc.collect()
        held: collections.Counter[str] = collections.Counter()
        for each in tracemalloc.take_snapshot().statistics("traceback"):
            if line := _users_line(each.traceback):
                held[line] += each.size
        return held

    with _tracing(), collector(off=not collect):
        for _ in range(warmup):  # a traced entry that replaces another in a cache looks like growth
            fn()
        first, second, third = (held_after_calls() for _ in range(3))
    growth = ((second - first) & (third - second)).most_common(_MOST_LINES)  # the lesser of the two
    return {line: size / calls for line, size in growth if size >= growth[0][1] / 20}


def _users_line(traceback: tracemalloc.Traceback) -> str | None:
    """The innermost line outside Python, NumPy, CuPy and Tenure, among those that `fn` ran."""
    standard, packages = sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")
    for frame in reversed(traceback):
        file = frame.filename
        if file == __file__:
            break
        pythons = file.startswith((standard, "<frozen ")) and not file.startswith(packages)
        if not pythons and not file.startswith(LIBRARIES):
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
