"""Repeats one test until it has a verdict."""

from __future__ import annotations

import collections
import gc
from collections.abc import Callable

from .._engine import Counter, Kind, format_rate, resident_bytes
from .._messages import CLEAN, LEAK, NOT_CHECKED, Result
from .._where import Locator
from . import clock
from .meter import Meter
from .repeats import CannotRepeat, Repeater
from .trends import has_settled, leak_rate

_MAX_READINGS = 100

# A cache can grow for long too, if each run has new keys. So the first test that leaks at a place
# runs this many more batches, or as many as fit in this share of its time, to see if it stops.
_CACHE_BATCHES, _BATCH, _CACHE_SHARE = 48, 25, 0.05

# The process is replaced when its tests have leaked this share of what is unsafe.
_RESTART_SHARE = 0.5
_MAX_RESIDENT_GROWTH = 2**30

Growth = dict[Counter, float]  # per run


class _GiveUp(Exception):
    """The test is not checked, for the reason given."""


class Examiner:
    def __init__(self, seconds: float, send_for_now: Callable[[Result], None]) -> None:
        self._seconds, self._send_for_now = seconds, send_for_now
        self._locator = Locator()
        self._confirmed: set[str] = set()  # places
        self._leaked: collections.Counter[Kind] = collections.Counter()

    @property
    def has_leaked_too_much(self) -> bool:
        return any(total >= _RESTART_SHARE * kind.abort_at for kind, total in self._leaked.items())

    def examine(self, repeater: Repeater) -> Result:
        gc.collect()
        gc.freeze()  # which makes each later collection quick
        try:
            trial = _Trial(repeater, self._seconds)
            if growth := trial.find_growth():
                return self._confirm(trial, growth)
        except (CannotRepeat, _GiveUp) as error:
            return Result(repeater.id, NOT_CHECKED, str(error))
        return Result(repeater.id, CLEAN)

    def _confirm(self, trial: _Trial, growth: Growth) -> Result:
        result = Result(trial.id, LEAK, _describe(growth))
        self._send_for_now(result)
        try:
            named = trial.meter.name_references(growth, trial.run, runs=2)
            place = self._locator.locate(trial.run, named)
            result = Result(trial.id, LEAK, _describe(named), place.lines, place.key)
            self._send_for_now(result)
            if place.key not in self._confirmed and trial.stops_growing(growth):
                return Result(trial.id, CLEAN)
            self._confirmed |= {place.key} - {""}
        except CannotRepeat:
            pass  # the leak may well be the cause
        self._leaked.update({each.kind: int(rate * trial.runs) for each, rate in growth.items()})
        return result


class _Trial:
    """The repeats of one test."""

    def __init__(self, repeater: Repeater, seconds: float) -> None:
        self.id, self.runs = repeater.id, 1
        self._repeater, self._seconds = repeater, seconds
        self._deadline = clock.now() + seconds
        self.meter = Meter(repeater.run_first(), _MAX_READINGS + _CACHE_BATCHES + 1)
        self._resident_limit = resident_bytes() + _MAX_RESIDENT_GROWTH

    def run(self) -> None:
        self.runs += 1
        self._repeater.run()

    def find_growth(self) -> Growth:
        """Return the counters that grow steadily, or nothing once all have settled."""
        meter = self.meter
        # No object may be made or dropped between readings, so the answers are kept in place.
        settled = dict.fromkeys(meter.counters, False)
        for reading in range(_MAX_READINGS):
            if reading:
                self._check_time()
                self.run()
            meter.read()
            if (growth := self._judge(settled)) is not None:
                return growth
        unsettled = " and ".join(str(each) for each in settled if not settled[each])
        raise _GiveUp(f"the count of {unsettled} neither settled nor grew steadily")

    def _judge(self, settled: dict[Counter, bool]) -> Growth | None:
        growth = {}
        for counter in settled:
            readings = self.meter.readings(counter)
            settled[counter] = settled[counter] or has_settled(readings)
            if not settled[counter] and (rate := leak_rate(readings, counter.kind.step)):
                growth[counter] = rate
        if growth or all(settled.values()):
            return growth
        if self._is_unsafe():
            raise _GiveUp(f"it used too much memory to go on after {self.runs} runs")
        return None

    def stops_growing(self, growth: Growth) -> bool:
        """Whether each of the counters fails to grow in two batches of runs."""
        deadline = clock.now() + _CACHE_SHARE * self._seconds
        self.meter.read()
        for batches in range(1, _CACHE_BATCHES + 1):
            for _ in range(_BATCH):
                if clock.now() > deadline or self._is_unsafe(growth):
                    return False
                self.run()
            self.meter.read()
            if all(self._count_pauses(each, batches) >= 2 for each in growth):
                return True
        return False

    def _count_pauses(self, counter: Counter, batches: int) -> int:
        readings = self.meter.readings(counter)[-batches - 1 :]
        return sum(after <= before for before, after in zip(readings, readings[1:]))

    def _is_unsafe(self, growth: Growth | None = None) -> bool:
        totals = ((each.kind, rate * self.runs) for each, rate in (growth or {}).items())
        too_many = any(total >= _RESTART_SHARE * kind.abort_at for kind, total in totals)
        return too_many or resident_bytes() > self._resident_limit

    def _check_time(self) -> None:
        if clock.now() > self._deadline:
            raise _GiveUp(
                f"it needs more than {self._seconds:g} s for its repeats. Raise --leaks-seconds"
            )


def _describe(growth: Growth) -> str:
    # Mappings hold the other kinds of memory, and grow in large steps.
    shown = [each for each in growth if each.kind is not Kind.MAPPED or len(growth) == 1]
    return "each run leaks " + ", ".join(f"{format_rate(growth[each])} {each}" for each in shown)
