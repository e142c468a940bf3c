"""The record of one run, from which its reports are made and shards are merged."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from tenure_release.evidence.results import CellResult, MatrixEvidence
from tenure_release.matrix.tags import short_tag
from tenure_release.output.console import listed
from tenure_release.settings.matrix import ProfileName

FILE = "run.json"

CaseOutcome = Literal["passed", "failure", "error", "skipped"]  # JUnit's words


@dataclass(frozen=True)
class Case:
    """One test."""

    module: str
    name: str
    seconds: float
    outcome: CaseOutcome
    message: str = ""


@dataclass(frozen=True)
class Run:
    SCHEMA = MatrixEvidence.SCHEMA
    MAX_MIB = 256  # it lists every test of every cell
    project: str
    version: str
    profile: ProfileName
    evidence: tuple[MatrixEvidence, ...]  # one for each wheel of the variants that it tested
    cases: dict[str, tuple[Case, ...]]  # by the cell's label
    missing: tuple[str, ...]  # the profile's cells, of any variant, that it did not include
    merged: bool = False  # a merged run must have no missing cell

    @property
    def cells(self) -> list[CellResult]:
        return [cell for each in self.evidence for cell in each.reported]

    def labelled(self) -> dict[str, CellResult]:
        return {label: cell for label, _, cell in labels(self.evidence)}

    def gaps(self) -> list[str]:
        """Say which cells were emulated or not checked for leaks, and then which did not run.

        There can be dozens of the last kind, and the call to vote shows only the first lines.
        """
        groups = defaultdict(list)
        for label, cell in sorted(self.labelled().items(), key=lambda x: x[1].status == "not run"):
            if cell.status == "passed" and cell.emulated:
                groups["passed on an emulated processor, and not on a real one"].append(label)
            if cell.status == "not run":
                groups[cell.headline].append(label)
            elif cell.leaks and cell.leaks.status == "not checked":
                groups[f"leaks {cell.leaks.summary}"].append(label)
        return [f"{listed(names)}: {reason}" for reason, names in groups.items()]

    def count(self, status: str) -> int:
        return sum(cell.status == status for cell in self.cells)

    @property
    def summary(self) -> str:
        counts = [f"{self.count(each)} {each}" for each in ("passed", "failed", "not run")]
        if emulated := sum(cell.status == "passed" and cell.emulated for cell in self.cells):
            counts[0] += f" ({emulated} emulated)"
        if not self.missing:
            return f"The {self.profile} profile: {', '.join(counts)}."
        absent = f"{len(self.missing)} {'missing' if self.merged else 'not selected'}"
        return f"Only part of the {self.profile} profile: {', '.join([*counts, absent])}."


def labels(evidence: Sequence[MatrixEvidence]) -> Iterator[tuple[str, str, CellResult]]:
    """Yield each result with its label and its wheel's file name. The label is the cell's name,
    followed by the wheel's tag if several wheels have a result of that cell."""
    wheels = Counter(name for each in evidence for name in {cell.name for cell in each.reported})
    for each in evidence:
        for cell in each.reported:
            tag = f"@{short_tag(each.file)}" if wheels[cell.name] > 1 else ""
            yield cell.name + tag, each.file, cell
