"""Runs the chosen cells side by side."""

import dataclasses
import shlex
import shutil
import time
from pathlib import Path

from tenure_release.errors import BadInput, CheckFailed
from tenure_release.evidence.results import MatrixEvidence
from tenure_release.matrix.cells.runner import Attempt, CellRunner
from tenure_release.matrix.fixtures import SharedFixtures
from tenure_release.matrix.plan import SEEDS, Request, choose_cells
from tenure_release.matrix.report import Outcome, save_results
from tenure_release.matrix.run import Run, labels
from tenure_release.matrix.under_test import BuildUnderTest, open_build, with_results
from tenure_release.output.console import counted, duration_text, progress
from tenure_release.settings.matrix import COMMAND
from tenure_release.system.files import scratch
from tenure_release.system.process import in_parallel


def run_matrix(sdist: Path, request: Request) -> Outcome:
    """Test the wheels beside `sdist`, and leave the evidence and the reports there."""
    with open_build(sdist, request) as build, scratch() as work:
        runner = _MatrixRunner(build, request, work)
        try:
            runner.run()
        except (BadInput, OSError) as fault:
            outcome = runner.save_results() if runner.attempts else None
            if not (outcome and outcome.run.count("failed")):
                raise
            progress("matrix", f"stopped early: {fault}")  # but still report the failed cell
            return outcome
        except BaseException:
            if runner.attempts:  # Ctrl-C must not lose a failure
                runner.save_results()
            raise
        return runner.save_results()


class _MatrixRunner:
    def __init__(self, build: BuildUnderTest, request: Request, work: Path) -> None:
        self._build, self._request = build, request
        cells = choose_cells(build.project, build.profile, request)
        chosen = {cell.variant for cell in cells}
        self._variants = [each.name for each in build.project.variants if each.name in chosen]
        self._empties = self._empty_evidence()
        fixtures = SharedFixtures(build, work / "shared")
        self._own_command = fixtures.matrix.command if fixtures.matrix else COMMAND
        self._cell_runners = [
            CellRunner(cell, build, request, fixtures, work / "cells" / cell.name) for cell in cells
        ]
        self._deadline = time.monotonic() + request.seconds
        self.attempts: dict[str, Attempt] = {}  # each cell's latest

    def run(self) -> None:
        request, cells = self._request, counted(len(self._cell_runners), "cell")
        progress(
            "matrix", f"{cells} of the {self._build.profile.name} profile, seed {request.seed}"
        )
        in_parallel(self._test, self._cell_runners, request.jobs)
        while request.seconds and any(
            in_parallel(self._test_again, self._cell_runners, request.jobs)
        ):
            pass

    def save_results(self) -> Outcome:
        build, profile, built = self._build, self._build.profile, self._build.sdist.parent
        if self._empties != self._empty_evidence():
            raise CheckFailed(
                f"the files in {built} changed while they were tested", tip="Run it again."
            )
        evidence = tuple(
            with_results(
                empty,
                (each.passed_over.get(empty.file, each.result) for each in self.attempts.values()),
            )
            for empty in self._empties
        )
        attempts = {
            label: attempt
            for label, file, cell in labels(evidence)
            if file not in (attempt := self.attempts[cell.name]).passed_over
        }
        run = Run(
            build.project.name,
            build.project.version,
            profile.name,
            evidence=evidence,
            cases={label: each.cases for label, each in attempts.items()},
            missing=tuple(cell.name for cell in profile.cells if cell.name not in self.attempts),
        )
        logs = {label: each.log for label, each in attempts.items() if each.log}
        return save_results(run, logs, built, profile.name + self._request.suffix)

    def _empty_evidence(self) -> list[MatrixEvidence]:
        return [each for name in self._variants for each in self._build.empty_evidence(name)]

    def _test(self, runner: CellRunner, earlier: int = 0) -> None:
        name, seed = runner.cell.name, (self._request.seed + earlier) % SEEDS
        attempt = runner.run(seed)
        repeat = self._command(name, seed) if attempt.result.status == "failed" else ""
        result = dataclasses.replace(
            attempt.result, runs=earlier + 1, repeat=repeat, finished=time.time()
        )
        self.attempts[name] = dataclasses.replace(attempt, result=result)

        took = f" in {duration_text(result.seconds)}" if result.status == "passed" else ""
        progress("matrix", f"{name}: {result.status}: {result.headline}{took}")
        if repeat:
            progress("matrix", f"{name}: to repeat it: {repeat}")
        if not self._request.seconds:
            runner.remove()

    def _test_again(self, runner: CellRunner) -> bool:
        """Run the cell with the next seed, if there is time and nothing has failed."""
        last = self.attempts[runner.cell.name].result
        failed = any(each.result.status == "failed" for each in list(self.attempts.values()))
        if failed or last.status != "passed" or time.monotonic() + last.seconds > self._deadline:
            return False
        self._test(runner, last.runs)
        return True

    def _command(self, cell: str, seed: int) -> str:
        profile, built = self._build.profile.name, self._build.sdist.parent
        options = ["--profile", profile, "--cell", cell, "--seed", str(seed)]
        options += ["--duration", "0"] if profile == "soak" else []
        options += [] if built == Path.cwd() / "dist" else ["--dist", str(built)]
        options += self._request.options
        own = self._own_command  # such as ci/nox, which only a checkout has
        return f"{own if shutil.which(own.partition(' ')[0]) else COMMAND} {shlex.join(options)}"
