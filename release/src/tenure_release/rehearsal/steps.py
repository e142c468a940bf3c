"""The rehearsal's steps, which are the real stages with throwaway inputs."""

import shutil
from pathlib import Path

from tenure_release.build import Engine
from tenure_release.build.cache import Cache
from tenure_release.candidate.assemble import Request, assemble
from tenure_release.candidate.manifest import MANIFEST, Manifest, candidate_name, record_folder
from tenure_release.candidate.requirements import check_policy
from tenure_release.evidence.artifacts import only_sdist
from tenure_release.evidence.records import read_record
from tenure_release.matrix import Request as MatrixRequest
from tenure_release.matrix import run_matrix
from tenure_release.output.console import progress
from tenure_release.pipeline import build_audited, find_reproducible
from tenure_release.publish import PublishRequest, publish
from tenure_release.rehearsal import vote
from tenure_release.rehearsal.index import loopback_index, require_pypiserver
from tenure_release.rehearsal.install import fits_this_python, install_and_run
from tenure_release.settings.policy import policy_of
from tenure_release.settings.project import declared_identity, load_project
from tenure_release.settings.roster import load_roster
from tenure_release.system import process
from tenure_release.system.files import kept_on_failure, scratch, write_atomic
from tenure_release.system.gpg import private_keyring

_IDENTITY = "Rehearsal (throwaway key, never for a release) <key@rehearsal.example>"
_WAIVER = "a rehearsal needs no real GPU"


def rehearse(root: Path, out: Path, engine: Engine) -> Path:
    """Replace `out`/rehearsal with a new candidate, its record and KEYS. Return the candidate."""
    require_pypiserver()
    policy = policy_of(root)
    if declared_identity(root):  # otherwise the project can be read only once it has an sdist
        check_policy(load_project(root), policy)
    parent = out.absolute() / "rehearsal"
    keys = parent / "KEYS"

    # Start the server and make the key first, so that a missing tool shows before the long builds.
    with scratch() as work, loopback_index(work / "index") as index:
        with private_keyring() as keyring, kept_on_failure() as built:
            fingerprint = keyring.generate(_IDENTITY)
            build_audited(root, built, engine=engine, cache=Cache(), for_release=True)
            project = load_project(root, sdist := only_sdist(built))
            run_matrix(sdist, MatrixRequest("quick", source=root, policy=policy)).require_pass()

            if parent.exists():
                shutil.rmtree(parent)
            write_atomic(keys, keyring.export(fingerprint).encode())
            roster = work / "voters.toml"
            vote.write_roster(roster, policy.vote)
            base_url = (parent / candidate_name(project.version, 1)).as_uri() + "/"
            request = Request(
                parent,
                1,
                base_url,
                keyring,
                fingerprint,
                roster,
                rehearsal=index,
                profile="quick",
                reproducible=find_reproducible(project, built),
            )
            candidate = assemble(project, built, request)
        manifest = read_record(candidate / MANIFEST, Manifest)

        voters = load_roster(roster)
        thread = record_folder(candidate) / "rehearsal-vote.mbox"
        vote.write_thread(thread, record_folder(candidate) / "vote.eml", voters, policy.vote)
        progress("tally", f"REHEARSAL vote of {len(voters)} sample ballots")

        waivers = {each.variant: _WAIVER for each in manifest.distributions if each.gpu}
        # This also verifies the candidate and counts the vote.
        publish(PublishRequest(candidate, keys, thread, index.index, waivers=waivers))
        process.in_parallel(
            lambda variant: install_and_run(project, candidate, manifest, variant, index.index),
            [each for each in manifest.wheels if each.tested and fits_this_python(each)],
        )
    progress("done", "the index is stopped and the throwaway key destroyed; nothing was released")
    return candidate
