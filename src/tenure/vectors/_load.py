"""Finds a file's cache, or makes it."""

import codecs
import contextlib
import hashlib
import io
import os
import secrets
import warnings
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tenure import _words
from tenure._blocks import off_the_ledger
from tenure._errors import InvalidValue
from tenure._files import PathLike, absolute
from tenure._quiet import quietly
from tenure._user_files import NewFile, explained, open_regular
from tenure.vectors._cache import HEADER_SIZE, Cache, Header, add_rows, reopen, seal
from tenure.vectors._reader import ENTRY, Reader, word_of
from tenure.vectors._vectors import Vectors

_ENDS = 64 * 2**10  # of the source, which are compared as well as its dates
_CHUNK = 2**20


def load(path: PathLike, *, cache: PathLike | None = None, errors: str = "strict") -> Vectors:
    """Return the vectors of a word2vec, fastText `.vec` or GloVe file, which may be gzipped.

    The first call converts it to a file in the folder `cache`, and later ones only map that.
    `errors` says what to do with a word that is not UTF-8, as for `bytes.decode`.
    """
    name = absolute("path", path)
    try:
        codecs.lookup_error(errors)
    except (LookupError, TypeError, ValueError):
        raise InvalidValue(
            f'errors is a name such as "strict" or "replace", not {errors!r}'
        ) from None
    found = off_the_ledger(_cache_of, name, cache, errors)
    if dropped := found.header.rows - found.header.words:
        warnings.warn(
            f"{name} has duplicate words, such as {found.header.repeated!r}. "
            f"The first row of each is kept, and {dropped:,} dropped.",
            stacklevel=2,
        )
    return Vectors(found)


def _cache_of(path: str, folder: PathLike | None, errors: str) -> Cache:
    with open_regular(path) as file:
        target, source = _cache_path(path, folder, errors), _identity(file, path)
        return reopen(target, source) or _convert(file, path, target, source, errors)


def _cache_path(source: str, folder: PathLike | None, errors: str) -> str:
    if folder is None:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tenure/vectors")
    real = Path(source).resolve()
    digest = hashlib.sha256(b"%s\0%s" % (bytes(real), errors.encode())).hexdigest()
    return str(Path(absolute("cache", folder), f"{real.name[:48]}-{digest[:16]}.vectors"))


def _identity(file: io.FileIO, path: str) -> list[Any]:
    with explained("read", path):
        status = os.fstat(file.fileno())
        ends = (os.pread(file.fileno(), _ENDS, at) for at in (0, max(status.st_size - _ENDS, 0)))
        return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, *map(zlib.crc32, ends)]


def _convert(file: io.FileIO, path: str, target: str, source: list[Any], errors: str) -> Cache:
    reader = Reader(file, path, errors)
    with explained("keep a cache here", str(Path(target).parent)):
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        Path(target).unlink(missing_ok=True)  # whoever has it mapped keeps it
    with NewFile(target) as new:
        header, of_matrix = _fill(new, reader, source)
        if _identity(file, path) != source:
            raise InvalidValue(f"{path} changed while it was being read")
        header = _index(new, header, of_matrix)
        with explained("write", target):
            seal(new.fileno(), header)
        with contextlib.suppress(FileExistsError):  # another process has made the same
            new.publish()
        return Cache(new.fileno(), target, header)


def _fill(new: NewFile, reader: Reader, source: list[Any]) -> tuple[Header, int]:
    """Write all but the slots. Also returns the matrix's checksum."""
    row_size, rows, word_bytes, checksum = 4 * reader.format.dimensions, 0, 0, 0
    if reader.format.words and not reader.is_packed:
        new.reserve(HEADER_SIZE + reader.format.words * row_size)
    # These two wait in nameless files until it is known where the matrix ends.
    with NewFile(new.path) as entries, NewFile(new.path) as words:
        for batch in reader.batches():
            batch.entries["norm"] = np.sqrt(quietly(np.vecdot, batch.values, batch.values))
            batch.entries["start"] += word_bytes
            checksum = add_rows(checksum, batch.values)
            new.write(batch.values, HEADER_SIZE + rows * row_size, row_size)
            entries.write(batch.entries, rows * ENTRY.itemsize)
            word_bytes += words.write(batch.words, word_bytes)
            rows += len(batch.values)
        header = Header(
            source, reader.format.dimensions, rows, word_bytes, secrets.randbits(64), rows
        )
        new.reserve(header.size)
        for part, (start, end) in zip((entries, words), header.sections()[1:3], strict=True):
            for offset in range(0, end - start, _CHUNK):
                with explained("read", new.path):
                    chunk = os.pread(part.fileno(), _CHUNK, offset)
                new.write(chunk, start + offset)
    return header, checksum


def _index(new: NewFile, header: Header, of_matrix: int) -> Header:
    cache = Cache(new.fileno(), new.path, header, writable=True)
    kept, at, size = _words.index(
        cache.slots, cache.entries, cache.words, header.seed, cache.matrix
    )
    header = replace(header, words=kept, repeated=word_of(bytes(cache.words[at : at + size]))[:60])
    unchanged = of_matrix if kept == header.rows else None
    return replace(header, checksum=Cache(new.fileno(), new.path, header).checksum(unchanged))
