"""Runs the rounds of calls, and reads every counter between them."""

from array import array
from collections.abc import Callable

from tenure.testing import _counters
from tenure.testing._counters import MANY_BYTES, Counter, Kind, Watches
from tenure.testing._growth import History, Schedule, zeros
from tenure.testing._report import Finding, cycle_error, leak_error

_MUCH_GARBAGE = 64 * 2**20
_MAX_TRIES = 10


def watch_growth(fn: Callable[[], object], schedule: Schedule, watches: Watches) -> Counter | None:
    """Return once every counter has come to rest, or raise LeakError.

    What something else frees meanwhile can hide a leak, so a pass in which a counter sank is tried
    again. Returns the counter, if one sank every time.
    """
    __tracebackhide__ = True
    with _counters.collector(off=True):
        for _ in range(_MAX_TRIES):
            rounds = _Rounds(fn, schedule, watches)
            rounds.run()
            if (sunk := rounds.find_sunk()) is None:
                break
    return sunk


class _Rounds:
    def __init__(self, fn: Callable[[], object], schedule: Schedule, watches: Watches) -> None:
        self._fn, self._schedule, self._watches = fn, schedule, watches
        self._lengths = array("q", schedule.rounds())
        self._in_cycles = zeros(len(self._lengths))  # bytes on the ledger
        self._stride = array("q", [1])  # calls between collections
        counters = [counter for counter, _ in _counters.read(fn, watches)]
        self._histories = {each: History(schedule, each.kind.step) for each in counters}
        self._has_rested = dict.fromkeys(counters, False)
        self._was_still = dict.fromkeys(counters, False)
        self._crowded_from = _counters.resident_bytes() + MANY_BYTES

    def run(self) -> None:
        __tracebackhide__ = True
        _counters.collect_garbage()
        self._read(History.start_at)
        for number in range(len(self._lengths)):
            self._run_round(number)
            self._judge(number)
            if all(self._has_rested.values()):
                break

    def find_sunk(self) -> Counter | None:
        """One that ended lower than it began, and was never still. Threads count even if they
        were, since each frees memory as it ends."""
        for counter, history in self._histories.items():
            if history.total < 0 and (counter.kind is Kind.THREADS or not self._was_still[counter]):
                return counter
        return None

    def _read(self, enter: Callable[[History, int], None]) -> None:
        for counter, value in _counters.read(self._fn, self._watches):
            if counter in self._histories:
                enter(self._histories[counter], value)

    def _run_round(self, number: int) -> None:
        __tracebackhide__ = True
        for history in self._histories.values():
            history.next_round()
        for at in range(self._schedule.count_parts(self._lengths[number])):
            self._in_cycles[number] += self._call(self._schedule.part(self._lengths[number], at))
            self._read(History.record)

    def _call(self, times: int) -> int:
        """Collects as often as its garbage needs. Returns what that freed of the ledger.

        A long round piles up no more garbage than a short one. Or the heap, and any weak table
        that lists the garbage, would grow with the rounds, as a leak does.
        """
        __tracebackhide__ = True
        freed = 0
        while times:
            calls, start = min(times, self._stride[0]), _counters.resident_bytes()
            for _ in range(calls):
                self._fn()
            if _counters.resident_bytes() - start < _MUCH_GARBAGE:
                self._stride[0] = min(max(self._stride[0], 2 * calls), self._schedule.calls)
            freed += _counters.collect_garbage()
            times -= calls
        return freed

    def _judge(self, number: int) -> None:
        __tracebackhide__ = True
        schedule, length = self._schedule, self._lengths[number]
        if length == 2 * schedule.calls and min(self._in_cycles[number - 1 : number + 1]) > 0:
            raise cycle_error(
                self._fn,
                self._in_cycles[number] / length,
                min(self._stride[0] // 4 + 1, schedule.calls),
            )

        for counter, history in self._histories.items():
            self._was_still[counter] |= history.is_still
            self._has_rested[counter] |= history.is_still or history.is_cycling
        leaking = {each: history for each, history in self._histories.items() if history.is_leaking}
        crowded = _counters.resident_bytes() > self._crowded_from
        warm = any(history.is_warm for history in leaking.values())
        if warm or any(
            history.total >= each.kind.danger or (crowded and each.kind is Kind.MAPPED)
            for each, history in leaking.items()
        ):
            finding = Finding(
                {each: history.per_call for each, history in leaking.items()},
                calls=sum(self._lengths[: number + 1]),
                cut_short=not warm,
                warmup=schedule.warmup,
            )
            raise leak_error(self._fn, finding, trial=min(length // 16 + 1, 2 * schedule.calls))
