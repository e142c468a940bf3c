"""Calls the function in batches, and reads every counter between them."""

from array import array
from collections.abc import Callable

from tenure.testing import _counters
from tenure.testing._counters import Watches
from tenure.testing._engine import TYPES, Counter, Kind, all_types, gc_disabled, resident_bytes
from tenure.testing._growth import History, Schedule, zeros
from tenure.testing._report import Finding, LeakError, cycle_error, leak_error

_MAX_GARBAGE = 64 * 2**20
_MAX_RESIDENT_GROWTH = 2**30
_MAX_ATTEMPTS = 10
_MAX_TYPES = 10  # that an error names


def measure_growth(
    fn: Callable[[], object], schedule: Schedule, watches: Watches
) -> Counter | None:
    """Return once every counter has settled, or raise LeakError.

    Memory that other code frees meanwhile can hide a leak, so the measurement is repeated if a
    counter fell. If one fell in every attempt, this returns that counter.
    """
    __tracebackhide__ = True
    with gc_disabled():
        for _ in range(_MAX_ATTEMPTS):
            attempt = _Measurement(fn, schedule, watches)
            attempt.run()
            if (falling := attempt.find_falling()) is None:
                break
    return falling


class _Measurement:
    def __init__(self, fn: Callable[[], object], schedule: Schedule, watches: Watches) -> None:
        self._fn, self._schedule, self._watches = fn, schedule, watches
        self._lengths = array("q", schedule.batches())
        self._in_cycles = zeros(len(self._lengths))  # ledger bytes that the collector freed
        self._calls = zeros(1)
        self._stride = array("q", [1])  # calls between collections
        self._types = all_types()
        counters = [counter for counter, _ in _counters.read(fn, self._types, watches)]
        self._histories = {each: History(schedule, each.kind.step) for each in counters}
        self._has_settled = dict.fromkeys(counters, False)
        self._was_stable = dict.fromkeys(counters, False)
        self._type_counts = self._types.counts()
        self._resident_limit = resident_bytes() + _MAX_RESIDENT_GROWTH

    def run(self) -> None:
        __tracebackhide__ = True
        _counters.collect_garbage()
        self._read(History.start_at)
        for batch in range(len(self._lengths)):
            self._run_batch(batch)
            self._check_batch(batch)
            if all(self._has_settled.values()):
                break

    def find_falling(self) -> Counter | None:
        """Return a counter that ended lower than it began, and was never stable.

        The thread count qualifies even if it was stable, because each thread frees memory as it
        ends.
        """
        for counter, history in self._histories.items():
            if history.total < 0 and (
                counter.kind is Kind.THREADS or not self._was_stable[counter]
            ):
                return counter
        return None

    def _read(self, record: Callable[[History, int], None]) -> None:
        for counter, value in _counters.read(self._fn, self._types, self._watches):
            if counter in self._histories:
                record(self._histories[counter], value)

    def _run_batch(self, batch: int) -> None:
        __tracebackhide__ = True
        for history in self._histories.values():
            history.next_batch()
        for at in range(self._schedule.count_parts(self._lengths[batch])):
            self._run_part(batch, at)
            self._read(History.record)
            if any(history.has_kept_leaking(at + 1) for history in self._histories.values()):
                raise self._leak_error(batch)

    def _run_part(self, batch: int, at: int) -> None:
        __tracebackhide__ = True
        calls = self._schedule.part(self._lengths[batch], at)
        self._in_cycles[batch] += self._call(calls)
        self._calls[0] += calls
        for history in self._histories.values():
            history.count_calls(calls)

    def _call(self, times: int) -> int:
        """Call the function, collecting garbage as needed. Return the ledger bytes collected.

        A long batch must not pile up more garbage than a short one. Otherwise the heap, and any
        weak table that lists the garbage, would grow with the batches and look like a leak.
        """
        __tracebackhide__ = True
        freed = 0
        while times:
            calls, start = min(times, self._stride[0]), resident_bytes()
            for _ in range(calls):
                self._fn()
            if resident_bytes() - start < _MAX_GARBAGE:
                self._stride[0] = min(max(self._stride[0], 2 * calls), self._schedule.calls)
            freed += _counters.collect_garbage()
            times -= calls
        return freed

    def _check_batch(self, batch: int) -> None:
        __tracebackhide__ = True
        schedule, length = self._schedule, self._lengths[batch]
        if length == 2 * schedule.calls and min(self._in_cycles[batch - 1 : batch + 1]) > 0:
            raise cycle_error(
                self._fn,
                self._in_cycles[batch] / length,
                min(self._stride[0] // 4 + 1, schedule.calls),
            )

        for counter, history in self._histories.items():
            self._was_stable[counter] |= history.is_stable
            self._has_settled[counter] |= history.is_stable or history.is_cycling
        leaking = {each: history for each, history in self._histories.items() if history.is_leaking}
        over_limit = resident_bytes() > self._resident_limit
        if any(
            history.is_warm
            or history.total >= each.kind.abort_at
            or (over_limit and each.kind is Kind.MAPPED)
            for each, history in leaking.items()
        ):
            raise self._leak_error(batch)

    def _leak_error(self, batch: int) -> LeakError:
        leaking = {each: history for each, history in self._histories.items() if history.is_leaking}
        rates, calls = {each: history.per_call for each, history in leaking.items()}, self._calls[0]
        if TYPES in rates:
            least = rates[TYPES] * calls / _MAX_TYPES
            if gains := self._types.gains(self._type_counts, self._types.counts(), least):
                del rates[TYPES]
                rates |= {each: gain / calls for each, gain in gains.items()}
        warm = any(history.is_warm for history in leaking.values())
        finding = Finding(
            rates, calls=calls, aborted=not warm, schedule=self._schedule, stride=self._stride[0]
        )
        trace_calls = min(self._lengths[batch] // 16 + 1, 2 * self._schedule.calls)
        return leak_error(self._fn, finding, trace_calls=trace_calls)
