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
from tenure_release.evidence.records import read_record, write_record
from tenure_release.network import web
from tenure_release.network.retry import TransientError, retry
from tenure_release.output.console import progress
from tenure_release.publish import twine
from tenure_release.publish.file_checks import version_of
from tenure_release.publish.index import Index, Link

_Value = TypeVar("_Value")

# Plugins go first, since the main wheel's extras name them. The sdist goes last, since pip would
# compile it if it found no wheel.
_ORDER = ("plugin", "companion", "variant", "sdist")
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
    bases: list[Distribution]  # wheels that must be listed before anything else is sent


@dataclass(frozen=True)
class _Receipts:
    receipts: tuple[Receipt, ...] = ()


class Transfer:
    def __init__(
        self, candidate: Path, manifest: Manifest, index: Index, record: Path, patience: float
    ) -> None:
        self._candidate, self._manifest, self._index = candidate, manifest, index
        self._log, self._patience = record / "uploads.json", patience
        self._receipts = read_record(self._log, _Receipts).receipts if self._log.exists() else ()

    def plan(self) -> Plan:
        """Decide what to upload. Raise if the index has other files for this version."""
        files = sorted(self._manifest.distributions, key=lambda each: _ORDER.index(each.kind))
        pages = {
            name: self._retry(functools.partial(self._index.files, name), first_contact=not at)
            for at, name in enumerate(dict.fromkeys(each.name for each in files))
        }
        listed = {file: link for page in pages.values() for file, link in (page or {}).items()}
        self._retry(lambda: self._require_no_conflict(listed))
        # Until the project has a file, anyone could take the name that its plugins require.
        bases = [each for each in files if each.kind == "variant" and not pages[each.name]]
        files.sort(key=lambda each: each not in bases)
        new = dict.fromkeys(each.name for each in files if pages[each.name] is None)
        return Plan(files, [each for each in files if each.file not in listed], list(new), bases)

    def upload(self, each: Distribution, *, confirm: bool = False) -> None:
        """With `confirm`, wait until it is listed: a proxy's login page also answers 200."""
        send = twine.uploader(self._index.upload_url, rehearsal=bool(self._manifest.rehearsal))
        tried = False
        taken: twine.NameTaken | None = None

        def attempt() -> None:
            nonlocal tried, taken
            if tried and self._has(each):  # the upload worked, and only its response was lost
                return
            if taken:  # the index has the file, so its page is out of date
                raise TransientError(f"{taken}; its page does not list that yet", tip=taken.tip)
            tried = True
            try:
                send(self._candidate / each.file)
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

    def compare(self, each: Distribution) -> None:
        """Download the file as pip would, and check that it is the candidate's."""

        def served() -> str:
            with contextlib.suppress(web.NotFound):
                if link := (self._index.files(each.name) or {}).get(each.file):
                    return self._sha256_of(each.file, link)
            raise TransientError(f"{self._index.url} does not serve {each.file} yet")

        try:
            sha256 = self._retry(served)
        except TransientError as fault:
            tip = (
                f"{each.file} was uploaded, but not compared. Run this later, or check --index-url."
            )
            raise TransientError(str(fault), tip=tip) from None
        if sha256 != self._manifest.files[each.file]:
            raise CheckFailed(
                f"{self._index.url} serves other bytes as {each.file}, with the SHA-256 {sha256}",
                tip="Users are not getting what was voted on. Yank it, and report the fault.",
            )
        self._save_receipt(each, "compared")

    def _has(self, each: Distribution) -> bool:
        listed = self._index.files(each.name) or {}
        self._require_no_conflict(listed)
        return each.file in listed

    def _sha256_of(self, file: str, link: Link) -> str:
        """Hash a download. A proxy can truncate or replace one, so treat unexpected bytes as a
        network fault unless the index's page states their hash."""
        sha256 = self._index.sha256_of(link)
        if sha256 not in (self._manifest.files[file], link.sha256):
            raise TransientError(
                f"a download from {self._index.url} gave other bytes as {file}, "
                f"with the SHA-256 {sha256}",
                tip="Run this from another network. If the bytes are the same, the index has them.",
            )
        return sha256

    def _require_no_conflict(self, listed: Mapping[str, Link]) -> None:
        if conflicts := list(self._conflicts(listed)):
            raise CheckFailed(
                "\n".join([f"{self._index.url} is in conflict", *conflicts]), tip=_CONFLICT_TIP
            )

    def _conflicts(self, listed: Mapping[str, Link]) -> Iterator[str]:
        ours = {each.file for each in self._manifest.distributions}
        for file, link in listed.items():
            if file in ours:
                sha256 = link.sha256 or self._sha256_of(file, link)
                if sha256 != self._manifest.files[file]:
                    yield f"{file} is there with other bytes, whose SHA-256 is {sha256}"
            elif version_of(file) == Version(self._manifest.version):
                yield f"{file} is there, and was not in the vote"

    def _retry(
        self, work: Callable[[], _Value], url: str = "", *, first_contact: bool = False
    ) -> _Value:
        url = url or self._index.url
        return retry("publish", url, self._patience, work, first_contact=first_contact)

    def _save_receipt(self, each: Distribution, event: Literal["uploaded", "compared"]) -> None:
        sha256, url = self._manifest.files[each.file], self._index.upload_url
        self._receipts += (Receipt(each.file, sha256, url, datetime.now(UTC), event),)
        write_record(self._log, _Receipts(self._receipts))
        progress("publish", f"{event} {each.file}")
