"""From a commit to a signed candidate, of files that are built here or were built elsewhere."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tenure_release.build import (
    Engine,
    build_wheels,
    can_rebuild,
    deliver,
    make_sdist,
    rebuild_differences,
    rebuild_obstacle,
    require_own,
)
from tenure_release.candidate import readiness, staging
from tenure_release.candidate.assemble import Request, assemble
from tenure_release.candidate.manifest import Manifest
from tenure_release.candidate.numbering import require_new_number, require_unreleased
from tenure_release.candidate.prebuilt import import_wheelhouse, read_wheelhouse
from tenure_release.candidate.requirements import check_policy, has_matrix_result
from tenure_release.errors import CheckFailed
from tenure_release.evidence.artifacts import find_sdist, released_wheels
from tenure_release.evidence.results import (
    BuildEvidence,
    MatrixEvidence,
    find_evidence,
    load_evidence,
)
from tenure_release.matrix import Request as MatrixRequest
from tenure_release.matrix import run_matrix
from tenure_release.network.urls import checked_base_url
from tenure_release.output.console import listed, progress
from tenure_release.pipeline.wheels import require_audit
from tenure_release.settings.packaging import ALL, Packaging
from tenure_release.settings.policy import POLICY_FILE
from tenure_release.settings.project import KEYS_FILE, Project, declared_identity, load_project
from tenure_release.settings.roster import ROSTER_FILE
from tenure_release.system.files import scratch
from tenure_release.system.git import clone_commit
from tenure_release.system.gpg import Keyring
from tenure_release.verify.integrity import check_integrity
from tenure_release.verify.source import source_differences


@dataclass(frozen=True)
class CandidateOptions:
    number: int
    base_url: str
    key: str | None
    engine: Callable[[Packaging | None], Engine]  # called only if something is to be built
    prebuilt: Path | None = None  # a folder of built files, to take instead of building
    matrix: bool = True


def make_candidate(root: Path, out: Path, options: CandidateOptions) -> Path:
    """Make a candidate of the last commit in `root`, and return its folder in `out`.

    The quick checks come first, since the build and the tests take minutes.
    """
    base_url = checked_base_url(options.base_url)
    readiness.check_settings(root, base_url)
    commit = readiness.clean_commit(root, [out, *filter(None, [options.prebuilt])])
    house = read_wheelhouse(options.prebuilt, out) if options.prebuilt else None
    for candidate, manifest in _finish_stopped_runs(root, out / "rc"):
        if (manifest.rc, manifest.commit, manifest.base_url) == (options.number, commit, base_url):
            return candidate
    fingerprint = readiness.signing_key(root, options.key)

    # Work from a fresh clone: the working tree can change meanwhile, or hide a change from git.
    with scratch() as work:
        clone = clone_commit(root, commit, work / "checkout")
        readiness.require_committed(root, clone)
        sdist = house.sdist if house else make_sdist(clone, work / "built")
        project = load_project(clone, sdist)
        # A tag may be what started the build elsewhere, or what gives the project its version.
        if not house and declared_identity(clone):
            require_unreleased(root, project.version)
        require_new_number(root, out / "rc", project.version, options.number)
        check_policy(project, project.policy, matrix=options.matrix)

        if house:
            sdist = import_wheelhouse(house, project, commit, out)
            _require_same_source(project, sdist, commit)
            require_audit(project, released_wheels(project, sdist.parent), sdist)
        else:
            require_own(sdist, out)
            _require_same_source(project, sdist, commit)
            engine = options.engine(project.packaging)
            tags = project.packaging.select_tags([ALL], []) if project.packaging else []
            wheels = build_wheels(
                project, project.released, sdist, sdist.parent, engine=engine, tags=tags
            )
            require_audit(project, wheels, sdist)
            deliver(sdist.parent, out)
        built = sdist.parent if house else out
        if options.matrix:
            _test(project, built)
        else:
            _warn_of_failures(project, built)
        request = Request(
            out / "rc",
            options.number,
            base_url,
            Keyring(),
            fingerprint,
            clone / ROSTER_FILE,
            checkout=root,
            profile="release" if options.matrix else None,
            reproducible=find_reproducible(project, built),
        )
        return assemble(project, built, request)


def find_reproducible(project: Project, built: Path) -> frozenset[str]:
    """Build the wheels again, and return the names of those that are the same.

    This uses the host, as most voters will, even if the first build used a container.
    """
    wheels = []
    for wheel in released_wheels(project, built):
        if not can_rebuild(project, evidence := load_evidence(wheel, BuildEvidence)):
            continue
        if obstacle := rebuild_obstacle(project, evidence):
            progress("rebuild", f"no rebuild of {wheel.name} will be claimed: {obstacle}")
        else:
            wheels.append(wheel)
    if not wheels:
        return frozenset()
    progress("rebuild", "building the wheels again, to see whether their bytes are the same")
    sdist = find_sdist(project, built)
    with scratch() as work:
        differences = rebuild_differences(project, sdist, wheels, work, Engine())
    for name, lines in differences.items():
        if lines:
            progress("rebuild", "\n".join([f"no rebuild of {name} will be claimed:", *lines]))
    return frozenset(name for name, lines in differences.items() if not lines)


def _require_same_source(project: Project, sdist: Path, commit: str) -> None:
    if differences := source_differences(sdist, project.root, commit, project.policy):
        raise CheckFailed(
            "\n".join([f"{sdist.name} is not the source of commit {commit[:12]}", *differences]),
            tip="Build this commit, or check out the one that the sdist was built from. "
            f"If your build writes such a file, name it under `generated` in {POLICY_FILE}.",
        )
    progress("source", f"{sdist.name} matches commit {commit[:12]}")


def _test(project: Project, built: Path) -> None:
    if has_matrix_result(project, project.policy, built):
        progress("matrix", f"skipped, since {built} already has the results for these files")
        return
    request = MatrixRequest("release", source=project.root, policy=project.policy)
    # A wheel that cannot run here may have passed elsewhere, so `assemble` judges what is enough.
    run_matrix(find_sdist(project, built), request).require_no_failure()


def _warn_of_failures(project: Project, built: Path) -> None:
    found = (find_evidence(wheel, MatrixEvidence) for wheel in released_wheels(project, built))
    if failed := [each.file for each in found if each and each.failed]:
        progress(
            "matrix",
            f"warning: {listed(failed)} failed the tests in an earlier run. The candidate will "
            "say only that the tests were left out, so tell the voters",
        )


def _finish_stopped_runs(root: Path, parent: Path) -> list[tuple[Path, Manifest]]:
    """Finish each candidate that an interrupted run had already signed and tagged."""
    if not parent.is_dir():
        return []
    finished = []
    with staging.lock(parent):
        for folder in staging.unfinished(parent, root):
            try:
                manifest, signer = check_integrity(folder, root / KEYS_FILE, None)
            except CheckFailed as error:
                progress("candidate", f"cannot finish {folder}, which a stopped run left: {error}")
                continue
            candidate = staging.finish(folder, manifest, signer)
            progress(
                "candidate", f"finished {candidate}, which a stopped run had signed and tagged"
            )
            finished.append((candidate, manifest))
    return finished
