"""Joins runs from several machines into the evidence for one profile."""

from collections.abc import Sequence
from pathlib import Path

from tenure_release.errors import BadInput, CheckFailed
from tenure_release.evidence.records import read_record
from tenure_release.evidence.results import CellResult, MatrixEvidence
from tenure_release.matrix.report import Outcome, conclude
from tenure_release.matrix.run import FILE, Case, Run
from tenure_release.matrix.subject import filled, open_subject

# Of two results for one cell, the later in this list stands.
_WEIGHT = ("not run", "passed", "failed")


def merge_matrix(sdist: Path, sources: Sequence[Path], profile: str | None) -> Outcome:
    """`sources` are reports' folders or their records. A cell that none of them has is missing."""
    runs = {path: read_record(path, Run) for path in (_record_in(each) for each in sources)}
    profile = profile or next(iter(runs.values())).profile
    with open_subject(sdist) as subject:
        project = subject.project
        for path, run in runs.items():
            if run.profile != profile:
                raise BadInput(f"{path} is of the {run.profile} profile, not of {profile}")
        chosen = subject.matrix.profiles[profile]
        blanks = [subject.blank_evidence(each.name, chosen) for each in project.released_variants]

    results: dict[str, CellResult] = {}
    cases: dict[str, tuple[Case, ...]] = {}
    for path, run in runs.items():
        for evidence in run.evidence:
            _require_same_subject(path, evidence, blanks, sdist.parent)
        for cell in run.cells:
            known = results.get(cell.name)
            if not known or _WEIGHT.index(cell.status) > _WEIGHT.index(known.status):
                results[cell.name], cases[cell.name] = cell, run.cases.get(cell.name, ())
    merged = tuple(filled(blank, results.values()) for blank in blanks)
    missing = tuple(name for each in merged for name in each.missing)
    whole = Run(project.name, project.version, chosen.name, merged, cases, missing, merged=True)
    return conclude(whole, {}, sdist.parent, f"{profile}-merged")


def _record_in(source: Path) -> Path:
    if source.is_file() and source.suffix in (".html", ".xml", ".log"):
        raise BadInput(f"{source} cannot be merged", tip=f"Name its folder, or the {FILE} there.")
    return source / FILE if source.is_dir() else source


def _require_same_subject(
    path: Path, evidence: MatrixEvidence, blanks: Sequence[MatrixEvidence], folder: Path
) -> None:
    names = {cell.name for cell in evidence.cells}
    if not any(each.subject == evidence.subject and names <= set(each.missing) for each in blanks):
        raise CheckFailed(
            f"{path} is about other bytes than those in {folder}: another {evidence.file}, "
            "or it beside another wheel or sdist",
            tip="Build once, and give every machine a copy of that folder.",
        )
