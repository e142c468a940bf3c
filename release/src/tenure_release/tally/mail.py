"""One message of a vote, as every reader returns it. A GitHub comment is a `Mail` too."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from tenure_release.tally.text.lines import ParsedText, parse_text

MAX_MAILS = 50_000
MAX_FIELD_CHARS = 2000  # of a subject or an address list; the rest is not read
MAX_TEXT_BYTES = 4 * 2**20
UNDATED = datetime.max.replace(tzinfo=UTC)  # the sort key of a mail without a date


class Body(NamedTuple):
    text: str  # what a mail program would show
    asides: Sequence[str] = ()  # the text of attachments, enclosed mails and other hidden parts
    defect: str = ""  # why the body could not be read, if it could not


@dataclass(eq=False)
class Mail:
    id: str
    parents: tuple[str, ...]  # the ids of the mails that it replies to, nearest first
    sender: str  # the author's address in lower case, or "" if it is unknown
    subject: str
    date: datetime | None
    read: Callable[[], Body]  # called on demand, since most of an archive is about other things
    doubt: str = ""  # why its words may not be the sender's ballot, such as an edit
    parent: "Mail | None" = None  # the nearest of `parents` in the export; read_source sets it

    @cached_property
    def body(self) -> Body:
        return self.read()

    @cached_property
    def parsed(self) -> ParsedText:
        return parse_text(self.body.text, (self.subject, *self.body.asides))


def in_utc(time: datetime) -> datetime:
    return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
