"""Runs one cell: chooses its Python and its wheel, installs that, and watches the tests."""

import dataclasses
import errno
import functools
import os
import re
import shutil
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tenure_release.errors import BadInput, CheckFailed
from tenure_release.evidence.results import CellResult
from tenure_release.matrix.cells import leaks
from tenure_release.matrix.cells.declared import (
    DeclaredSuite,
    cell_python,
    is_emulated,
    require_wheel,
)
from tenure_release.matrix.cells.default import DefaultSuite, wheel_python
from tenure_release.matrix.cells.monitor import Monitor, last_test
from tenure_release.matrix.cells.suite import CannotRun, Suite
from tenure_release.matrix.cells.verdict import judge, judge_command, read_reports
from tenure_release.matrix.fixtures import SharedFixtures
from tenure_release.matrix.plan import Request
from tenure_release.matrix.pythons import Python
from tenure_release.matrix.run import Case
from tenure_release.matrix.under_test import BuildUnderTest
from tenure_release.settings.cibuildwheel import public_variables
from tenure_release.settings.matrix import Cell
from tenure_release.system.process import Result, require_disk_space

_CRASH_LINES = (
    r"^(SUMMARY: |Fatal Python error|Current thread|\S+: runtime error|\w+: an? |(ERROR|FAIL): )"
)
_MAX_FAILURES_SHOWN = 3
_LEAK_CHECK_STRETCH = 10  # the time limit is meant for the tests, and the check repeats them
_KILLED_IN_A_SHELL = 128 + 9  # a shell's status when SIGKILL ends its command
_NOT_FOUND = re.compile(r"^\S*sh: (?:(?:line )?\d+: )?(.+): (?:command )?not found$", re.MULTILINE)


@dataclass(frozen=True)
class Attempt:
    result: CellResult
    cases: tuple[Case, ...] = ()
    log: str = ""
    # For each wheel of the variant that the cell did not install, a result that says why.
    passed_over: Mapping[str, CellResult] = field(default_factory=dict)


class CellRunner:
    """Runs a cell, once or with one seed after another."""

    def __init__(
        self,
        cell: Cell,
        build: BuildUnderTest,
        request: Request,
        fixtures: SharedFixtures,
        folder: Path,
    ) -> None:
        self.cell = cell
        self._build, self._fixtures, self._folder = build, fixtures, folder
        self._matrix = fixtures.matrix
        self._limits = self._matrix or build.project.policy.tests
        self._variables = {} if self._matrix else request.cibw_variables(cell.name)
        self._lacks_checkout = request.lacks_checkout(cell.name)
        self._packages = functools.partial(request.packages, cell.name)
        self._is_voter = bool(request.claimed)
        self._passed_over: dict[str, str] = {}
        self._machine, self._emulated = "", False
        self._installed: tuple[Suite, Python] | None = None

    def run(self, seed: int) -> Attempt:
        cell = self.cell
        variables = public_variables(self._variables)
        empty = CellResult(
            cell.name,
            cell.device,
            "not run",
            "",
            profile=self._build.profile.name,
            family=cell.family,
            mode=cell.mode.name,
            rebuilt=bool(cell.mode.rebuild),
            python=cell.python or "",
            dependencies=cell.dependencies or "",
            seed=seed,
            source="checkout" if self._build.borrowed else "sdist",
            variables=variables,
            inputs_sha256=self._build.inputs_sha256(variables),
        )
        try:
            self._installed = self._installed or self._install()
            attempt = self._test(*self._installed, empty, seed)
        except CannotRun as reason:
            attempt = Attempt(dataclasses.replace(empty, detail=str(reason)))
        except CheckFailed as error:
            detail = f"{error}\n{error.tip}".strip()
            failed = dataclasses.replace(empty, status="failed", machine=self._machine)
            attempt = Attempt(dataclasses.replace(failed, detail=detail))
        emulated = self._emulated and attempt.result.status != "not run"
        others = {
            name: dataclasses.replace(empty, detail=why, passed_over=True)
            for name, why in self._passed_over.items()
        }
        result = dataclasses.replace(attempt.result, emulated=emulated)
        return dataclasses.replace(attempt, result=result, passed_over=others)

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _install(self) -> tuple[Suite, Python]:
        cell, build, fixtures = self.cell, self._build, self._fixtures
        if cell.wheel:
            python = wheel_python(cell.wheel, fixtures)
        else:
            require_wheel(cell, build)
            python = cell_python(cell, fixtures)
            self._emulated = is_emulated(cell, python, fixtures)
        self._machine = python.description
        wheels = self._choose_wheels(python)
        if self._lacks_checkout:
            raise CannotRun("the sdist lacks the tests, and no checkout was given")
        if self._matrix:
            suite = DeclaredSuite(cell, self._matrix, build, fixtures, python, wheels, self._folder)
            return suite, python
        packages = self._packages(python.description)
        default = DefaultSuite(
            build.project, python, wheels, self._folder, self._variables, packages
        )
        return default, python

    def _choose_wheels(self, python: Python) -> list[Path]:
        """Return what a user of this Python installs. A plugin's wheel comes after its base's."""
        cell, build = self.cell, self._build
        offered = [cell.wheel] if cell.wheel else build.wheels(cell.variant)
        wheel = python.choose(offered)
        self._passed_over = {each.name: _why_not(python, each) for each in offered if each != wheel}
        if not wheel:
            raise CannotRun(next(iter(self._passed_over.values())))
        if not (extends := build.project.target(cell.variant).extends):
            return [wheel]
        if not (base := python.choose(build.base_wheels(cell.variant, wheel))):
            raise CannotRun(f"the cell's {python.name} can install no wheel of {extends}")
        return [base, wheel]

    def _test(self, suite: Suite, python: Python, empty: CellResult, seed: int) -> Attempt:
        reports = self._folder / "reports"
        shutil.rmtree(reports, ignore_errors=True)
        reports.mkdir()
        gate = leaks.Gate(self.cell, self._build, python, suite.environment)
        stretch = _LEAK_CHECK_STRETCH if gate.arguments else 1
        monitor = Monitor(self._limits.timeout, self._limits.memory_mib, stretch=stretch)
        finished = suite.run(
            reports,
            ("-v", "--junit-xml={reports}/junit.xml", *gate.arguments),
            {"MATRIX_SEED": str(seed), "PYTHONHASHSEED": str(seed), **gate.variables},
            monitor,
        )
        runs = sorted(reports.iterdir())
        cases, leak_check = read_reports(runs), gate.read(runs)
        ok = finished.ok and not monitor.exceeded
        if runs:
            status, detail = judge(ok, finished.stdout, cases, skips=not self._matrix)
        else:
            status, detail = judge_command(ok, finished.stdout)

        if status == "failed":
            self._raise_if_machine_fault(finished, monitor)
            program = "pytest" if self._matrix else "the test command"
            ending = f"{program} {monitor.exceeded or finished.exit_text}"
            detail = f"{'; '.join(filter(None, [ending, detail]))}\n{_details(finished, cases)}"
        if leak_check and leak_check.new:
            only_leaks = judge(True, finished.stdout, cases, skips=not self._matrix)[0] == "passed"
            status, detail = "failed", leaks.describe(leak_check) if only_leaks else detail
        elif status == "passed":
            suite.require_tested()
        result = dataclasses.replace(
            empty,
            status=status,
            detail=detail.rstrip(),
            python=python.release + "t" * python.free_threaded,
            packages=dict(sorted(suite.environment.versions().items())),
            seconds=round(monitor.seconds, 1),
            peak_mib=monitor.peak_mib,
            peak_test=monitor.peak_test,
            memory=monitor.curve(),
            machine=python.description,
            command=suite.command,
            skipped=sum(case.outcome == "skipped" for case in cases or ()),
            leaks=leak_check,
        )
        return Attempt(result, cases or (), finished.output)

    def _raise_if_machine_fault(self, finished: Result, monitor: Monitor) -> None:
        """Some tests fill a disk on purpose. So "no space left" in the output is blamed on this
        machine only if its free space is less than the cell's memory limit."""
        require_disk_space()
        if os.strerror(errno.ENOSPC) in finished.output:
            require_disk_space(self._limits.memory_mib * 2**20)
        # For the release manager, an absent program is more likely a gap in test-requires.
        if (
            self._is_voter
            and finished.status == 127
            and (name := _NOT_FOUND.search(finished.output))
        ):
            raise BadInput(
                f"the tests of {self.cell.name} run {name[1]}, which this machine lacks",
                tip="Install it, and run again.",
            )
        if (finished.killed or finished.status == _KILLED_IN_A_SHELL) and not monitor.exceeded:
            raise BadInput(
                f"{self.cell.name} was killed within its caps, at {monitor.peak_mib} MiB, "
                "as happens when the machine runs out of memory",
                tip="Free some memory, and run again.",
            )


def _why_not(python: Python, wheel: Path) -> str:
    verb = "prefers another wheel" if python.choose([wheel]) else "cannot install the wheel"
    return python.wrong_system(wheel) or f"the cell's {python.name} {verb}"


def _details(finished: Result, cases: tuple[Case, ...] | None) -> str:
    # If pytest itself was content, the cell failed for a skip.
    outcomes = ("failure", "error", "skipped") if finished.ok else ("failure", "error")
    if bad := [case for case in cases or () if case.outcome in outcomes]:
        shown = (
            f"{case.module}.{case.name}\n{case.message}".lstrip(".")  # it may have no module
            for case in bad[:_MAX_FAILURES_SHOWN]
        )
        return textwrap.indent("\n".join(shown), "  | ")
    test = last_test(finished.stdout.encode()) if cases is None else ""
    return (f"It was in {test}\n" if test else "") + finished.excerpt(_CRASH_LINES)
