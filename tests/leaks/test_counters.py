"""The counters that a leak check reads."""

from tenure_leaks._engine.counters import sees_malloc


def test_free_between_two_readings_is_not_taken_for_another_malloc():
    readings = iter([10**6, 0, 0, 2**18])
    assert sees_malloc(lambda: next(readings))
    assert not sees_malloc(lambda: 0)
