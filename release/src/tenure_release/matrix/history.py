"""Adds a run to what is already known of the same bytes."""

import dataclasses

from tenure_release.evidence.results import CellResult, MatrixEvidence

_THOROUGHNESS = (None, "quick", "soak", "release")


def add_run(old: MatrixEvidence, new: MatrixEvidence) -> MatrixEvidence:
    """The results of the more thorough profile, and every failure that still stands."""
    base = max(new, old, key=lambda each: _THOROUGHNESS.index(each.profile))
    failures = [
        cell
        for cell in old.cells
        if cell.status == "failed" and not any(_repeats(later, cell) for later in new.cells)
    ]
    failures += [cell for cell in new.cells if cell.status == "failed"]

    results: dict[str, CellResult] = {}
    for cell in (*old.cells, *new.cells):
        if cell.profile == base.profile and cell.status != "failed":
            known = results.get(cell.name)
            # A machine that lacks a GPU or a tool takes nothing from one that had it.
            results[cell.name] = known if known and cell.status == "not run" else cell

    cells = (*results.values(), *failures)
    own = [cell.name for cell in base.cells if cell.profile == base.profile]
    present = {cell.name for cell in cells if cell.profile == base.profile}
    missing = tuple(name for name in dict.fromkeys([*own, *base.missing]) if name not in present)
    return dataclasses.replace(base, cells=cells, missing=missing)


def _repeats(later: CellResult, failure: CellResult) -> bool:
    """Only the command that repeats a failure takes its place. A pass with another seed, or an
    older one, says nothing about it."""
    same = (later.name, later.profile, later.seed) == (failure.name, failure.profile, failure.seed)
    return same and later.status != "not run" and later.finished >= failure.finished
