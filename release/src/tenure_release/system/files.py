"""Reading and hashing files, scratch folders, the cache folder, and atomic writes."""

import hashlib
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs
import webencodings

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


def decode_text(raw: bytes, *, errors: str = "strict") -> str:
    """Decode as UTF-8, or as what a byte order mark names. The mark is dropped."""
    text: str = webencodings.decode(raw, "utf-8", errors)[0]
    return text


def read_text(path: Path, max_mib: int, *, errors: str = "strict") -> str:
    try:
        return decode_text(read_bytes(path, max_mib), errors=errors)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}: line {line} is not UTF-8", tip="Save the file as UTF-8.") from None


def require_writable(folder: Path, tip: str) -> None:
    """Check that `folder` can be written or created, before any long work. It is not created."""
    existing = next(each for each in (folder, *folder.parents) if each.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        raise BadInput(f"cannot write in {existing}", tip=tip)


def cache_folder() -> Path:
    """The cache holds only what can be fetched or built again. `v1` is its layout's version."""
    if chosen := os.environ.get("TENURE_RELEASE_CACHE"):
        return Path(chosen).expanduser().absolute() / "v1"
    return platformdirs.user_cache_path("tenure-release", appauthor=False) / "v1"


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="tenure-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@contextmanager
def kept_on_failure() -> Iterator[Path]:
    """Yield a scratch folder, which is kept if a check fails with a message that names it."""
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
def temporary_sibling(path: Path) -> Iterator[Path]:
    """Yield an unused, hidden path beside `path`. Whatever is still there on exit is removed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex}")
    try:
        yield partial
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a path for a new file or folder, which is renamed to `path` if nothing raises."""
    with temporary_sibling(path) as partial:
        yield partial
        partial.replace(path)


def write_atomic(path: Path, content: bytes) -> None:
    with atomic_path(path) as partial:
        partial.write_bytes(content)


def copy_atomic(source: Path, folder: Path) -> Path:
    with atomic_path(folder / source.name) as partial:
        shutil.copyfile(source, partial)
    return folder / source.name
