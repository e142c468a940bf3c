"""Reads a folder of .eml files, by joining them into one mbox."""

from pathlib import Path

from tenure_release.errors import BadInput
from tenure_release.output.console import listed, progress
from tenure_release.tally.readers.files import EXPORT_TIP, check_size, normalise, read_export
from tenure_release.tally.readers.mbox import as_mbox_entry


def folder_as_mbox(folder: Path) -> bytes:
    visible = (each for each in folder.rglob("*") if "/." not in f"/{each.relative_to(folder)}")
    files = sorted(filter(Path.is_file, visible))
    if not (mails := [each for each in files if each.suffix.lower() == ".eml"]):
        raise BadInput(f"{folder} holds no .eml file", tip=EXPORT_TIP)
    if others := [each.name for each in files if each.suffix.lower() != ".eml"]:
        progress("tally", f"skipped, because they are not .eml files: {listed(others)}")
    check_size(folder, sum(each.stat().st_size for each in mails))
    return b"".join(as_mbox_entry(normalise(read_export(each), each), each) for each in mails)
