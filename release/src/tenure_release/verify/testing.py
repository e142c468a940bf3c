"""Runs the project's tests on the candidate's wheels, on the voter's machine."""

from pathlib import Path

from tenure_release.errors import CheckFailed, as_finding
from tenure_release.evidence.results import BuildEvidence, save_evidence
from tenure_release.matrix import Request, run_matrix
from tenure_release.matrix.run import Run, labels
from tenure_release.output.console import progress
from tenure_release.settings.matrix import has_matrix, load_matrix
from tenure_release.settings.project import Project
from tenure_release.system.files import copy_atomic, kept_on_failure
from tenure_release.verify.claims import Claims
from tenure_release.verify.report import Report


def run_tests(
    claims: Claims, project: Project, profile: str, checkout: Path | None, report: Report
) -> str:
    """Add each cell's result to the report. Return why the run is no pass, or "" if it is one.

    A failure raises CheckFailed only on a wheel whose tests the candidate says pass.
    """
    if has_matrix(project):
        with as_finding():
            load_matrix(project)
    request = Request(
        profile, source=checkout, policy=project.policy, claimed=claims.test_results()
    )
    held = claims.said_to_pass()
    try:
        # Test copies: the candidate must not change, and its own results must not count here.
        with kept_on_failure() as copies:
            for wheel in claims.manifest.wheels:
                save_evidence(copies, claims.evidence(wheel, BuildEvidence))
                copy_atomic(claims.folder / wheel.file, copies)
            outcome = run_matrix(copy_atomic(claims.sdist, copies), request)
            _add_cells(outcome.run, held, report)
            outcome.require_no_failure()
    except CheckFailed as error:
        if held and (report.failed or not report.failed_unclaimed):
            raise
        progress("verify", str(error))
        return error.headline
    return "" if outcome.run.count("passed") else "none of them can run here"


def _add_cells(run: Run, held: set[str], report: Report) -> None:
    report.matrix = run.evidence
    for label, wheel, cell in labels(run.evidence):
        line = f"cell {label} ({cell.hardware} device): {cell.headline}"
        if cell.status == "passed":
            report.checked.append(line)
        elif cell.status == "failed":
            (report.failed if wheel in held else report.failed_unclaimed).append(line)
    report.not_checked += (f"cell {gap}" for gap in run.gaps())
