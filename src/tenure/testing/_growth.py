"""Tells a leak from a cache that is filling, given a counter's growth in rounds of calls.

Each round is twice as long as the last. So a leak grows by more each time, even in a list or a
vector that takes its memory in leaps, while a cache grows by less and less, and then not at all.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tenure.testing._counters import Kind

# Growth that is this many times rarer than once in `calls` is taken for noise.
_NOISE = 10

# A leak grows by twice as much as in the last round. This leaves room for its leaps.
_STEADY = 1.4

# How much longer than the warm-up a counter is watched, if it neither rests nor leaks.
_PATIENCE = 16


@dataclass(frozen=True)
class Schedule:
    calls: int
    warmup: int

    def rounds(self) -> Iterator[int]:
        """The first ones are short, so that a large leak is stopped before it does harm."""
        yield from (self.calls >> shift for shift in range(self.calls.bit_length() - 1, 0, -1))
        last = _PATIENCE * max(self.warmup, 2 * self.calls)
        lengths = (self.calls << shift for shift in itertools.count())
        yield from itertools.takewhile(lambda length: length <= last, lengths)

    def at_rest(self, kind: Kind, lengths: Sequence[int], growth: Sequence[int]) -> bool:
        """It has not moved in two full rounds. Something else that shrinks could hide a leak."""
        full = len(lengths) > 1 and lengths[-2] >= self.calls
        moved = (self._grew(kind, lengths[at], abs(growth[at])) for at in (-2, -1))
        return full and not any(moved)

    def is_steady(self, kind: Kind, lengths: Sequence[int], growth: Sequence[int]) -> bool:
        """It has grown in three rounds, at much the same pace or faster."""
        if len(lengths) < 3:
            return False
        grew = all(self._grew(kind, lengths[at], growth[at]) for at in (-3, -2, -1))
        return grew and all(growth[at] >= _STEADY * growth[at - 1] for at in (-2, -1))

    def is_warm(self, lengths: Sequence[int]) -> bool:
        """The last three rounds were full ones, and the very last began after the warm-up."""
        return len(lengths) > 2 and lengths[-3] >= self.calls and sum(lengths[:-1]) >= self.warmup

    def _grew(self, kind: Kind, length: int, growth: int) -> bool:
        return growth * _NOISE * self.calls >= kind.step * length
