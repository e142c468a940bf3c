"""The contents of manifest.json, and the names of a candidate's folder and record."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from tenure_release.errors import BadInput

MANIFEST = "manifest.json"
ROSTER = "voters.toml"
POLICY = "policy.toml"

Kind = Literal["sdist", "variant", "plugin", "companion"]


@dataclass(frozen=True)
class Distribution:
    file: str
    name: str  # the project's name on an index
    kind: Kind
    variant: str
    extends: str | None
    gpu: bool
    size: int
    # Whether a second build gave the same bytes. Schema 1 claimed that of every wheel.
    reproducible: bool = True
    # The systems on which its tests passed. Schema 1 left that to the matrix's evidence.
    tested_on: tuple[str, ...] | None = None

    @property
    def tested(self) -> bool:
        """Whether the matrix runs on this kind of file."""
        return self.kind in ("variant", "plugin")


@dataclass(frozen=True)
class Rehearsal:
    """The only index that a rehearsal may be uploaded to. Ports get reused, so the index is known
    by its address and by a random token that only that server shows."""

    index: str
    token: str


@dataclass(frozen=True)
class Manifest:
    SCHEMA: ClassVar[int] = 2
    project: str
    version: str
    rc: int
    commit: str | None
    dirty: bool
    base_url: str
    rehearsal: Rehearsal | None
    distributions: tuple[Distribution, ...]
    files: dict[str, str]  # the SHA-256 of every file but the manifest and its signature
    matrix: bool = True  # false if the tests were left out, so that there is no evidence of them

    @property
    def title(self) -> str:
        return f"{self.project} {self.version} rc{self.rc}"

    @property
    def wheels(self) -> list[Distribution]:
        return [each for each in self.distributions if each.kind != "sdist"]

    def installed_with(self, variant: Distribution) -> list[Distribution]:
        bases = [each for each in self.distributions if each.variant == variant.extends]
        return [*bases, variant]


def candidate_name(version: str, number: int) -> str:
    return f"{version}-rc{number}"


def require_candidate(candidate: Path) -> None:
    if not (candidate / MANIFEST).is_file():
        raise BadInput(
            f"{candidate} is not a candidate's folder: it has no {MANIFEST}",
            tip="Name the folder VERSION-rcN itself.",
        )


def record_folder(candidate: Path) -> Path:
    """The folder beside a candidate that holds everything written after it was signed."""
    folder = candidate.resolve()
    return folder.with_name(f"{folder.name}.record")
