"""Checks that the built files have the evidence that a candidate requires."""

import contextlib
import fnmatch
from collections.abc import Iterator
from pathlib import Path

from tenure_release.errors import BadInput, CheckFailed, ReleaseError, suggest
from tenure_release.evidence.artifacts import find_sdist, find_wheels
from tenure_release.evidence.results import (
    AuditEvidence,
    BuildEvidence,
    Evidence,
    MatrixEvidence,
    SourceEvidence,
    load_evidence,
)
from tenure_release.matrix.plan import load_profile
from tenure_release.matrix.run import Run
from tenure_release.matrix.under_test import BuildUnderTest
from tenure_release.output.console import size_text
from tenure_release.settings.matrix import MATRIX_FILE, has_matrix, load_matrix
from tenure_release.settings.policy import POLICY_FILE, Policy
from tenure_release.settings.project import Project


def check_policy(project: Project, policy: Policy, *, matrix: bool = True) -> None:
    """Check, before any long work, that the policy can be met with or without the `matrix`."""
    if not matrix:
        if policy.required_cells:
            raise BadInput(
                f"{POLICY_FILE} has required-cells, so the matrix cannot be left out",
                tip="Leave out --no-matrix.",
            )
        return
    if (known := policy.tests.known_leaks) and not (project.root / known).is_file():
        raise BadInput(
            f"{POLICY_FILE} names {known} as known-leaks, and there is no such file",
            tip="Give its path from the project's top folder, and commit it.",
        )
    if not has_matrix(project):
        return  # the cells are then named after wheels, which may not exist yet
    cells = [cell.name for cell in load_matrix(project).profiles["release"].cells]
    for name in policy.required_cells:
        if name not in cells:
            raise BadInput(
                f"{POLICY_FILE} requires the cell {name!r}, which {MATRIX_FILE} lacks "
                "in its release profile",
                tip=suggest(name, cells),
            )


def has_matrix_result(project: Project, policy: Policy, built: Path) -> bool:
    """Whether the matrix's release profile has already passed these files, or a cell has failed.

    That needs a project with `packaging/` and ci/matrix.toml. Another project's test settings can
    change while its files stay the same, and its evidence may be from another kind of machine.
    """
    if not (project.packaging and has_matrix(project)):
        return False
    build, found = _build(project, built, "release"), {}
    for variant in project.released_variants:
        with contextlib.suppress(ReleaseError):
            found[variant.name] = _matrix_evidence(build, variant.name)
    if any(each.failed for wheels in found.values() for each in wheels):
        return True
    return len(found) == len(project.released_variants) and not any(
        _matrix_problems(build, policy, found)
    )


def require_evidence(
    project: Project, policy: Policy, built: Path, profile: str | None
) -> list[Evidence]:
    """Return the evidence for every file in `built`, or raise an error that lists every problem.

    With no `profile`, the matrix's evidence is neither required nor returned.
    """
    sdist = find_sdist(project, built)
    wheels = [each for target in project.released for each in find_wheels(project, target, built)]
    evidence: list[Evidence] = [load_evidence(sdist, SourceEvidence)]
    problems = [
        f"{file.name} is {size_text(size)}, over the limit of {size_text(policy.max_file_bytes)}"
        for file in (sdist, *wheels)
        if (size := file.stat().st_size) > policy.max_file_bytes
    ]
    for wheel in wheels:
        audit = load_evidence(wheel, AuditEvidence)
        evidence += [load_evidence(wheel, BuildEvidence), audit]
        problems += audit.errors
    tip = ""
    if profile:
        build = _build(project, built, profile)
        tested = {
            each.name: _matrix_evidence(build, each.name) for each in project.released_variants
        }
        results = [each for variant in tested.values() for each in variant]
        evidence += results
        if found := list(_matrix_problems(build, policy, tested)):
            problems += found
            tip = _tip(results, profile)
    if problems:
        raise CheckFailed("\n".join(["these files cannot become a candidate", *problems]), tip=tip)
    return evidence


def _build(project: Project, built: Path, profile: str) -> BuildUnderTest:
    return BuildUnderTest(
        find_sdist(project, built), project, load_profile(project, profile, built)
    )


def _matrix_evidence(build: BuildUnderTest, variant: str) -> list[MatrixEvidence]:
    found = []
    for wheel, empty in zip(build.wheels(variant), build.empty_evidence(variant), strict=True):
        found.append(load_evidence(wheel, MatrixEvidence))
        if found[-1].tested_hashes != empty.tested_hashes:
            raise CheckFailed(
                f"{wheel.name} was tested with other tests, or was installed with another wheel",
                tip="Run: tenure-release matrix",
            )
    return found


def _matrix_problems(
    build: BuildUnderTest, policy: Policy, tested: dict[str, list[MatrixEvidence]]
) -> Iterator[str]:
    """No cell may have failed. Each variant, and each required cell, needs a pass on one wheel."""
    profile = build.profile.name
    for variant, wheels in tested.items():
        if not any(each.passed for each in wheels):
            yield f"{variant} did not pass the matrix"
            yield from Run("", "", profile, tuple(wheels), {}, ()).gaps()
        # Take the list of cells from the settings, since the evidence could leave some out.
        for matrix, planned in zip(wheels, build.empty_evidence(variant), strict=True):
            names = {cell.name for cell in matrix.cells}
            if matrix.failed:
                yield from _failures(matrix)
            elif matrix.profile != profile:
                yield f"{matrix.file} was not tested with the {profile} profile"
            else:
                yield from (f"{name} was not run" for name in planned.missing if name not in names)
    cells = [cell for wheels in tested.values() for each in wheels for cell in each.cells]
    for name in policy.required_cells:
        results = [cell for cell in cells if cell.name == name]
        # The names are those of the release profile. A rehearsal's quick one has only some of them.
        if (results or profile == "release") and all(each.status == "not run" for each in results):
            best = max(results, key=lambda each: each.weight, default=None)
            why = best.detail if best else "no wheel has a result of that name"
            yield f"{name}: not run: {why}"
        passes = [each for each in results if each.status == "passed"]
        allowed = any(fnmatch.fnmatchcase(name, pattern) for pattern in policy.may_be_emulated)
        if passes and not allowed and all(each.emulated for each in passes):
            yield (
                f"{name} passed only on an emulated processor. Run it on a real one, or name it "
                f"under may-be-emulated in {POLICY_FILE}"
            )


def _failures(matrix: MatrixEvidence) -> Iterator[str]:
    for cell in matrix.cells:
        if cell.status == "failed":
            repeat = f"\nThe failure counts until this passes: {cell.repeat}" if cell.repeat else ""
            yield f"{cell.name}: failed: {cell.detail}{repeat}"


def _tip(results: list[MatrixEvidence], profile: str) -> str:
    if any(cell.status != "not run" for each in results for cell in each.cells):
        return f"Fix that, and then run: tenure-release matrix --profile {profile}"
    return (
        "No wheel was tested. Run tenure-release matrix on a machine that can test one, or pass "
        "--no-matrix to make a candidate that says it is untested."
    )
