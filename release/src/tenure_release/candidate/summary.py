"""Summarises a candidate's evidence for the terminal, index.html and the call to vote."""

from pathlib import Path

from packaging.utils import parse_wheel_filename

from tenure_release.candidate.manifest import Distribution, Manifest
from tenure_release.evidence.results import (
    AuditEvidence,
    BuildEvidence,
    Finding,
    MatrixEvidence,
    load_evidence,
)
from tenure_release.matrix.run import Run
from tenure_release.output.console import size_text

HEADER = ("variant", "file", "size", "tag", "audit", "matrix")


def summary_rows(candidate: Path, manifest: Manifest) -> list[tuple[str, ...]]:
    return [
        (
            each.variant,
            each.file,
            size_text(each.size),
            "-" if each.kind == "sdist" else _platforms(each.file),
            _audit(candidate, each),
            _matrix(candidate, each),
        )
        for each in manifest.distributions
    ]


def matrix_run(candidate: Path, manifest: Manifest) -> Run:
    tested = [each.file for each in manifest.distributions if each.tested]
    evidence = tuple(load_evidence(candidate / file, MatrixEvidence) for file in tested)
    return Run(manifest.project, manifest.version, evidence[0].profile or "quick", evidence, {}, ())


def findings(candidate: Path, manifest: Manifest) -> list[Finding]:
    audits = (load_evidence(candidate / each.file, AuditEvidence) for each in manifest.wheels)
    return [finding for audit in audits for finding in audit.findings]


def untested(candidate: Path, manifest: Manifest) -> list[str]:
    """Each cell that did not run, with the reason."""
    run = matrix_run(candidate, manifest)
    gaps = [f"{cell.name}: {cell.detail}" for cell in run.cells if cell.status == "not run"]
    if run.profile == "quick":
        gaps.insert(0, "the matrix's release profile: only the quick one ran")
    return gaps


def without_real_gpu_pass(candidate: Path, manifest: Manifest) -> list[Distribution]:
    return [
        each
        for each in manifest.distributions
        if each.gpu and not load_evidence(candidate / each.file, MatrixEvidence).passed_on("real")
    ]


def build_python(candidate: Path, manifest: Manifest) -> str:
    """The Python version that built the wheels, such as 3.11. A rebuild needs the same version,
    since Python's headers are the only input to a build that is not pinned."""
    wheel = next(each for each in manifest.distributions if each.tested)
    return ".".join(load_evidence(candidate / wheel.file, BuildEvidence).python.split(".")[:2])


def _platforms(wheel: str) -> str:
    return ".".join(sorted({tag.platform for tag in parse_wheel_filename(wheel)[3]}))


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
