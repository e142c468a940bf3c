"""Builds the error that describes a leak."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

from _tenure_run.cells import name_line
from tenure._errors import TenureError
from tenure._util.frames import LIBRARY_FOLDERS
from tenure.testing._counters import find_reader
from tenure.testing._engine import (
    LARGEST_SMALL_OBJECT,
    NOTHING,
    Counter,
    Kind,
    Traced,
    find_clues,
    format_rate,
    trace,
)
from tenure.testing._growth import Schedule


class LeakError(TenureError, AssertionError):
    """Raised when a function leaks. The message says what grew, and where it was allocated.

    Examples
    --------
    >>> kept = []
    >>> try:
    ...     tn.testing.assert_no_leaks(lambda: kept.append(np.ones(1000)), warmup=0)
    ... except tn.testing.LeakError as error:
    ...     print(error.bytes_per_call >= 8000)
    True
    """

    bytes_per_call: float = 0.0
    """The bytes that each call leaks, or 0 if the check saw only something else grow."""


@dataclass(frozen=True)
class Finding:
    leaks: dict[Counter, float]  # per call
    calls: int
    aborted: bool  # the growth was too large to finish the warm-up safely
    schedule: Schedule
    stride: int  # the calls whose garbage can safely wait for one collection

    def total(self, *kinds: Kind) -> float:
        return sum(rate for counter, rate in self.leaks.items() if counter.kind in kinds)

    @property
    def safe_warmup(self) -> int:
        """The calls of a second warm-up that keep every leaking counter within its limit."""
        room = min(each.kind.abort_at / rate for each, rate in self.leaks.items()) - self.calls
        return 0 if self.aborted else int(max(0, min(self.schedule.warmup, room)))


def leak_error(fn: Callable[[], object], finding: Finding, *, trace_calls: int) -> LeakError:
    """Return the error for `finding`. To find the leaking lines, this calls `fn` some more."""
    total, leaks = finding.total, finding.leaks
    traced = _trace_leak(fn, finding, trace_calls)
    size = total(Kind.LEDGER, Kind.MALLOC) + traced.small_bytes

    # The kernel's and the driver's counters include the other counters, and change in large steps.
    coarse = total(Kind.MAPPED, Kind.DEVICE)
    if coarse > 2 * size and not total(Kind.THREADS):
        size = coarse
    else:
        leaks = {each: rate for each, rate in leaks.items() if each.kind is not Kind.MAPPED}

    handles = [each.label for each in (Kind.DESCRIPTORS, Kind.THREADS) if total(each)]
    what = [*handles, f"{format_rate(size)} bytes per call"] if size else map(str, leaks)
    text = [f"{_name(fn)} leaks {' and '.join(what)}."]
    text += [f"Growth per call, after {finding.calls:,} calls:"]
    text += _table({str(counter): rate for counter, rate in leaks.items()})
    text += _find_where(fn, finding, traced)
    if finding.aborted:
        text.append(
            "It grew too large to continue. If it is a pool or a cache, fill it beforehand."
        )
    else:
        text.append("If this is a cache that is still filling, raise `warmup`.")
    return _error(text, size)


def _find_where(fn: Callable[[], object], finding: Finding, traced: Traced) -> list[str]:
    # A rare leak needs several calls to show.
    rarest = min(rate / counter.kind.step for counter, rate in finding.leaks.items())
    calls = min(math.ceil(1 / rarest), finding.schedule.calls)

    def run() -> None:
        for _ in range(calls):
            fn()

    leaking = {counter: rate * calls for counter, rate in finding.leaks.items()}
    readers = functools.partial(find_reader, fn)
    clues = find_clues(run, leaking, traced, LIBRARY_FOLDERS, readers)
    return clues._replace(lines=[name_line(line) for line in clues.lines]).describe()


def _trace_leak(fn: Callable[[], object], finding: Finding, trace_calls: int) -> Traced:
    """Trace the leak, and return the trace only if it agrees with the counters.

    To tracemalloc, a cache entry that replaces an older, untraced one looks like growth. So the
    trace has a warm-up of its own.
    """
    objects, counted = finding.total(Kind.OBJECTS), finding.total(Kind.LEDGER, Kind.MALLOC)
    if not (objects or counted):
        return NOTHING
    warmup = finding.safe_warmup
    traced = trace(fn, trace_calls, LIBRARY_FOLDERS, warmup=warmup, stride=finding.stride)

    max_objects = objects + counted / Kind.MALLOC.step  # a small one may have come from malloc too
    max_bytes = counted + LARGEST_SMALL_OBJECT * objects
    size = traced.small_bytes + traced.other_bytes
    # Each snapshot empties Python's free lists, which makes a few reused objects look new.
    is_noise = not objects and size < counted / 20
    fits = traced.small_objects <= 1.2 * max_objects and size <= 1.2 * max_bytes
    return traced if fits and not is_noise else NOTHING


def cycle_error(fn: Callable[[], object], size: float, trace_calls: int) -> LeakError:
    text = [
        f"{_name(fn)} leaves {format_rate(size)} bytes per call of Tenure's arrays in cycles.",
        "Only the garbage collector frees those, and it does not know how large they are.",
    ]
    lines = trace(fn, trace_calls, LIBRARY_FOLDERS, collect=False).lines
    text += [f"Allocated at {name_line(line)}" for line in lines]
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


def _table(rates: dict[str, float]) -> list[str]:
    width = max(map(len, rates))
    return [f"  {label:<{width}}  {format_rate(rate):>6}" for label, rate in rates.items()]
