"""Chooses a run's cells. Only the settings decide, so every machine gets the same shards."""

import fnmatch
import secrets
from dataclasses import dataclass, field

from tenure_release.errors import BadInput, suggest
from tenure_release.settings.matrix import Cell, Profile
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

    @property
    def name(self) -> str:
        """The name of the report's folder. A partial run never replaces a full run's report."""
        part = "-part" if self.variants or self.cells else ""
        return self.profile + part + ("-shard-{}-of-{}".format(*self.shard) if self.shard else "")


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
