"""The file that holds a set of vectors, ready to be mapped.

docs/library/vectors.md gives its format.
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
CHECKS = 2  # raise it when a file that used to load is read otherwise, or refused

_ALWAYS_CHECKED = 16 * 2**20  # a file up to this size
_CHUNK = 4 * 2**20


@dataclass(frozen=True)
class Header:
    source: list[Any]  # what tells whether the source has changed
    dimensions: int
    rows: int  # in the source
    word_bytes: int
    seed: int
    words: int = 0  # the rows without duplicates
    repeated: str = ""  # the first word that was
    checksum: int = 0
    stamp: str = ""  # of the file, when its checksum was last known to be right
    checks: int = 1  # the version of the checks against misreading that its source has passed

    def sections(self) -> list[tuple[int, int]]:
        """The start and the end of the matrix, the entries, the words and the slots."""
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
    """Views of a mapped file. The mapping lasts as long as any of them."""

    def __init__(self, file: File, path: str, header: Header, *, writable: bool = False) -> None:
        with file_operation("map", path):
            mapping = file.map(header.size, writable)
        whole = np.frombuffer(mapping, np.uint8)
        mappings.register(mapping, whole.ctypes.data, header.size, path)
        matrix, entries, self.words, slots = (whole[slice(*each)] for each in header.sections())
        self.matrix = matrix.view(np.float32).reshape(-1, header.dimensions)[: header.words]
        self.entries, self.slots = entries.view(ENTRY)[: header.words], slots.view(np.uint32)
        self.path, self.header = path, header

    def checksum(self, of_matrix: int | None = None) -> int:
        if of_matrix is None:
            of_matrix, step = 0, max(_CHUNK // (4 * self.header.dimensions), 1)
            for start in range(0, len(self.matrix), step):
                of_matrix = add_rows(of_matrix, self.matrix[start : start + step])
        for section in self.entries, self.words, self.slots:
            of_matrix = zlib.crc32(section.data, of_matrix)
        return of_matrix


def add_rows(checksum: int, rows: NDArray[np.float32]) -> int:
    """A CRC of the rows' sums, since one of their bytes would take longer than writing them."""
    return zlib.crc32(rows.view(np.uint32).sum(1, np.uint32).data, checksum)


def seal(file: File, header: Header) -> None:
    """Write the header, for contents that are known to be right. The file is dated a little in the
    past, so that any later write shows."""
    modified = (int(time.time()) - 2) // 2 * 2  # FAT keeps even seconds
    text = json.dumps(asdict(replace(header, stamp=_stamp(modified * 10**9)))).encode()
    file.write((MAGIC + b"%08x" % zlib.crc32(text) + text).ljust(HEADER_SIZE), 0)
    with contextlib.suppress(OSError):  # it is then checked at each load
        file.set_time(modified)


def reopen(path: str, source: list[Any], is_sound: Callable[[Cache], bool]) -> Cache | None:
    """None if it is missing, stale or damaged. One that was made with older checks must also be
    passed by `is_sound`."""
    with contextlib.suppress(TenureError, OSError), open_regular(path) as file:
        header, status = _read_header(read_at(file, path, 0, HEADER_SIZE)), status_of(file, path)
        if not (header and header.source == source and header.size == status.size):
            return None
        cache = Cache(file, path, header)
        untouched, current = header.stamp == _stamp(status.modified), header.checks >= CHECKS
        trusted = untouched and header.size > _ALWAYS_CHECKED
        if (trusted or cache.checksum() == header.checksum) and (current or is_sound(cache)):
            if not (untouched and current):
                _seal_again(path, status, replace(header, checks=max(header.checks, CHECKS)))
            return cache
    return None


def _seal_again(path: str, checked: Status, header: Header) -> None:
    with contextlib.suppress(TenureError, OSError), open_regular(path, os.O_RDWR) as file:
        if status_of(file, path).version == checked.version:
            seal(file, header)


def _read_header(block: bytes) -> Header | None:
    checksum, text = block[len(MAGIC) :][:8], block[len(MAGIC) + 8 :].rstrip(b" ")
    if block.startswith(MAGIC) and checksum == b"%08x" % zlib.crc32(text):
        with contextlib.suppress(TypeError, ValueError):
            return Header(**json.loads(text))
    return None


def _stamp(modified: int) -> str:
    """It names this boot too. The file is not flushed, so a crash can lose any part of it."""
    try:
        return f"{modified} {_boot()}"
    except OSError:
        return str(time.time_ns())  # which never matches


@functools.cache
def _boot() -> str:
    path = "/proc/sys/kernel/random/boot_id"
    with open_regular(path) as file:
        return read_at(file, path, 0, 64).decode().strip()
