"""The last stage: uploads the bytes that were voted on, and no others."""

import os
import re
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from tenure_release import process
from tenure_release.candidate.manifest import MANIFEST, POLICY, ROSTER, Manifest, record_folder
from tenure_release.console import progress
from tenure_release.errors import BadInput, CheckFailed, suggest
from tenure_release.evidence import MatrixEvidence, load_evidence
from tenure_release.files import scratch, write_whole
from tenure_release.indexes import checked_upload_url, is_loopback, shows
from tenure_release.records import read_record, write_record
from tenure_release.settings.policy import load_policy
from tenure_release.settings.roster import load_roster
from tenure_release.tally import Outcome, count
from tenure_release.verify import require_candidate, verify

# The main wheel's extras name the plugins, and an sdist alone would have pip compile it.
_UPLOAD_ORDER = ("plugin", "companion", "variant", "sdist")


@dataclass(frozen=True)
class Upload:
    file: str
    sha256: str
    index: str
    time: datetime
    waiver: str | None  # why it went without a pass on a real GPU


@dataclass(frozen=True)
class Receipts:
    uploads: tuple[Upload, ...] = ()


def publish(
    candidate: Path, *, keys: Path, thread: Path, index: str, waivers: Mapping[str, str]
) -> Manifest:
    index = checked_upload_url(index)
    require_candidate(candidate)
    record = record_folder(candidate)
    with scratch() as work:
        # What is checked and what is uploaded are one private copy, which nothing else can change.
        candidate = shutil.copytree(candidate, work / "candidate", symlinks=True)
        verified = verify(candidate, keys, expect=None, quick=True)
        manifest = verified.manifest
        _check_index(manifest, index)

        rules = load_policy(candidate / POLICY).vote
        roster = load_roster(candidate / ROSTER)
        tally = count(thread, roster, rules, now=datetime.now(UTC), manifest_sha256=verified.sha256)
        if tally.outcome != Outcome.PASSED:
            raise CheckFailed(f"the vote on {manifest.title} has not passed\n{tally.describe()}")
        _check_gpu_evidence(candidate, manifest, waivers)

        write_record(record / "tally.json", tally.to_json())
        write_whole(record / "counted.mbox", tally.source)
        _upload_all(candidate, manifest, index, waivers, record / "uploads.json")
    return manifest


def _check_index(manifest: Manifest, index: str) -> None:
    rehearsal = manifest.rehearsal
    if rehearsal and not (index == rehearsal.index and shows(index, rehearsal.token)):
        raise CheckFailed(
            f"{manifest.title} is a rehearsal, and goes to no index but the one started for it",
            tip="Make a real candidate with: nox -s rc",
        )


def _check_gpu_evidence(candidate: Path, manifest: Manifest, waivers: Mapping[str, str]) -> None:
    gpu_wheels = {each.variant: each for each in manifest.distributions if each.gpu}
    for variant in waivers.keys() - gpu_wheels.keys():
        raise BadInput(f"{variant!r} is not a GPU variant", tip=suggest(variant, gpu_wheels))
    unproven = [
        variant
        for variant, each in gpu_wheels.items()
        if variant not in waivers
        and not load_evidence(candidate / each.file, MatrixEvidence).passed_on("real")
    ]
    if unproven:
        options = " ".join(f"--waive {variant}=REASON" for variant in unproven)
        raise CheckFailed(
            f"no real GPU has tested {' or '.join(unproven)}",
            tip=f"Make the candidate on a machine with a GPU, or record why not with: {options}",
        )


def _upload_all(
    candidate: Path, manifest: Manifest, index: str, waivers: Mapping[str, str], receipts: Path
) -> None:
    uploads = read_record(receipts, Receipts).uploads if receipts.exists() else ()
    for each in sorted(manifest.distributions, key=lambda each: _UPLOAD_ORDER.index(each.kind)):
        sha256 = manifest.files[each.file]
        if any(
            (done.sha256, done.index.rstrip("/")) == (sha256, index.rstrip("/")) for done in uploads
        ):
            progress("publish", f"{each.file} was uploaded before")
            continue
        _twine(candidate / each.file, index, rehearsal=manifest.rehearsal is not None)
        uploads += (Upload(each.file, sha256, index, datetime.now(UTC), waivers.get(each.variant)),)
        write_record(receipts, Receipts(uploads))
        progress("publish", f"uploaded {each.file} to {index}")


def _twine(file: Path, index: str, *, rehearsal: bool) -> None:
    variables = dict(os.environ)
    if rehearsal:  # real credentials have no business at a throwaway server
        variables = process.plain_environment()
        variables |= {"TWINE_USERNAME": "rehearsal", "TWINE_PASSWORD": "rehearsal"}
    if is_loopback(index):
        variables["no_proxy"] = "*"
    options = ("--non-interactive", "--disable-progress-bar", "--config-file", os.devnull)
    command = [sys.executable, "-P", "-m", "twine", "--no-color", "upload", *options]
    result = process.attempt([*command, "--repository-url", index, "--", file], env=variables)
    if not result.ok:
        last = result.output.strip().splitlines()[-2:]
        if re.search(r"HTTPError: (400|409)", result.output):
            tip = (
                "The index may already have a file of this name. If its SHA-256 there is the one "
                f"in {MANIFEST}, upload the remaining files with twine. If not, this version "
                "cannot be published there."
            )
        else:
            tip = "Check the address, TWINE_USERNAME and TWINE_PASSWORD, then run this again."
        raise CheckFailed(
            "\n".join([f"twine cannot upload {file.name} to {index}", *last]), tip=tip
        )
