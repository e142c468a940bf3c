"""A project's own tests may be skipped, but a run that tested nothing is no pass."""

import pytest

from tenure_release.matrix.cells.verdict import judge, judge_command
from tenure_release.matrix.run import Case


@pytest.mark.parametrize(
    ("outcomes", "expected"),
    [
        ("passed passed skipped", ("passed", "2 tests, 1 skipped")),
        ("skipped skipped", ("not run", "every test was skipped")),
        ("passed failure", ("failed", "1 of 2 tests failed")),  # as after `pytest || true`
    ],
)
def test_skips_are_counted(outcomes, expected):
    cases = [Case("tests", "test_it", 0, each) for each in outcomes.split()]
    assert judge(True, "", cases, skips=True) == expected


@pytest.mark.parametrize(
    ("ok", "output", "expected"),
    [
        (True, "", ("passed", "the command succeeded")),
        (True, "Ran 5 tests in 0.1s\n\nOK (skipped=2)\n", ("passed", "3 tests, 2 skipped")),
        (True, "Ran 0 tests in 0.0s\n\nOK\n", ("not run", "the command found no test")),
        (False, "Ran 5 tests in 0.1s\n\nOK\n", ("failed", "")),
    ],
)
def test_other_commands_are_judged_by_their_status(ok, output, expected):
    assert judge_command(ok, output) == expected
