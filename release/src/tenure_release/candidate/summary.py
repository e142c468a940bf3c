"""Summarises a candidate's evidence for the terminal, index.html and the call to vote."""

from pathlib import Path

from tenure_release.candidate.manifest import Distribution, Manifest
from tenure_release.evidence.results import (
    AuditEvidence,
    BuildEvidence,
    CellResult,
    MatrixEvidence,
    load_evidence,
)
from tenure_release.matrix.run import Run
from tenure_release.output.console import listed, size_text

HEADER = ("file", "size", "audit", "tests", "rebuild")


def summary_rows(candidate: Path, manifest: Manifest) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = []
    for each in manifest.distributions:
        verdicts = ("-", "-", "-")
        if each.kind != "sdist":
            rebuild = "same bytes" if each.reproducible else "not shown"
            verdicts = _audit(candidate, each), _tests(candidate, manifest, each), rebuild
        rows.append((each.file, size_text(each.size), *verdicts))
    return rows


def matrix_run(candidate: Path, manifest: Manifest) -> Run | None:
    if not manifest.matrix:
        return None
    tested = [each.file for each in manifest.distributions if each.tested]
    evidence = tuple(load_evidence(candidate / file, MatrixEvidence) for file in tested)
    return Run(manifest.project, manifest.version, evidence[0].profile or "quick", evidence, {}, ())


def audits(candidate: Path, manifest: Manifest) -> list[AuditEvidence]:
    return [load_evidence(candidate / each.file, AuditEvidence) for each in manifest.wheels]


def untested(candidate: Path, manifest: Manifest) -> list[str]:
    """Say what was not tested or audited, in one line for each reason."""
    run = matrix_run(candidate, manifest)
    gaps = run.gaps() if run else ["every wheel: the candidate was made with --no-matrix"]
    if run and run.profile == "quick":
        gaps.insert(0, "the matrix's release profile: only the quick one ran")
    if unchecked := [each.file for each in audits(candidate, manifest) if each.unchecked]:
        gaps.insert(0, f"{listed(unchecked)}: the audit could not check everything")
    return gaps


def without_real_gpu_pass(candidate: Path, manifest: Manifest) -> list[Distribution]:
    def passed(each: Distribution) -> bool:
        return load_evidence(candidate / each.file, MatrixEvidence).passed_on("real")

    return [each for each in manifest.wheels if each.gpu and not (manifest.matrix and passed(each))]


def build_python(candidate: Path, manifest: Manifest) -> str:
    """The Python version that built the reproducible wheels, such as 3.11. A rebuild needs the same
    version, since Python's headers are the only input to a build that is not pinned."""
    wheel = next(each for each in manifest.wheels if each.reproducible)
    return load_evidence(candidate / wheel.file, BuildEvidence).python_minor


def _audit(candidate: Path, each: Distribution) -> str:
    audit = load_evidence(candidate / each.file, AuditEvidence)
    return audit.status + (" with warnings" if audit.passed and audit.findings else "")


def _tests(candidate: Path, manifest: Manifest, each: Distribution) -> str:
    if not each.tested:
        return "-"
    if not manifest.matrix:
        return "not run"
    cells = load_evidence(candidate / each.file, MatrixEvidence).reported
    return ", ".join(dict.fromkeys(_verdict(cell, each.gpu) for cell in cells))


def _verdict(cell: CellResult, gpu: bool) -> str:
    notes = ["emulated"] * cell.emulated + [f"{cell.device} GPU"] * gpu
    return f"{cell.status} ({', '.join(notes)})" if notes else cell.status
