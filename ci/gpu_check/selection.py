"""Runs a selection of tests in many processes, and reports the results so far on demand.

Each process has part of one file. So a crash, a hang or a lost CUDA context costs only that part.
"""

import collections
import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from gpu_check.environment import PLUGIN, Environment
from gpu_check.jobs import Job
from gpu_check.result import Case, Status, Step, StepName

_TESTS_PER_PROCESS = 30
_OUTPUT_TAIL = 1000  # characters

# What native code prints before a crash must reach the log, and no other plugin may load.
_PYTEST = ("-m", "pytest", "-v", "-rfEs", "--tb=short", "--capture=sys", "-p", "no:cacheprovider")
_PLUGINS = ("--disable-plugin-autoload", "-p", "_tenure_pytest", "-p", PLUGIN)


class Selection:
    def __init__(
        self, name: StepName, environment: Environment, arguments: Sequence[str], **variables: str
    ) -> None:
        self._name, self._environment = name, environment
        self._arguments, self._variables = arguments, variables
        self.collection = self._job("--collect-only", "-qq")
        self._parts: dict[Job, str] = {}  # each one's file
        self._selected = 0

    def plan(
        self, *, only: Sequence[str] = (), alone: Sequence[str] = (), under: Sequence[str] = ()
    ) -> list[Job]:
        """Call after `collection` has succeeded. Files in `alone` run last, each in one process."""
        tests = next(_events(self.collection))["selected"]
        files = collections.Counter(test.partition("::")[0] for test in tests)
        for file in sorted(only or files, key=lambda file: (file in alone, -files[file])):
            self._selected += files[file]
            count = 1 if file in alone else math.ceil(files[file] / _TESTS_PER_PROCESS)
            for part in range(count):
                job = self._job(f"--only-file={file}", f"--part={part}/{count}", under=under)
                job.alone = file in alone
                self._parts[job] = file
        return list(self._parts)

    def current_result(self) -> Step:
        cases, running = list[Case](), list[str]()
        for job, file in self._parts.items():
            ended, test = _read(job)
            cases += ended
            if job.status is None:
                running += [test] if test else []
            elif test or (job.status and all(case.outcome == "passed" for case in ended)):
                cases.append(_crash(job, test or f"{file}::its process"))
        if self.collection.status:
            cases.append(_crash(self.collection, "pytest::collection"))
        status, detail = self._verdict(cases)
        return Step(
            self._name,
            status,
            detail,
            selected=self._selected,
            cases=tuple(cases),
            running=tuple(running),
        )

    def _verdict(self, cases: Sequence[Case]) -> tuple[Status, str]:
        """As in the matrix, a skip or an empty selection is a failure."""
        passed = sum(case.outcome == "passed" for case in cases)
        counts = f"{passed} of {self._selected} tests passed"
        if passed < len(cases):
            return "failed", f"{counts}, and {len(cases) - passed} failed"
        if not self._parts and self.collection.status is None:
            return "cut off", "it was still collecting the tests"
        if any(job.status is None for job in self._parts):
            return "cut off", f"{counts}, and none failed"
        return "passed" if passed == self._selected > 0 else "failed", counts

    def _job(self, *more: str, under: Sequence[str] = ()) -> Job:
        arguments = (*_PYTEST, *_PLUGINS, *self._arguments, "--maxfail=0", *more)
        job = self._environment.job(*arguments, under=under, **self._variables)
        job.command = [*job.command, f"--events={_events_file(job)}"]
        return job


def _events_file(job: Job) -> Path:
    return job.log.with_suffix(".events")


def _events(job: Job) -> Iterator[dict[str, Any]]:
    """A last line without its end is still being written."""
    file = _events_file(job)
    return map(json.loads, file.read_bytes().split(b"\n")[:-1] if file.exists() else ())


def _read(job: Job) -> tuple[list[Case], str]:
    """The tests that have ended, and the one that has only started."""
    cases, running = [], ""
    for event in _events(job):
        running = event.get("started", "")
        if test := event.pop("ended", None):
            file, _, name = test.partition("::")
            cases.append(Case(file, name, **event))
    return cases, running


def _crash(job: Job, test: str) -> Case:
    file, _, name = test.partition("::")
    return Case(file, name, 0, "error", f"it {job.ending}\n{job.output()[-_OUTPUT_TAIL:]}")
