"""Tells a leak from a cache, using a counter's readings over batches of calls.

Each batch is twice as long as the one before. A leak therefore grows more in each batch, even in a
list or a vector that allocates in jumps. A cache grows less and less, and then stops.
"""

import itertools
from array import array
from collections.abc import Iterator
from dataclasses import dataclass

# Growth counts as noise if it is this many times rarer than once in `calls` calls.
_NOISE_FACTOR = 10

# A leak grows as fast as in the previous batch. The margin allows for growth in jumps.
_MIN_RATE_RATIO = 0.7

# A leak that has grown at each of this many readings after the warm-up needs no more of its batch.
_CONVINCING_RISES = 3

# If a counter neither settles nor leaks, batches go on until they are this many times as long as
# the warm-up. That allows three more batches after the one that should have been decisive.
_MAX_BATCH_FACTOR = 16

# The points at which a long batch is read, in 77ths of its length. They are unevenly spaced, so
# that they do not coincide with the period of a counter that goes up and down.
_READING_POINTS = tuple(itertools.accumulate((0, 2, 17, 5, 11, 19, 3, 13, 7)))


def zeros(count: int) -> "array[int]":
    """Preallocate storage for numbers. A list of int objects would itself show up as growth."""
    return array("q", [0] * count)


@dataclass(frozen=True)
class Schedule:
    calls: int
    warmup: int

    def batches(self) -> Iterator[int]:
        """Yield the length of each batch. The first are short, to stop a large leak early."""
        yield from (self.calls >> shift for shift in range(self.calls.bit_length() - 1, 0, -1))
        last = _MAX_BATCH_FACTOR * max(self.warmup, 4 * self.calls)
        lengths = (self.calls << shift for shift in itertools.count())
        yield from itertools.takewhile(lambda length: length <= last, lengths)

    def count_parts(self, length: int) -> int:
        """Return the number of parts in a batch. The counters are read after each part."""
        return len(_READING_POINTS) - 1 if length >= max(4 * self.calls, _READING_POINTS[-1]) else 1

    def part(self, length: int, at: int) -> int:
        if self.count_parts(length) == 1:
            return length
        start, stop, total = _READING_POINTS[at], _READING_POINTS[at + 1], _READING_POINTS[-1]
        return length * stop // total - length * start // total


class History:
    """One counter's readings."""

    def __init__(self, schedule: Schedule, step: int) -> None:
        """`step` is the smallest amount by which the counter can grow."""
        self._schedule, self._step = schedule, step
        batches = sum(1 for _ in schedule.batches())
        self._lengths = zeros(batches)  # the calls made so far
        self._deltas, self._low, self._high = zeros(batches), zeros(batches), zeros(batches)
        self._rises = zeros(batches)  # readings that exceeded the previous one
        self._falls = zeros(batches)
        self._last = zeros(1)
        self._batch = -1

    def start_at(self, value: int) -> None:
        self._last[0] = value

    def next_batch(self) -> None:
        self._batch += 1
        self._low[self._batch] = self._high[self._batch] = self._last[0]

    def record(self, value: int) -> None:
        batch = self._batch
        self._deltas[batch] += value - self._last[0]
        self._rises[batch] += value > self._last[0]
        self._falls[batch] += value < self._last[0]
        self._low[batch] = min(self._low[batch], value)
        self._high[batch] = max(self._high[batch], value)
        self._last[0] = value

    def count_calls(self, calls: int) -> None:
        self._lengths[self._batch] += calls

    def has_kept_leaking(self, readings: int) -> bool:
        """Whether the `readings` of this batch so far are enough to show a leak."""
        rose_at_each = self._rises[self._batch] == readings >= _CONVINCING_RISES
        return rose_at_each and self.is_warm and self.is_leaking

    @property
    def total(self) -> int:
        return sum(self._deltas)

    @property
    def per_call(self) -> float:
        return self._deltas[self._batch] / self._lengths[self._batch]

    @property
    def is_warm(self) -> bool:
        """Whether the last three batches were full-length, and the last began after the warm-up.

        Growth in a single jump needs one more batch, because the table of a full cache can still
        double once.
        """
        batch, schedule = self._batch, self._schedule
        full = batch >= 2 and self._lengths[batch - 2] >= schedule.calls
        begun = batch - 1 if self._rises[batch] == 1 else batch
        return full and sum(self._lengths[:begun]) >= schedule.warmup

    @property
    def is_stable(self) -> bool:
        """Whether it has not changed in two full batches, or keeps returning to one minimum."""
        batch = self._batch
        if batch < 1 or self._lengths[batch - 1] < self._schedule.calls:
            return False
        moved = any(self._is_significant(abs(self._deltas[at]), at) for at in (batch - 1, batch))
        return not moved or self._oscillates

    @property
    def is_cycling(self) -> bool:
        """Whether it goes up and down after the warm-up. A single drop is not enough."""
        batch = self._batch
        falls = self.is_warm and bool(self._falls[batch - 1] and self._falls[batch])
        return falls and not self._has_risen and not self._grew_steadily(batch)

    @property
    def is_leaking(self) -> bool:
        """Whether it has grown in three batches, at about the same rate per call or faster."""
        batch = self._batch
        return (
            batch >= 2
            and self._has_risen
            and self._grew_steadily(batch - 1)
            and self._grew_steadily(batch)
        )

    @property
    def _has_risen(self) -> bool:
        """Whether it stayed above its earlier peak, unlike a cache that is emptied when full."""
        return self._low[self._batch] > self._high[self._batch - 2]

    @property
    def _oscillates(self) -> bool:
        """Whether it fell back to the last batch's minimum and set no new peak, like pymalloc."""
        batch, low, high = self._batch, self._low, self._high
        return (
            bool(self._falls[batch])
            and low[batch] == low[batch - 1]
            and high[batch] <= high[batch - 1]
        )

    def _grew_steadily(self, at: int) -> bool:
        before, delta = self._deltas[at - 1], self._deltas[at]
        grew = self._is_significant(before, at - 1) and self._is_significant(delta, at)
        expected = before * self._lengths[at] / self._lengths[at - 1]
        return grew and delta >= _MIN_RATE_RATIO * expected

    def _is_significant(self, delta: int, at: int) -> bool:
        return delta * _NOISE_FACTOR * self._schedule.calls >= self._step * self._lengths[at]
