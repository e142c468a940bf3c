"""The cache file, which holds a set of vectors in a form that can be mapped.

docs/library/vectors.md describes its format.
"""

import contextlib
import functools
import json
import os
import time
import zlib
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenure._errors import TenureError
from tenure._util import mappings
from tenure._util.user_files import File, Status, file_operation, open_regular, read_at, status_of
from tenure.vectors._reader import ENTRY

MAGIC = b"tenure-vectors 1\n"  # with the format's version
HEADER_SIZE = 4096
# Increase this when a source that used to load is now parsed differently, or rejected.
CHECKS_VERSION = 2

_ALWAYS_VERIFIED_SIZE = 16 * 2**20  # up to this size, every load verifies the checksum
_CHUNK_SIZE = 4 * 2**20


@dataclass(frozen=True)
class Header:
    """The cache's JSON header. The field names are its keys, so they must not change."""

    source: list[Any]  # the source's fingerprint, which shows whether it has changed
    dimensions: int
    rows: int  # rows in the source
    word_bytes: int
    seed: int
    words: int = 0  # rows that remain once duplicates are dropped
    repeated: str = ""  # the first duplicate word
    checksum: int = 0
    stamp: str = ""  # the cache's mtime and the boot ID when the checksum was last verified
    checks: int = 1  # the CHECKS_VERSION that the source has passed

    def sections(self) -> list[tuple[int, int]]:
        """Return the start and end offsets of the matrix, entries, words and slots."""
        sizes = 4 * self.dimensions, ENTRY.itemsize
        spans, end = [], HEADER_SIZE
        for size in *(each * self.rows for each in sizes), self.word_bytes, 8 * self.rows + 4:
            start = -(-end // 64) * 64
            spans.append((start, end := start + size))
        return spans

    @property
    def size(self) -> int:
        return self.sections()[-1][1]


class Cache:
    """Views of a mapped cache file. The mapping lives as long as any of the views."""

    def __init__(self, file: File, path: str, header: Header, *, writable: bool = False) -> None:
        with file_operation("map", path):
            mapping = file.map(header.size, writable)
        whole = np.frombuffer(mapping, np.uint8)
        mappings.register(mapping, whole.ctypes.data, header.size, path)
        matrix, entries, self.words, slots = (whole[slice(*each)] for each in header.sections())
        self.matrix = matrix.view(np.float32).reshape(-1, header.dimensions)[: header.words]
        self.entries, self.slots = entries.view(ENTRY)[: header.words], slots.view(np.uint32)
        self.path, self.header = path, header

    @functools.cached_property
    def matrix_checksum(self) -> int:
        crc, step = 0, max(_CHUNK_SIZE // (4 * self.header.dimensions), 1)
        for start in range(0, len(self.matrix), step):
            crc = checksum_rows(crc, self.matrix[start : start + step])
        return crc

    def checksum(self) -> int:
        """Return the checksum of all sections."""
        crc = self.matrix_checksum
        for section in self.entries, self.words, self.slots:
            crc = zlib.crc32(section.data, crc)
        return crc

    @functools.cached_property
    def digest(self) -> int:
        """A CRC of every byte of the words and the vectors, which is the same after any conversion.

        `checksum` would not do: it depends on the seed, and misses a change of order within a row.
        """
        return zlib.crc32(self.matrix.data, zlib.crc32(self.words.data))

    def copy(self) -> "Cache":
        """Return the same sections in memory."""
        copy = object.__new__(Cache)
        copy.path, copy.header = "memory", self.header
        for name in "matrix", "entries", "words", "slots":
            setattr(copy, name, section := getattr(self, name).copy())
            section.flags.writeable = False
        return copy


def checksum_rows(checksum: int, rows: NDArray[np.float32]) -> int:
    """Extend a CRC with each row's sum. A CRC of every byte would take longer than the write."""
    return zlib.crc32(rows.view(np.uint32).sum(1, np.uint32).data, checksum)


def write_header(file: File, header: Header) -> None:
    """Write the header of a cache whose contents are known to be valid.

    The file's mtime is set slightly in the past, so that any later write changes it.
    """
    modified = (int(time.time()) - 2) // 2 * 2  # FAT keeps even seconds
    text = json.dumps(asdict(replace(header, stamp=_stamp(modified * 10**9)))).encode()
    file.write((MAGIC + b"%08x" % zlib.crc32(text) + text).ljust(HEADER_SIZE), 0)
    with contextlib.suppress(OSError):  # without the mtime, every load verifies the checksum
        file.set_time(modified)


def open_cache(
    path: str, is_wanted: Callable[[Header], bool], revalidate: Callable[[Cache], bool] | None
) -> Cache | None:
    """Return the cache at `path`, or None if it is missing, not wanted or damaged.

    A cache that was made under an older CHECKS_VERSION must also pass `revalidate`, if given.
    """
    with contextlib.suppress(TenureError, OSError), open_regular(path) as file:
        header, status = _read_header(read_at(file, path, 0, HEADER_SIZE)), status_of(file, path)
        if not (header and is_wanted(header) and header.size == status.size):
            return None
        cache = Cache(file, path, header)
        unmodified = header.stamp == _stamp(status.modified)
        recheck = revalidate if header.checks < CHECKS_VERSION else None
        trusted = unmodified and header.size > _ALWAYS_VERIFIED_SIZE
        if (trusted or cache.checksum() == header.checksum) and (not recheck or recheck(cache)):
            if recheck or not unmodified:
                checks = CHECKS_VERSION if recheck else header.checks
                _refresh_header(path, status, replace(header, checks=checks))
            return cache
    return None


def _refresh_header(path: str, checked: Status, header: Header) -> None:
    with contextlib.suppress(TenureError, OSError), open_regular(path, os.O_RDWR) as file:
        if status_of(file, path).version == checked.version:
            write_header(file, header)


def _read_header(data: bytes) -> Header | None:
    checksum, text = data[len(MAGIC) :][:8], data[len(MAGIC) + 8 :].rstrip(b" ")
    if data.startswith(MAGIC) and checksum == b"%08x" % zlib.crc32(text):
        with contextlib.suppress(TypeError, ValueError):
            return Header(**json.loads(text))
    return None


def _stamp(modified: int) -> str:
    """Include the boot ID: the cache is never flushed, so a crash can lose any part of it."""
    try:
        return f"{modified} {_boot_id()}"
    except OSError:
        return str(time.time_ns())  # a stamp that never matches


@functools.cache
def _boot_id() -> str:
    path = "/proc/sys/kernel/random/boot_id"
    with open_regular(path) as file:
        return read_at(file, path, 0, 64).decode().strip()
