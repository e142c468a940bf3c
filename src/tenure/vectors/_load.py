"""Finds the cache of a file or builds it, for `load` and for a pickle that names the cache."""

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
from typing import Any, Self, SupportsIndex

import numpy as np

from tenure import _words
from tenure._contexts import untracked
from tenure._errors import InvalidValue
from tenure._util.fp_warnings import without_fp_warnings
from tenure._util.new_files import NewFile
from tenure._util.paths import PathLike, absolute_path
from tenure._util.user_files import File, file_operation, open_regular, read_at, status_of
from tenure.vectors._cache import (
    CHECKS_VERSION,
    HEADER_SIZE,
    Cache,
    Header,
    checksum_rows,
    open_cache,
    write_header,
)
from tenure.vectors._reader import Reader, decode_word
from tenure.vectors._text_checks import is_ambiguous
from tenure.vectors._vectors import Vectors

_FINGERPRINT_SIZE = 64 * 2**10  # bytes at each end of the source
_SPOOL_SIZE = 128 * 2**10
_PICKLE_VERSION = 1  # of the arguments of `_reopen`
_WORD_WITH_SPACE = re.compile(rb"^[^ \t\n]*[ \t].*", re.M)  # matches in a cache's words section


def load(path: PathLike, *, cache: PathLike | None = None, errors: str = "strict") -> Vectors:
    r"""Return the word vectors in a word2vec, fastText `.vec` or GloVe file.

    The first call converts the file to a cache. Later calls only map that cache into memory.

    Parameters
    ----------
    path : str or os.PathLike
        The file, which may be gzipped. Its format is detected from its contents.
    cache : str or os.PathLike, optional
        The folder for the cache. The default is `tenure/vectors` under `$XDG_CACHE_HOME`, or under
        `~/.cache` if that variable is unset or empty.
    errors : str, default "strict"
        How to handle a word that is not valid UTF-8, as in `bytes.decode`.

    Returns
    -------
    Vectors

    Raises
    ------
    ValueError
        If the file is damaged, ambiguous or in another format. The message gives the cause.
    OSError
        If the file cannot be read, or the cache cannot be written.

    Warns
    -----
    UserWarning
        If a word occurs more than once. Its first row is kept.

    Examples
    --------
    >>> with open("words.txt", "w") as file:
    ...     print("king 1 1", "queen 1 -1", sep="\n", file=file)
    >>> vectors = tn.vectors.load("words.txt", cache=".")
    >>> vectors["queen"]
    array([ 1., -1.], dtype=float32)
    """
    name = absolute_path("path", path)
    try:
        codecs.lookup_error(errors)
    except (LookupError, TypeError, ValueError):
        raise InvalidValue(
            f'errors must be a name such as "strict" or "replace", not {errors!r}'
        ) from None
    folder = None if cache is None else absolute_path("cache", cache)
    found = untracked(_open_or_convert, name, folder, errors)
    if dropped := found.header.rows - found.header.words:
        warnings.warn(
            f"{name} has duplicate words, such as {found.header.repeated!r}. "
            f"The first row of each is kept ({dropped:,} dropped).",
            stacklevel=2,
        )
    return Vectors(_NamedCache(found, name, folder, errors))


class _NamedCache(Cache):
    """A cache that is pickled as its path, with the arguments that `load` needs to rebuild it."""

    def __init__(self, cache: Cache, *arguments: str | None) -> None:
        vars(self).update(vars(cache))
        self._unnamed, self._arguments = cache, arguments

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it is read-only

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        seed = self.header.seed
        if not untracked(open_cache, self.path, lambda header: header.seed == seed, None):
            return self._unnamed.__reduce_ex__(protocol)  # this mapping may be the last copy
        return _reopen, (_PICKLE_VERSION, self.path, seed, self.digest, *self._arguments)


def _reopen(version: int, *stored: Any) -> Cache:
    """Return the very vectors that were pickled, from their cache or else from their source."""
    if version != _PICKLE_VERSION:
        raise InvalidValue("a later version of Tenure pickled these Vectors: upgrade to load them")
    target, seed, digest, path, folder, errors = stored
    found = untracked(open_cache, target, lambda header: True, None)
    if found and found.header.seed == seed:  # each conversion draws its own, so this is that file
        found.digest = digest
    if found is None or found.digest != digest:
        problem = (
            f"cannot unpickle Vectors: their cache {target} is missing or has changed, "
            f"and their source {path}"
        )
        advice = (
            "The pickle only names these two files. Put one of them back, or call tn.vectors.load "
            "for the vectors that are here. To store or send the vectors themselves, pickle "
            "vectors.copy()."
        )
        try:
            found = untracked(_open_or_convert, path, folder, errors)
        except OSError as error:
            message = f"{problem} cannot be loaded ({error.strerror}).\n{advice}"
            raise type(error)(error.errno, message) from None
        except ValueError as error:
            raise InvalidValue(f"{problem} cannot be loaded ({error}).\n{advice}") from None
        if found.digest != digest:
            raise InvalidValue(f"{problem} has changed.\n{advice}")
    return _NamedCache(found, path, folder, errors)


def _open_or_convert(path: str, folder: PathLike | None, errors: str) -> Cache:
    with open_regular(path) as file:
        target, source = _cache_path(path, folder, errors), _fingerprint(file, path)
        revalidate = functools.partial(_passes_current_checks, file, path, errors)
        found = open_cache(target, lambda header: header.source == source, revalidate)
        return found or _convert(file, path, target, source, errors)


def _passes_current_checks(file: File, path: str, errors: str, cache: Cache) -> bool:
    """Whether converting the source again would give the same cache, judged without doing so.

    The start of the source must pass the current checks, and no cached word may be ambiguous.
    """
    if Reader(file, path, errors).format.dimensions != cache.header.dimensions:
        return False
    return not any(is_ambiguous(found[0]) for found in _WORD_WITH_SPACE.finditer(cache.words.data))


def _cache_path(source: str, folder: PathLike | None, errors: str) -> str:
    if folder is None:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tenure/vectors")
    real = Path(source).resolve()
    digest = hashlib.sha256(b"%s\0%s" % (bytes(real), errors.encode())).hexdigest()
    return str(Path(absolute_path("cache", folder), f"{real.name[:48]}-{digest[:16]}.vectors"))


def _fingerprint(file: File, path: str) -> list[Any]:
    status = status_of(file, path)
    ends = (
        read_at(file, path, at, _FINGERPRINT_SIZE)
        for at in (0, max(status.size - _FINGERPRINT_SIZE, 0))
    )
    return [status.size, status.modified, status.changed, *map(zlib.crc32, ends)]


def _convert(file: File, path: str, target: str, source: list[Any], errors: str) -> Cache:
    reader = Reader(file, path, errors)
    with file_operation("keep a cache here", str(Path(target).parent)):
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        Path(target).unlink(missing_ok=True)  # existing mappings of it stay valid
    with NewFile(target) as new:
        header, matrix_checksum = _write_rows(new, reader, source)
        if _fingerprint(file, path) != source:
            raise InvalidValue(f"{path} changed while it was being read")
        header = _build_index(new, header, matrix_checksum)
        with file_operation("write", target):
            write_header(new.file, header)
        with contextlib.suppress(FileExistsError):  # another process built the same cache
            new.publish()
        return Cache(new.file, target, header)


class _SpooledSection:
    """A section of the cache whose offset is unknown until the whole matrix has been written.

    Until then, its last bytes are kept in memory and any earlier ones in an unnamed file.
    """

    def __init__(self, cache: NewFile, files: contextlib.ExitStack) -> None:
        self._cache, self._files = cache, files
        self._file: NewFile | None = None
        self._last = bytearray()
        self.size = 0

    def append(self, data: bytes) -> None:
        if len(self._last) > _SPOOL_SIZE:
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


def _write_rows(new: NewFile, reader: Reader, source: list[Any]) -> tuple[Header, int]:
    """Write every section but the slots. Return the header and the matrix's checksum."""
    dimensions, rows, checksum = reader.format.dimensions, 0, 0
    row_size = 4 * dimensions
    if reader.format.words and not reader.is_gzipped:
        new.reserve(HEADER_SIZE + reader.format.words * row_size)
    with contextlib.ExitStack() as files:
        entries, words = _SpooledSection(new, files), _SpooledSection(new, files)
        for batch in reader.batches():
            batch.entries["norm"] = np.sqrt(
                without_fp_warnings(np.vecdot, batch.values, batch.values)
            )
            batch.entries["start"] += words.size
            checksum = checksum_rows(checksum, batch.values)
            new.write(batch.values, HEADER_SIZE + rows * row_size, row_size)
            entries.append(batch.entries.tobytes())
            words.append(batch.words)
            rows += len(batch.values)
        header = Header(source, dimensions, rows, words.size, secrets.randbits(64), rows)
        new.reserve(header.size)
        for section, (start, _) in zip((entries, words), header.sections()[1:3], strict=True):
            section.write_at(start)
    return header, checksum


def _build_index(new: NewFile, header: Header, matrix_checksum: int) -> Header:
    cache = Cache(new.file, new.path, header, writable=True)
    kept, at, size = _words.index(
        cache.slots, cache.entries, cache.words, header.seed, cache.matrix
    )
    repeated = decode_word(bytes(cache.words[at : at + size]))[:60]
    header = replace(header, words=kept, repeated=repeated, checks=CHECKS_VERSION)
    cache = Cache(new.file, new.path, header)
    if kept == header.rows:
        cache.matrix_checksum = matrix_checksum
    return replace(header, checksum=cache.checksum())
