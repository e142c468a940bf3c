"""Finds which candidate a mail names, by its manifest's hash, its version or its rc number."""

import re
from functools import lru_cache

from tenure_release.tally.mail import Mail
from tenure_release.tally.text.subject import rc_numbers, versions

OTHER_MANIFEST = "another manifest than the call does"
LATER_RC, EARLIER_RC = "a later rc", "an earlier rc"

_MANIFEST_LINE = re.compile(r"(?m)^manifest sha-?256:\s{0,2}`?([0-9a-f]{64})`?$")
_MANIFEST = re.compile(r"manifest sha-?256:?[\s>`]{0,12}([0-9a-f]{64})")


def manifest_hashes(mail: Mail) -> set[str]:
    """The hashes on the mail's own `Manifest SHA-256:` lines, which may be wrapped."""
    return set(_MANIFEST_LINE.findall("\n".join(mail.parsed.own).lower()))


def other_candidate(mail: Mail, call: Mail) -> str:
    """Describe the other candidate that the mail names, or return "" if it names none."""
    if _hashes(call) and _hashes(mail) - _hashes(call):
        return OTHER_MANIFEST
    if not (ours := rc_numbers(call.subject)):
        return ""
    prose, version = mail.parsed.prose, versions(call.subject)
    if any(number > max(ours) for number in rc_numbers(f"{mail.subject} {prose}", version)):
        return LATER_RC
    # A ballot may go on to say what was fixed since the last rc.
    ballot = next((mark.line.text for mark in mail.parsed.marks if mark.is_own), prose)
    return EARLIER_RC if rc_numbers(ballot, version) - ours else ""


@lru_cache(2)
def _hashes(mail: Mail) -> set[str]:
    """A quoted manifest counts too: the mail that it came from may be missing."""
    return manifest_hashes(mail).union(_MANIFEST.findall(mail.body.text.lower()))
