"""Reads every counter that applies to one test."""

from __future__ import annotations

import functools
import gc
import importlib
import sys
import weakref
from array import array
from collections.abc import Callable, Iterator
from typing import Any

from .._engine import (
    TYPES,
    Counter,
    Kind,
    References,
    all_types,
    containers,
    empty_python_caches,
    process_counters,
)
from .threads import wait_for_exiting_threads

# Reference counts are read as sums, which is quick. Their objects are named only after a leak.
_USED = Counter(Kind.REFERENCES, "the objects that the test uses")


class Meter:
    def __init__(self, used: dict[str, Any], capacity: int) -> None:
        """Take over the objects that the test `used`, and make room for `capacity` readings."""
        self._read_ledger, of_process = _find_ledger(), process_counters()
        _keep_those_that_last(used)
        self._groups = {TYPES: _types(len(sys.modules)), _USED: References(used.values(), used)}
        self._readers: dict[Counter, Callable[[], int]] = {
            **of_process,
            **{counter: group.total for counter, group in self._groups.items()},
            **{Counter(Kind.ITEMS, name): each.__len__ for name, each in containers(used).items()},
        }
        self.counters = [*self._readers, *dict(self._read_ledger())]
        # A list of int objects would itself show up as growth.
        self._readings = {counter: array("q", bytes(8 * capacity)) for counter in self.counters}
        self._count = 0
        empty_python_caches()
        self._first_counts = {counter: group.counts() for counter, group in self._groups.items()}

    def read(self) -> None:
        wait_for_exiting_threads()
        gc.collect()
        for counter, value in self._read_ledger():
            if counter in self._readings:
                self._readings[counter][self._count] = value
        empty_python_caches()
        for counter, read in self._readers.items():
            self._readings[counter][self._count] = read()
        self._count += 1

    def readings(self, counter: Counter) -> array[int]:
        return self._readings[counter][: self._count]

    def name_references(self, growth: dict[Counter, float]) -> dict[Counter, float]:
        """Replace each sum of reference counts by the objects that have gained references.

        Call this straight after a reading, and only if there has been one after every run.
        """
        runs = self._count - 1
        named = {counter: rate for counter, rate in growth.items() if counter not in self._groups}
        for total, group in self._groups.items():
            if total in growth:
                gains = group.gains(self._first_counts[total], group.counts(), max(3, runs // 3))
                rates = {each: round(gain / runs) or gain / runs for each, gain in gains.items()}
                named |= rates or {total: growth[total]}
        return named

    def find_reader(self, counter: Counter) -> Callable[[], int] | None:
        """Return the reader of a counter, which may be one that `name_references` returned."""
        of_objects = (group.find_reader(counter) for group in self._groups.values())
        return self._readers.get(counter) or next(filter(None, of_objects), None)


@functools.lru_cache(maxsize=1)
def _types(_modules: int) -> References:
    return all_types()


def _find_ledger() -> Callable[[], Iterator[tuple[Counter, int]]]:
    """Return the reader of Tenure's own counters, which yields none unless Tenure is loaded."""
    module = "tenure._core" in sys.modules and importlib.import_module("tenure.testing._counters")
    read: Any = getattr(module, "read_ledger", tuple)
    # Tenure has its own copy of these classes.
    return lambda: ((Counter(Kind[each.kind.name], each.subject), value) for each, value in read())


def _keep_those_that_last(used: dict[str, Any]) -> None:
    """Drop the objects that were made for one run. Kept alive, they might hold a file or a lock."""
    weak = {}
    for name in list(used):
        if type(used[name]).__weakrefoffset__:
            weak[name] = weakref.ref(used.pop(name))
        elif sys.getrefcount(used[name]) <= 2:  # the dict and the argument
            del used[name]
    gc.collect()
    alive = ((name, reference()) for name, reference in weak.items())
    used.update({name: each for name, each in alive if each is not None})
