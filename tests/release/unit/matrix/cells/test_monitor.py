"""A cell that checks for leaks gets more time, but only while it makes progress."""

import pytest

from tenure_release.matrix.cells.monitor import Monitor
from tenure_release.system import process


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "stretch", "expected"),
    [
        ("for _ in $(seq 30); do echo; sleep 0.1; done", 100, ""),
        ("while true; do echo; sleep 0.1; done", 1, "timed out after 2 s"),
        ("echo; sleep 600", 100, "timed out after 2 s with no output"),
    ],
)
def test_time_limit_stretches_only_for_a_child_that_prints(script, stretch, expected):
    monitor = Monitor(2, 1000, stretch=stretch)
    process.attempt(["sh", "-c", script], waiter=monitor)
    assert monitor.exceeded == expected
