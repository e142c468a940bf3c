"""Joins runs from several machines into the evidence for one profile."""

from collections.abc import Sequence
from pathlib import Path

from tenure_release.errors import BadInput, CheckFailed
from tenure_release.evidence.records import read_record
from tenure_release.evidence.results import CellResult, MatrixEvidence
from tenure_release.matrix.report import Outcome, save_results
from tenure_release.matrix.run import FILE, Case, Run
from tenure_release.matrix.under_test import open_build, with_results

# If a cell has several results, the one that is later in this list wins.
_PRECEDENCE = ("not run", "passed", "failed")


def merge_matrix(sdist: Path, sources: Sequence[Path], profile: str | None) -> Outcome:
    """Merge report folders, or their run.json files. A cell that none of them has is missing."""
    runs = {path: read_record(path, Run) for path in (_record_in(each) for each in sources)}
    profile = profile or next(iter(runs.values())).profile
    with open_build(sdist) as build:
        project = build.project
        for path, run in runs.items():
            if run.profile != profile:
                raise BadInput(f"{path} ran the {run.profile} profile, not {profile}")
        chosen = build.matrix.profiles[profile]
        empties = [build.empty_evidence(each.name, chosen) for each in project.released_variants]

    results: dict[str, CellResult] = {}
    cases: dict[str, tuple[Case, ...]] = {}
    for path, run in runs.items():
        for evidence in run.evidence:
            _require_same_files(path, evidence, empties, sdist.parent)
        for cell in run.cells:
            known = results.get(cell.name)
            if not known or _PRECEDENCE.index(cell.status) > _PRECEDENCE.index(known.status):
                results[cell.name], cases[cell.name] = cell, run.cases.get(cell.name, ())
    merged = tuple(with_results(empty, results.values()) for empty in empties)
    missing = tuple(name for each in merged for name in each.missing)
    combined = Run(project.name, project.version, chosen.name, merged, cases, missing, merged=True)
    return save_results(combined, {}, sdist.parent, f"{profile}-merged")


def _record_in(source: Path) -> Path:
    if source.is_file() and source.suffix in (".html", ".xml", ".log"):
        raise BadInput(f"{source} cannot be merged", tip=f"Name its folder, or the {FILE} there.")
    return source / FILE if source.is_dir() else source


def _require_same_files(
    path: Path, evidence: MatrixEvidence, empties: Sequence[MatrixEvidence], folder: Path
) -> None:
    names = {cell.name for cell in evidence.cells}
    if not any(
        each.tested_hashes == evidence.tested_hashes and names <= set(each.missing)
        for each in empties
    ):
        raise CheckFailed(
            f"{path} is about other bytes than those in {folder}: it tested a different "
            f"{evidence.file}, or tested it with a different wheel or sdist",
            tip="Build once, and give every machine a copy of that folder.",
        )
