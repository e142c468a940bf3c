"""Hashes, scratch space, and writes that appear whole or not at all."""

import hashlib
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def digest(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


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
def whole(path: Path) -> Iterator[Path]:
    """Yield a hidden name beside `path`. The file or folder made there becomes `path` if the
    block ends well, and is removed otherwise."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex}")
    try:
        yield partial
        partial.replace(path)
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes) -> None:
    with whole(path) as partial:
        partial.write_bytes(content)


def copy_whole(source: Path, folder: Path) -> Path:
    with whole(folder / source.name) as partial:
        shutil.copyfile(source, partial)
    return folder / source.name
