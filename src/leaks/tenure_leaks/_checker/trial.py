"""Repeats one test, and watches its counters."""

from __future__ import annotations

import gc
import sys
from collections.abc import Set as AbstractSet

from .._engine import TYPES, Counter, resident_bytes
from . import clock
from .meter import Meter
from .repeats import Repeater
from .trends import early_rate, has_settled, leak_rate

MAX_BATCHES = 48
_BATCH = 25  # runs
_MAX_READINGS = 100
_GIB = 2**30

Growth = dict[Counter, float]  # per run


class Undecided(Exception):
    """The repeats gave no verdict, for the reason given."""


class TooLarge(Undecided):
    """The repeats have taken so much memory that the process has to be replaced."""


def is_excessive(totals: Growth) -> bool:
    """Whether so much has leaked that the process might soon run out."""
    return any(2 * total >= counter.kind.abort_at for counter, total in totals.items())


class Trial:
    def __init__(self, repeater: Repeater, seconds: float) -> None:
        self.runs = 1
        self._repeater, self._seconds = repeater, seconds
        self._deadline = clock.now() + seconds
        self.meter = Meter(repeater.run_first(), _MAX_READINGS + MAX_BATCHES + 1)
        self._resident = resident_bytes()

    def run(self) -> None:
        if resident_bytes() > self._resident + 2 * _GIB:
            raise TooLarge("its repeats took more than 2 GiB of memory")
        self.runs += 1
        self._repeater.run()

    def find_growth(self, leaky_types: AbstractSet[Counter]) -> Growth:
        """Return the counters that grow steadily, or nothing once all have settled.

        A few runs are enough for a test that adds references to one of the `leaky_types`.
        """
        # No object may be made or dropped between readings, so the answers are kept in place.
        settled = dict.fromkeys(self.meter.counters, False)
        for reading in range(_MAX_READINGS):
            if reading:
                self._check_time()
                self.run()
            self.meter.read()
            if reading >= 2 and (growth := self._judge(settled, leaky_types)) is not None:
                return growth
        unsettled = " and ".join(str(each) for each in settled if not settled[each])
        raise Undecided(f"the count of {unsettled} neither settled nor grew steadily")

    def fills_a_container(self) -> bool:
        """Whether the objects that exist now refer to more objects after some more runs."""
        gc.unfreeze()
        holders = gc.get_objects()
        gc.freeze()
        # The collector does not list a dict that holds only strings and numbers.
        referents = gc.get_referents(*holders)
        holders += [each for each in referents if type(each) is dict and not gc.is_tracked(each)]
        del referents
        before = len(gc.get_referents(*holders))
        for _ in range(_BATCH):
            self.run()
        gc.collect()
        return len(gc.get_referents(*holders)) - before >= _BATCH // 2

    def calls(self, builtin: object) -> bool:
        """Whether one more run of the test calls this function, which is written in C."""
        seen, previous = [], sys.getprofile()

        def watch(_frame: object, event: str, function: object) -> None:
            if event == "c_call" and function is builtin:
                seen.append(function)

        sys.setprofile(watch)
        try:
            self.run()
        finally:
            sys.setprofile(previous)
        return bool(seen)

    def stops_growing(self, growth: Growth, batches: int, seconds: float) -> bool:
        """Run the test in batches, and return whether each counter fails to grow in two of them."""
        deadline = clock.now() + seconds
        self.meter.read()
        for done in range(1, batches + 1):
            if is_excessive({each: rate * (self.runs + _BATCH) for each, rate in growth.items()}):
                return False
            for _ in range(_BATCH):
                if clock.now() > deadline:
                    return False
                self.run()
            self.meter.read()
            if all(self._count_pauses(each, done) >= 2 for each in growth):
                return True
        return False

    def _count_pauses(self, counter: Counter, batches: int) -> int:
        readings = self.meter.readings(counter)[-batches - 1 :]
        return sum(after <= before for before, after in zip(readings, readings[1:]))

    def _judge(
        self, settled: dict[Counter, bool], leaky_types: AbstractSet[Counter]
    ) -> Growth | None:
        moving = {each: self.meter.readings(each) for each in settled if not settled[each]}
        for counter in [each for each, readings in moving.items() if has_settled(readings)]:
            settled[counter] = True
            del moving[counter]
        steady = _positive({each: leak_rate(moving[each], each.kind.step) for each in moving})
        if steady or not moving:
            return steady
        early = _positive(
            {each: early_rate(readings, each.kind.step) for each, readings in moving.items()}
        )
        if (
            leaky_types
            and TYPES in early
            and leaky_types & self.meter.name_references(early).keys()
        ):
            return early
        # A large leak is reported before it takes the machine's memory.
        totals = {each: rate * self.runs for each, rate in early.items()}
        return early if is_excessive(totals) else None

    def _check_time(self) -> None:
        if clock.now() > self._deadline:
            reason = f"its repeats need more than the {self._seconds:g} s of --leaks-seconds"
            for counter in self.meter.counters:
                if early_rate(self.meter.readings(counter), counter.kind.step):
                    raise Undecided(f"{reason}, and the count of {counter} was still growing")
            raise Undecided(reason)


def _positive(growth: Growth) -> Growth:
    return {counter: rate for counter, rate in growth.items() if rate > 0}
