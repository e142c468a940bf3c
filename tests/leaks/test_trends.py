"""How a counter's readings are judged."""

import itertools

import pytest

from tenure_leaks._checker.trends import has_settled, leak_rate


def judge(steps):
    """Return the rate of the leak, or 0, and the number of runs that it took to tell."""
    readings = [0]
    for step in itertools.islice(steps, 100):
        readings.append(readings[-1] + step)
        if has_settled(readings):
            return 0, len(readings) - 1
        if rate := leak_rate(readings, 1):
            return rate, len(readings) - 1
    return None


def steps(first, then):
    return itertools.chain(first, itertools.cycle(then))


@pytest.mark.parametrize(
    ("first", "then", "runs"),
    [
        ([], [0], 2),
        ([500, -16], [0], 4),
        ([9] * 8, [0], 10),
        ([], [16, -16], 4),
        ([], [5, 5, -10], 9),
    ],
)
def test_counter_that_stops_or_wavers_settles_soon(first, then, runs):
    assert judge(steps(first, then)) == (0, runs)


@pytest.mark.parametrize(
    ("first", "then", "rate"),
    [
        ([], [3], 3),
        ([0], [3], 3),  # something else was freed
        ([-(10**6)], [3], 3),
        ([3, 3, 3, -(10**6)], [3], 3),
        ([-100] * 20, [3], 3),
        ([10**6], [3], 3),
        ([], [0, 6], 3),
        ([-576], [0, 6], 3),
        ([], [19, -13], 3),
    ],
)
def test_leak_is_found_behind_other_changes(first, then, rate):
    assert judge(steps(first, then))[0] == rate


def test_counter_that_only_falls_gets_no_verdict():
    assert judge(steps([], [-1])) is None
