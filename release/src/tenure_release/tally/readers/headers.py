"""Parses one e-mail's headers into a `Mail`. This never raises, however broken the mail is."""

import hashlib
import re
from contextlib import suppress
from datetime import datetime
from email.parser import HeaderParser
from email.policy import default
from email.utils import getaddresses, parsedate_to_datetime

from tenure_release.system.files import decode_text
from tenure_release.tally.mail import MAX_FIELD_CHARS, Mail, in_utc
from tenure_release.tally.readers.mime import read_body

MAX_HEADER_BYTES = 2**20

_ID = re.compile(r"<[^<>\s]+>")
_PIPERMAIL = re.compile(r"^(\S+) at (\S+)(?= \(|$)")
_VIA = re.compile(r" \(?via ")


def parse_mail(source: bytes) -> Mail:
    headers = _headers(source)
    own_ids = _ids(headers.get("message-id", ""))
    ancestors = _ids(headers.get("references", "")) + _ids(headers.get("in-reply-to", ""))
    by_person = headers.get("auto-submitted", "no").lower().startswith("no")
    return Mail(
        # Rulings refer to a mail by its id, so the id must not depend on its position in the file.
        id=own_ids[0] if own_ids else f"<no-id.{hashlib.sha256(source.rstrip()).hexdigest()[:16]}>",
        parents=tuple(reversed(ancestors)),
        sender=_author(headers),
        subject=_decode_words(headers.get("subject", "")),
        date=_date(headers.get("date", "")),
        read=lambda: read_body(source),
        doubt="" if by_person else "it was sent automatically",
    )


def _headers(source: bytes) -> dict[str, str]:
    """The first value of each header, unfolded, by its name in lower case."""
    head = source[:MAX_HEADER_BYTES].partition(b"\n\n")[0]
    fields = HeaderParser().parsestr(decode_text(head, errors="replace")).raw_items()
    return {name.lower(): " ".join(value.split()) for name, value in reversed(list(fields))}


def _ids(value: str) -> list[str]:
    return _ID.findall(value) or _ID.findall(f"<{value}>")


def _decode_words(value: str) -> str:
    """A header's text, with its =?charset?...?= words decoded."""
    value = value[:MAX_FIELD_CHARS]
    with suppress(ValueError):
        value = default.header_factory("subject", value) if "=?" in value else value
    return " ".join(value.split())


def _date(value: str) -> datetime | None:
    try:
        return in_utc(parsedate_to_datetime(value))
    except (ValueError, OverflowError, IndexError):
        return None


def _author(headers: dict[str, str]) -> str:
    senders = _addresses(headers, "from")
    if len(senders) != 1:
        return ""
    [(address, name)] = senders.items()
    if not (via := _VIA.search(name)):
        return address
    recipients = _addresses(headers, "to") | _addresses(headers, "cc")
    if recipients and address not in recipients and "list-id" not in headers:
        return address

    # The mailing list put its own address in From, and moved the author's to one of these.
    for header in ("x-original-from", "x-original-sender", "reply-to", "cc"):
        found = _addresses(headers, header)
        found.pop(address, None)
        if header == "cc" or len(found) > 1:
            author = name[: via.start()].strip("'")
            found = {other: label for other, label in found.items() if label == author}
        if len(found) == 1:
            return next(iter(found))
    return ""


def _addresses(headers: dict[str, str], header: str) -> dict[str, str]:
    """Each address in a header, with the name beside it."""
    value = _PIPERMAIL.sub(r"\1@\2", headers.get(header, "")[:MAX_FIELD_CHARS])
    try:
        pairs = getaddresses([value])
    except RecursionError:
        return {}
    return {address.lower(): _decode_words(name) for name, address in pairs if "@" in address[1:]}
