"""Cut an mbox file into mails, and make one from single mails."""

import re
from pathlib import Path

from tenure_release.errors import BadInput
from tenure_release.tally.mail import Mail, parse_mail

MAX_MAILS = 50_000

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


def parse_mbox(content: bytes, path: Path) -> list[Mail]:
    """The mails in the file's order. One that was delivered twice appears once."""
    if not content:
        raise BadInput(f"{path} is empty", tip=EXPORT)
    if not _SEPARATOR.match(content):
        raise BadInput(
            f"{path} is not an mbox file: line 1 is no 'From ' line above mail headers", tip=EXPORT
        )
    sources = _SEPARATOR.split(content, maxsplit=MAX_MAILS + 1)[1:]
    if len(sources) > MAX_MAILS:
        raise BadInput(f"{path} holds more than {MAX_MAILS:,} mails, the limit", tip=TRIM)
    mails: dict[tuple[str, str], Mail] = {}
    for mail in map(parse_mail, sources):
        mails.setdefault((mail.id, mail.sender), mail)
    return list(mails.values())


def as_mbox_entry(mail: bytes, path: Path) -> bytes:
    if envelope := _SEPARATOR.match(mail):  # which some programs save too
        mail = mail[envelope.end() :]
    if not re.match(_HEADER, mail):
        raise BadInput(
            f"{path} is not a mail: line 1 is no header", tip="Save it again, or remove it."
        )
    return b"From -\n%s\n\n" % _SEPARATOR.sub(rb">\g<0>", mail.rstrip(b"\n"))
