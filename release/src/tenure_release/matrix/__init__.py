"""The memory matrix: the sdist's own tests, run on each installed wheel."""

from collections.abc import Sequence
from pathlib import Path

from tenure_release.matrix.merge import merge_runs
from tenure_release.matrix.plan import Request
from tenure_release.matrix.report import Outcome, conclude
from tenure_release.matrix.runner import run_cells

__all__ = ["Outcome", "Request", "merge_matrix", "run_matrix"]


def run_matrix(sdist: Path, request: Request) -> Outcome:
    """Test the wheels beside `sdist`, and leave the evidence and the reports there."""
    return conclude(*run_cells(sdist, request), sdist.parent, request.name)


def merge_matrix(sdist: Path, sources: Sequence[Path], profile: str | None) -> Outcome:
    run = merge_runs(sdist, sources, profile)
    return conclude(run, {}, sdist.parent, f"{run.profile}-merged")
