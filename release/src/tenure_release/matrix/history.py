"""Combines a new run with earlier results for the same files, so that no failure is forgotten."""

import dataclasses

from tenure_release.evidence.results import CellResult, MatrixEvidence

SKIPPED = "the project's settings skip this wheel's tests"  # a reason for "not run"

_THOROUGHNESS = (None, "quick", "soak", "release")


def add_run(old: MatrixEvidence, new: MatrixEvidence) -> MatrixEvidence:
    """Return the results of the more thorough profile, and every failure that is unresolved."""
    base = max(new, old, key=lambda each: _THOROUGHNESS.index(each.profile))
    failures = [
        cell
        for cell in old.cells
        if cell.status == "failed" and not any(_repeats(later, cell) for later in new.cells)
    ]
    failures += [cell for cell in new.cells if cell.status == "failed"]

    # A cell that had no wheel to test moves to its wheel once that is built.
    planned = {cell.name for cell in new.cells} | {*new.missing}
    kept = (c for c in old.cells if base is old or c.status != "not run" or c.name in planned)
    results: dict[str, CellResult] = {}
    for cell in (*kept, *new.cells):
        if cell.profile == base.profile and cell.status != "failed":
            known = results.get(cell.name)
            # Keep a result from a machine that had the GPU, the tool or the real processor.
            results[cell.name] = known if known and known.weight > cell.weight else cell

    cells = (*results.values(), *failures)
    own = [cell.name for cell in base.cells if cell.profile == base.profile]
    present = {cell.name for cell in cells if cell.profile == base.profile}
    missing = tuple(name for name in dict.fromkeys([*own, *base.missing]) if name not in present)
    return dataclasses.replace(base, cells=cells, missing=missing)


def _repeats(later: CellResult, failure: CellResult) -> bool:
    """Whether `later` replaces `failure`. It must be newer, and have the same seed: any other pass
    says nothing about that failure, unless the tests or their settings have changed since."""
    same = (later.profile, later.seed) == (failure.profile, failure.seed)
    changed = failure.inputs_sha256 not in ("", later.inputs_sha256)
    newer = later.name == failure.name and later.finished >= failure.finished
    if later.status == "not run":  # any other reason lies with the machine
        return newer and changed and later.detail == SKIPPED
    # An emulator hides faults, as of memory order. A failure with no machine never got a Python.
    if later.emulated and failure.machine and not failure.emulated:
        return False
    return newer and (same or changed)
