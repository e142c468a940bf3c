"""Everything that can be refused is, before the first upload."""

import shutil
from collections.abc import Mapping, Sequence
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
from tenure_release.publish.credentials import rely_on_trusted_publishing
from tenure_release.publish.index import find_index, is_laid_out_as_pypi
from tenure_release.publish.names import unfit_files
from tenure_release.publish.transfer import Transfer
from tenure_release.settings.policy import load_policy
from tenure_release.system.files import require_writable, scratch
from tenure_release.tally import Outcome, Tally, count_candidate, keep_count
from tenure_release.verify import Scope, verify

# PyPI lets a page be cached for 10 minutes, and be served for 5 more while it is fetched again.
PATIENCE_SECONDS = 20 * 60


@dataclass(frozen=True)
class Order:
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


@dataclass(frozen=True)
class Publication:
    order: Order
    manifest: Manifest
    files: Sequence[Distribution]  # in the order of upload
    lacking: Sequence[Distribution]  # when this run began
    grounds: Mapping[str, str]  # by GPU variant
    new_projects: Sequence[str] = ()

    def describe(self) -> str:
        manifest, url = self.manifest, self.order.upload_url
        new, old, creates = "uploaded, compared", "was there, compared", "Created"
        tags = tag_name(manifest.version), tag_name(manifest.version, manifest.rc)
        ending = f"Published {manifest.title} to {url}\nTag it: git tag {tags[0]} '{tags[1]}^{{}}'"
        if self.order.dry_run:
            new, old, creates = "would upload", "is there", "Would create"
            ending = f"A dry run for {url}: nothing was sent or recorded, and no upload was tried."
        rows = [
            (each.file, size_text(each.size), new if each in self.lacking else old)
            for each in self.files
        ]
        notes = [f"{variant}: {why}" for variant, why in self.grounds.items()]
        if names := self.new_projects:
            notes.append(f"{creates} {counted(len(names), 'project')}: {', '.join(names)}")
        return "\n".join([table(("file", "size", "on the index"), rows), "", *notes, ending])


def publish(order: Order) -> Publication:
    checked_upload_url(order.upload_url)
    index_url = (
        order.index_url and checked_upload_url(order.index_url, "--index-url").rstrip("/") + "/"
    )
    require_candidate(order.candidate)
    record = record_folder(order.candidate)
    if not order.dry_run:
        require_writable(record, "The receipts go there.")
    with scratch() as work:
        # What is checked and what is uploaded are one private copy, which nothing else can change.
        candidate = shutil.copytree(order.candidate, work / "candidate", symlinks=True)
        manifest = verify(candidate, order.keys, Scope()).require_pass()
        _check_files(candidate, manifest, order.upload_url)
        tally = _passed_vote(candidate, manifest, record, order)
        waivers = gpu.read_waivers(record, manifest, order.waivers)
        witnesses = gpu.read_reports(candidate, record, order.keys, order.reports)
        if not order.dry_run:  # even if they stop the release: a failure is not to be forgotten
            gpu.keep_reports(record, witnesses)
        grounds = gpu.clear_gpu_wheels(candidate, manifest, witnesses, waivers)

        url, patience = order.upload_url, order.patience
        index = retry(
            "publish", url, patience, lambda: find_index(url, index_url), first_contact=True
        )
        transfer = Transfer(candidate, manifest, index, record, patience)
        plan = transfer.plan()
        _check_can_create(plan.new_projects, url)
        if not order.dry_run:
            keep_count(record, tally)
            gpu.keep_waivers(record, waivers)
            for each in plan.lacking:
                transfer.upload(each, confirm=each in plan.bases)
            for each in plan.files:
                transfer.compare(each)
    return Publication(order, manifest, plan.files, plan.lacking, grounds, plan.new_projects)


def _check_files(candidate: Path, manifest: Manifest, url: str) -> None:
    rehearsal = manifest.rehearsal
    if rehearsal and not (url == rehearsal.index and page_contains(url, rehearsal.token)):
        raise CheckFailed(
            f"{manifest.title} is a rehearsal, and goes to no index but the one started for it",
            tip="Make a real candidate with: nox -s rc",
        )
    if unfit := list(
        unfit_files(candidate, manifest, load_policy(candidate / POLICY).max_file_bytes)
    ):
        raise CheckFailed("\n".join(["an index would not take every file", *unfit]))


def _check_can_create(projects: Sequence[str], url: str) -> None:
    """PyPI allows one pending publisher for a workflow, so all but one upload would be refused."""
    if len(projects) > 1 and is_laid_out_as_pypi(url) and rely_on_trusted_publishing():
        raise BadInput(
            f"trusted publishing can create only one project, and {listed(projects)} are all new",
            tip="Publish this release with a token for your whole account in TWINE_PASSWORD. "
            "Then add the trusted publisher to each project.",
        )


def _passed_vote(candidate: Path, manifest: Manifest, record: Path, order: Order) -> Tally:
    now = datetime.now(UTC)
    tally = count_candidate(candidate, record, order.thread, now=now, rulings=order.rulings)
    if tally.outcome != Outcome.PASSED:
        raise CheckFailed(f"the vote on {manifest.title} has not passed\n{tally.describe()}")
    if tally.remarks:  # they change no count, but whoever publishes should have read them
        progress("tally", tally.describe())
    progress("tally", f"passed: {tally.reason}")
    return tally
