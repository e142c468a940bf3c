"""Tells the formats apart, by a file's first bytes."""

import codecs
import re
from collections import Counter
from typing import NamedTuple

from tenure._errors import InvalidValue
from tenure.vectors import _unsupported
from tenure.vectors._text_checks import GAPS, Row, shown, table_fault

MAX_DIMENSIONS = 32_768
MAX_WORDS = 2**31 - 1

_LINES_TO_JUDGE = 32
_HEADER = re.compile(rb"\s*(\d{1,30})[ \t]+(\d{1,30})[ \t\r]*(?:\n|\Z)")
_TWO_COLUMNS = re.compile(rb"[ \t]*0[ \t]+1\s+\S")  # as pandas heads them; not 0 words
_NUMBER = re.compile(rb"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)", re.I)
_DECIMAL = re.compile(rb"\[?[-+]?\d+[.,]\d")  # starts numbers that are not written as they must be
_LONE_CR = re.compile(rb"[^\n]*?\d[ \t]*\r+[^\r\n]")
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x1f]")


class Format(NamedTuple):
    binary: bool
    dimensions: int
    words: int | None  # as the header claims
    start: int  # of the first row
    newlines: bool = False  # follow the rows of a binary file

    def least_size(self) -> int:
        """Of a file that has what the header claims."""
        row = 1 + 4 * self.dimensions if self.binary else 2 * self.dimensions
        return self.start + (self.words or 0) * row


def detect(first: bytes, path: str, *, is_all: bool) -> Format:
    if kind := _unsupported.by_signature(first):
        raise InvalidValue(f"{path} is {kind}")
    start = len(codecs.BOM_UTF8) if first.startswith(codecs.BOM_UTF8) else 0
    header = _HEADER.match(first, start)
    if header and _TWO_COLUMNS.match(first, start):
        header = None
    if not header and _LONE_CR.match(first, start):
        raise InvalidValue(f"the lines of {path} end with CR alone: convert them to LF")
    lines = _lines(first[header.end() if header else start :], is_all=is_all)
    counts = list(map(_numbers_at_the_end, lines))
    if not header and counts[:1] == [0] and (kind := _unsupported.by_first_line(first[start:])):
        raise InvalidValue(f"{path} is {kind}")
    if _is_plain(lines) and (fault := _unsupported.by_rows(lines)):
        raise InvalidValue(f"{path} {fault}")
    if not header:
        found = Format(False, _usual(counts, path), None, start)
        _check_table(lines, counts, found.dimensions, path)
    elif int(header[2]) != 1 and len(counts) > int(header[1]) and set(counts) == {1}:
        found = Format(False, 1, None, start)  # no header, but a number with one dimension
    else:
        found = Format(not _is_text(lines, counts), int(header[2]), int(header[1]), header.end())
        if not found.binary and min(counts, default=0) > found.dimensions:
            raise InvalidValue(
                f"the header of {path} gives {found.dimensions:,} dimensions, "
                f"and its rows have {min(counts):,}"
            )
    if not 1 <= found.dimensions <= MAX_DIMENSIONS:
        raise InvalidValue(
            f"{path} has {found.dimensions:,} dimensions: it needs 1 to {MAX_DIMENSIONS:,}"
        )
    if found.binary:
        end = first.find(b" ", found.start) + 1 + 4 * found.dimensions
        return found._replace(newlines=first.startswith((b"\n", b"\r\n"), end))
    return found


def _lines(rows: bytes, *, is_all: bool) -> list[bytes]:
    """The first that are whole, and not blank."""
    lines = rows.lstrip(b"\r\n").split(b"\n", _LINES_TO_JUDGE)
    whole = lines if len(lines) == 1 or (is_all and len(lines) <= _LINES_TO_JUDGE) else lines[:-1]
    return [line.rstrip(b" \t\r") for line in whole if line.strip(b" \t\r")]


def _numbers_at_the_end(line: bytes) -> int:
    """If the line has a tab, its word goes on at least until then."""
    fields = GAPS.split(line[max(line.find(b"\t"), 0) :])[:0:-1]
    return next((n for n, field in enumerate(fields) if not _NUMBER.fullmatch(field)), len(fields))


def _check_table(lines: list[bytes], counts: list[int], dimensions: int, path: str) -> None:
    """The parser finds any other line with too few numbers."""
    if counts[0] < dimensions and not _DECIMAL.search(lines[0]):
        raise InvalidValue(
            f"{path} starts with {shown(lines[0])}, which is not a word and {dimensions:,} "
            "numbers. If that is a title, or a header of column names, remove it"
        )
    whole = (line for line, count in zip(lines, counts, strict=True) if count >= dimensions)
    rows = [
        Row(b" ".join(each[:-dimensions]), each[-dimensions:]) for each in map(GAPS.split, whole)
    ]
    if fault := table_fault(rows):
        raise InvalidValue(
            f"{path} {fault}.\nIf its rows are right as they are, add a first line that gives the "
            "number of words and of dimensions."
        )


def _usual(counts: list[int], path: str) -> int:
    """A word can end with a number, and a row can be cut short, but few do."""
    if not any(counts):
        raise InvalidValue(
            f"{path} has no word vectors: no row of text with a word and numbers, and no first "
            "line with the number of words and of dimensions, which a binary file needs"
        )
    return max((seen, count) for count, seen in Counter(counts).items() if count)[1]


def _is_text(lines: list[bytes], counts: list[int]) -> bool:
    """Text with a fault must not pass for binary, since any bytes are floats."""
    if 2 * sum(map(bool, counts)) > len(counts):
        return True
    fields = GAPS.split(lines[0])[1:] if _is_plain(lines) else []
    return bool(fields and (_DECIMAL.match(fields[0]) or any(map(_NUMBER.fullmatch, fields))))


def _is_plain(lines: list[bytes]) -> bool:
    return bool(lines) and not any(map(_CONTROL.search, lines))
