"""Runs the chosen cells side by side."""

import dataclasses
import shlex
import time
from pathlib import Path

from tenure_release.console import duration_text, progress
from tenure_release.errors import CheckFailed
from tenure_release.evidence import CellResult
from tenure_release.files import scratch
from tenure_release.matrix.cell import Attempt, Bench
from tenure_release.matrix.plan import SEEDS, Request, choose_cells
from tenure_release.matrix.run import Run
from tenure_release.matrix.subject import Subject, filled, open_subject
from tenure_release.matrix.supplies import Supplies
from tenure_release.process import in_parallel


def run_cells(sdist: Path, request: Request) -> tuple[Run, dict[str, str]]:
    """Test the wheels beside `sdist`. Returns the record, and each cell's log."""
    with open_subject(sdist) as subject, scratch() as work:
        profile = subject.matrix.profiles[request.profile]
        cells = choose_cells(subject.project, profile, request)
        variants = [each.name for each in subject.project.variants]
        touched = [name for name in variants if any(cell.variant == name for cell in cells)]
        blanks = [subject.blank_evidence(name, profile) for name in touched]

        progress("matrix", f"{len(cells)} cells of the {profile.name} profile, seed {request.seed}")
        supplies = Supplies(subject, work / "shared")
        benches = [
            Bench(each, profile, subject, supplies, work / "cells" / each.name) for each in cells
        ]
        attempts = _run_benches(benches, request)
        if blanks != [subject.blank_evidence(name, profile) for name in touched]:
            raise CheckFailed(
                f"the files in {sdist.parent} changed while they were tested", tip="Run it again."
            )

        results = [_with_command(each.result, subject, profile.name) for each in attempts.values()]
        run = Run(
            subject.project.name,
            subject.project.version,
            profile.name,
            evidence=tuple(filled(blank, results) for blank in blanks),
            cases={name: each.cases for name, each in attempts.items()},
            missing=tuple(cell.name for cell in profile.cells if cell not in cells),
        )
    return run, {name: each.log for name, each in attempts.items() if each.log}


def _run_benches(benches: list[Bench], request: Request) -> dict[str, Attempt]:
    """Each cell runs once. In a soak it runs again, with the next seed, while there is time for
    that and nothing has failed."""
    deadline = time.monotonic() + request.seconds
    attempts: dict[str, Attempt] = {}

    def take_turn(bench: Bench) -> bool:
        name, last = bench.cell.name, attempts.get(bench.cell.name)
        runs = last.result.runs if last else 0
        if last and (
            last.result.status != "passed" or time.monotonic() + last.result.seconds > deadline
        ):
            return False
        attempt = bench.run((request.seed + runs) % SEEDS)
        result = dataclasses.replace(attempt.result, runs=runs + 1)
        attempts[name] = dataclasses.replace(attempt, result=result)
        took = f" in {duration_text(result.seconds)}" if result.status == "passed" else ""
        progress("matrix", f"{name}: {result.status}: {result.detail.splitlines()[0]}{took}")
        if not request.seconds:
            bench.remove()
        return True

    while any(in_parallel(take_turn, benches, request.jobs)):
        if any(each.result.status == "failed" for each in attempts.values()):
            break
    return attempts


def _with_command(result: CellResult, subject: Subject, profile: str) -> CellResult:
    """The one that repeats a failure."""
    if result.status != "failed":
        return result
    options = ["--profile", profile, "--cell", result.name, "--seed", str(result.seed)]
    options += ["--duration", "0"] if profile == "soak" else []
    options += (
        [] if subject.sdist.parent == Path.cwd() / "dist" else ["--dist", str(subject.sdist.parent)]
    )
    return dataclasses.replace(result, repeat=f"{subject.matrix.command} {shlex.join(options)}")
