"""Brings an index to hold exactly a candidate's files. The index itself says what is left to do,
so a run can be killed anywhere, and the next can start on another machine."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, TypeVar

from packaging.version import Version

from tenure_release import web
from tenure_release.candidate.manifest import Distribution, Manifest
from tenure_release.console import progress
from tenure_release.errors import CheckFailed
from tenure_release.publish import twine
from tenure_release.publish.index import Index, Link
from tenure_release.publish.names import version_of
from tenure_release.records import read_record, write_record

_Value = TypeVar("_Value")

# The main wheel's extras name the plugins, and an sdist alone would have pip compile it.
_ORDER = ("plugin", "companion", "variant", "sdist")
_NO_WAY_BACK = "An index never takes a file name twice. Release these changes as the next version."


@dataclass(frozen=True)
class Receipt:
    file: str
    sha256: str
    index: str
    time: datetime
    event: Literal["uploaded", "compared"]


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
        self.files = sorted(manifest.distributions, key=lambda each: _ORDER.index(each.kind))

    def survey(self) -> list[Distribution]:
        """The files that the index lacks. Raises if it has other bytes for this version."""
        names = dict.fromkeys(each.name for each in self.files)
        listed = self._patiently(
            lambda: {file: link for name in names for file, link in self._index.files(name).items()}
        )
        if conflicts := self._patiently(lambda: list(self._conflicts(listed))):
            raise CheckFailed(
                "\n".join([f"{self._index.url} is in conflict", *conflicts]), tip=_NO_WAY_BACK
            )
        return [each for each in self.files if each.file not in listed]

    def upload(self, each: Distribution) -> None:
        def attempt() -> None:
            try:
                rehearsal = self._manifest.rehearsal is not None
                twine.upload(
                    self._candidate / each.file, self._index.upload_url, rehearsal=rehearsal
                )
            except CheckFailed:
                if each in self.survey():  # or else it arrived, and only the answer was lost
                    raise

        self._patiently(attempt)
        self._note(each, "uploaded")

    def compare(self, each: Distribution) -> None:
        """Download it as pip would."""

        def served() -> str:
            late = web.Passing(
                f"{self._index.url} does not serve {each.file} yet",
                tip="It was uploaded, but not compared. Run this later, or check --index-url.",
            )
            if not (link := self._index.files(each.name).get(each.file)):
                raise late
            try:
                return self._index.sha256_of(link)
            except web.Absent:
                raise late from None

        if (sha256 := self._patiently(served)) != self._manifest.files[each.file]:
            raise CheckFailed(
                f"{self._index.url} serves other bytes as {each.file}, with the SHA-256 {sha256}",
                tip="Users are not getting what was voted on. Yank it, and report the fault.",
            )
        self._note(each, "compared")

    def _conflicts(self, listed: dict[str, Link]) -> Iterator[str]:
        ours = {each.file for each in self.files}
        for file, link in listed.items():
            if file in ours:
                sha256 = link.sha256 or self._index.sha256_of(link)
                if sha256 != self._manifest.files[file]:
                    yield f"{file} is there with other bytes, whose SHA-256 is {sha256}"
            elif version_of(file) == Version(self._manifest.version):
                yield f"{file} is there, and was not in the vote"

    def _patiently(self, attempt: Callable[[], _Value]) -> _Value:
        return web.patiently("publish", self._patience, attempt)

    def _note(self, each: Distribution, event: Literal["uploaded", "compared"]) -> None:
        sha256, url = self._manifest.files[each.file], self._index.upload_url
        self._receipts += (Receipt(each.file, sha256, url, datetime.now(UTC), event),)
        write_record(self._log, _Receipts(self._receipts))
        progress("publish", f"{event} {each.file}")
