"""The file that holds a set of vectors, ready to be mapped. docs/vectors.md gives its format."""

import contextlib
import json
import mmap
import os
import time
import zlib
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenure import _mappings
from tenure._errors import TenureError
from tenure._user_files import explained, open_regular
from tenure.vectors._reader import ENTRY

MAGIC = b"tenure-vectors 1\n"  # with the format's version
HEADER_SIZE = 4096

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

    def __init__(self, file: int, path: str, header: Header, *, writable: bool = False) -> None:
        with explained("map", path):
            access = mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ
            mapping = mmap.mmap(file, header.size, access=access)
        whole = np.frombuffer(mapping, np.uint8)
        _mappings.register(mapping, whole.ctypes.data, path)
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


def seal(file: int, header: Header) -> None:
    """Write the header, for contents that are known to be right. The file is dated a little in the
    past, so that any later write shows."""
    modified = (int(time.time()) - 2) // 2 * 2 * 10**9  # FAT keeps even seconds
    text = json.dumps(asdict(replace(header, stamp=_stamp(modified)))).encode()
    os.pwrite(file, (MAGIC + b"%08x" % zlib.crc32(text) + text).ljust(HEADER_SIZE), 0)
    with contextlib.suppress(OSError):  # it is then checked at each load
        os.utime(file, ns=(modified, modified))


def reopen(path: str, source: list[Any]) -> Cache | None:
    """None if it is missing, stale or damaged."""
    with contextlib.suppress(TenureError, OSError), open_regular(path) as file:
        header, status = _read_header(file.read(HEADER_SIZE)), os.fstat(file.fileno())
        if header and header.source == source and header.size == status.st_size:
            cache = Cache(file.fileno(), path, header)
            untouched = header.stamp == _stamp(status.st_mtime_ns)
            if (untouched and header.size > _ALWAYS_CHECKED) or cache.checksum() == header.checksum:
                if not untouched:
                    _seal_again(file.fileno(), header)
                return cache
    return None


def _seal_again(file: int, header: Header) -> None:
    with contextlib.suppress(OSError), Path(f"/proc/self/fd/{file}").open("r+b", 0) as writable:
        seal(writable.fileno(), header)


def _read_header(block: bytes) -> Header | None:
    checksum, text = block[len(MAGIC) :][:8], block[len(MAGIC) + 8 :].rstrip(b" ")
    if block.startswith(MAGIC) and checksum == b"%08x" % zlib.crc32(text):
        with contextlib.suppress(TypeError, ValueError):
            return Header(**json.loads(text))
    return None


def _stamp(modified: int) -> str:
    """It names this boot too. The file is not flushed, so a crash can lose any part of it."""
    try:
        return f"{modified} {Path('/proc/sys/kernel/random/boot_id').read_text().strip()}"
    except OSError:
        return str(time.time_ns())  # which never matches
