"""Takes a signed candidate from a hidden folder to its place. The tag is the point of no return:
it holds the manifest's hash, so after a kill the next run knows which hidden folder to finish."""

import contextlib
import shutil
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from filelock import BaseFileLock, FileLock

from tenure_release.candidate.announcement import Call
from tenure_release.candidate.manifest import (
    MANIFEST,
    POLICY,
    Manifest,
    candidate_name,
    record_folder,
)
from tenure_release.candidate.numbering import tag_name
from tenure_release.errors import BadInput, CheckFailed, ReleaseError
from tenure_release.evidence.records import read_record
from tenure_release.settings.policy import load_policy
from tenure_release.system.files import digest
from tenure_release.system.git import make_tag, tag_message

_HIDDEN = ".partial-"


def lock(parent: Path) -> BaseFileLock:
    """Whoever holds it knows that a hidden candidate in `parent` belongs to no running `rc`."""
    return FileLock(parent.with_name(f".{parent.name}.lock"))


def start(candidate: Path) -> Path:
    """An empty hidden folder, in place of any that a run left before it made the tag."""
    for path in (candidate, record_folder(candidate)):
        if path.exists():
            raise CheckFailed(f"{path} exists: another run has taken this number")
    folder = candidate.with_name(_HIDDEN + candidate.name)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def tag(folder: Path, manifest: Manifest, checkout: Path, tagger: str) -> None:
    """Of two runs with one number, only one can make the tag. The other's folder is removed."""
    if not manifest.commit:
        return
    name, message = tag_name(manifest.version, manifest.rc), _message(folder, manifest)
    try:
        make_tag(checkout, name, manifest.commit, message, tagger)
    except ReleaseError:
        if not _is_tagged(folder, manifest, checkout):  # git too can be killed just after it
            shutil.rmtree(folder)
            raise


def finish(folder: Path, manifest: Manifest, fingerprint: str) -> Path:
    """Write the call, whose closing time counts from now, and give the folder its name."""
    candidate = _place(folder, manifest)
    call = Call(folder, manifest, fingerprint, load_policy(folder / POLICY))
    letter = call.letter(datetime.now(UTC))
    (record := record_folder(candidate)).mkdir(exist_ok=True)
    (record / "vote.eml").write_bytes(letter.as_mail())
    (record / "vote.md").write_bytes(letter.as_markdown())
    return folder.rename(candidate)


def unfinished(parent: Path, checkout: Path) -> Iterator[Path]:
    """The hidden folders that have their tag."""
    for folder in sorted(parent.glob(f"{_HIDDEN}*")):
        with contextlib.suppress(BadInput):  # it has no manifest yet
            manifest = read_record(folder / MANIFEST, Manifest)
            if _is_tagged(folder, manifest, checkout) and not _place(folder, manifest).exists():
                yield folder


def _place(folder: Path, manifest: Manifest) -> Path:
    return folder.with_name(candidate_name(manifest.version, manifest.rc))


def _message(folder: Path, manifest: Manifest) -> str:
    return f"{manifest.title}\n\nManifest SHA-256: {digest(folder / MANIFEST)}"


def _is_tagged(folder: Path, manifest: Manifest, checkout: Path) -> bool:
    message = tag_message(checkout, tag_name(manifest.version, manifest.rc))
    return message.strip() == _message(folder, manifest)
