"""Chooses a run's cells. Only the settings and the wheels' names decide, so every machine gets the
same shards."""

import fnmatch
import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tenure_release.errors import BadInput, suggest
from tenure_release.evidence.artifacts import find_wheels
from tenure_release.evidence.results import CellResult, MatrixEvidence
from tenure_release.matrix.tags import architecture_of, fits_version, short_tag
from tenure_release.settings.matrix import PLAIN, Cell, Mode, Profile, has_matrix, load_matrix
from tenure_release.settings.policy import Policy
from tenure_release.settings.project import Project, select

SEEDS = 2**32


def new_seed() -> int:
    return secrets.randbelow(SEEDS)


@dataclass(frozen=True)
class Request:
    profile: str
    variants: tuple[str, ...] = ()
    cells: tuple[str, ...] = ()  # patterns
    shard: tuple[int, int] | None = None  # its number, from 1, and the number of shards
    seed: int = field(default_factory=new_seed)
    seconds: float = 0  # how long to keep repeating the cells with new seeds
    jobs: int | None = None
    source: Path | None = None  # a checkout, for the tests and settings that the sdist lacks
    policy: Policy | None = None  # None for the sdist's
    claimed: tuple[MatrixEvidence, ...] = ()  # a candidate's evidence, which a voter repeats
    options: tuple[str, ...] = ()  # more for the command that repeats a failure

    @property
    def suffix(self) -> str:
        """The end of the report folder's name. A partial run never replaces a full run's report."""
        part = "-part" if self.variants or self.cells else ""
        return part + ("-shard-{}-of-{}".format(*self.shard) if self.shard else "")

    def cibw_variables(self, cell: str | None = None) -> dict[str, str]:
        """Return the CIBW_* variables for one cell, or for all together. A voter gets those in the
        evidence, whatever their own shell has."""
        if not self.claimed:
            return {name: text for name, text in os.environ.items() if name.startswith("CIBW_")}
        results = (each for each in self._claimed_cells() if cell in (None, each.name))
        return {name: text for each in results for name, text in each.variables.items()}

    def lacks_checkout(self, cell: str) -> bool:
        """Whether the evidence says that the cell's tests need a checkout, and there is none."""
        sources = (each.source for each in self._claimed_cells() if each.name == cell)
        return not self.source and "checkout" in sources

    def packages(self, cell: str, machine: str) -> dict[str, str]:
        """Return the versions with which the cell passed on this kind of machine. A voter gets the
        same, so that a later release of pytest, say, cannot fail a candidate."""
        for each in self._claimed_cells():
            if (each.name, each.machine, each.status) == (cell, machine, "passed"):
                return each.packages
        return {}

    def _claimed_cells(self) -> list[CellResult]:
        return [result for evidence in self.claimed for result in evidence.cells]


def load_profile(project: Project, name: str, built: Path) -> Profile:
    """Without ci/matrix.toml, there is one cell for each wheel in `built`. The quick profile is
    then the release profile, and its results count as such."""
    if has_matrix(project):
        return load_matrix(project).profiles[name]
    cells: dict[str, Cell] = {}
    for variant in project.released_variants:
        for wheel in find_wheels(project, variant, built):
            tag = short_tag(wheel.name)
            label = f"{variant.name}-{tag}" if project.packaging else tag
            if label in cells:
                raise BadInput(
                    f"{wheel.name} has the tag {tag}, and so has another wheel",
                    tip="Remove one of them: pip could install either.",
                )
            cells[label] = Cell(label, "tests", variant.name, "real", Mode(PLAIN), wheel=wheel)
    return Profile("soak" if name == "soak" else "release", tuple(cells.values()), ())


def planned_cells(profile: Profile, variant: str, wheels: Sequence[Path]) -> dict[Path, list[Cell]]:
    """Return the cells that could test each of the variant's wheels, on some machine.

    A cell that fits no wheel goes with every wheel, and a wheel that fits no cell with every cell,
    so that the evidence says why they were not run.
    """
    cells = [cell for cell in profile.all_cells if cell.variant == variant]
    fitting = {cell.name: [each for each in wheels if fits(cell, each)] or wheels for cell in cells}
    return {
        wheel: [cell for cell in cells if wheel in fitting[cell.name]] or cells for wheel in wheels
    }


def fits(cell: Cell, wheel: Path) -> bool:
    """Whether the cell could test the wheel on some machine."""
    if cell.wheel:
        return cell.wheel.name == wheel.name
    if cell.mode.architecture and architecture_of(wheel) not in ("", cell.mode.architecture):
        return False
    return not cell.python or fits_version(wheel, cell.python)


def choose_cells(project: Project, profile: Profile, request: Request) -> list[Cell]:
    select(project.variants, list(request.variants))
    names = [cell.name for cell in profile.all_cells]
    for pattern in request.cells:
        if not any(fnmatch.fnmatchcase(name, pattern) for name in names):
            raise BadInput(
                f"the {profile.name} profile has no cell named {pattern!r}",
                tip=suggest(pattern, names),
            )
    named = {*request.variants, *request.cells}
    asked_for = (cell for cell in profile.on_request if named & {cell.variant, cell.name})
    chosen = [
        cell
        for cell in (*profile.cells, *asked_for)
        if cell.variant in (request.variants or [cell.variant])
        and any(fnmatch.fnmatchcase(cell.name, pattern) for pattern in request.cells or ["*"])
    ]
    if request.shard:
        number, count = request.shard
        if count > len(chosen) > 0:
            raise BadInput(f"{len(chosen)} cells cannot make {count} shards", tip="Use fewer.")
        chosen = chosen[number - 1 :: count]
    if not chosen:
        raise BadInput(
            "no cell is selected, and an empty selection is no pass",
            tip="The variants and the --cell patterns must have a cell in common: see --list.",
        )
    return chosen
