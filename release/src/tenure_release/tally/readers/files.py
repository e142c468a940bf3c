"""Reads an export's bytes, and undoes what an editor or a shell did when it saved them."""

import re
from pathlib import Path

from tenure_release.errors import BadInput
from tenure_release.system.files import decode_text

MAX_BYTES = 128 * 2**20
EXPORT_TIP = (
    "Export the vote as an uncompressed mbox, as a folder of .eml files, or with gh issue view."
)
TRIM_TIP = "Export only the vote's thread."


def read_export(path: Path) -> bytes:
    """Read the file only once, since it may be a pipe."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}", tip=EXPORT_TIP) from None
    check_size(path, len(raw))
    return raw


def check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise BadInput(f"{path} is larger than {MAX_BYTES >> 20} MiB, the limit", tip=TRIM_TIP)


def normalise(raw: bytes, path: Path) -> bytes:
    """Return UTF-8 with Unix line endings. Bytes that are not UTF-8 pass through unchanged, since
    each mail declares its own character set."""
    try:
        text = decode_text(raw, errors="surrogateescape")
    except UnicodeDecodeError as error:
        raise BadInput(f"{path} is damaged or cut short: {error}", tip=EXPORT_TIP) from None
    # When files are concatenated, each one's byte order mark ends up at the start of a line.
    text = re.sub(r"\r(?:\r?\n)?", "\n", text).replace("\n\ufeff", "\n")
    return text.encode(errors="surrogateescape").lstrip()
