"""Turns results from the GPU machine into the matrix's evidence."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from gpu_check.pack import packed_wheels
from gpu_check.result import CORRECTNESS, FILE, Result, Step
from tenure_release.candidate.manifest import MANIFEST
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.evidence.records import read_record, write_record
from tenure_release.evidence.results import CellResult, MatrixEvidence, Status
from tenure_release.matrix.cells.verdict import judge
from tenure_release.matrix.plan import Request
from tenure_release.matrix.report import save_results
from tenure_release.matrix.run import Case, Run
from tenure_release.matrix.under_test import BuildUnderTest, open_build
from tenure_release.output.console import progress, show
from tenure_release.system.files import digest
from tenure_release.verify import VerifyOptions, verify


def import_results(sources: Sequence[Path], dist: Path, report: Path | None, keys: Path) -> None:
    """Add the results to the evidence in `dist`. If `dist` is a candidate, write a `report` for a
    voter to sign instead. Either way, raise afterwards unless the cell has passed."""
    _require_fitting_report(dist, report)
    sdists = list(dist.glob("*.tar.gz"))
    if len(sdists) != 1:
        raise BadInput(f"{dist} must hold one sdist", tip="Name the folder that was packed: --dist")
    with open_build(sdists[0], Request("release")) as build:
        result = _read_all(sources, build)
        profile, blanks = build.profile, build.empty_evidence(result.subject.variant)
        blank = next(each for each in blanks if each.file in result.subject.wheels)
    show(result.describe() + "\n")
    cell, standing = _cell(result), tuple[CellResult, ...]()
    missing = tuple(name for name in blank.missing if name != cell.name)
    evidence = dataclasses.replace(blank, cells=(cell,), missing=missing)

    if report:
        _write_report(dist, keys, evidence, report)
    else:
        others = tuple(each.name for each in profile.cells if each.name != cell.name)
        cases = {cell.name: tuple(case for step in result.steps for case in _cases(step))}
        project = build.project
        run = Run(project.name, project.version, profile.name, (evidence,), cases, others)
        outcome = save_results(run, {}, dist, f"release-{cell.name}")
        show(outcome.describe())
        standing = outcome.failures
    if cell.status == "failed":
        raise CheckFailed(f"{cell.name} failed", tip="That is recorded, and bars a release.")
    if cell.status != "passed":
        raise CheckFailed(
            f"{cell.name} is {cell.detail}",
            tip="Run each unfinished step alone with --step, and import all the results together.",
        )
    for failure in standing:
        raise CheckFailed(
            f"a failure of these bytes still stands: {failure.name}: {failure.detail}",
            tip=f"Only a later pass clears it: {failure.repeat}",
        )


def _require_fitting_report(dist: Path, report: Path | None) -> None:
    if (dist / MANIFEST).exists() != bool(report):
        raise BadInput(
            f"--report needs a candidate, and {dist} is none"
            if report
            else f"{dist} is a candidate, which never changes",
            tip="Name a candidate with --dist, and a file for a voter to sign with --report.",
        )
    if report and (report.exists() or report.resolve().is_relative_to(dist)):
        raise BadInput(f"--report must name a new file outside the candidate, not {report}")


def _read_all(sources: Sequence[Path], build: BuildUnderTest) -> Result:
    first, *others = [_read(each / FILE if each.is_dir() else each, build) for each in sources]
    for other in others:
        if (other.subject, other.machine.device) != (first.subject, first.machine.device):
            raise BadInput(
                "these results are for different variants, or for a real and a simulated GPU",
                tip="Import them one kind at a time.",
            )
    whole = first.adding(step for other in others for step in other.steps)
    machines = [each.machine for each in (first, *others) if {*each.steps} & {*whole.steps}]
    if not machines:
        return whole
    gpus = " and ".join(dict.fromkeys(each.description for each in machines))
    return dataclasses.replace(whole, machine=dataclasses.replace(machines[0], description=gpus))


def _read(path: Path, build: BuildUnderTest) -> Result:
    result = read_record(path, Result)
    theirs = result.subject.wheels | result.subject.sdist
    variant, packaging = result.subject.variant, build.project.require_packaging()
    tested = (packaging.tag_of(each.name) for each in build.wheels(variant) if each.name in theirs)
    ours = (*packed_wheels(build, variant, next(tested, None) or packaging.own_tag()), build.sdist)
    if other := [file.name for file in ours if theirs.get(file.name) != digest(file)]:
        raise CheckFailed(
            f"{path} is about other bytes of {', '.join(other)} than those in {ours[0].parent}",
            tip=f"It tested the commit {result.subject.commit}"
            f"{', with uncommitted changes' if result.subject.dirty else ''}. "
            "Name the folder that was packed with --dist, or pack this one and run that.",
        )
    for step in result.steps:
        if step.status == "passed" and step.name in CORRECTNESS:
            status, _ = judge(True, f"collected {step.selected} items", _cases(step))
            if status != "passed":
                raise BadInput(f"{path} is damaged: its tests do not bear out {step.name}'s pass")
    return result


def _cases(step: Step) -> list[Case]:
    return [
        Case(f"{step.name}.{each.module}", each.name, each.seconds, each.outcome, each.message)
        for each in step.cases
    ]


def _cell(result: Result) -> CellResult:
    """The benchmark is ignored. A simulated run gets its own cell, which no policy requires."""
    variant, machine = result.subject.variant, result.machine
    name = f"{variant}-{'real' if machine.device == 'real' else 'simulated-check'}"
    steps = {step.name: step for step in result.steps if step.name in CORRECTNESS}
    statuses = {
        each: steps[each].status if each in steps else "not started" for each in CORRECTNESS
    }
    status: Status = "not run"
    if "failed" in statuses.values():
        status = "failed"
    elif statuses["suite"] == statuses["guard"] == "passed":
        # Not every machine can run the sanitizer. One that can must finish it.
        status = "passed" if statuses["sanitizer"] in ("passed", "not run") else "not run"
    summary = ", ".join(f"{step} {word}" for step, word in statuses.items())
    summary = f"{'unfinished: ' if status == 'not run' else ''}{summary}, on {machine.description}"
    return CellResult(
        name,
        machine.device,
        status,
        summary
        if status == "not run"
        else "\n".join([summary, *map(Step.describe, steps.values())]),
        profile="release",
        finished=max((step.finished for step in steps.values()), default=0),
        family=name,
        python=machine.python,
        packages=machine.packages,
        seed=result.subject.seed,
        seconds=round(sum(step.seconds for step in steps.values()), 1),
        repeat="python gpu-check.pyz --out FOLDER, then import that" if status == "failed" else "",
    )


def _write_report(candidate: Path, keys: Path, evidence: MatrixEvidence, file: Path) -> None:
    """The report of `verify --quick`, with this one cell. It makes no claim of a whole profile."""
    verification = verify(candidate, keys, VerifyOptions())
    verification.require_pass()
    report, (cell,) = verification.report, evidence.cells
    report.matrix = (dataclasses.replace(evidence, profile=None, missing=()),)
    claims = {"passed": report.checked, "failed": report.failed, "not run": report.not_checked}
    claims[cell.status].append(
        f"cell {cell.name}, on another machine: {cell.detail.splitlines()[0]}"
    )
    write_record(file, report)
    show(report.describe())
    progress("import", f"sign the report with: gpg --armor --detach-sign {file}")
