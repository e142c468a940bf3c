"""Tells a leak from a cache, given a counter's readings in rounds of calls.

Each round is twice as long as the last. So a leak grows by more each time, even in a list or a
vector that takes its memory in leaps, while a cache grows by less and less, and then not at all.
"""

import itertools
from array import array
from collections.abc import Iterator
from dataclasses import dataclass

# Growth that is this many times rarer than once in `calls` is taken for noise.
_NOISE = 10

# A leak grows by twice as much as in the last round. This leaves room for its leaps.
_STEADY = 1.4

# How much longer than the warm-up a round can be, if a counter neither rests nor leaks. It leaves
# three rounds after the one that should have decided.
_PATIENCE = 16

# Where a long round is read, in 77ths. They are uneven, so as to fall in step with no cycle.
_STOPS = tuple(itertools.accumulate((0, 2, 17, 5, 11, 19, 3, 13, 7)))


def zeros(count: int) -> "array[int]":
    """Room for numbers, made beforehand: a list of them would be growth itself."""
    return array("q", [0] * count)


@dataclass(frozen=True)
class Schedule:
    calls: int
    warmup: int

    def rounds(self) -> Iterator[int]:
        """The first ones are short, so that a large leak is stopped before it does harm."""
        yield from (self.calls >> shift for shift in range(self.calls.bit_length() - 1, 0, -1))
        last = _PATIENCE * max(self.warmup, 4 * self.calls)
        lengths = (self.calls << shift for shift in itertools.count())
        yield from itertools.takewhile(lambda length: length <= last, lengths)

    def count_parts(self, length: int) -> int:
        """A round is read after each."""
        return len(_STOPS) - 1 if length >= max(4 * self.calls, _STOPS[-1]) else 1

    def part(self, length: int, at: int) -> int:
        if self.count_parts(length) == 1:
            return length
        return length * _STOPS[at + 1] // _STOPS[-1] - length * _STOPS[at] // _STOPS[-1]


class History:
    """One counter's readings."""

    def __init__(self, schedule: Schedule, step: int) -> None:
        """`step` is the least by which it can grow."""
        self._schedule, self._step = schedule, step
        self._lengths = array("q", schedule.rounds())
        self._growth, self._low, self._high = (zeros(len(self._lengths)) for _ in range(3))
        self._rises = zeros(len(self._lengths))  # how many readings were above the one before
        self._falls = zeros(len(self._lengths))
        self._last = zeros(1)
        self._now = -1  # the round

    def start_at(self, value: int) -> None:
        self._last[0] = value

    def next_round(self) -> None:
        self._now += 1
        self._low[self._now] = self._high[self._now] = self._last[0]

    def record(self, value: int) -> None:
        now = self._now
        self._growth[now] += value - self._last[0]
        self._rises[now] += value > self._last[0]
        self._falls[now] += value < self._last[0]
        self._low[now], self._high[now] = min(self._low[now], value), max(self._high[now], value)
        self._last[0] = value

    @property
    def total(self) -> int:
        return sum(self._growth)

    @property
    def per_call(self) -> float:
        return self._growth[self._now] / self._lengths[self._now]

    @property
    def is_warm(self) -> bool:
        """The last three rounds were full ones, and the very last began after the warm-up. Growth
        in a single leap needs one round more, since a full cache's table can still double once."""
        now, schedule = self._now, self._schedule
        full = now >= 2 and self._lengths[now - 2] >= schedule.calls
        begun = now - 1 if self._rises[now] == 1 else now
        return full and sum(self._lengths[:begun]) >= schedule.warmup

    @property
    def is_still(self) -> bool:
        """It has not moved in two full rounds, or keeps coming back to the same floor."""
        now = self._now
        if now < 1 or self._lengths[now - 1] < self._schedule.calls:
            return False
        moved = any(self._matters(abs(self._growth[at]), at) for at in (now - 1, now))
        return not moved or self._wavers

    @property
    def is_cycling(self) -> bool:
        """It goes up and down, after the warm-up. To have dropped once is not enough."""
        now = self._now
        falls = self.is_warm and bool(self._falls[now - 1] and self._falls[now])
        return falls and not self._has_risen and not self._kept_pace(now)

    @property
    def is_leaking(self) -> bool:
        """It has grown in three rounds, at much the same pace or faster."""
        now = self._now
        return now >= 2 and self._has_risen and self._kept_pace(now - 1) and self._kept_pace(now)

    @property
    def _has_risen(self) -> bool:
        """As a buffer or a cache that is emptied when full has not."""
        return self._low[self._now] > self._high[self._now - 2]

    @property
    def _wavers(self) -> bool:
        """Within the last round's range, and down to its very floor: as Python's arenas do."""
        now, low, high = self._now, self._low, self._high
        return bool(self._falls[now]) and low[now] == low[now - 1] and high[now] <= high[now - 1]

    def _kept_pace(self, at: int) -> bool:
        before, growth = self._growth[at - 1], self._growth[at]
        grew = self._matters(before, at - 1) and self._matters(growth, at)
        return grew and growth >= _STEADY * before

    def _matters(self, growth: int, at: int) -> bool:
        return growth * _NOISE * self._schedule.calls >= self._step * self._lengths[at]
