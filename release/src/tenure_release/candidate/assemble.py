"""Copies the built files and their evidence into a candidate's folder, and signs it."""

import dataclasses
import shutil
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from tenure_release.candidate import staging
from tenure_release.candidate.manifest import (
    MANIFEST,
    POLICY,
    ROSTER,
    Distribution,
    Kind,
    Manifest,
    Rehearsal,
    candidate_name,
)
from tenure_release.candidate.pages import write_pages
from tenure_release.candidate.requirements import require_evidence
from tenure_release.evidence.artifacts import find_sdist, find_wheels
from tenure_release.evidence.records import write_record
from tenure_release.evidence.results import (
    Evidence,
    MatrixEvidence,
    SourceEvidence,
    load_evidence,
    save_evidence,
)
from tenure_release.output.console import progress
from tenure_release.settings.policy import POLICY_FILE
from tenure_release.settings.project import Project
from tenure_release.settings.templates import template
from tenure_release.system.files import copy_atomic, digest
from tenure_release.system.git import changes_since_release
from tenure_release.system.gpg import Keyring


@dataclass(frozen=True)
class Request:
    """Everything that a candidate needs, besides the built files."""

    parent: Path  # the folder that holds the candidates
    number: int
    base_url: str  # ends with a slash
    keyring: Keyring
    fingerprint: str
    roster: Path
    checkout: Path | None = None  # the repository to tag, if any
    rehearsal: Rehearsal | None = None
    profile: str | None = "release"  # the matrix profile that must have passed; None for no tests
    reproducible: frozenset[str] = frozenset()  # the wheels that were shown to rebuild


def assemble(project: Project, built: Path, request: Request) -> Path:
    """Return the candidate's folder. If this is killed after tagging, `staging` can finish."""
    candidate = request.parent / candidate_name(project.version, request.number)
    evidence = require_evidence(project, project.policy, built, request.profile)
    source = load_evidence(find_sdist(project, built), SourceEvidence)
    manifest = Manifest(
        project.name,
        project.version,
        request.number,
        source.commit,
        source.dirty,
        request.base_url,
        request.rehearsal,
        _distributions(project, built, request, evidence),
        files={},
        matrix=request.profile is not None,
    )
    with staging.lock(request.parent) if request.checkout else nullcontext():
        folder = staging.start(candidate)
        try:
            manifest = _fill(folder, manifest, project, built, request, evidence)
            tagger = request.keyring.identities(request.fingerprint)[0]
        except BaseException:
            shutil.rmtree(folder)
            raise
        if request.checkout:
            staging.tag(folder, manifest, request.checkout, tagger)
        staging.finish(folder, manifest, request.fingerprint)
    progress("candidate", f"signed {candidate} with key {request.fingerprint}")
    return candidate


def _fill(
    folder: Path,
    manifest: Manifest,
    project: Project,
    built: Path,
    request: Request,
    evidence: list[Evidence],
) -> Manifest:
    """Write and sign the candidate's files. Return the manifest with their hashes filled in."""
    for each in manifest.distributions:
        file = copy_atomic(built / each.file, folder)
        (folder / f"{each.file}.sha512").write_bytes(sha512_line(file).encode())
        request.keyring.sign(file, request.fingerprint)
    for record in evidence:
        save_evidence(folder, record)
    shutil.copyfile(request.roster, folder / ROSTER)
    # State the defaults too, so that a later version's defaults cannot change this vote.
    policy = project.root / POLICY_FILE
    (folder / POLICY).write_bytes(policy.read_bytes() if policy.exists() else template(POLICY_FILE))
    commit = manifest.commit
    history = request.checkout or project.root
    write_pages(
        folder,
        manifest,
        changes_since_release(history, commit, project.version) if commit else None,
    )

    files = sorted(path for path in folder.rglob("*") if path.is_file())
    hashes = {path.relative_to(folder).as_posix(): digest(path) for path in files}
    manifest = dataclasses.replace(manifest, files=hashes)
    write_record(folder / MANIFEST, manifest)
    request.keyring.sign(folder / MANIFEST, request.fingerprint)
    return manifest


def sha512_line(file: Path) -> str:
    """Return the file's hash in the format that `sha512sum --check` reads."""
    return f"{digest(file, 'sha512')}  {file.name}\n"


def _distributions(
    project: Project, built: Path, request: Request, evidence: list[Evidence]
) -> tuple[Distribution, ...]:
    tested_on = {each.file: each.tested_on for each in evidence if isinstance(each, MatrixEvidence)}
    found: list[Distribution] = []
    for target in project.released:
        kind: Kind = "plugin" if target.extends else "variant" if target.native else "companion"
        found += (
            Distribution(
                file=wheel.name,
                name=target.distribution,
                kind=kind,
                variant=target.name,
                extends=target.extends,
                gpu=bool(target.gpu_architectures),
                size=wheel.stat().st_size,
                reproducible=wheel.name in request.reproducible,
                tested_on=tested_on.get(wheel.name, ()),
            )
            for wheel in find_wheels(project, target, built)
        )
    sdist = find_sdist(project, built)
    source = Distribution(
        file=sdist.name,
        name=project.name,
        kind="sdist",
        variant="sdist",
        extends=None,
        gpu=False,
        size=sdist.stat().st_size,
        reproducible=False,
        tested_on=(),
    )
    return (*found, source)
