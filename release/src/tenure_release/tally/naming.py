"""Which candidate a mail names: by its manifest, its version or its rc number."""

import re
from functools import lru_cache

from tenure_release.tally.mail import Mail
from tenure_release.tally.subject import rcs, versions

OTHER_MANIFEST = "another manifest than the call does"
LATER, EARLIER = "a later rc", "an earlier rc"

_MANIFEST_LINE = re.compile(r"(?m)^manifest sha-?256:\s{0,2}`?([0-9a-f]{64})`?$")
_MANIFEST = re.compile(r"manifest sha-?256:?[\s>`]{0,12}([0-9a-f]{64})")


def manifests(mail: Mail) -> set[str]:
    """The hashes on the mail's own `Manifest SHA-256:` lines, which may be wrapped."""
    return set(_MANIFEST_LINE.findall("\n".join(mail.writing.own).lower()))


def other_in(mail: Mail, call: Mail) -> str:
    """What the mail names that the call does not, if anything."""
    if _hashes(call) and _hashes(mail) - _hashes(call):
        return OTHER_MANIFEST
    if not (ours := rcs(call.subject)):
        return ""
    prose, version = mail.writing.prose, versions(call.subject)
    if any(number > max(ours) for number in rcs(f"{mail.subject} {prose}", version)):
        return LATER
    # A ballot may go on to say what was mended since the last rc.
    ballot = next((mark.line.text for mark in mail.writing.marks if mark.is_own), prose)
    return EARLIER if rcs(ballot, version) - ours else ""


@lru_cache(2)
def _hashes(mail: Mail) -> set[str]:
    """A quoted manifest counts too: the mail that it came from may be missing."""
    return manifests(mail).union(_MANIFEST.findall(mail.body.text.lower()))
