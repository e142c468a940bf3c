"""Tells from a counter's readings, one after each run of a test, whether it leaks.

A test repeats the same input, so its caches fill in the first runs and a leak grows in every run.
"""

from __future__ import annotations

from collections.abc import Sequence

# A leak has to show in each of three stretches of this many runs, or more.
_STRETCH = 4


def has_settled(readings: Sequence[int]) -> bool:
    """Whether it stood still for two runs, or goes up and down without rising."""
    if len(readings) >= 3 and readings[-3] == readings[-2] == readings[-1]:
        return True
    recent = readings[-max(_STRETCH, len(readings) // 2) - 1 :]
    steps = [after - before for before, after in zip(recent, recent[1:])]
    if len(steps) < _STRETCH:
        return False
    # One large drop can hide a leak, and so can a steady fall.
    comes_back = any(first >= 0 >= second for first, second in zip(steps, steps[1:]))
    earlier, later = recent[1 : len(steps) // 2 + 1], recent[len(steps) // 2 + 1 :]
    is_level = min(later) <= min(earlier) and max(later) <= max(earlier)
    return comes_back and is_level and sum(step <= 0 for step in steps) >= 2


def early_rate(readings: Sequence[int], step: int) -> int:
    """Return the growth per run if it was about the same in the last three, or else 0."""
    steps = sorted(after - before for before, after in zip(readings[-4:-1], readings[-3:]))
    is_even = len(readings) >= 4 and steps[0] >= max(step, 0.9 * steps[-1])
    return steps[1] if is_even else 0


def leak_rate(readings: Sequence[int], step: int) -> float:
    """Return the growth per run if it is steady, or else 0. It can grow by no less than `step`."""
    if len(readings) <= 3 * _STRETCH:
        return 0
    length = max(_STRETCH, len(readings) // 4)
    recent = readings[-3 * length - 1 :]
    growth = sorted(recent[at + length] - recent[at] for at in range(0, 3 * length, length))
    has_risen = min(recent[-length:]) > max(recent[:length])
    return growth[1] / length if growth[0] >= step and has_risen else 0
