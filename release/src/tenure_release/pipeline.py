"""Joins the stages up to a signed candidate."""

from collections.abc import Sequence
from pathlib import Path

from tenure_release.artifacts import find_sdist
from tenure_release.audit import audit
from tenure_release.build import build_wheel
from tenure_release.candidate.assemble import Request, assemble, unused_folder
from tenure_release.candidate.gate import check_policy
from tenure_release.console import progress
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.evidence import MatrixEvidence, save_evidence
from tenure_release.files import copy_whole, scratch
from tenure_release.git import read_checkout
from tenure_release.gpg import Keyring, private_keyring
from tenure_release.indexes import checked_base_url
from tenure_release.matrix import require_no_failure, run_matrix
from tenure_release.process import in_parallel
from tenure_release.sdist import make_sdist
from tenure_release.settings.policy import load_policy
from tenure_release.settings.project import Project, Target
from tenure_release.settings.roster import load_roster


def build_audited(project: Project, targets: Sequence[Target], out: Path) -> list[Path]:
    """Make the sdist and these wheels. Nothing reaches `out` until every audit has passed."""
    with scratch() as work:
        sdist = make_sdist(project, work)
        wheels = in_parallel(lambda target: build_wheel(project, target, sdist, work), targets)
        results = audit(wheels, project)
        for result in results:
            save_evidence(work, result)
            progress("audit", f"{result.file}: {'passed' if result.passed else 'failed'}")
        if not all(result.passed for result in results):
            findings = [str(finding) for result in results for finding in result.findings]
            raise CheckFailed("\n".join(["the audit failed", *findings]))
        for record in (work / "evidence").iterdir():
            copy_whole(record, out / "evidence")
        return [copy_whole(file, out) for file in (*wheels, sdist)]


def run_matrix_on(project: Project, built: Path, names: Sequence[str] = ()) -> list[MatrixEvidence]:
    results = run_matrix(find_sdist(project, built), names)
    for result in results:
        save_evidence(built, result)  # a failure too, so that no older pass stands
    require_no_failure(results)
    return results


def make_candidate(
    project: Project, out: Path, *, number: int, base_url: str, key: str | None
) -> Path:
    """Build, test and sign. All that can be refused early is, since the rest takes minutes."""
    base_url = checked_base_url(base_url)
    unused_folder(project, out / "rc", number)
    _require_clean(project)
    policy_file, roster_file = (
        project.root / "release" / n for n in ("policy.toml", "voters.toml")
    )
    policy = load_policy(policy_file)
    check_policy(project, policy)
    binding = sum(voter.binding for voter in load_roster(roster_file))
    if binding < policy.vote.quorum:
        raise BadInput(
            f"{roster_file} has {binding} binding voters, and the quorum is {policy.vote.quorum}",
            tip="Add the voters first: the roster is signed into the candidate.",
        )
    fingerprint = _signing_key(project.root / "release/KEYS", key)

    build_audited(project, project.targets, out)
    run_matrix_on(project, out)
    _require_clean(project)
    request = Request(
        out / "rc", number, base_url, Keyring(), fingerprint, roster_file, policy_file
    )
    return assemble(project, out, request)


def _require_clean(project: Project) -> None:
    checkout = read_checkout(project.root)
    if checkout is None:
        raise BadInput(f"{project.root} is not a git checkout", tip="A candidate names its commit.")
    if checkout.changes:
        raise BadInput(
            f"the checkout has uncommitted changes: {', '.join(checkout.changes[:5])}",
            tip="Commit or remove them: a candidate is built from exactly one commit.",
        )


def _signing_key(keys: Path, wanted: str | None) -> str:
    with private_keyring() as published:
        published.import_keys(keys)
        trusted = published.usable_keys()
    mine = Keyring().usable_keys(*([wanted] if wanted else []), secret=True)
    usable = [fingerprint for fingerprint in mine if fingerprint in trusted]
    if not usable:
        which = f"matches {wanted!r} and " if wanted else ""
        raise BadInput(
            f"you have no signing key that {which}is in {keys}, unexpired and unrevoked",
            tip=f"Add yours, and commit it: gpg --armor --export KEY >> {keys}",
        )
    if len(usable) > 1:
        raise BadInput(f"you have several keys: {', '.join(usable)}", tip="Pick one with --key.")
    return usable[0]
