"""Joins runs from several machines into the evidence for one profile."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from tenure_release.errors import BadInput, CheckFailed
from tenure_release.evidence.records import read_record
from tenure_release.evidence.results import CellResult, MatrixEvidence
from tenure_release.matrix.plan import Request
from tenure_release.matrix.report import Outcome, save_results
from tenure_release.matrix.run import FILE, Case, Run, labels
from tenure_release.matrix.under_test import open_build, with_results


def merge_matrix(sdist: Path, sources: Sequence[Path], request: Request) -> Outcome:
    """Merge report folders, or their run.json files. A cell that none of them has is missing.

    If `request` has an empty profile, the first run's is taken.
    """
    runs = {path: read_record(path, Run) for path in (_record_in(each) for each in sources)}
    request = dataclasses.replace(
        request, profile=request.profile or next(iter(runs.values())).profile
    )
    with open_build(sdist, request) as build:
        project, profile = build.project, build.profile.name
        empties = [
            each for one in project.released_variants for each in build.empty_evidence(one.name)
        ]

    results: dict[str, dict[str, CellResult]] = {empty.file: {} for empty in empties}
    cases: dict[tuple[str, str], tuple[Case, ...]] = {}
    for path, run in runs.items():
        if run.profile != profile:
            raise BadInput(f"{path} ran the {run.profile} profile, not {profile}")
        tests = {
            (file, cell.name): run.cases.get(label, ())
            for label, file, cell in labels(run.evidence)
        }
        for evidence in run.evidence:
            _require_same_files(path, evidence, empties, sdist.parent)
            for cell in evidence.cells:
                known, key = results[evidence.file].get(cell.name), (evidence.file, cell.name)
                if not known or cell.weight > known.weight:
                    results[evidence.file][cell.name], cases[key] = cell, tests.get(key, ())
    merged = tuple(with_results(empty, results[empty.file].values()) for empty in empties)
    combined = Run(
        project.name,
        project.version,
        profile,
        merged,
        {label: cases[file, cell.name] for label, file, cell in labels(merged)},
        missing=tuple(dict.fromkeys(name for each in merged for name in each.missing)),
        merged=True,
    )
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
        (each.file, each.tested_hashes) == (evidence.file, evidence.tested_hashes)
        and names <= set(each.missing)
        for each in empties
    ):
        raise CheckFailed(
            f"{path} is about other bytes than those in {folder}: it tested a different "
            f"{evidence.file}, or tested it with a different wheel or sdist",
            tip="Build once, and give every machine a copy of that folder.",
        )
