"""Decides whether built files may become a candidate."""

from pathlib import Path

from tenure_release.artifacts import find_sdist, find_wheel
from tenure_release.console import size_text
from tenure_release.errors import BadInput, CheckFailed, suggest
from tenure_release.evidence import (
    AuditEvidence,
    BuildEvidence,
    CellResult,
    Evidence,
    MatrixEvidence,
    SourceEvidence,
    load_evidence,
)
from tenure_release.files import digest
from tenure_release.settings.matrix import load_matrix
from tenure_release.settings.policy import Policy
from tenure_release.settings.project import Project, Target


def check_policy(project: Project, policy: Policy) -> None:
    cells = [cell.name for cell in load_matrix(project).cells]
    for name in policy.required_cells:
        if name not in cells:
            raise BadInput(
                f"release/policy.toml requires the cell {name!r}, which ci/matrix.toml lacks",
                tip=suggest(name, cells),
            )


def admit(project: Project, policy: Policy, built: Path) -> list[Evidence]:
    """Return the evidence for every file in `built`, or raise with all that falls short."""
    sdist = find_sdist(project, built)
    wheels = {target: find_wheel(project, target, built) for target in project.targets}
    evidence: list[Evidence] = [load_evidence(sdist, SourceEvidence)]
    problems = [
        f"{file.name} is {size_text(size)}, over the limit of {size_text(policy.max_file_bytes)}"
        for file in (sdist, *wheels.values())
        if (size := file.stat().st_size) > policy.max_file_bytes
    ]
    cells: dict[str, CellResult] = {}
    for target, wheel in wheels.items():
        audit = load_evidence(wheel, AuditEvidence)
        evidence += [load_evidence(wheel, BuildEvidence), audit]
        problems += audit.errors
        if target.native:
            matrix = _matrix_evidence(project, target, wheels, sdist)
            evidence.append(matrix)
            cells |= {cell.name: cell for cell in matrix.cells}
            if not matrix.passed:
                problems.append(f"{target.name} did not pass the matrix")

    problems += [f"{name} was not run" for name in policy.required_cells if name not in cells]
    problems += [
        f"{cell.name}: {cell.status}: {cell.detail}"
        for cell in cells.values()
        if cell.status == "failed"
        or (cell.status != "passed" and cell.name in policy.required_cells)
    ]
    if problems:
        raise CheckFailed("\n".join(["these files cannot become a candidate", *problems]))
    return evidence


def _matrix_evidence(
    project: Project, variant: Target, wheels: dict[Target, Path], sdist: Path
) -> MatrixEvidence:
    matrix = load_evidence(wheels[variant], MatrixEvidence)
    installed = tuple(digest(wheels[each]) for each in project.installed_with(variant))
    if (matrix.sdist_sha256, matrix.installed) != (digest(sdist), installed):
        raise CheckFailed(
            f"{matrix.file} was tested with other tests, or beside another wheel",
            tip="Run: tenure-release matrix",
        )
    return matrix
