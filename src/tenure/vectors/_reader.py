"""Streams the rows of a file through fixed-size buffers."""

import gzip
import io
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tenure import _words
from tenure._errors import InvalidValue
from tenure._util.sizes import format_size
from tenure._util.user_files import File, file_operation, read_at, status_of
from tenure.vectors._formats import MAX_WORDS, detect
from tenure.vectors._text_checks import SEPARATOR, check_word, excerpt

ENTRY = np.dtype([("start", "<u8"), ("length", "<u4"), ("norm", "<f4")])  # tn_entry in C

_BUFFER_SIZE = 2**20  # also the limit on the length of a row
_MAX_ROWS = 8192
_MAX_GZIP_RATIO = 1032  # the best compression that deflate can achieve
_MISALIGNED_HINT = "the word before it has a space, or the header's dimensions are wrong"


class Batch(NamedTuple):
    """Rows that are valid until the next batch is read. Entries hold offsets into `words`."""

    values: NDArray[np.float32]
    entries: NDArray[Any]
    words: bytes


def encode_word(word: str) -> bytes:
    """Encode a word as the cache stores it. `errors="surrogateescape"` can leave surrogates."""
    return word.encode("utf-8", "surrogatepass")


def decode_word(key: bytes) -> str:
    return key.decode("utf-8", "surrogatepass")


class _Stream(io.RawIOBase):
    """Adapts a `File` to the sequential interface that `gzip` needs."""

    def __init__(self, file: File, path: str) -> None:
        self._file, self._path, self._offset = file, path, 0

    def readinto(self, buffer: Any) -> int:
        with file_operation("read", self._path):
            count = self._file.read(buffer, self._offset)
        self._offset += count
        return count


class Reader:
    def __init__(self, file: File, path: str, errors: str) -> None:
        self._path, self._errors = path, errors
        size, stream = status_of(file, path).size, _Stream(file, path)
        self.is_gzipped = read_at(file, path, 0, 2) == b"\x1f\x8b"
        self._stream = gzip.GzipFile(fileobj=stream, mode="rb") if self.is_gzipped else stream
        self._buffer = np.empty(_BUFFER_SIZE, np.uint8).data
        self._start = self._end = self._rows = 0
        self._at_eof = False
        self._refill()
        head = bytes(self._buffer[: self._end])
        self.format = found = detect(head, path, is_whole_file=self._at_eof)
        self._start, self._lines = found.start, head.count(b"\n", 0, found.start)
        if found.min_file_size() > size * (_MAX_GZIP_RATIO if self.is_gzipped else 1):
            raise InvalidValue(
                f"{path} is truncated, or its header is wrong: {format_size(size)} cannot hold "
                f"{found.words:,} words of {found.dimensions:,} dimensions"
            )

    def batches(self) -> Iterator[Batch]:
        binary, dimensions, claimed, *_ = self.format
        values = np.empty(
            (min(_BUFFER_SIZE // (4 * dimensions), _MAX_ROWS), dimensions), np.float32
        )
        entries, words = np.empty(len(values), ENTRY), np.empty(2 * _words.LONGEST_WORD, np.uint8)
        while self._start < self._end or not self._at_eof:
            data = self._buffer[self._start : self._end]
            found = _words.parse(data, binary, self._at_eof, dimensions, values, entries, words)
            consumed, lines, rows, word_bytes, problem, field = found
            if rows:
                batch = Batch(values[:rows], entries[:rows], bytes(words[:word_bytes]))
                self._check_alignment(batch)
                self._check_words(batch, data[:consumed])
                yield self._decoded(batch)
            self._start += consumed
            self._rows, self._lines = self._rows + rows, self._lines + lines
            self._check_count(self._rows + bool(problem and binary))
            if problem:
                raise self._parse_error(problem, field)
            if not consumed:
                self._refill()
        if claimed is not None and self._rows < claimed:
            raise InvalidValue(
                f"{self._path} is truncated, or its header is wrong: it has {self._rows:,} rows, "
                f"but the header gives {claimed:,}"
            )

    def _refill(self) -> None:
        left = self._end - self._start
        if left == _BUFFER_SIZE:
            raise InvalidValue(f"{self._where()} is longer than {format_size(_BUFFER_SIZE)}")
        self._buffer[:left] = bytes(self._buffer[self._start : self._end])
        self._start, self._end = 0, left
        try:
            while self._end < _BUFFER_SIZE and not self._at_eof:
                count = self._stream.readinto(self._buffer[self._end :])
                self._end, self._at_eof = self._end + count, not count
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InvalidValue(f"{self._path} is a truncated or damaged gzip: {error}") from None

    def _check_alignment(self, batch: Batch) -> None:
        """If a binary row is read too early, its tail and its newline end up in the next word."""
        if self.format.newlines and batch.words.count(b"\n") > len(batch.entries):
            words = (batch.words[at : at + n] for at, n, _ in batch.entries.tolist())
            row = next(row for row, word in enumerate(words) if b"\n" in word)
            raise InvalidValue(
                f"{self._path}: record {self._rows + row + 1:,} starts inside a row: "
                f"{_MISALIGNED_HINT}"
            )

    def _check_words(self, batch: Batch, text: memoryview) -> None:
        """A line with too many numbers still parses: the extra ones end up in its word."""
        if self.format.binary or not SEPARATOR.search(batch.words):
            return
        lines = enumerate(bytes(text).split(b"\n"), self._lines + 1)
        rows = ((number, line) for number, line in lines if line.rstrip(b" \t\r"))
        for word, (number, line) in zip(batch.words.split(b"\n")[:-1], rows, strict=True):
            if reason := check_word(word, line[len(word) :]):
                raise InvalidValue(
                    f"{self._path}: line {number:,} {reason}.\n"
                    f"If its word really is {excerpt(word)}, put a tab after that."
                )

    def _decoded(self, batch: Batch) -> Batch:
        try:
            batch.words.decode()
        except UnicodeDecodeError:
            spans = batch.entries[["start", "length"]].tolist()
            keys = [
                self._transcode(batch.words[at : at + n], row) for row, (at, n) in enumerate(spans)
            ]
            batch.entries["length"] = lengths = np.array(list(map(len, keys)))
            batch.entries["start"] = np.cumsum(lengths) - lengths
            return batch._replace(words=b"".join(keys))
        return batch

    def _transcode(self, word: bytes, row: int) -> bytes:
        try:
            return encode_word(word.decode(errors=self._errors))
        except UnicodeDecodeError:
            hint = f" If that does not look like a word, {_MISALIGNED_HINT}." * self.format.binary
            raise InvalidValue(
                f"{self._path}: the word of record {self._rows + row + 1:,} is not UTF-8: "
                f'{word[:60]!r}.\nPass errors="replace", "ignore" or "surrogateescape".{hint}'
            ) from None

    def _check_count(self, rows: int) -> None:
        claimed = self.format.words
        if claimed is not None and rows > claimed:
            raise InvalidValue(
                f"{self._path} goes on after the {claimed:,} rows that its header gives"
            )
        if rows > MAX_WORDS:
            raise InvalidValue(f"{self._path} has more than {MAX_WORDS:,} words")

    def _where(self) -> str:
        place = f"record {self._rows + 1:,}" if self.format.binary else f"line {self._lines + 1:,}"
        return f"{self._path}: {place}"

    def _parse_error(self, problem: int, field: int) -> InvalidValue:
        """Return the error for `problem`, which is a tn_problem from the C parser."""
        needs = f"needs a word and {self.format.dimensions:,} numbers"
        line = bytes(self._buffer[self._start : self._end]).partition(b"\n")[0]
        bad = b"".join(SEPARATOR.split(line.rstrip(b" \t\r"))[-field:][:1])
        reasons = [
            f"{needs}, but has {field:,}",
            f"{needs}, but field {field:,} from its end is not a number: {excerpt(bad)}",
            f"has a word of more than {format_size(_words.LONGEST_WORD)}",
            "is cut short: the file is truncated, or its header is wrong",
        ]
        return InvalidValue(f"{self._where()} {reasons[problem - 1]}")
