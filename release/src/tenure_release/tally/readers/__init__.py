"""Turns an exported vote into mails. Each source of votes has one module here.

To add a source, write a module that recognises its export and parses it into `Mail` objects, as
`github` does, and add a row for it to `READERS`. The rest of the tally sees only the mails.

The other modules are helpers. `files` reads the bytes, `headers` and `mime` parse one e-mail, and
`folder` joins .eml files into an mbox, so that the record can keep them as one file.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tenure_release.errors import BadInput
from tenure_release.tally.mail import Mail
from tenure_release.tally.readers import github, mbox
from tenure_release.tally.readers.files import EXPORT_TIP, normalise, read_export
from tenure_release.tally.readers.folder import folder_as_mbox


class Reader(NamedTuple):
    description: str  # for the error when no reader accepts a file
    suffix: str  # of the export's copy in the record
    accepts: Callable[[bytes], bool]
    parse: Callable[[bytes, Path], list[Mail]]


# The first reader that accepts a file's content parses it.
READERS = (
    Reader("an mbox (a 'From ' line above mail headers)", ".mbox", mbox.is_mbox, mbox.parse_mbox),
    Reader("a GitHub issue (JSON)", ".json", github.is_json, github.parse_issue),
)


@dataclass(frozen=True)
class Source:
    mails: list[Mail]
    suffix: str
    content: bytes = field(repr=False)  # one file that gives the same count, for the record


def read_source(path: Path) -> Source:
    raw = folder_as_mbox(path) if path.is_dir() else read_export(path)
    if not (content := normalise(raw, path)):
        raise BadInput(f"{path} is empty", tip=EXPORT_TIP)
    if not (reader := next((each for each in READERS if each.accepts(content)), None)):
        known = " or ".join(each.description for each in READERS)
        raise BadInput(f"{path} is not {known}", tip=EXPORT_TIP)
    mails = reader.parse(content, path)
    _link_parents(mails)
    return Source(mails, reader.suffix, raw)


def _link_parents(mails: list[Mail]) -> None:
    by_id = {mail.id: mail for mail in reversed(mails)}
    for mail in mails:
        known = (by_id[id] for id in mail.parents if id in by_id and id != mail.id)
        mail.parent = next(known, None)
