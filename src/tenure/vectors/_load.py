"""Finds a file's cache, or makes it."""

import codecs
import contextlib
import functools
import hashlib
import os
import re
import secrets
import warnings
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tenure import _words
from tenure._contexts import untracked
from tenure._errors import InvalidValue
from tenure._util.fp_warnings import without_fp_warnings
from tenure._util.new_files import NewFile
from tenure._util.paths import PathLike, absolute_path
from tenure._util.user_files import File, file_operation, open_regular, read_at, status_of
from tenure.vectors._cache import CHECKS, HEADER_SIZE, Cache, Header, add_rows, reopen, seal
from tenure.vectors._reader import Reader, word_of
from tenure.vectors._text_checks import is_doubtful
from tenure.vectors._vectors import Vectors

_ENDS = 64 * 2**10  # of the source, which are compared as well as its dates
_SECTION_IN_MEMORY = 128 * 2**10
_WITH_A_GAP = re.compile(rb"^[^ \t\n]*[ \t].*", re.M)  # such a word, among a cache's words


def load(path: PathLike, *, cache: PathLike | None = None, errors: str = "strict") -> Vectors:
    """Return the vectors of a word2vec, fastText `.vec` or GloVe file, which may be gzipped.

    The first call converts it to a file in the folder `cache`, and later ones only map that.
    `errors` says what to do with a word that is not UTF-8, as for `bytes.decode`.
    """
    name = absolute_path("path", path)
    try:
        codecs.lookup_error(errors)
    except (LookupError, TypeError, ValueError):
        raise InvalidValue(
            f'errors is a name such as "strict" or "replace", not {errors!r}'
        ) from None
    found = untracked(_cache_of, name, cache, errors)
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
        is_sound = functools.partial(_is_sound, file, path, errors)
        return reopen(target, source, is_sound) or _convert(file, path, target, source, errors)


def _is_sound(file: File, path: str, errors: str, cache: Cache) -> bool:
    """Whether converting the source again would give this cache, without doing so. The source's
    start must pass today's checks, and none of the words may be in doubt."""
    if Reader(file, path, errors).format.dimensions != cache.header.dimensions:
        return False
    return not any(is_doubtful(found[0]) for found in _WITH_A_GAP.finditer(cache.words.data))


def _cache_path(source: str, folder: PathLike | None, errors: str) -> str:
    if folder is None:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tenure/vectors")
    real = Path(source).resolve()
    digest = hashlib.sha256(b"%s\0%s" % (bytes(real), errors.encode())).hexdigest()
    return str(Path(absolute_path("cache", folder), f"{real.name[:48]}-{digest[:16]}.vectors"))


def _identity(file: File, path: str) -> list[Any]:
    status = status_of(file, path)
    ends = (read_at(file, path, at, _ENDS) for at in (0, max(status.size - _ENDS, 0)))
    return [status.size, status.modified, status.changed, *map(zlib.crc32, ends)]


def _convert(file: File, path: str, target: str, source: list[Any], errors: str) -> Cache:
    reader = Reader(file, path, errors)
    with file_operation("keep a cache here", str(Path(target).parent)):
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        Path(target).unlink(missing_ok=True)  # whoever has it mapped keeps it
    with NewFile(target) as new:
        header, of_matrix = _fill(new, reader, source)
        if _identity(file, path) != source:
            raise InvalidValue(f"{path} changed while it was being read")
        header = _index(new, header, of_matrix)
        with file_operation("write", target):
            seal(new.file, header)
        with contextlib.suppress(FileExistsError):  # another process has made the same
            new.publish()
        return Cache(new.file, target, header)


class _Section:
    """A part of the cache that waits until it is known where the matrix ends: its last bytes in
    memory, and any before those in a nameless file."""

    def __init__(self, cache: NewFile, files: contextlib.ExitStack) -> None:
        self._cache, self._files = cache, files
        self._file: NewFile | None = None
        self._last = bytearray()
        self.size = 0

    def append(self, data: bytes) -> None:
        if len(self._last) > _SECTION_IN_MEMORY:
            self._file = self._file or self._files.enter_context(NewFile(self._cache.path))
            self._file.write(self._last, self.size - len(self._last))
            self._last.clear()
        self._last += data
        self.size += len(data)

    def write_at(self, start: int) -> None:
        before = self.size - len(self._last)
        if self._file:
            self._cache.copy(self._file, 0, before, to=start)
        self._cache.write(self._last, start + before)


def _fill(new: NewFile, reader: Reader, source: list[Any]) -> tuple[Header, int]:
    """Write all but the slots. Also returns the matrix's checksum."""
    dimensions, rows, checksum = reader.format.dimensions, 0, 0
    row_size = 4 * dimensions
    if reader.format.words and not reader.is_packed:
        new.reserve(HEADER_SIZE + reader.format.words * row_size)
    with contextlib.ExitStack() as files:
        entries, words = _Section(new, files), _Section(new, files)
        for batch in reader.batches():
            batch.entries["norm"] = np.sqrt(
                without_fp_warnings(np.vecdot, batch.values, batch.values)
            )
            batch.entries["start"] += words.size
            checksum = add_rows(checksum, batch.values)
            new.write(batch.values, HEADER_SIZE + rows * row_size, row_size)
            entries.append(batch.entries.tobytes())
            words.append(batch.words)
            rows += len(batch.values)
        header = Header(source, dimensions, rows, words.size, secrets.randbits(64), rows)
        new.reserve(header.size)
        for section, (start, _) in zip((entries, words), header.sections()[1:3], strict=True):
            section.write_at(start)
    return header, checksum


def _index(new: NewFile, header: Header, of_matrix: int) -> Header:
    cache = Cache(new.file, new.path, header, writable=True)
    kept, at, size = _words.index(
        cache.slots, cache.entries, cache.words, header.seed, cache.matrix
    )
    repeated = word_of(bytes(cache.words[at : at + size]))[:60]
    header = replace(header, words=kept, repeated=repeated, checks=CHECKS)
    unchanged = of_matrix if kept == header.rows else None
    return replace(header, checksum=Cache(new.file, new.path, header).checksum(unchanged))
