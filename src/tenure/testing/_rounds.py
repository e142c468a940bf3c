"""Runs the rounds of calls, and reads every counter after each."""

from array import array
from collections.abc import Callable, Sequence

from tenure.testing import _counters
from tenure.testing._counters import MANY_BYTES, Counter, Kind, Watches
from tenure.testing._growth import Schedule
from tenure.testing._report import cycle_error, leak_error


def _zeros(count: int) -> "array[int]":
    """Room for numbers, made beforehand: a list of them would be growth itself."""
    return array("q", [0] * count)


class _Track:
    """One counter's growth in each round."""

    def __init__(self, rounds: int) -> None:
        self.growth = _zeros(rounds + 1)  # the last is for the reading before the first round
        self.has_rested = False
        self._last = _zeros(1)

    def record(self, number: int, value: int) -> None:
        self.growth[number], self._last[0] = value - self._last[0], value


def watch_growth(fn: Callable[[], object], schedule: Schedule, watches: Watches) -> None:
    """Return once every counter has come to rest, or raise LeakError."""
    __tracebackhide__ = True
    lengths = array("q", schedule.rounds())
    in_cycles = _zeros(len(lengths))
    tracks = {counter: _Track(len(lengths)) for counter, _ in _counters.read(fn, watches)}
    crowded_from = _counters.resident_bytes() + MANY_BYTES

    def read(number: int) -> None:
        for counter, value in _counters.read(fn, watches):
            if counter in tracks:
                tracks[counter].record(number, value)

    def run(number: int) -> bool:
        __tracebackhide__ = True
        length = lengths[number]
        # Not in the long rounds, whose garbage could fill the machine.
        with _counters.collector(off=length <= 2 * schedule.calls):
            _call(fn, length)
            in_cycles[number] = _counters.collect_garbage()
        read(number)
        if length == 2 * schedule.calls and min(in_cycles[number - 1 : number + 1]) > 0:
            raise cycle_error(fn, in_cycles[number] / length, schedule.calls)
        crowded = _counters.resident_bytes() > crowded_from
        return _judge(fn, schedule, lengths[: number + 1], tracks, crowded=crowded)

    _counters.collect_garbage()
    read(-1)
    for number in range(len(lengths)):
        if run(number):
            break


def _call(fn: Callable[[], object], times: int) -> None:
    __tracebackhide__ = True
    for _ in range(times):
        fn()


def _judge(
    fn: Callable[[], object],
    schedule: Schedule,
    lengths: Sequence[int],
    tracks: dict[Counter, _Track],
    *,
    crowded: bool,
) -> bool:
    """Whether every counter has come to rest. Raises if one leaks."""
    __tracebackhide__ = True
    steady, unsafe = {}, False
    for counter, track in tracks.items():
        kind, growth = counter.kind, track.growth[: len(lengths)]
        track.has_rested |= schedule.at_rest(kind, lengths, growth)
        if schedule.is_steady(kind, lengths, growth):
            steady[counter] = growth[-1] / lengths[-1]
            unsafe |= sum(growth) >= kind.danger or (crowded and kind is Kind.MAPPED)
    warm = schedule.is_warm(lengths)
    if steady and (warm or unsafe):
        trial = min(max(lengths[-1] // 16, 1), 2 * schedule.calls)
        raise leak_error(fn, steady, sum(lengths), trial, schedule.warmup if warm else None)
    return all(track.has_rested for track in tracks.values())
