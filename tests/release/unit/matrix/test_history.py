"""Which later result replaces a recorded failure."""

import pytest

from tenure_release.evidence.results import CellResult, MatrixEvidence
from tenure_release.matrix.history import SKIPPED, add_run


def evidence(status, detail, settings):
    cell = CellResult("a", "real", status, detail, profile="release", inputs_sha256=settings)
    return MatrixEvidence("a.whl", "0", "1", ("0",), (cell,), "release")


@pytest.mark.parametrize(
    ("reason", "settings", "stands"),
    [(SKIPPED, "new", False), (SKIPPED, "old", True), ("the wheel is for macOS", "new", True)],
)
def test_only_new_settings_that_skip_a_wheel_clear_its_failure_untested(reason, settings, stands):
    cells = add_run(evidence("failed", "", "old"), evidence("not run", reason, settings)).cells
    assert ("failed" in [cell.status for cell in cells]) == stands


def run(status, *, emulated=False, name="a"):
    cell = CellResult(name, "real", status, "", "release", machine="Linux", emulated=emulated)
    return MatrixEvidence("a.whl", "0", "1", ("0",), (cell,), "release")


def test_emulated_pass_neither_replaces_a_real_one_nor_clears_a_real_failure():
    real, emulated = run("passed"), run("passed", emulated=True)
    assert add_run(real, emulated) == add_run(emulated, real) == real
    assert add_run(run("failed"), emulated).failed
    assert not add_run(run("failed", emulated=True), emulated).failed


def test_cell_that_had_no_wheel_leaves_the_others_once_it_has_one():
    assert add_run(run("not run", name="for-arm"), run("passed")) == run("passed")
