"""The record of one run, from which its reports are made and shards are merged."""

from dataclasses import dataclass
from typing import Literal

from tenure_release.evidence.results import CellResult, MatrixEvidence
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
    project: str
    version: str
    profile: ProfileName
    evidence: tuple[MatrixEvidence, ...]  # one for each variant that it tested
    cases: dict[str, tuple[Case, ...]]  # by cell
    missing: tuple[str, ...]  # the profile's cells, of any variant, that it did not include
    merged: bool = False  # a merged run must have no missing cell

    @property
    def cells(self) -> list[CellResult]:
        return [cell for each in self.evidence for cell in each.cells]

    def count(self, status: str) -> int:
        return sum(cell.status == status for cell in self.cells)

    @property
    def summary(self) -> str:
        counts = [f"{self.count(each)} {each}" for each in ("passed", "failed", "not run")]
        if not self.missing:
            return f"The {self.profile} profile: {', '.join(counts)}."
        absent = f"{len(self.missing)} {'missing' if self.merged else 'not selected'}"
        return f"Only part of the {self.profile} profile: {', '.join([*counts, absent])}."
