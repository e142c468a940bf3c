"""One mail as plain values. However broken it is, parsing it does not raise."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.parser import BytesHeaderParser
from email.policy import default
from email.utils import getaddresses, parsedate_to_datetime
from functools import cached_property

from tenure_release.tally.body import Body, decode, read_body
from tenure_release.tally.quoting import Writing, split_writing

MAX_MAILS = 50_000
MAX_HEADER_BYTES = 2**20
MAX_FIELD_CHARS = 2000  # of a subject or an address list; the rest is not read
LAST = datetime.max.replace(tzinfo=UTC)  # where a mail without a date sorts

_ID = re.compile(r"<[^<>\s]+>")
_PIPERMAIL = re.compile(r"^(\S+) at (\S+)(?= \(|$)")
_VIA = re.compile(r" \(?via ")


@dataclass(eq=False)
class Mail:
    id: str
    parents: tuple[str, ...]  # the ids that it answers, nearest first
    sender: str  # the author's address in lower case, or "" if that cannot be told
    subject: str
    date: datetime | None
    read: Callable[[], Body]  # late, since most of an archive is about other things
    suspicion: str = ""  # why its words may not be the sender's ballot, if so
    parent: "Mail | None" = None  # the nearest of `parents` in the export

    @cached_property
    def body(self) -> Body:
        return self.read()

    @cached_property
    def writing(self) -> Writing:
        return split_writing(self.body.text, (self.subject, *self.body.asides))


def parse_mail(source: bytes) -> Mail:
    headers = _headers(source)
    own_ids = _ids(headers.get("message-id", ""))
    ancestors = _ids(headers.get("references", "")) + _ids(headers.get("in-reply-to", ""))
    by_hand = headers.get("auto-submitted", "no").lower().startswith("no")
    return Mail(
        # A ruling names the mail, so its name must not depend on its place in the file.
        id=own_ids[0] if own_ids else f"<no-id.{hashlib.sha256(source.rstrip()).hexdigest()[:16]}>",
        parents=tuple(reversed(ancestors)),
        sender=_author(headers),
        subject=_words(headers.get("subject", "")),
        date=_date(headers.get("date", "")),
        read=lambda: read_body(source),
        suspicion="" if by_hand else "it was sent automatically",
    )


def _headers(source: bytes) -> dict[str, str]:
    """The first value of each header, unfolded, by its name in lower case."""
    block = source[:MAX_HEADER_BYTES].partition(b"\n\n")[0]
    return {
        name.lower(): " ".join(decode(value.encode("ascii", "surrogateescape")).split())
        for name, value in reversed(list(BytesHeaderParser().parsebytes(block).raw_items()))
    }


def _ids(value: str) -> list[str]:
    return _ID.findall(value) or _ID.findall(f"<{value}>")


def _words(value: str) -> str:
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


def in_utc(time: datetime) -> datetime:
    return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)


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

    # The list put its own address in From, and the author's in one of these.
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
    return {address.lower(): _words(name) for name, address in pairs if "@" in address[1:]}
