"""Reads every counter that applies to one test."""

from __future__ import annotations

import gc
import importlib
import sys
import weakref
from array import array
from collections.abc import Callable, Iterator, Sequence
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

# Reference counts are read as sums, which is quick. Their objects are named only after a leak.
_USED = Counter(Kind.REFERENCES, "the objects that the test uses")


class Meter:
    def __init__(self, used: dict[str, Any], capacity: int) -> None:
        """Take over the objects that the test `used`, and make room for `capacity` readings."""
        _keep_those_that_last(used)
        self._groups = {TYPES: all_types(), _USED: References(used.values(), used)}
        self._containers = {Counter(Kind.ITEMS, n): each for n, each in containers(used).items()}
        self._read_ledger = _find_ledger()
        # A list of int objects would itself show up as growth.
        self._readings = {counter: array("q", bytes(8 * capacity)) for counter, _ in self._read()}
        self._count = 0
        self.counters = list(self._readings)

    def read(self) -> None:
        gc.collect()
        for counter, value in self._read():
            if counter in self._readings:
                self._readings[counter][self._count] = value
        self._count += 1

    def readings(self, counter: Counter) -> array[int]:
        return self._readings[counter][: self._count]

    def name_references(
        self, growth: dict[Counter, float], run: Callable[[], None], runs: int
    ) -> dict[Counter, float]:
        """Replace each sum of reference counts by the objects that gain some in more runs."""
        groups = {total: group for total, group in self._groups.items() if total in growth}
        named = {counter: rate for counter, rate in growth.items() if counter not in groups}
        if groups:
            counts: list[list[Sequence[int]]] = []
            for _ in range(2):
                for _ in range(runs if counts else 0):
                    run()
                gc.collect()
                empty_python_caches()
                counts.append([group.counts() for group in groups.values()])
            for (total, group), before, after in zip(groups.items(), *counts):
                gains = group.gains(before, after, at_least=runs / 2)
                rates = {each: gain / runs for each, gain in gains.items()}
                named |= rates or {total: growth[total]}
        return named

    def _read(self) -> Iterator[tuple[Counter, int]]:
        for theirs, value in self._read_ledger():
            yield Counter(Kind[theirs.kind.name], theirs.subject), value
        empty_python_caches()
        for counter, read in process_counters().items():
            yield counter, read()
        for counter, group in self._groups.items():
            yield counter, group.total()
        for counter, container in self._containers.items():
            yield counter, len(container)


def _find_ledger() -> Callable[[], Any]:
    """Return the reader of Tenure's own counters, if the tests have loaded Tenure."""
    if "tenure._core" not in sys.modules:
        return tuple
    return getattr(importlib.import_module("tenure.testing._counters"), "read_ledger", tuple)


def _keep_those_that_last(used: dict[str, Any]) -> None:
    """Drop the objects that were made for one run. Kept alive, they might hold a file or a lock."""
    weak = {}
    for name in list(used):
        try:
            weak[name] = weakref.ref(used[name])
        except TypeError:
            if sys.getrefcount(used[name]) > 2:  # the dict and the argument
                continue
        del used[name]
    gc.collect()
    alive = ((name, reference()) for name, reference in weak.items())
    used.update({name: each for name, each in alive if each is not None})
