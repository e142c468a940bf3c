"""Gives each test its verdict, and uses what earlier tests showed to do so in fewer runs."""

from __future__ import annotations

import gc
import re
import sys
import tracemalloc
from collections.abc import Callable, Container

from .._engine import TYPES, Counter, Kind, format_rate, resident_bytes
from .._messages import CLEAN, LEAK, NOT_CHECKED, Result
from .._where import Locator
from .repeats import CannotRepeat, Repeater
from .trial import MAX_BATCHES, Growth, TooLarge, Trial, Undecided, is_excessive

# A cache grows for long too, if each run has new keys. So the first test that leaks at a place is
# run for many more batches, within this share of its time, to see whether the growth stops.
_CACHE_SHARE = 0.1

# Growth that is unlikely to be a cache gets fewer batches. See `_could_be_a_cache`.
_FEWER_BATCHES, _THOROUGH_PLACES = 6, 2

# The collector skips what earlier tests left, until the process has grown by this much.
_MAX_OLD_GARBAGE = 128 * 2**20

_MAX_DESCRIBED = 4


class Judge:
    def __init__(
        self, seconds: float, known: Container[str], send_for_now: Callable[[Result], None]
    ) -> None:
        """The `known` tests are allowed to leak, so they need no long proof."""
        self._seconds, self._known, self._send_for_now = seconds, known, send_for_now
        self._locator = Locator()
        self._places: list[str] = []  # whose growth did not stop
        self._leaky_types: set[Counter] = set()
        self._leaked: Growth = {}  # in all
        self._resident = resident_bytes()
        self.has_leaked_too_much = False

    def examine(self, repeater: Repeater) -> Result:
        self._freeze_older_objects()
        try:
            trial = Trial(repeater, self._seconds)
            growth = trial.find_growth(self._leaky_types)
            _rule_out_tracemalloc(trial, growth)
        except (CannotRepeat, Undecided) as error:
            self.has_leaked_too_much = isinstance(error, TooLarge)
            return Result(repeater.id, NOT_CHECKED, str(error))
        return self._confirm(repeater.id, trial, growth) if growth else Result(repeater.id, CLEAN)

    def _freeze_older_objects(self) -> None:
        """Make the collections during a test quick."""
        if is_due := resident_bytes() > self._resident + _MAX_OLD_GARBAGE:
            gc.unfreeze()
        gc.collect()
        gc.freeze()
        if is_due:
            self._resident = resident_bytes()

    def _confirm(self, test: str, trial: Trial, growth: Growth) -> Result:
        named = trial.meter.name_references(growth)
        result = Result(test, LEAK, _describe(named))
        self._send_for_now(result)
        # A cache would need memory to hold its references in.
        if all(each.kind is Kind.REFERENCES for each in growth) and TYPES in growth:
            self._leaky_types.update(trial.meter.name_references({TYPES: growth[TYPES]}))
        try:
            place = self._locator.locate(trial.run, named, trial.meter.find_reader)
            result = result._replace(where=place.lines, place=place.key)
            is_new = not (place.key and place.key in self._places)
            if is_new and test not in self._known and self._leaky_types.isdisjoint(named):
                self._send_for_now(result)
                batches = MAX_BATCHES if self._could_be_a_cache(trial, growth) else _FEWER_BATCHES
                if trial.stops_growing(growth, batches, _CACHE_SHARE * self._seconds):
                    return Result(test, CLEAN)
                self._places.append(place.key)
        except (CannotRepeat, TooLarge):
            pass  # the leak may well be the cause
        for counter, rate in growth.items():
            self._leaked[counter] = self._leaked.get(counter, 0) + rate * trial.runs
        self.has_leaked_too_much = is_excessive(self._leaked)
        return result

    def _could_be_a_cache(self, trial: Trial, growth: Growth) -> bool:
        """Python objects are cached in containers that the collector can see into.

        Nothing shows what C code keeps for itself. That gets the benefit of the doubt until the
        suite has so many leaks that it fails anyway.
        """
        is_native = all(each.kind not in (Kind.OBJECTS, Kind.REFERENCES) for each in growth)
        return (is_native and len(self._places) < _THOROUGH_PLACES) or trial.fills_a_container()


def _rule_out_tracemalloc(trial: Trial, growth: Growth) -> None:
    """A project's own tests for leaks often start and stop tracemalloc."""
    only_malloc = growth and all(each.kind in (Kind.MALLOC, Kind.MAPPED) for each in growth)
    if only_malloc and sys.version_info < (3, 13) and trial.calls(tracemalloc.stop):
        raise Undecided("it stops tracemalloc, which itself can leak before Python 3.13")


def _describe(growth: Growth) -> str:
    # Mappings hold the other kinds of memory too, and grow in large steps.
    others = sum(rate for each, rate in growth.items() if each.kind in (Kind.MALLOC, Kind.LEDGER))
    parts = [
        "1 " + re.sub(r"s\b", "", str(each), count=1)
        if rate == 1
        else f"{format_rate(rate)} {each}"
        for each, rate in growth.items()
        if each.kind is not Kind.MAPPED or rate > 2 * others
    ]
    if len(parts) > _MAX_DESCRIBED:
        parts[_MAX_DESCRIBED:] = ["and more"]
    return f"each run leaks {', '.join(parts)}"
