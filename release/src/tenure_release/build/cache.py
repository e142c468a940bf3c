"""A cache of built files, keyed by a hash of everything that went into them.

It needs no lock: an entry appears by one rename, and an entry that is damaged or half removed
counts as a miss.
"""

import contextlib
import functools
import hashlib
import importlib.metadata
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import tenure_release
from tenure_release.system.files import atomic_path, cache_folder, copy_atomic, digest

MAX_ENTRIES = 200
MAX_BYTES = 2**30

# Their versions can change what is built, or what the audit finds.
_TOOLS = (
    "abi3info",
    "auditwheel",
    "capstone",
    "deflate",
    "delvewheel",
    "license-expression",
    "macholib",
    "packaging",
    "pefile",
    "pyelftools",
    "readme-renderer",
    "twine",
)


@dataclass(frozen=True)
class Cache:
    enabled: bool = True

    def fetch(self, inputs: object, out: Path) -> Path | None:
        """Copy the file that was made from `inputs` into `out`. The key is `repr(inputs)`."""
        if not self.enabled:
            return None
        entry = _entry(inputs)
        with contextlib.suppress(OSError):
            for file in entry.glob("*/*"):
                copy = copy_atomic(file, out)
                if digest(copy) == file.parent.name:
                    os.utime(entry)
                    return copy
                copy.unlink()
        shutil.rmtree(entry, ignore_errors=True)
        return None

    def keep(self, inputs: object, file: Path) -> Path:
        if self.enabled:
            with contextlib.suppress(OSError):  # another build was first, or the disk is full
                with atomic_path(_entry(inputs)) as entry:
                    copy_atomic(file, entry / digest(file))
                _remove_least_used(entry.parent)
        return file


NO_CACHE = Cache(enabled=False)


def _entry(inputs: object) -> Path:
    key = hashlib.sha256(repr((inputs, _own_identity())).encode()).hexdigest()
    return cache_folder() / "built" / key


@functools.cache
def _own_identity() -> tuple[str, ...]:
    """Identify tenure-release by its source, not its version: it often runs from a checkout."""
    sources = sorted(Path(tenure_release.__file__).parent.rglob("*.py"))
    return *map(digest, sources), *map(importlib.metadata.version, _TOOLS)


def _remove_least_used(folder: Path) -> None:
    total = 0
    entries = sorted(folder.iterdir(), key=lambda each: each.stat().st_mtime, reverse=True)
    for count, entry in enumerate(entries, 1):
        total += sum(file.stat().st_size for file in entry.glob("*/*"))
        if count > MAX_ENTRIES or total > MAX_BYTES:
            shutil.rmtree(entry, ignore_errors=True)
