"""Read a vote however it was exported: an mbox, a folder of .eml files, or a GitHub issue."""

import codecs
from dataclasses import dataclass, field
from pathlib import Path

from tenure_release.console import listed, progress
from tenure_release.errors import BadInput
from tenure_release.tally.github import parse_issue
from tenure_release.tally.mail import Mail
from tenure_release.tally.mbox import EXPORT, MAX_MAILS, TRIM, as_mbox_entry, parse_mbox

MAX_BYTES = 128 * 2**20


@dataclass(frozen=True)
class Source:
    mails: list[Mail]
    suffix: str
    content: bytes = field(repr=False)  # one file that counts the same, for the record


def read_source(path: Path) -> Source:
    raw = _folder_as_mbox(path) if path.is_dir() else _read(path, MAX_BYTES)
    content = _normalised(raw)
    if content.startswith((b"{", b"[")):
        return Source(parse_issue(content, path), ".json", raw)
    return Source(parse_mbox(content, path), ".mbox", raw)


def _folder_as_mbox(folder: Path) -> bytes:
    files = sorted(
        each
        for each in folder.rglob("*")
        if each.is_file()
        and not any(part.startswith(".") for part in each.relative_to(folder).parts)
    )
    mails = [each for each in files if each.suffix.lower() == ".eml"]
    if not mails:
        raise BadInput(f"{folder} holds no .eml file", tip=EXPORT)
    if len(mails) > MAX_MAILS:
        raise BadInput(f"{folder} holds more than {MAX_MAILS:,} mails, the limit", tip=TRIM)
    if others := [each.name for each in files if each.suffix.lower() != ".eml"]:
        progress("tally", f"not read, since only .eml files are: {listed(others)}")
    entries, room = [], MAX_BYTES
    for file in mails:
        raw = _read(file, room, whole=folder)
        room -= len(raw)
        entries.append(as_mbox_entry(_normalised(raw), file))
    return b"".join(entries)


def _read(path: Path, room: int, whole: Path | None = None) -> bytes:
    """It may be a pipe, so this is the one read."""
    chunks = []
    try:
        with path.open("rb") as file:
            while room >= 0 and (chunk := file.read(2**20)):
                chunks.append(chunk)
                room -= len(chunk)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}", tip=EXPORT) from None
    if room < 0:
        raise BadInput(f"{whole or path} is larger than {MAX_BYTES >> 20} MiB, the limit", tip=TRIM)
    return b"".join(chunks)


def _normalised(raw: bytes) -> bytes:
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raw = raw.decode("utf-16", "replace").encode()
    raw = raw.removeprefix(codecs.BOM_UTF8)
    return raw.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n").lstrip()
