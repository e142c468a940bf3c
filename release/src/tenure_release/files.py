"""Hashes, scratch space, and writes that appear whole or not at all."""

import codecs
import hashlib
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tenure_release.errors import BadInput, CheckFailed


def digest(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def read_bytes(path: Path, max_mib: int) -> bytes:
    try:
        with path.open("rb") as file:
            raw = file.read(max_mib * 2**20 + 1)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    if len(raw) > max_mib * 2**20:
        raise BadInput(f"{path} is larger than {max_mib} MiB, the limit for a file of its kind")
    return raw


def read_text(path: Path, max_mib: int, *, errors: str = "strict") -> str:
    """A file as an editor on any system saved it: UTF-8, or UTF-16 with its byte order mark."""
    raw = read_bytes(path, max_mib)
    utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return raw.decode("utf-16" if utf16 else "utf-8-sig", errors)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}: line {line} is not UTF-8", tip="Save the file as UTF-8.") from None


def require_writable(folder: Path, tip: str) -> None:
    """Find out before minutes of work, and without making the folder."""
    existing = next(each for each in (folder, *folder.parents) if each.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        raise BadInput(f"cannot write in {existing}", tip=tip)


def cache_folder() -> Path:
    """Holds only what can be fetched or made again. `v1` is the version of its layout."""
    if chosen := os.environ.get("TENURE_RELEASE_CACHE"):
        return Path(chosen).expanduser().absolute() / "v1"
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tenure-release/v1"


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="tenure-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@contextmanager
def kept_on_failure() -> Iterator[Path]:
    """Scratch space that stays if a check fails with a message that points into it."""
    parent = cache_folder() / "failed"
    require_writable(parent, "Choose another folder for the cache with TENURE_RELEASE_CACHE.")
    parent.mkdir(parents=True, exist_ok=True)
    folder, keep = Path(tempfile.mkdtemp(prefix="", dir=parent)), False
    try:
        yield folder
    except CheckFailed as error:
        keep = str(folder) in f"{error}{error.tip}"
        raise
    finally:
        if not keep:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def hidden_beside(path: Path) -> Iterator[Path]:
    """Yield an unused name. A file or folder that still has it after the block is removed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex}")
    try:
        yield partial
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """The file or folder made at the name yielded becomes `path` if the block ends well."""
    with hidden_beside(path) as partial:
        yield partial
        partial.replace(path)


def write_whole(path: Path, content: bytes) -> None:
    with whole(path) as partial:
        partial.write_bytes(content)


def copy_whole(source: Path, folder: Path) -> Path:
    with whole(folder / source.name) as partial:
        shutil.copyfile(source, partial)
    return folder / source.name
