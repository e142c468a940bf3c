"""Cut an mbox file into mails, and make one from single mails."""

import re
from codecs import BOM_UTF8
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from tenure_release.errors import BadInput
from tenure_release.tally.mail import MAX_MAILS, Mail, parse_mail
from tenure_release.tally.subject import is_call

EXPORT = (
    "Export the vote as an uncompressed mbox, as a folder of .eml files, or with gh issue view."
)
TRIM = "Export only the vote's thread."

_HEADER = rb"[!-9;-~]{1,100}:"
# Some archives leave "From " unescaped in a body, so a separator must also end in a time stamp
# (or be one word), and have a header below it.
_SEPARATOR = re.compile(
    rb"^(?:\xef\xbb\xbf)?From(?: .{0,300}\d:\d\d.{0,40}| \S{0,300} ?)?\n(?=%s)" % _HEADER,
    re.MULTILINE,
)
_HEADERS = re.compile(rb"(?m)^(?:%s.*\n(?:[ \t].*\n)*){3,}" % _HEADER)
_THREADING = re.compile(rb"\n(?i:message-id|in-reply-to|references):")
_UNSEPARATED = "it has no 'From ' line above it, so it may be only text in the mail before"


def parse_mbox(content: bytes, path: Path) -> list[Mail]:
    """The mails in the file's order. One that was delivered twice appears once."""
    if not content:
        raise BadInput(f"{path} is empty", tip=EXPORT)
    if not _SEPARATOR.match(content):
        raise BadInput(
            f"{path} is not an mbox file: line 1 is no 'From ' line above mail headers", tip=EXPORT
        )
    sources = _SEPARATOR.split(content, maxsplit=MAX_MAILS + 1)[1:]
    inner = [each for source in sources for each in _unseparated(source)]
    if len(sources) + len(inner) > MAX_MAILS:
        raise BadInput(f"{path} holds more than {MAX_MAILS:,} mails, the limit", tip=TRIM)
    mails: dict[object, Mail] = {}
    doubted = (replace(parse_mail(each), suspicion=_UNSEPARATED) for each in inner)
    answers = (mail for mail in doubted if mail.parents or not is_call(mail.subject))
    for mail in (*map(parse_mail, sources), *answers):
        mails.setdefault((mail.id, mail.sender, mail.date), mail)
    return list(mails.values())


def _unseparated(source: bytes) -> list[bytes]:
    """Mails in this one's body, as `cat late.eml >> thread.mbox` leaves them."""
    body = source.partition(b"\n\n")[2].replace(BOM_UTF8, b"")
    blocks = _HEADERS.finditer(body) if _THREADING.search(b"\n" + body) else ()
    starts = [each.start() for each in blocks if _THREADING.search(b"\n" + each[0])]
    return [body[start:end] for start, end in pairwise([*starts, len(body)])]


def as_mbox_entry(mail: bytes, path: Path) -> bytes:
    if envelope := _SEPARATOR.match(mail):  # which some programs save too
        mail = mail[envelope.end() :]
    if not re.match(_HEADER, mail):
        raise BadInput(
            f"{path} is not a mail: line 1 is no header", tip="Save it again, or remove it."
        )
    return b"From -\n%s\n\n" % _SEPARATOR.sub(rb">\g<0>", mail.rstrip(b"\n"))
