"""Chains the stages, from the source to audited wheels and on to a signed candidate."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tenure_release.audit import audit
from tenure_release.build import Engine, build_wheels, deliver, make_sdist, require_own
from tenure_release.build.cache import NO_CACHE, Cache
from tenure_release.candidate import staging
from tenure_release.candidate.assemble import Request, assemble
from tenure_release.candidate.manifest import Manifest
from tenure_release.candidate.numbering import require_new_number
from tenure_release.candidate.requirements import check_policy, has_matrix_result
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.evidence.artifacts import find_sdist
from tenure_release.evidence.records import read_record, write_record
from tenure_release.evidence.results import AuditEvidence, save_evidence
from tenure_release.matrix import Request as MatrixRequest
from tenure_release.matrix import run_matrix
from tenure_release.network.urls import checked_base_url
from tenure_release.output.console import progress
from tenure_release.settings.policy import POLICY_FILE
from tenure_release.settings.project import Project, load_project, select
from tenure_release.settings.roster import ROSTER_FILE, load_roster
from tenure_release.system.files import digest, scratch
from tenure_release.system.git import clone_commit, read_checkout
from tenure_release.system.gpg import Keyring, private_keyring
from tenure_release.verify.integrity import check_integrity


def build_audited(
    root: Path, out: Path, *, engine: Engine, cache: Cache, variants: Sequence[str] = ()
) -> list[Path]:
    """Build the sdist and the wheels. Nothing reaches `out` until every audit has passed."""
    with scratch() as work:
        sdist = make_sdist(root, work, cache)
        require_own(sdist, out)
        project = load_project(root, sdist)
        targets = select(project.targets, list(variants))
        wheels = build_wheels(project, targets, sdist, work, engine=engine, cache=cache)
        require_audit(project, wheels, sdist, cache)
        return deliver(work, out)


def require_audit(
    project: Project, wheels: list[Path], sdist: Path, cache: Cache = NO_CACHE
) -> None:
    """Audit the wheels, save the evidence beside the sdist, and raise if a wheel has an error."""
    results = _audit(project, wheels, sdist, cache)
    for result in results:
        save_evidence(sdist.parent, result)
        progress("audit", f"{result.file}: {result.status}")
    if any(result.errors for result in results):
        findings = [str(finding) for result in results for finding in result.findings]
        raise CheckFailed("\n".join(["the audit failed", *findings]))


@dataclass(frozen=True)
class _Audits:
    results: list[AuditEvidence]


def _audit(project: Project, wheels: list[Path], sdist: Path, cache: Cache) -> list[AuditEvidence]:
    # The sdist holds the settings, so its hash covers them too.
    inputs = "audit", [(file.name, digest(file)) for file in (*wheels, sdist)]
    with scratch() as work:
        if record := cache.fetch(inputs, work):
            return read_record(record, _Audits).results
        results = audit(wheels, project, sdist)
        # Only a pass is cached: a failure may come from a tool, and may not happen again.
        if all(each.passed for each in results):
            write_record(work / "audits.json", _Audits(results))
            cache.keep(inputs, work / "audits.json")
    return results


def pass_matrix(project: Project, built: Path, profile: str) -> None:
    run_matrix(find_sdist(project, built), MatrixRequest(profile)).require_pass()


def make_candidate(
    working: Project, out: Path, *, number: int, base_url: str, key: str | None, engine: Engine
) -> Path:
    """Build, test and sign the last commit. The quick checks come first, since the build and the
    tests take minutes."""
    base_url = checked_base_url(base_url)
    commit = _clean_commit(working.root)
    for candidate, manifest in _finish_stopped_runs(working, out / "rc"):
        if (manifest.rc, manifest.commit, manifest.base_url) == (number, commit, base_url):
            return candidate
    require_new_number(working.root, out / "rc", working.version, number)
    _check_vote_can_pass(working, base_url)
    fingerprint = _signing_key(working.root / "release/KEYS", key)
    # Build from a fresh clone: the working tree can change meanwhile, or hide a change from git.
    with scratch() as work:
        project = load_project(clone_commit(working.root, commit, work / "checkout"))
        build_audited(project.root, out, engine=engine, cache=NO_CACHE)
        if has_matrix_result(project, project.policy, out):
            progress("matrix", f"skipped, since {out} already has the results for these files")
        else:
            pass_matrix(project, out, "release")
        request = Request(
            out / "rc",
            number,
            base_url,
            Keyring(),
            fingerprint,
            project.root / ROSTER_FILE,
            working.root,
        )
        return assemble(project, out, request)


def _finish_stopped_runs(project: Project, parent: Path) -> list[tuple[Path, Manifest]]:
    """Finish each candidate that an interrupted run had already signed and tagged."""
    if not parent.is_dir():
        return []
    finished = []
    with staging.lock(parent):
        for folder in staging.unfinished(parent, project.root):
            try:
                manifest, signer = check_integrity(folder, project.root / "release/KEYS", None)
            except CheckFailed as error:
                progress("candidate", f"cannot finish {folder}, which a stopped run left: {error}")
                continue
            candidate = staging.finish(folder, manifest, signer)
            progress(
                "candidate", f"finished {candidate}, which a stopped run had signed and tagged"
            )
            finished.append((candidate, manifest))
    return finished


def _clean_commit(root: Path) -> str:
    checkout = read_checkout(root)
    if checkout is None:
        raise BadInput(
            f"{root} is not a git checkout",
            tip="Run this in a clone: a candidate records its commit.",
        )
    if checkout.changes:
        raise BadInput(
            f"the checkout has uncommitted changes: {', '.join(checkout.changes[:5])}",
            tip="Commit or remove them: a candidate is built from exactly one commit.",
        )
    return checkout.commit


def _check_vote_can_pass(project: Project, base_url: str) -> None:
    policy = project.policy
    check_policy(project, policy)
    if policy.keys_url and policy.keys_url.startswith(base_url):
        raise BadInput(
            f"keys-url in {POLICY_FILE} is inside the candidate, which cannot vouch for itself",
            tip="Give the address of release/KEYS in the repository.",
        )
    binding = sum(voter.binding for voter in load_roster(project.root / ROSTER_FILE))
    if binding < policy.vote.quorum:
        raise BadInput(
            f"{project.root / ROSTER_FILE} has {binding} binding voters, "
            f"and the quorum is {policy.vote.quorum}",
            tip="Add the voters first: the roster is signed into the candidate.",
        )


def _signing_key(keys: Path, wanted: str | None) -> str:
    tip = "Add yours, and commit it: gpg --armor --export KEY >> release/KEYS"
    with private_keyring() as published, scratch() as work:
        published.import_keys(keys)
        trusted = published.usable_keys()
        mine = Keyring().usable_keys(*([wanted] if wanted else []), secret=True)
        usable = [fingerprint for fingerprint in mine if fingerprint in trusted]
        if not usable:
            which = f"matches {wanted!r} and " if wanted else ""
            message = f"you have no signing key that {which}is in KEYS, unexpired and unrevoked"
            raise BadInput(message, tip=tip)
        if len(usable) > 1:
            raise BadInput(
                f"you have several keys: {', '.join(usable)}", tip="Pick one with --key."
            )

        # gpg signs with the newest subkey, which KEYS may lack, so try a signature now.
        trial = work / "a trial file"
        trial.touch()
        Keyring().sign(trial, usable[0])
        try:
            published.signer(trial)
        except CheckFailed as error:
            raise BadInput(f"voters could not check your signature: {error}", tip=tip) from None
    return usable[0]
