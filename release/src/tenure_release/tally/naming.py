"""Which candidate a mail names: by its manifest, its version or its rc number."""

import re
from dataclasses import dataclass
from enum import Enum
from typing import Self

from tenure_release.tally.mail import Mail

_MANIFEST_LINE = re.compile(r"(?im)^manifest sha-?256:\s{0,2}`?([0-9a-f]{64})`?$")
_MANIFEST = re.compile(r"(?i)manifest sha-?256:?[\s>`]{0,12}([0-9a-f]{64})")
_VERSION = r"(?<![\d.])\d{1,9}(?:\.\d{1,9}){1,4}"
_RC = re.compile(rf"(?i)(?:({_VERSION})[-. ]?|\b)(?:rc|release candidate)[- ]?(\d{{1,4}})\b")


class Mention(Enum):
    MANIFEST = "another manifest than the call does"
    LATER = "a later rc"
    EARLIER = "an earlier rc"


@dataclass(frozen=True)
class Candidate:
    versions: frozenset[str]
    numbers: frozenset[int]
    hashes: frozenset[str]

    @classmethod
    def in_subject(cls, subject: str, hashes: frozenset[str] = frozenset()) -> Self:
        versions = frozenset(map(_plain, re.findall(_VERSION, subject)))
        return cls(versions, frozenset(int(number) for _, number in _RC.findall(subject)), hashes)

    def differs_from(self, other: Self) -> bool:
        """Only what both of them state can tell them apart."""
        return bool(
            (self.versions and other.versions and not self.versions & other.versions)
            or (self.numbers and other.numbers and not self.numbers & other.numbers)
        )

    def other_in(self, mail: Mail) -> Mention | None:
        """A quoted manifest counts too: the mail that it came from may be missing."""
        if self.hashes and hashes_in(mail) - self.hashes:
            return Mention.MANIFEST
        if max(self._other_numbers(mail.writing.prose), default=0) > max(self.numbers, default=0):
            return Mention.LATER
        # A ballot may go on to say what was mended since the last rc.
        ballot = next((mark.line.text for mark in mail.writing.marks if mark.is_own), "")
        return Mention.EARLIER if self._other_numbers(ballot or mail.writing.prose) else None

    def _other_numbers(self, text: str) -> set[int]:
        """The rc of another version, such as a Python's in a log, is not this project's."""
        named = {
            int(number)
            for version, number in _RC.findall(text)
            if not version or _plain(version) in self.versions
        }
        return named - self.numbers if self.numbers else set()


def manifests(mail: Mail) -> set[str]:
    """The hashes on the mail's own `Manifest SHA-256:` lines, which may be wrapped."""
    own = "\n".join(mail.writing.own)
    return {digest.lower() for digest in _MANIFEST_LINE.findall(own)}


def hashes_in(mail: Mail) -> frozenset[str]:
    if "manifest" not in mail.body.text.lower():
        return frozenset()
    return frozenset(map(str.lower, _MANIFEST.findall(mail.body.text))).union(manifests(mail))


def _plain(version: str) -> str:
    return re.sub(r"(?:\.0)+$", "", version)
