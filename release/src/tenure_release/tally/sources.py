"""Read a vote however it was exported: an mbox, a folder of .eml files, or a GitHub issue."""

import codecs
import re
from dataclasses import dataclass, field
from pathlib import Path

from tenure_release.errors import BadInput
from tenure_release.output.console import listed, progress
from tenure_release.tally.github import parse_issue
from tenure_release.tally.mail import Mail
from tenure_release.tally.mbox import EXPORT, TRIM, as_mbox_entry, parse_mbox

MAX_BYTES = 128 * 2**20


@dataclass(frozen=True)
class Source:
    mails: list[Mail]
    suffix: str
    content: bytes = field(repr=False)  # one file that counts the same, for the record


def read_source(path: Path) -> Source:
    raw = _folder_as_mbox(path) if path.is_dir() else _read(path)
    content = _normalised(raw)
    is_issue = content.startswith((b"{", b"["))
    mails = (parse_issue if is_issue else parse_mbox)(content, path)
    by_id = {mail.id: mail for mail in reversed(mails)}
    for mail in mails:
        known = (by_id[id] for id in mail.parents if id in by_id and id != mail.id)
        mail.parent = next(known, None)
    return Source(mails, ".json" if is_issue else ".mbox", raw)


def _folder_as_mbox(folder: Path) -> bytes:
    visible = (each for each in folder.rglob("*") if "/." not in f"/{each.relative_to(folder)}")
    files = sorted(filter(Path.is_file, visible))
    if not (mails := [each for each in files if each.suffix.lower() == ".eml"]):
        raise BadInput(f"{folder} holds no .eml file", tip=EXPORT)
    if others := [each.name for each in files if each.suffix.lower() != ".eml"]:
        progress("tally", f"not read, since only .eml files are: {listed(others)}")
    _check_size(folder, sum(each.stat().st_size for each in mails))
    return b"".join(as_mbox_entry(_normalised(_read(each)), each) for each in mails)


def _read(path: Path) -> bytes:
    """It may be a pipe, so this is the one read."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}", tip=EXPORT) from None
    _check_size(path, len(raw))
    return raw


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise BadInput(f"{path} is larger than {MAX_BYTES >> 20} MiB, the limit", tip=TRIM)


def _normalised(raw: bytes) -> bytes:
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raw = raw.decode("utf-16", "replace").encode()
    return re.sub(rb"\r(?:\r?\n)?", b"\n", raw.removeprefix(codecs.BOM_UTF8)).lstrip()
