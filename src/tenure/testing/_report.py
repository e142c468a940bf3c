"""Puts a leak into words."""

import collections
import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tenure._errors import TenureError
from tenure.testing._allocation_sites import LARGEST_SMALL_OBJECT, NOTHING, Traced, trace
from tenure.testing._counters import Counter, Kind


class LeakError(TenureError, AssertionError):
    """Something grew with every call, and did not stop."""

    bytes_per_call: float = 0.0
    """0 if what leaks is not memory."""


@dataclass(frozen=True)
class Finding:
    leaks: dict[Counter, float]  # per call
    calls: int
    cut_short: bool  # since it was unsafe to finish the warm-up
    warmup: int

    def total(self, *kinds: Kind) -> float:
        return sum(rate for counter, rate in self.leaks.items() if counter.kind in kinds)


def leak_error(fn: Callable[[], object], finding: Finding, *, trial: int) -> LeakError:
    """To find the lines, `fn` is called a few times `trial` more."""
    total, leaks = finding.total, finding.leaks
    traced = _trace_leak(fn, finding, trial)
    size = total(Kind.LEDGER, Kind.MALLOC) + traced.small_bytes

    # The system's and the driver's counts include the others, and move in large steps.
    coarse = total(Kind.MAPPED, Kind.DEVICE)
    if coarse > 2 * size and not total(Kind.THREADS):
        size = coarse
    else:
        leaks = {each: rate for each, rate in leaks.items() if each.kind is not Kind.MAPPED}

    handles = [each.words for each in (Kind.DESCRIPTORS, Kind.THREADS) if total(each)]
    what = [*handles, f"{_number(size)} bytes per call"] if size else map(str, leaks)
    text = [f"{_name(fn)} leaks {' and '.join(what)}."]
    text += [f"Growth per call, after {finding.calls:,} calls:"]
    text += _table({str(counter): rate for counter, rate in leaks.items()})
    if traced.lines:
        text += ["Bytes per call, by allocating line:", *_table(traced.lines)]
    if total(Kind.DESCRIPTORS):
        text.append(f"The commonest descriptor is for {_commonest_file()}.")
    if finding.cut_short:
        text.append("It was unsafe to go on. If this is a pool or a cache, fill it beforehand.")
    else:
        text.append("If this is a cache that is still filling, raise `warmup`.")
    return _error(text, size)


def _trace_leak(fn: Callable[[], object], finding: Finding, trial: int) -> Traced:
    """A traced entry that replaces an older one in a cache looks like growth. So the trace must
    agree with the counters, if need be after a warm-up of its own."""
    objects, counted = finding.total(Kind.OBJECTS), finding.total(Kind.LEDGER, Kind.MALLOC)
    if objects or counted:
        for warmup in [0] if finding.cut_short else [0, finding.warmup]:
            traced = trace(fn, trial, warmup=warmup)
            # A small block may be from malloc too.
            few = traced.small_objects <= 1.2 * (objects + counted / Kind.MALLOC.step)
            most = counted + LARGEST_SMALL_OBJECT * objects
            if few and traced.small_bytes + traced.other_bytes <= 1.2 * most:
                return traced
    return NOTHING


def cycle_error(fn: Callable[[], object], size: float, trial: int) -> LeakError:
    text = [
        f"{_name(fn)} leaves {_number(size)} bytes per call of Tenure's arrays in cycles.",
        "Only the collector frees those, and it does not know how large they are.",
    ]
    if lines := trace(fn, trial, collect=False).lines:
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
