"""Runs one cell: installs the wheel in a fresh environment, and runs pytest in a new process."""

import contextlib
import dataclasses
import errno
import os
import shutil
import textwrap
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from tenure_release.environments.installs import Installation
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.evidence.results import CellResult
from tenure_release.matrix.fixtures import SharedFixtures
from tenure_release.matrix.monitor import Monitor, last_test
from tenure_release.matrix.run import Case
from tenure_release.matrix.under_test import BuildUnderTest
from tenure_release.matrix.verdict import judge, read_cases
from tenure_release.settings.matrix import Cell, Profile
from tenure_release.system.process import Result, require_disk_space

# pytest captures only Python's output, so that a crash message from native code reaches the log.
_PYTEST = ("-m", "pytest", "-v", "-rfEs", "--capture=sys", "-p", "no:cacheprovider")
_CRASH_LINES = (
    r"^(SUMMARY: |Fatal Python error|Current thread|\S+: runtime error|\w+: an? |ERROR: )"
)
_MAX_FAILURES_SHOWN = 3

# One cell at a time uses a real GPU, since tests read the free memory of the whole device.
_real_gpu = threading.Lock()


@dataclass(frozen=True)
class Attempt:
    result: CellResult
    cases: tuple[Case, ...] = ()
    log: str = ""


class _CannotRun(Exception):
    """This machine lacks something that the cell needs."""


class CellRunner:
    """Runs a cell, once or with one seed after another."""

    def __init__(
        self,
        cell: Cell,
        profile: Profile,
        build: BuildUnderTest,
        fixtures: SharedFixtures,
        folder: Path,
    ) -> None:
        self.cell = cell
        self._profile, self._build, self._fixtures = profile, build, fixtures
        self._folder = folder
        self._installation: Installation | None = None

    def run(self, seed: int) -> Attempt:
        cell = self.cell
        empty = CellResult(
            cell.name,
            cell.device,
            "failed",
            "",
            profile=self._profile.name,
            family=cell.family,
            mode=cell.mode.name,
            rebuilt=bool(cell.mode.rebuild),
            python=cell.python or "",
            dependencies=cell.dependencies or "",
            seed=seed,
        )
        try:
            self._installation = self._installation or self._install()
        except _CannotRun as reason:
            return Attempt(dataclasses.replace(empty, status="not run", detail=str(reason)))
        except CheckFailed as error:
            return Attempt(dataclasses.replace(empty, detail=f"{error}\n{error.tip}".strip()))
        with self._device():
            return self._test(self._installation, empty, seed)

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _device(self) -> contextlib.AbstractContextManager[object]:
        has_gpu = self._build.project.target(self.cell.variant).gpu_architectures
        return _real_gpu if has_gpu and self.cell.device == "real" else contextlib.nullcontext()

    def _install(self) -> Installation:
        cell, project, matrix = self.cell, self._build.project, self._build.matrix
        setup = self._fixtures.mode_setup(cell.mode)
        if setup.missing:
            raise _CannotRun(setup.missing)
        if setup.python and cell.python:
            raise CheckFailed(
                f"the mode {cell.mode.name} brings its own Python, so its cells cannot name one"
            )
        python = Path(setup.python) if setup.python else self._fixtures.python(cell.python)
        if python is None:
            raise _CannotRun(f"Python {cell.python} is not on PATH, nor among pyenv's or uv's")

        installation = Installation(
            project,
            matrix,
            project.target(cell.variant),
            self._folder,
            python=python,
            prefix=setup.prefix,
            launcher=setup.launcher,
            variables={
                "MATRIX_VARIANT": cell.variant,
                "MATRIX_MODE": cell.mode.name,
                **cell.mode.environment,
                **setup.environment,
            },
            simulator=self._fixtures.simulator(cell.variant)
            if cell.device == "simulated"
            else None,
            versions=matrix.dependencies[cell.dependencies] if cell.dependencies else (),
        )
        installation.add("the wheels' dependencies", (), self._fixtures.wheels(cell))
        with self._device():
            probe = installation.probe()
        if probe.device != cell.device:
            reason = (
                probe.summary if probe.device == "none" else f"the device here is {probe.device}"
            )
            # A machine may lack a GPU. It cannot lack the simulator, which was just built.
            raise (_CannotRun if cell.device == "real" else CheckFailed)(reason)
        # Install these only after the probe has passed, since a real GPU's libraries are large.
        installation.add(f"what {cell.family} needs", (*matrix.requires, *cell.requires))
        return installation

    def _test(self, installation: Installation, empty: CellResult, seed: int) -> Attempt:
        matrix, report = self._build.matrix, self._folder / "report.xml"
        report.unlink(missing_ok=True)
        arguments = (*self._profile.pytest, *self.cell.pytest, *self.cell.mode.pytest)
        monitor, start = Monitor(matrix.timeout, matrix.memory_mib), time.monotonic()
        finished = installation.python(
            *(*_PYTEST, f"--junit-xml={report}", *arguments),
            variables={"MATRIX_SEED": str(seed), "PYTHONHASHSEED": str(seed)},
            waiter=monitor,
        )
        cases = read_cases(report)
        status, detail = judge(finished.ok and not monitor.exceeded, finished.stdout, cases)
        if status == "failed":
            self._raise_if_machine_fault(finished, monitor)
            ending = monitor.exceeded or finished.exit_text
            detail = f"pytest {ending}; {detail}\n{_failure_details(finished, cases)}"
        result = dataclasses.replace(
            empty,
            status=status,
            detail=detail.rstrip(),
            python=installation.environment.python_version,
            packages=dict(sorted(installation.environment.versions().items())),
            seconds=round(time.monotonic() - start, 1),
            peak_mib=monitor.peak_mib,
            peak_test=monitor.peak_test,
            memory=monitor.curve(),
        )
        return Attempt(result, cases or (), finished.output)

    def _raise_if_machine_fault(self, finished: Result, monitor: Monitor) -> None:
        """Some tests fill a disk on purpose. So "no space left" in the output is blamed on this
        machine only if its free space is less than the cell's memory limit."""
        require_disk_space()
        if os.strerror(errno.ENOSPC) in finished.output:
            require_disk_space(self._build.matrix.memory_mib * 2**20)
        if finished.killed and not monitor.exceeded:
            raise BadInput(
                f"{self.cell.name} was killed within its caps, at {monitor.peak_mib} MiB, "
                "as happens when the machine runs out of memory",
                tip="Free some memory, and run again.",
            )


def _failure_details(finished: Result, cases: tuple[Case, ...] | None) -> str:
    if bad := [case for case in cases or () if case.outcome != "passed"]:
        shown = (f"{case.module}.{case.name}\n{case.message}" for case in bad[:_MAX_FAILURES_SHOWN])
        return textwrap.indent("\n".join(shown), "  | ")
    test = last_test(finished.stdout.encode()) if cases is None else ""
    return (f"It was in {test}\n" if test else "") + finished.excerpt(_CRASH_LINES)
