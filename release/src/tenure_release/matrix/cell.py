"""One cell: its own environment, and pytest in its own process."""

import contextlib
import dataclasses
import errno
import os
import shutil
import signal
import textwrap
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from tenure_release.environments.installs import Installation
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.evidence.results import CellResult
from tenure_release.matrix.run import Case
from tenure_release.matrix.subject import Subject
from tenure_release.matrix.supplies import Supplies
from tenure_release.matrix.verdict import judge, read_cases
from tenure_release.matrix.watch import Watch, last_test
from tenure_release.settings.matrix import Cell, Profile
from tenure_release.system.process import Result, require_disk_space

# Native code's last words must reach the log, so only Python's own output is captured.
_PYTEST = ("-m", "pytest", "-v", "-rfEs", "--capture=sys", "-p", "no:cacheprovider")
_LAST_WORDS = r"^(SUMMARY: |Fatal Python error|Current thread|\S+: runtime error|\w+: an? |ERROR: )"
_MAX_FAILURES_SHOWN = 3

# Tests read the driver's count of free memory, which is for the whole device.
_real_gpu = threading.Lock()


@dataclass(frozen=True)
class Attempt:
    result: CellResult
    cases: tuple[Case, ...] = ()
    log: str = ""


class _CannotRun(Exception):
    """This machine lacks something."""


class Bench:
    """Runs a cell, once or with one seed after another."""

    def __init__(
        self, cell: Cell, profile: Profile, subject: Subject, supplies: Supplies, folder: Path
    ) -> None:
        self.cell = cell
        self._profile, self._subject, self._supplies = profile, subject, supplies
        self._folder = folder
        self._installation: Installation | None = None

    def run(self, seed: int) -> Attempt:
        cell = self.cell
        blank = CellResult(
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
            return Attempt(dataclasses.replace(blank, status="not run", detail=str(reason)))
        except CheckFailed as error:
            return Attempt(dataclasses.replace(blank, detail=f"{error}\n{error.tip}".strip()))
        with self._device():
            return self._test(self._installation, blank, seed)

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _device(self) -> contextlib.AbstractContextManager[object]:
        has_gpu = self._subject.project.target(self.cell.variant).gpu_architectures
        return _real_gpu if has_gpu and self.cell.device == "real" else contextlib.nullcontext()

    def _install(self) -> Installation:
        cell, project, matrix = self.cell, self._subject.project, self._subject.matrix
        prepared = self._supplies.prepared(cell.mode)
        if prepared.missing:
            raise _CannotRun(prepared.missing)
        if prepared.python and cell.python:
            raise CheckFailed(
                f"the mode {cell.mode.name} brings its own Python, so its cells cannot name one"
            )
        python = Path(prepared.python) if prepared.python else self._supplies.python(cell.python)
        if python is None:
            raise _CannotRun(f"Python {cell.python} is not on PATH, nor among pyenv's or uv's")

        installation = Installation(
            project,
            matrix,
            project.target(cell.variant),
            self._folder,
            python=python,
            prefix=prepared.prefix,
            launcher=prepared.launcher,
            variables={
                "MATRIX_VARIANT": cell.variant,
                "MATRIX_MODE": cell.mode.name,
                **cell.mode.environment,
                **prepared.environment,
            },
            simulator=self._supplies.simulator(cell.variant)
            if cell.device == "simulated"
            else None,
            versions=matrix.dependencies[cell.dependencies] if cell.dependencies else (),
        )
        installation.add("the wheels' dependencies", (), self._supplies.wheels(cell))
        with self._device():
            probe = installation.probe()
        if probe.device != cell.device:
            reason = (
                probe.summary if probe.device == "none" else f"the device here is {probe.device}"
            )
            # A machine may lack a GPU. It cannot lack the simulator, which was just built.
            raise (_CannotRun if cell.device == "real" else CheckFailed)(reason)
        # Only now, since a real GPU's libraries are large.
        installation.add(f"what {cell.family} needs", (*matrix.requires, *cell.requires))
        return installation

    def _test(self, installation: Installation, blank: CellResult, seed: int) -> Attempt:
        matrix, report = self._subject.matrix, self._folder / "report.xml"
        report.unlink(missing_ok=True)
        arguments = (*self._profile.pytest, *self.cell.pytest, *self.cell.mode.pytest)
        watch, start = Watch(matrix.timeout, matrix.memory_mib), time.monotonic()
        ended = installation.python(
            *(*_PYTEST, f"--junit-xml={report}", *arguments),
            variables={"MATRIX_SEED": str(seed), "PYTHONHASHSEED": str(seed)},
            waiter=watch,
        )
        cases = read_cases(report)
        status, detail = judge(ended.ok and not watch.overstep, ended.stdout, cases)
        if status == "failed":
            self._require_sound_machine(ended, watch)
            detail = f"pytest {watch.overstep or ended.ending}; {detail}\n{_why(ended, cases)}"
        result = dataclasses.replace(
            blank,
            status=status,
            detail=detail.rstrip(),
            python=installation.environment.python_version,
            packages=dict(sorted(installation.environment.versions().items())),
            seconds=round(time.monotonic() - start, 1),
            peak_mib=watch.peak_mib,
            peak_test=watch.peak_test,
            memory=watch.curve(),
        )
        return Attempt(result, cases or (), ended.output)

    def _require_sound_machine(self, ended: Result, watch: Watch) -> None:
        """Tests fill disks on purpose, so their word for it counts only where the disk has less
        room than a cell may take in memory."""
        require_disk_space()
        if os.strerror(errno.ENOSPC) in ended.output:
            require_disk_space(self._subject.matrix.memory_mib * 2**20)
        if ended.status == -signal.SIGKILL and not watch.overstep:
            raise BadInput(
                f"{self.cell.name} was killed within its caps, at {watch.peak_mib} MiB, "
                "as happens when the machine runs out of memory",
                tip="Free some memory, and run again.",
            )


def _why(ended: Result, cases: tuple[Case, ...] | None) -> str:
    if bad := [case for case in cases or () if case.outcome != "passed"]:
        shown = (f"{case.module}.{case.name}\n{case.message}" for case in bad[:_MAX_FAILURES_SHOWN])
        return textwrap.indent("\n".join(shown), "  | ")
    test = last_test(ended.stdout.encode()) if cases is None else ""
    return (f"It was in {test}\n" if test else "") + ended.excerpt(_LAST_WORDS)
