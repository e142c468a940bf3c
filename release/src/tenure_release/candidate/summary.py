"""A candidate's evidence in brief, for the terminal, the page and the vote mail."""

from pathlib import Path

from tenure_release.candidate.manifest import Distribution, Manifest
from tenure_release.console import size_text
from tenure_release.evidence import AuditEvidence, MatrixEvidence, load_evidence

HEADER = ("variant", "file", "size", "tag", "audit", "matrix")


def summary_rows(candidate: Path, manifest: Manifest) -> list[tuple[str, ...]]:
    return [
        (
            each.variant,
            each.file,
            size_text(each.size),
            "-" if each.kind == "sdist" else each.file.removesuffix(".whl").split("-")[-1],
            _audit(candidate, each),
            _matrix(candidate, each),
        )
        for each in manifest.distributions
    ]


def untested(candidate: Path, manifest: Manifest) -> list[str]:
    """Each cell that did not run, with the reason."""
    tested = [
        load_evidence(candidate / each.file, MatrixEvidence)
        for each in manifest.distributions
        if each.tested
    ]
    cells = [cell for each in tested for cell in each.cells if cell.status == "not run"]
    only_quick = any(each.profile == "quick" for each in tested)
    profile = ["the matrix's release profile: only the quick one ran"] if only_quick else []
    return [*profile, *(f"{cell.name}: {cell.detail}" for cell in cells)]


def _audit(candidate: Path, each: Distribution) -> str:
    if each.kind == "sdist":
        return "-"
    audit = load_evidence(candidate / each.file, AuditEvidence)
    return ("passed" if audit.passed else "failed") + (" with findings" if audit.findings else "")


def _matrix(candidate: Path, each: Distribution) -> str:
    if not each.tested:
        return "-"
    cells = load_evidence(candidate / each.file, MatrixEvidence).cells
    verdicts = (f"{cell.status} ({cell.device} GPU)" if each.gpu else cell.status for cell in cells)
    return ", ".join(dict.fromkeys(verdicts))
