"""Stages a candidate in a hidden folder, tags it, and then gives the folder its final name.

Making the tag commits to the candidate. The tag holds the manifest's hash, so if `rc` is killed
after that, the next run can tell which hidden folder to finish.
"""

import contextlib
import shutil
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from filelock import BaseFileLock, FileLock

from tenure_release.candidate.call import Call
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
    """While you hold this lock, no other `rc` is working on a hidden folder in `parent`."""
    return FileLock(parent.with_name(f".{parent.name}.lock"))


def start(candidate: Path) -> Path:
    """Create an empty hidden folder, replacing any that an earlier run left without a tag."""
    for path in (candidate, record_folder(candidate)):
        if path.exists():
            raise CheckFailed(f"{path} exists: another run has taken this number")
    folder = candidate.with_name(_HIDDEN + candidate.name)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def tag(folder: Path, manifest: Manifest, checkout: Path, tagger: str) -> None:
    """Make the tag. If another run has already made it, remove this run's folder and raise."""
    if not manifest.commit:
        return
    name, message = tag_name(manifest.version, manifest.rc), _message(folder, manifest)
    try:
        make_tag(checkout, name, manifest.commit, message, tagger)
    except ReleaseError:
        if not _is_tagged(folder, manifest, checkout):  # git may have died just after tagging
            shutil.rmtree(folder)
            raise


def finish(folder: Path, manifest: Manifest, fingerprint: str) -> Path:
    """Write the call, whose closing time counts from now, and give the folder its name."""
    candidate = _final_path(folder, manifest)
    call = Call(folder, manifest, fingerprint, load_policy(folder / POLICY))
    draft = call.draft(datetime.now(UTC))
    (record := record_folder(candidate)).mkdir(exist_ok=True)
    (record / "vote.eml").write_bytes(draft.as_mail())
    (record / "vote.md").write_bytes(draft.as_markdown())
    return folder.rename(candidate)


def unfinished(parent: Path, checkout: Path) -> Iterator[Path]:
    """Yield the hidden folders that were tagged, but never got their final name."""
    for folder in sorted(parent.glob(f"{_HIDDEN}*")):
        with contextlib.suppress(BadInput):  # it has no manifest yet
            manifest = read_record(folder / MANIFEST, Manifest)
            if (
                _is_tagged(folder, manifest, checkout)
                and not _final_path(folder, manifest).exists()
            ):
                yield folder


def _final_path(folder: Path, manifest: Manifest) -> Path:
    return folder.with_name(candidate_name(manifest.version, manifest.rc))


def _message(folder: Path, manifest: Manifest) -> str:
    return f"{manifest.title}\n\nManifest SHA-256: {digest(folder / MANIFEST)}"


def _is_tagged(folder: Path, manifest: Manifest, checkout: Path) -> bool:
    message = tag_message(checkout, tag_name(manifest.version, manifest.rc))
    return message.strip() == _message(folder, manifest)
