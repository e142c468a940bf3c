"""Splits an mbox file into mails, and formats a single mail as an mbox entry."""

import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from tenure_release.errors import BadInput
from tenure_release.tally.mail import MAX_MAILS, Mail
from tenure_release.tally.readers.files import TRIM_TIP
from tenure_release.tally.readers.headers import parse_mail
from tenure_release.tally.text.subject import is_call

_HEADER = rb"[!-9;-~]{1,100}:"
# Some archives leave "From " unescaped in a body, so a separator must also end in a time stamp
# (or be one word), and have a header below it.
_SEPARATOR = re.compile(
    rb"^From(?: .{0,300}\d:\d\d.{0,40}| \S{0,300} ?)?\n(?=%s)" % _HEADER,
    re.MULTILINE,
)
_HEADERS = re.compile(rb"(?m)^(?:%s.*\n(?:[ \t].*\n)*){3,}" % _HEADER)
_THREADING = re.compile(rb"\n(?i:message-id|in-reply-to|references):")
_UNSEPARATED = "it has no 'From ' line above it, so it may just be part of the previous mail"


def is_mbox(content: bytes) -> bool:
    return bool(_SEPARATOR.match(content))


def parse_mbox(content: bytes, path: Path) -> list[Mail]:
    """Return the mails in the file's order. A mail that was delivered twice appears once."""
    sources = _SEPARATOR.split(content, maxsplit=MAX_MAILS + 1)[1:]
    inner = [each for source in sources for each in _unseparated(source)]
    if len(sources) + len(inner) > MAX_MAILS:
        raise BadInput(f"{path} holds more than {MAX_MAILS:,} mails, the limit", tip=TRIM_TIP)
    mails: dict[object, Mail] = {}
    doubted = (replace(parse_mail(each), doubt=_UNSEPARATED) for each in inner)
    answers = (mail for mail in doubted if mail.parents or not is_call(mail.subject))
    for mail in (*map(parse_mail, sources), *answers):
        mails.setdefault((mail.id, mail.sender, mail.date), mail)
    return list(mails.values())


def _unseparated(source: bytes) -> list[bytes]:
    """Find mails inside this one's body, where `cat late.eml >> thread.mbox` leaves them."""
    body = source.partition(b"\n\n")[2]
    blocks = _HEADERS.finditer(body) if _THREADING.search(b"\n" + body) else ()
    starts = [each.start() for each in blocks if _THREADING.search(b"\n" + each[0])]
    return [body[start:end] for start, end in pairwise([*starts, len(body)])]


def as_mbox_entry(mail: bytes, path: Path) -> bytes:
    if envelope := _SEPARATOR.match(mail):  # some programs save the "From " line too
        mail = mail[envelope.end() :]
    if not re.match(_HEADER, mail):
        raise BadInput(
            f"{path} is not a mail: line 1 is not a header", tip="Save it again, or remove it."
        )
    return b"From -\n%s\n\n" % _SEPARATOR.sub(rb">\g<0>", mail.rstrip(b"\n"))
