"""The four steps, and how they share the time."""

import dataclasses
import json
import os
import shlex
import shutil
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from gpu_check.environment import Environment
from gpu_check.errors import CannotRun
from gpu_check.jobs import Job, run_jobs
from gpu_check.result import Result, Step, StepName, Target, save
from gpu_check.selection import Selection

# Seconds out of eight minutes. The time that a step does not need goes to the later ones.
SHARES: Mapping[StepName, int] = {"suite": 270, "benchmark": 40, "guard": 90, "sanitizer": 80}

# Their tests read the driver's count of free memory, which any other process on the GPU moves.
ALONE_IN_GUARD_MODE = (
    "tests/library/testing/test_testing.py",
    "tests/memory/allocator/test_return.py",
    "tests/memory/leaks/test_leak_checks.py",
)
ALONE = (
    *ALONE_IN_GUARD_MODE,
    "tests/memory/failures/test_failures.py",
    "tests/memory/leaks/test_leaks.py",
)

UNDER_THE_SANITIZER = (
    "tests/library/array/test_creation.py",
    "tests/library/cuda/test_streams.py",
    "tests/library/linalg/test_gpu_linalg.py",
    "tests/library/storage/test_cupy_allocator.py",
    "tests/library/storage/test_cupy_operations.py",
    "tests/library/storage/test_cupy_threads.py",
    "tests/library/storage/test_gpu_dlpack.py",
)
_FOUND_ERRORS = 9
_SANITIZER_OPTIONS = (
    "--tool=memcheck",
    f"--error-exitcode={_FOUND_ERRORS}",
    "--launch-timeout=0",  # the default is 10 s, which importing and collecting can take
    "--report-api-errors=no",  # the tests provoke them
    "--target-processes=application-only",  # their children fork and abort on purpose
)
_MAX_SANITIZERS = 8  # each takes one of ten ports
_STRAY_WRITE = """
import cupy
cupy.cuda.set_allocator(None)
kernel = cupy.RawKernel('extern "C" __global__ void stray(char *p) { p[512] = 1; }', "stray")
kernel((1,), (1,), (cupy.empty(512, "u1"),))
cupy.cuda.runtime.deviceSynchronize()
"""

_SECONDS_BETWEEN_SAVES = 5
_MIN_HANG_SECONDS = 60


class Check:
    """Adds steps to `result`, and keeps that and their logs in the folder `out`."""

    def __init__(
        self,
        result: Result,
        out: Path,
        environment: Environment,
        matrix: Mapping[str, Any],
        at_once: int,
    ) -> None:
        self.result = result
        self._out, self._environment, self._at_once = out, environment, at_once
        self._guard = matrix["mode"]["guard"]
        variant, seed = result.subject.variant, str(result.subject.seed)
        cell = next((each for each in matrix["cell"] if each["name"] == f"{variant}-real"), None)
        if not cell:
            raise CannotRun(f"the sdist's matrix has no cell {variant}-real", "Add it.")
        profile = matrix["profile"]["release"]
        self._arguments = [*profile.get("tests", ()), *profile["pytest"], *cell["pytest"]]
        self._variables = {"MATRIX_VARIANT": variant, "MATRIX_MODE": "plain"}
        self._variables |= {"MATRIX_SEED": seed, "PYTHONHASHSEED": seed}

    def run(self, names: Sequence[StepName], end: float) -> list[Step]:
        """`end` is a time of `time.monotonic()`."""
        steps = []
        for at, name in enumerate(names):
            share = SHARES[name] / sum(SHARES[each] for each in names[at:])
            seconds = max(end - time.monotonic(), 0) * share
            print(f"{name}: started, with {seconds:.0f} s", file=sys.stderr, flush=True)
            steps.append(self._step(name, seconds))
            print(steps[-1].describe().partition("\n")[0], file=sys.stderr, flush=True)
        return steps

    def _step(self, name: StepName, seconds: float) -> Step:
        work = {"suite": self._suite, "guard": self._guard_mode}
        work |= {"benchmark": self._benchmark, "sanitizer": self._sanitizer}
        run = _StepRun(name, self.result, self._out, seconds)
        try:
            work[name](run)
        finally:  # Ctrl-C loses nothing
            step = run.save()
            self.result = self.result.adding([step])
        return step

    def _suite(self, run: "_StepRun") -> None:
        selection = Selection("suite", self._environment, self._arguments, **self._variables)
        run.test(selection, self._at_once, alone=ALONE)

    def _guard_mode(self, run: "_StepRun") -> None:
        arguments = [*self._arguments, *self._guard["pytest"]]
        variables = self._variables | {"MATRIX_MODE": "guard"} | self._guard["environment"]
        selection = Selection("guard", self._environment, arguments, **variables)
        run.test(selection, self._at_once, alone=ALONE_IN_GUARD_MODE)

    def _sanitizer(self, run: "_StepRun") -> None:
        if self.result.machine.device != "real":
            return run.conclude(Step("sanitizer", "not run", "it needs a real GPU"))
        if not (program := _find_sanitizer()):
            return run.conclude(Step("sanitizer", "not run", "there is no compute-sanitizer"))
        # It does not support every device, so first check that it finds a planted fault.
        under = (program, *_SANITIZER_OPTIONS)
        control = self._environment.job("-c", _STRAY_WRITE, under=under)
        run.jobs([control])
        if control.status is None:
            return None
        if "Invalid __global__ write" not in control.output():
            output = " ".join(control.output().replace("=========", "").split())[:300]
            reason = f"compute-sanitizer did not find a planted stray write here: {output}"
            return run.conclude(Step("sanitizer", "not run", reason))
        selection = Selection("sanitizer", self._environment, self._arguments, **self._variables)
        at_once = min(self._at_once, _MAX_SANITIZERS)
        return run.test(selection, at_once, only=UNDER_THE_SANITIZER, under=under)

    def _benchmark(self, run: "_StepRun") -> None:
        """It passes if it measures every target. Whether they are met is reported, not judged."""
        report, tests = self._environment.folder / "benchmark.json", self._environment.cwd / "tests"
        arguments = ("-m", "benchmarks", "gpu", "--json", report)
        job = self._environment.job(*arguments, PYTHONPATH=str(tests))
        run.jobs([job])
        if job.status is None:
            return None
        if job.status not in (0, 1) or not report.exists():
            return run.conclude(Step("benchmark", "failed", f"it {job.ending}: {job.last_line()}"))
        targets = tuple(Target(**row) for row in json.loads(report.read_bytes())["targets"])
        if unmeasured := [each.measured for each in targets if each.met is None]:
            return run.conclude(Step("benchmark", "not run", unmeasured[0]))
        met = f"{sum(bool(each.met) for each in targets)} of {len(targets)} targets are met"
        return run.conclude(Step("benchmark", "passed", met, targets=targets))


def _find_sanitizer() -> str | None:
    """Not in NVIDIA's wheels: they lack TreeLauncherSubreaper, which starts the target."""
    toolkits = filter(None, [os.environ.get("CUDA_HOME"), "/usr/local/cuda"])
    folders = [*os.get_exec_path(), *(f"{each}/bin" for each in toolkits)]
    return shutil.which("compute-sanitizer", path=os.pathsep.join(folders))


class _StepRun:
    """A step under way. It is saved as cut off until it ends, so that the saved result is still
    true if this process is killed."""

    def __init__(self, name: StepName, earlier: Result, out: Path, seconds: float) -> None:
        self._earlier, self._out, self._log = earlier, out, out / f"{name}.log"
        self._start = self._saved = time.monotonic()
        self._deadline = self._start + seconds
        self._hang_seconds = max(seconds / 3, _MIN_HANG_SECONDS)
        self._current_result: Callable[[], Step] = lambda: Step(
            name, "cut off", "it did not finish"
        )
        self.save()

    def conclude(self, step: Step) -> None:
        self._current_result = lambda: step

    def test(self, selection: Selection, at_once: int, **plan: Sequence[str]) -> None:
        self._current_result = selection.current_result
        self.jobs([selection.collection])
        if selection.collection.status == 0:
            self.jobs(selection.plan(**plan), at_once=at_once, hang_seconds=self._hang_seconds)

    def jobs(self, jobs: Sequence[Job], **options: Any) -> None:
        run_jobs(jobs, self._deadline, on_poll=self._save_if_due, on_end=self._keep_log, **options)

    def save(self) -> Step:
        self._saved = time.monotonic()
        seconds = round(self._saved - self._start, 1)
        step = dataclasses.replace(self._current_result(), seconds=seconds, finished=time.time())
        save(self._earlier.adding([step]), self._out)
        return step

    def _save_if_due(self) -> None:
        if time.monotonic() - self._saved > _SECONDS_BETWEEN_SAVES:
            self.save()

    def _keep_log(self, job: Job) -> None:
        with self._log.open("a", encoding="utf-8") as log:
            log.write(f"$ {shlex.join(map(str, job.command))}\n{job.output()}It {job.ending}.\n\n")
