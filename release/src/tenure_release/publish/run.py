"""The steps of `publish`. Every check that can stop the release comes before the first upload."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from tenure_release.candidate.manifest import (
    POLICY,
    Distribution,
    Manifest,
    record_folder,
    require_candidate,
)
from tenure_release.candidate.numbering import tag_name
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.network.retry import retry
from tenure_release.network.urls import checked_upload_url, page_contains
from tenure_release.output.console import counted, listed, progress, size_text, table
from tenure_release.publish import gpu
from tenure_release.publish.attestations import read_attestations
from tenure_release.publish.credentials import uses_trusted_publishing
from tenure_release.publish.file_checks import file_problems
from tenure_release.publish.index import find_index, has_pypi_layout
from tenure_release.publish.transfer import Transfer
from tenure_release.settings.policy import load_policy
from tenure_release.system.files import require_writable, scratch
from tenure_release.tally import Outcome, Tally, count_candidate, save_count
from tenure_release.verify import VerifyOptions, verify

# PyPI lets a page be cached for 10 minutes, and be served for 5 more while it is fetched again.
PATIENCE_SECONDS = 20 * 60


@dataclass(frozen=True)
class PublishRequest:
    candidate: Path
    keys: Path
    thread: Path
    upload_url: str
    index_url: str | None = None
    rulings: Path | None = None
    reports: Sequence[Path] = ()
    waivers: Mapping[str, str] = field(default_factory=dict)
    patience: float = PATIENCE_SECONDS
    dry_run: bool = False
    attestations: Path | None = None  # the folder that holds them
    source: Path | None = None  # a clone of the project's repository


@dataclass(frozen=True)
class Publication:
    request: PublishRequest
    manifest: Manifest
    files: Sequence[Distribution]  # in the order of upload
    missing: Sequence[Distribution]  # from the index, when this run began
    gpu_evidence: Mapping[str, str]  # why each GPU wheel may be published
    new_projects: Sequence[str] = ()
    attested: int = 0  # how many of the files the index offers attestations for

    def describe(self) -> str:
        manifest, url = self.manifest, self.request.upload_url
        new, old, creates = "uploaded, compared", "was there, compared", "Created"
        tags = tag_name(manifest.version), tag_name(manifest.version, manifest.rc)
        ending = (
            f"Published {manifest.title} to {url}\n"
            f"If the release has no tag yet, run: git tag {tags[0]} '{tags[1]}^{{}}'"
        )
        if self.request.dry_run:
            new, old, creates = "would upload", "is there", "Would create"
            ending = f"A dry run for {url}: nothing was sent or recorded, and no upload was tried."
        missing = {each.file for each in self.missing}
        rows = [
            (each.file, size_text(each.size), new if each.file in missing else old)
            for each in self.files
        ]
        notes = list(self._notes())
        if names := self.new_projects:
            notes.append(f"{creates} {counted(len(names), 'project')}: {', '.join(names)}")
        return "\n".join([table(("file", "size", "on the index"), rows), "", *notes, ending])

    def _notes(self) -> Iterator[str]:
        wheels = [each for each in self.manifest.wheels if each.tested]
        if not self.manifest.matrix:
            yield "The candidate was made with --no-matrix, so it holds no test results."
        elif untested := sum(each.tested_on == () for each in wheels):
            yield f"The candidate's tests were not run on {untested} of {len(wheels)} wheels."
        yield from (f"{file}: {why}" for file, why in self.gpu_evidence.items())
        if self.request.attestations and not self.request.dry_run:
            yield f"The index offers attestations for {self.attested} of {len(self.files)} files."


def publish(request: PublishRequest) -> Publication:
    checked_upload_url(request.upload_url)
    index_url = (
        request.index_url and checked_upload_url(request.index_url, "--index-url").rstrip("/") + "/"
    )
    require_candidate(request.candidate)
    record = record_folder(request.candidate)
    if not request.dry_run:
        require_writable(record, "The receipts go there.")
    with scratch() as work:
        # Check and upload one private copy, so that nothing can change the files in between.
        candidate = shutil.copytree(
            request.candidate,
            work / "candidate",
            symlinks=True,
            ignore=shutil.ignore_patterns(".svn"),  # it holds a second copy of every file
        )
        checks = VerifyOptions(source=request.source)
        manifest = verify(candidate, request.keys, checks).require_pass()
        _check_files(candidate, manifest, request.upload_url)
        folder = request.attestations
        attestations = read_attestations(folder, manifest) if folder else {}
        tally = _passed_vote(candidate, manifest, record, request)
        waivers = gpu.read_waivers(record, manifest, request.waivers)
        reports = gpu.read_reports(candidate, record, request.keys, request.reports)
        if not request.dry_run:  # save them first, so that later runs also see a failure
            gpu.save_reports(record, reports)
        gpu_evidence = gpu.require_gpu_evidence(candidate, manifest, reports, waivers)

        url, patience = request.upload_url, request.patience
        index = retry(
            "publish", url, patience, lambda: find_index(url, index_url), first_contact=True
        )
        transfer = Transfer(candidate, manifest, index, record, patience)
        plan = transfer.plan()
        _check_can_create(plan.new_projects, url)
        attested = 0
        if not request.dry_run:
            save_count(record, tally)
            gpu.save_waivers(record, waivers)
            attested = sum(link.has_provenance for link in transfer.carry_out(plan, attestations))
    return Publication(
        request, manifest, plan.files, plan.missing, gpu_evidence, plan.new_projects, attested
    )


def _check_files(candidate: Path, manifest: Manifest, url: str) -> None:
    rehearsal = manifest.rehearsal
    if rehearsal and not (url == rehearsal.index and page_contains(url, rehearsal.token)):
        raise CheckFailed(
            f"{manifest.title} is a rehearsal, and goes to no index but the one started for it",
            tip="Make a real candidate with: tenure-release rc",
        )
    max_bytes = load_policy(candidate / POLICY).max_file_bytes
    if problems := list(
        file_problems(candidate, manifest, max_bytes, for_pypi=has_pypi_layout(url))
    ):
        raise CheckFailed(
            "\n".join(["the index would not take every file", *problems]),
            tip="Build the files again, and make the next candidate.",
        )


def _check_can_create(projects: Sequence[str], url: str) -> None:
    """PyPI allows one pending publisher for a workflow, so all but one upload would be refused."""
    if len(projects) > 1 and has_pypi_layout(url) and uses_trusted_publishing():
        raise BadInput(
            f"trusted publishing can create only one project, and {listed(projects)} are all new",
            tip="Publish this release with a token for your whole account in TWINE_PASSWORD. "
            "Then add the trusted publisher to each project.",
        )


def _passed_vote(
    candidate: Path, manifest: Manifest, record: Path, request: PublishRequest
) -> Tally:
    now = datetime.now(UTC)
    tally = count_candidate(candidate, record, request.thread, now=now, rulings=request.rulings)
    if tally.outcome != Outcome.PASSED:
        raise CheckFailed(f"the vote on {manifest.title} has not passed\n{tally.describe()}")
    if tally.remarks:  # they change no count, but whoever publishes should have read them
        progress("tally", tally.describe())
    progress("tally", f"passed: {tally.reason}")
    return tally
