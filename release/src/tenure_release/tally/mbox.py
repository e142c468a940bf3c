"""Cut an mbox file into mails."""

import codecs
import re
from pathlib import Path

from tenure_release.errors import BadInput
from tenure_release.tally.mail import Mail, parse_mail

MAX_BYTES = 128 * 2**20
MAX_MAILS = 50_000

# Some archives leave "From " unescaped in a body, so a separator must also end in a time stamp
# (or be one word), and have a header below it.
_SEPARATOR = re.compile(
    rb"^(?:\xef\xbb\xbf)?From(?: .{0,300}\d:\d\d.{0,40}| \S{0,300} ?)?\n(?=[!-9;-~]{1,100}:)",
    re.MULTILINE,
)
_EXPORT = "Export the thread from the list's archive or a mail program as an uncompressed mbox."
_TRIM = "Export only the vote's thread."


def parse_mbox(raw: bytes, path: Path) -> list[Mail]:
    """The mails in the file's order. One that was delivered twice appears once."""
    content = _normalised(raw).lstrip()
    if not content:
        raise BadInput(f"{path} is empty", tip=_EXPORT)
    if not _SEPARATOR.match(content):
        raise BadInput(
            f"{path} is not an mbox file: it does not start with a 'From ' line and mail headers",
            tip=_EXPORT,
        )
    sources = _SEPARATOR.split(content, maxsplit=MAX_MAILS + 1)[1:]
    if len(sources) > MAX_MAILS:
        raise BadInput(f"{path} holds more than {MAX_MAILS:,} mails, the limit", tip=_TRIM)
    mails: dict[tuple[str, str], Mail] = {}
    for position, source in enumerate(sources, 1):
        mail = parse_mail(source, fallback_id=f"(mail {position} of the file)")
        mails.setdefault((mail.id, mail.sender), mail)
    return list(mails.values())


def read_mbox(path: Path) -> bytes:
    """The file as it is. It may be a pipe, so this is the one read."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}", tip=_EXPORT) from None
    if len(raw) > MAX_BYTES:
        raise BadInput(f"{path} is larger than {MAX_BYTES >> 20} MiB, the limit", tip=_TRIM)
    return raw


def _normalised(raw: bytes) -> bytes:
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raw = raw.decode("utf-16", "replace").encode()
    raw = raw.removeprefix(codecs.BOM_UTF8)
    return raw.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
