"""Checks that the built files have the evidence that a candidate requires."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from tenure_release.errors import BadInput, CheckFailed, ReleaseError, suggest
from tenure_release.evidence.artifacts import find_sdist, find_wheel
from tenure_release.evidence.results import (
    AuditEvidence,
    BuildEvidence,
    Evidence,
    MatrixEvidence,
    SourceEvidence,
    load_evidence,
)
from tenure_release.output.console import size_text
from tenure_release.settings.matrix import load_matrix
from tenure_release.settings.packaging import Target
from tenure_release.settings.policy import Policy
from tenure_release.settings.project import Project
from tenure_release.system.files import digest


def check_policy(project: Project, policy: Policy) -> None:
    cells = [cell.name for cell in load_matrix(project).profiles["release"].cells]
    for name in policy.required_cells:
        if name not in cells:
            raise BadInput(
                f"release/policy.toml requires the cell {name!r}, which ci/matrix.toml lacks "
                "in its release profile",
                tip=suggest(name, cells),
            )


def has_matrix_result(project: Project, policy: Policy, built: Path) -> bool:
    """Whether the matrix's release profile has already passed these files, or a cell has failed."""
    wheels = {target: find_wheel(project, target, built) for target in project.released}
    sdist, found = find_sdist(project, built), {}
    for variant in project.released_variants:
        with contextlib.suppress(ReleaseError):
            found[variant] = _matrix_evidence(project, variant, wheels, sdist)
    if any(each.failed for each in found.values()):
        return True
    return len(found) == len(project.released_variants) and not any(
        _matrix_problems(project, policy, found, "release")
    )


def require_evidence(project: Project, policy: Policy, built: Path, profile: str) -> list[Evidence]:
    """Return the evidence for every file in `built`, or raise an error that lists every problem."""
    sdist = find_sdist(project, built)
    wheels = {target: find_wheel(project, target, built) for target in project.released}
    evidence: list[Evidence] = [load_evidence(sdist, SourceEvidence)]
    problems = [
        f"{file.name} is {size_text(size)}, over the limit of {size_text(policy.max_file_bytes)}"
        for file in (sdist, *wheels.values())
        if (size := file.stat().st_size) > policy.max_file_bytes
    ]
    for wheel in wheels.values():
        audit = load_evidence(wheel, AuditEvidence)
        evidence += [load_evidence(wheel, BuildEvidence), audit]
        problems += audit.errors
    tested = {
        each: _matrix_evidence(project, each, wheels, sdist) for each in project.released_variants
    }
    matrix_problems = list(_matrix_problems(project, policy, tested, profile))
    if problems or matrix_problems:
        raise CheckFailed(
            "\n".join(["these files cannot become a candidate", *problems, *matrix_problems]),
            tip=f"Fix that, and then run: tenure-release matrix --profile {profile}"
            if matrix_problems
            else "",
        )
    return [*evidence, *tested.values()]


def _matrix_problems(
    project: Project, policy: Policy, tested: dict[Target, MatrixEvidence], profile: str
) -> Iterator[str]:
    """Take the list of cells from the settings, since the evidence could leave some out."""
    planned = load_matrix(project).profiles[profile].cells
    for variant, matrix in tested.items():
        if not matrix.passed:
            yield f"{variant.name} did not pass the matrix"
        if matrix.profile != profile and not matrix.failed:
            yield f"{variant.name} was not tested with the {profile} profile"
            continue
        results = {cell.name: cell for cell in matrix.cells}
        for name in (cell.name for cell in planned if cell.variant == variant.name):
            if name not in results and not matrix.failed:
                yield f"{name} was not run"
        for cell in matrix.cells:
            if cell.status == "failed" or (
                cell.status != "passed" and cell.name in policy.required_cells
            ):
                repeat = (
                    f"\nThe failure counts until this passes: {cell.repeat}" if cell.repeat else ""
                )
                yield f"{cell.name}: {cell.status}: {cell.detail}{repeat}"


def _matrix_evidence(
    project: Project, variant: Target, wheels: dict[Target, Path], sdist: Path
) -> MatrixEvidence:
    matrix = load_evidence(wheels[variant], MatrixEvidence)
    installed = tuple(digest(wheels[each]) for each in project.installed_with(variant))
    if (matrix.sdist_sha256, matrix.installed) != (digest(sdist), installed):
        raise CheckFailed(
            f"{matrix.file} was tested with other tests, or was installed with another wheel",
            tip="Run: tenure-release matrix",
        )
    return matrix
