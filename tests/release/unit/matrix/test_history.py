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
