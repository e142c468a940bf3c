"""result.json: what the steps found, on which bytes and on which device."""

import dataclasses
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from gpu_check.errors import CannotRun

FILE = "result.json"
SCHEMA = 1

StepName = Literal["suite", "benchmark", "guard", "sanitizer"]
Status = Literal["passed", "failed", "cut off", "not run"]

STEPS: tuple[StepName, ...] = ("suite", "benchmark", "guard", "sanitizer")
CORRECTNESS: tuple[StepName, ...] = ("suite", "guard", "sanitizer")

_MAX_FAILURES_SHOWN = 10


@dataclass(frozen=True)
class Case:
    """One test, with the fields that the matrix has for it."""

    module: str
    name: str
    seconds: float
    outcome: Literal["passed", "failure", "error", "skipped"]
    message: str = ""


@dataclass(frozen=True)
class Target:
    """One row of the benchmark's JSON."""

    name: str
    measured: str
    met: bool | None
    ratio: float | None
    target: float | None


@dataclass(frozen=True)
class Step:
    name: StepName
    status: Status
    detail: str
    seconds: float = 0
    finished: float = 0  # seconds since 1970
    selected: int = 0  # how many tests it has
    cases: tuple[Case, ...] = ()  # those that ended
    running: tuple[str, ...] = ()  # those that were cut off
    targets: tuple[Target, ...] = ()

    @property
    def failures(self) -> list[Case]:
        return [case for case in self.cases if case.outcome != "passed"]

    def describe(self) -> str:
        lines = [f"{self.name}: {self.status}: {self.detail} ({self.seconds:.0f} s)"]
        for case in self.failures[:_MAX_FAILURES_SHOWN]:
            first_line = case.message.partition("\n")[0][:200]
            lines.append(f"  {case.outcome}: {case.module}::{case.name}: {first_line}")
        lines += [f"  was running: {test}" for test in self.running]
        verdicts = {True: "met", False: "MISSED", None: "not measured"}
        lines += [f"  {verdicts[each.met]}: {each.name}: {each.measured}" for each in self.targets]
        return "\n".join(lines)


@dataclass(frozen=True)
class Subject:
    """What was tested. Files are given by name, each with its SHA-256."""

    variant: str
    wheels: dict[str, str]
    sdist: dict[str, str]  # the tests came from it
    commit: str | None
    dirty: bool
    seed: int


@dataclass(frozen=True)
class Machine:
    device: Literal["real", "simulated"]  # by the probe
    description: str
    python: str
    packages: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Result:
    subject: Subject
    machine: Machine
    steps: tuple[Step, ...] = ()

    def adding(self, steps: Iterable[Step]) -> "Result":
        """Each step keeps its latest run that passed or failed, or else its latest run."""
        runs = sorted(
            (*self.steps, *steps),
            key=lambda run: (run.status in ("passed", "failed"), run.finished),
        )
        kept = {run.name: run for run in runs}
        return dataclasses.replace(self, steps=tuple(kept[name] for name in STEPS if name in kept))

    def describe(self) -> str:
        subject, steps = self.subject, {step.name: step.describe() for step in self.steps}
        commit = (subject.commit or "no commit") + (" with changes" if subject.dirty else "")
        lines = [f"{subject.variant} of {commit}, on {self.machine.description}"]
        for title, names in ("Correctness", CORRECTNESS), ("Speed", ("benchmark",)):
            lines += ["", title, *(steps.get(name, f"{name}: not started") for name in names)]
        return "\n".join(lines)


def save(result: Result, folder: Path) -> None:
    """Write atomically, since the run may be killed at any moment."""
    partial = folder / f".{FILE}"
    fields = {"schema": SCHEMA, **dataclasses.asdict(result)}
    partial.write_text(json.dumps(fields, indent=1) + "\n", encoding="utf-8")
    partial.replace(folder / FILE)


def resume(new: Result, folder: Path) -> Result:
    """`new`, with the steps that an earlier run left in `folder`."""
    path, tip = folder / FILE, "Name another folder with --out."
    if not path.exists():
        return new
    try:
        old = json.loads(path.read_bytes())
        if old["schema"] != SCHEMA:
            raise CannotRun(f"{path} has schema {old['schema']!r}, not {SCHEMA}", tip)
        if (Subject(**old["subject"]), Machine(**old["machine"])) != (new.subject, new.machine):
            raise CannotRun(f"{path} is about other wheels, or another machine", tip)
        return new.adding(
            dataclasses.replace(
                Step(**step),
                cases=tuple(Case(**each) for each in step["cases"]),
                running=tuple(step["running"]),
                targets=tuple(Target(**each) for each in step["targets"]),
            )
            for step in old["steps"]
        )
    except (KeyError, TypeError, ValueError) as error:
        raise CannotRun(f"{path} is damaged: {error!r}", tip) from None
