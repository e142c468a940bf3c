"""Uploads the candidate's files that an index lacks, and compares what the index then serves.

The plan comes from the index's own pages, not from local state. So a run can be killed at any
point, and the next run can be on another machine.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, TypeVar

from packaging.version import Version

from tenure_release.candidate.manifest import Distribution, Manifest
from tenure_release.errors import CheckFailed
from tenure_release.evidence.artifacts import wheel_platforms
from tenure_release.evidence.records import read_record, write_record
from tenure_release.network import web
from tenure_release.network.retry import TransientError, retry
from tenure_release.output.console import progress
from tenure_release.publish import twine
from tenure_release.publish.attestations import Attestation
from tenure_release.publish.file_checks import version_of
from tenure_release.publish.index import Index, Link

_Value = TypeVar("_Value")

_CONFLICT_TIP = "An index never takes a file name twice. Release these changes as the next version."


@dataclass(frozen=True)
class Receipt:
    file: str
    sha256: str
    index: str
    time: datetime
    event: Literal["uploaded", "compared"]


@dataclass(frozen=True)
class Plan:
    files: list[Distribution]  # in the order of upload
    missing: list[Distribution]
    new_projects: list[str]  # in the order in which the uploads create them
    bases: list[Distribution]  # wheels that must be listed before any plugin is sent


@dataclass(frozen=True)
class _Receipts:
    receipts: tuple[Receipt, ...] = ()


def _upload_order(each: Distribution) -> tuple[int, bool]:
    """People install during the upload, so a file goes up before any that could replace it.

    pip compiles the sdist if it finds no wheel, and takes a pure-Python wheel if it finds none for
    the platform. Plugins go first, since the main wheel's extras name them.
    """
    rank = ("plugin", "companion", "variant", "sdist").index(each.kind)
    return rank, each.kind != "sdist" and "any" in wheel_platforms(each.file)


class Transfer:
    def __init__(
        self, candidate: Path, manifest: Manifest, index: Index, record: Path, patience: float
    ) -> None:
        self._candidate, self._manifest, self._index = candidate, manifest, index
        self._log, self._patience = record / "uploads.json", patience
        self._receipts = read_record(self._log, _Receipts).receipts if self._log.exists() else ()
        self._hashes = {each.file: manifest.files[each.file] for each in manifest.distributions}
        # A project's page lists every file of every release, so it is read again only when needed.
        self._links: dict[str, Link] = {}
        self._downloaded: set[str] = set()  # the files that the index has served correctly

    @functools.cached_property
    def _send(self) -> Callable[[Path, list[Attestation] | None], None]:
        return twine.uploader(self._index.upload_url, rehearsal=bool(self._manifest.rehearsal))

    def plan(self) -> Plan:
        """Decide what to upload. Raise if the index has other files for this version."""
        files = sorted(self._manifest.distributions, key=_upload_order)
        pages = {
            name: self._retry(functools.partial(self._index.files, name), first_contact=not at)
            for at, name in enumerate(dict.fromkeys(each.name for each in files))
        }
        listed = {file: link for page in pages.values() for file, link in (page or {}).items()}
        self._retry(lambda: self._require_no_conflict(listed))
        self._links.update(listed)
        # Until the project has a file, anyone could take the name that its plugins require.
        extended = {each.extends for each in files}
        first = {each.name: each for each in reversed(files) if each.variant in extended}
        bases = [each for each in first.values() if not pages[each.name]]
        files.sort(key=lambda each: each not in bases)
        new = dict.fromkeys(each.name for each in files if pages[each.name] is None)
        return Plan(files, [each for each in files if each.file not in listed], list(new), bases)

    def carry_out(self, plan: Plan, attestations: Mapping[str, list[Attestation]]) -> list[Link]:
        """Upload what is missing, then compare every file. Return the index's links to them."""
        for each in plan.missing:
            self._upload(each, attestations.get(each.file), confirm=each in plan.bases)
        links = [self._compare(each) for each in plan.files]
        self._refuse(self._not_voted(self._links))  # someone may have added a file meanwhile
        return links

    def _upload(
        self, each: Distribution, attestations: list[Attestation] | None, *, confirm: bool
    ) -> None:
        """With `confirm`, wait until it is listed: a proxy's login page also answers 200."""
        send, tried = self._send, False
        taken: twine.NameTaken | None = None

        def attempt() -> None:
            nonlocal tried, taken
            if tried and self._has(each):  # the upload worked, and only its response was lost
                return
            if taken:  # the index has the file, so its page is out of date
                raise TransientError(f"{taken}; its page does not list that yet", tip=taken.tip)
            tried = True
            try:
                send(self._candidate / each.file, attestations)
            except twine.NameTaken as error:
                taken = error
                attempt()

        def require_listed() -> None:
            if not self._has(each):
                tip = "No plugin is sent until it does. Check the upload's address, and run again."
                raise TransientError(f"{self._index.url} does not list {each.file} yet", tip=tip)

        self._retry(attempt, self._index.upload_url)
        if confirm:
            self._retry(require_listed)
        self._save_receipt(each, "uploaded")

    def _compare(self, each: Distribution) -> Link:
        """Download the file as pip would, and check that it is the candidate's."""

        def served() -> tuple[Link, str]:
            if each.file not in self._links:
                self._read_page(each.name)
            # The link is taken out, so that a retry reads the page again.
            if link := self._links.pop(each.file, None):
                with contextlib.suppress(web.NotFound):
                    return link, self._sha256_of(each.file, link)
            raise TransientError(f"{self._index.url} does not serve {each.file} yet")

        try:
            link, sha256 = self._retry(served)
        except TransientError as fault:
            tip = (
                f"{each.file} was uploaded, but not compared. Run this later, or check --index-url."
            )
            raise TransientError(str(fault), tip=tip) from None
        if sha256 != self._hashes[each.file]:
            raise CheckFailed(
                f"{self._index.url} serves other bytes as {each.file}, with the SHA-256 {sha256}",
                tip="Users are not getting what was voted on. Yank it, and report the fault.",
            )
        self._save_receipt(each, "compared")
        return link

    def _read_page(self, project: str) -> dict[str, Link]:
        listed = self._index.files(project) or {}
        self._links.update(listed)
        return listed

    def _has(self, each: Distribution) -> bool:
        listed = self._read_page(each.name)
        self._require_no_conflict(listed)
        return each.file in listed

    def _sha256_of(self, file: str, link: Link) -> str:
        """Hash a download. A proxy can truncate or replace one, so treat unexpected bytes as a
        network fault unless the index's page states their hash."""
        if file in self._downloaded:
            return self._hashes[file]
        sha256 = self._index.sha256_of(link)
        if sha256 == self._hashes[file]:
            self._downloaded.add(file)
        elif sha256 != link.sha256:
            raise TransientError(
                f"a download from {self._index.url} gave other bytes as {file}, "
                f"with the SHA-256 {sha256}",
                tip="Run this from another network. If the bytes are the same, the index has them.",
            )
        return sha256

    def _require_no_conflict(self, listed: Mapping[str, Link]) -> None:
        self._refuse([*self._with_other_bytes(listed), *self._not_voted(listed)])

    def _refuse(self, conflicts: list[str]) -> None:
        if conflicts:
            raise CheckFailed(
                "\n".join([f"{self._index.url} is in conflict", *conflicts]), tip=_CONFLICT_TIP
            )

    def _with_other_bytes(self, listed: Mapping[str, Link]) -> Iterator[str]:
        for file, expected in self._hashes.items():
            if link := listed.get(file):
                sha256 = link.sha256 or self._sha256_of(file, link)
                if sha256 != expected:
                    yield f"{file} is there with other bytes, whose SHA-256 is {sha256}"

    def _not_voted(self, listed: Mapping[str, Link]) -> list[str]:
        version = Version(self._manifest.version)
        others = (file for file in listed if file not in self._hashes)
        return [
            f"{file} is there, and was not in the vote"
            for file in others
            if version_of(file) == version
        ]

    def _retry(
        self, work: Callable[[], _Value], url: str = "", *, first_contact: bool = False
    ) -> _Value:
        url = url or self._index.url
        return retry("publish", url, self._patience, work, first_contact=first_contact)

    def _save_receipt(self, each: Distribution, event: Literal["uploaded", "compared"]) -> None:
        sha256, url = self._hashes[each.file], self._index.upload_url
        self._receipts += (Receipt(each.file, sha256, url, datetime.now(UTC), event),)
        write_record(self._log, _Receipts(self._receipts))
        progress("publish", f"{event} {each.file}")
