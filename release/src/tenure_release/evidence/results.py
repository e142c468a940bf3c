"""What each stage found, in FOLDER/evidence/SHA256.STAGE.json.

SHA256 is the hash of the file that was examined, so evidence never applies to a different file.
The dataclasses' fields are the keys of the stored JSON: do not rename them.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal, TypeVar

from tenure_release.errors import CheckFailed
from tenure_release.evidence.records import read_record, write_record
from tenure_release.settings.matrix import PLAIN, Device, ProfileName
from tenure_release.system.files import digest

Status = Literal["passed", "failed", "not run"]

PREBUILT = "prebuilt"  # the engine of a wheel that was built elsewhere


@dataclass(frozen=True)
class Evidence:
    STAGE: ClassVar[str]
    file: str
    sha256: str


@dataclass(frozen=True)
class SourceEvidence(Evidence):
    STAGE = "sdist"
    commit: str | None  # None outside a git checkout
    dirty: bool


@dataclass(frozen=True)
class BuildEvidence(Evidence):
    STAGE = "build"
    sdist_sha256: str
    engine: str
    python: str
    toolchain: dict[str, str]
    image: str | None = None  # the container image, if there was one
    machine: str | None = None  # the architecture that it was built on; in older files, its own

    @property
    def python_minor(self) -> str:
        """Such as 3.11."""
        return ".".join(self.python.split(".")[:2])


@dataclass(frozen=True)
class Finding:
    wheel: str
    check: str
    severity: Literal["error", "warning", "not checked"]
    message: str

    def __str__(self) -> str:
        return f"{self.wheel}: {self.severity} [{self.check}]: {self.message}"


@dataclass(frozen=True)
class AuditEvidence(Evidence):
    STAGE = "audit"
    findings: tuple[Finding, ...]

    @property
    def errors(self) -> list[str]:
        return [str(finding) for finding in self.findings if finding.severity == "error"]

    @property
    def unchecked(self) -> list[str]:
        """What the audit could not check, and why. It is no verdict on the wheel."""
        return [str(finding) for finding in self.findings if finding.severity == "not checked"]

    @property
    def status(self) -> Literal["passed", "failed", "not checked"]:
        return "failed" if self.errors else "not checked" if self.unchecked else "passed"

    @property
    def passed(self) -> bool:
        return self.status == "passed"


def wheels_by_finding(results: Iterable[AuditEvidence]) -> dict[str, list[str]]:
    """Wheels of one project tend to share their findings, so that each is best shown once."""
    wheels = defaultdict(list)
    for each in (finding for result in results for finding in result.findings):
        wheels[f"{each.severity} [{each.check}]: {each.message}"].append(each.wheel)
    return wheels


@dataclass(frozen=True)
class LeakVerdict:
    """One test in the report of `pytest --leaks`."""

    id: str
    verdict: Literal["clean", "leak", "known", "not checked"]
    reason: str = ""
    where: tuple[str, ...] = ()


@dataclass(frozen=True)
class LeakCheck:
    """What `pytest --leaks` found in one cell."""

    obstacle: str = ""  # why it could not run at all
    clean: int = 0
    leaks: tuple[LeakVerdict, ...] = ()  # the new ones and the known ones
    unchecked: int = 0
    reasons: dict[str, int] = field(default_factory=dict)  # the commonest, with how many tests
    missing_counters: tuple[str, ...] = ()
    stale: tuple[str, ...] = ()  # known leaks that no longer leak

    @property
    def new(self) -> list[LeakVerdict]:
        return [each for each in self.leaks if each.verdict == "leak"]

    @property
    def status(self) -> Literal["clean", "leak", "known", "not checked"]:
        if self.leaks:
            return "leak" if self.new else "known"
        return "clean" if self.clean else "not checked"

    @property
    def summary(self) -> str:
        if self.status == "not checked":
            return f"not checked: {self.obstacle or next(iter(self.reasons), 'no test ran')}"
        counts = {
            "with a new leak": len(self.new),
            "with a known leak": len(self.leaks) - len(self.new),
            "clean": self.clean,
            "not checked": self.unchecked,
        }
        return ", ".join(f"{count} {word}" for word, count in counts.items() if count)

    @property
    def notes(self) -> list[str]:
        return [
            *(f"{count} not checked: {reason}" for reason, count in self.reasons.items()),
            *(f"not counted on this system: {each}" for each in self.missing_counters),
            *(f"listed as a known leak, but clean: {each}" for each in self.stale),
        ]


@dataclass(frozen=True)
class CellResult:
    name: str
    device: Device
    status: Status
    detail: str  # how many tests passed, or why the cell failed or did not run

    profile: ProfileName | None = None
    finished: float = 0  # seconds since 1970
    family: str = ""
    mode: str = "plain"
    rebuilt: bool = False  # it tested another build of the sdist, not the wheel
    python: str = ""
    dependencies: str = ""
    packages: dict[str, str] = field(default_factory=dict)
    seed: int | None = None
    runs: int = 1  # the fields below describe the last run
    seconds: float = 0
    peak_mib: int = 0
    peak_test: str = ""
    memory: tuple[tuple[float, int], ...] = ()  # seconds, and resident MiB
    repeat: str = ""  # after a failure, the command that repeats it

    machine: str = ""  # such as "CPython 3.12 on Linux x86_64"
    command: str = ""
    source: Literal["sdist", "checkout"] = "sdist"  # of the tests and their settings
    variables: dict[str, str] = field(default_factory=dict)  # the CIBW_* that chose the tests
    inputs_sha256: str = ""  # of all that chose the tests, apart from the sdist
    skipped: int = 0
    leaks: LeakCheck | None = None  # None if the cell was not meant to look for leaks
    emulated: bool = False  # the processor was; `device` says whether a GPU was simulated
    passed_over: bool = False  # it was not run because the cell chose another wheel

    @property
    def headline(self) -> str:
        return self.detail.partition("\n")[0]

    @property
    def hardware(self) -> str:
        """One of real, simulated and emulated, or the last two together."""
        if not self.emulated:
            return self.device
        return "emulated" if self.device == "real" else f"emulated, {self.device}"

    @property
    def weight(self) -> tuple[int, bool, bool]:
        """Of several results of one cell on one wheel, the one with the most weight counts."""
        status = ("not run", "passed", "failed").index(self.status)
        return status, not self.emulated, not self.passed_over


@dataclass(frozen=True)
class MatrixEvidence(Evidence):
    STAGE = "matrix"
    SCHEMA = 2  # a reader of schema 1 would take an emulated pass for a real one
    sdist_sha256: str
    installed: tuple[str, ...]  # SHA-256 of each base wheel that it can go with, and its own
    cells: tuple[CellResult, ...]  # the profile's, and unresolved failures from any profile
    profile: ProfileName | None = None
    missing: tuple[str, ...] = ()  # the profile's cells for this wheel that have no result yet

    @property
    def tested_hashes(self) -> tuple[str, ...]:
        return self.sha256, self.sdist_sha256, *self.installed

    @property
    def failed(self) -> bool:
        return any(cell.status == "failed" for cell in self.cells)

    @property
    def passed(self) -> bool:
        """Whether a cell passed on the wheel itself, no cell failed, and none is missing."""
        return bool(self._passes) and not self.failed and not self.missing

    @property
    def only_emulated(self) -> bool:
        return {cell.emulated for cell in self._passes} == {True}

    @property
    def reported(self) -> list[CellResult]:
        """The results that are worth showing. That a cell chose another wheel matters only if every
        cell did, and one of them can say so."""
        own = [cell for cell in self.cells if not cell.passed_over]
        return own if own or self.missing else list(self.cells[:1])

    @property
    def tested_on(self) -> tuple[str, ...]:
        """Where the wheel itself passed, such as "CPython 3.12 on Linux x86_64"."""

        def is_plain(cell: CellResult) -> bool:
            """A mode that is named after the machine's architecture adds nothing to that."""
            return cell.mode in (PLAIN, cell.machine.rpartition(" ")[2])

        places = (
            (cell.machine or f"Python {cell.python}".rstrip())
            + ("" if is_plain(cell) else f" in {cell.mode} mode")
            + (", emulated" if cell.emulated else "")
            + ("" if cell.device == "real" else ", with a simulated GPU")
            for cell in list(filter(is_plain, self._passes)) or self._passes
        )
        return () if self.failed else tuple(sorted(set(places)))

    def passed_on(self, device: Device) -> bool:
        """Whether the wheel itself passed with that device, and with no emulator."""
        return any(cell.hardware == device for cell in self._passes)

    @property
    def _passes(self) -> list[CellResult]:
        return [cell for cell in self.cells if cell.status == "passed" and not cell.rebuilt]


_Kind = TypeVar("_Kind", bound=Evidence)


def _path(folder: Path, sha256: str, kind: type[Evidence]) -> Path:
    return folder / "evidence" / f"{sha256}.{kind.STAGE}.json"


def save_evidence(folder: Path, evidence: Evidence) -> None:
    write_record(_path(folder, evidence.sha256, type(evidence)), evidence)


def find_evidence(file: Path, kind: type[_Kind], sha256: str = "") -> _Kind | None:
    """Return the evidence beside `file` for its current contents, if there is any. A caller that
    has just hashed the file may pass `sha256`."""
    sha256 = sha256 or digest(file)
    path = _path(file.parent, sha256, kind)
    if path.is_file() and (evidence := read_record(path, kind)).sha256 == sha256:
        return evidence
    return None


def load_evidence(file: Path, kind: type[_Kind], sha256: str = "") -> _Kind:
    if not (evidence := find_evidence(file, kind, sha256)):
        command = "matrix" if kind is MatrixEvidence else "build"
        raise CheckFailed(
            f"there is no {kind.STAGE} evidence for these bytes of {file.name}",
            tip=f"Run: tenure-release {command}",
        )
    return evidence
