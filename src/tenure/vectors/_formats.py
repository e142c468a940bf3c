"""Detects the format of a file from its first bytes."""

import codecs
import re
from collections import Counter
from typing import NamedTuple

from tenure._errors import InvalidValue
from tenure.vectors import _unsupported
from tenure.vectors._text_checks import SEPARATOR, Row, check_first_rows, excerpt

MAX_DIMENSIONS = 32_768
MAX_WORDS = 2**31 - 1

_SAMPLE_LINES = 32
_HEADER = re.compile(rb"\s*(\d{1,30})[ \t]+(\d{1,30})[ \t\r]*(?:\n|\Z)")
_PANDAS_HEADER = re.compile(rb"[ \t]*0[ \t]+1\s+\S")  # column numbers, not "0 words of 1 dimension"
_NUMBER = re.compile(rb"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)", re.I)
_DECIMAL = re.compile(rb"\[?[-+]?\d+[.,]\d")  # also matches malformed numbers, such as "[0,5"
_LONE_CR = re.compile(rb"[^\n]*?\d[ \t]*\r+[^\r\n]")
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x1f]")


class Format(NamedTuple):
    binary: bool
    dimensions: int
    words: int | None  # according to the header, if there is one
    start: int  # the byte offset of the first row
    newlines: bool = False  # whether a newline follows each row of a binary file

    def min_file_size(self) -> int:
        """Return the size of the smallest file that could hold the rows that the header claims."""
        row = 1 + 4 * self.dimensions if self.binary else 2 * self.dimensions
        return self.start + (self.words or 0) * row


def detect(head: bytes, path: str, *, is_whole_file: bool) -> Format:
    if kind := _unsupported.by_signature(head):
        raise InvalidValue(f"{path} is {kind}")
    # The file is never decoded as a whole: rows can be binary, and the C parser takes byte offsets.
    start = len(head) - len(head.removeprefix(codecs.BOM_UTF8))
    header = _HEADER.match(head, start)
    if header and _PANDAS_HEADER.match(head, start):
        header = None
    if not header and _LONE_CR.match(head, start):
        raise InvalidValue(f"the lines of {path} end with CR alone: convert them to LF")
    lines = _sample_lines(head[header.end() if header else start :], is_whole_file=is_whole_file)
    counts = list(map(_count_trailing_numbers, lines))
    if not header and counts[:1] == [0] and (kind := _unsupported.by_first_line(head[start:])):
        raise InvalidValue(f"{path} is {kind}")
    if _has_no_control_bytes(lines) and (problem := _unsupported.by_rows(lines)):
        raise InvalidValue(f"{path} {problem}")
    if not header:
        found = Format(False, _most_common_count(counts, path), None, start)
        _check_table(lines, counts, found.dimensions, path)
    elif int(header[2]) != 1 and len(counts) > int(header[1]) and set(counts) == {1}:
        found = Format(False, 1, None, start)  # not a header: a numeric word with one dimension
    else:
        found = Format(not _is_text(lines, counts), int(header[2]), int(header[1]), header.end())
        if not found.binary and min(counts, default=0) > found.dimensions:
            raise InvalidValue(
                f"the header of {path} gives {found.dimensions:,} dimensions, "
                f"but its rows have {min(counts):,}"
            )
    if not 1 <= found.dimensions <= MAX_DIMENSIONS:
        raise InvalidValue(
            f"{path} has {found.dimensions:,} dimensions: it needs 1 to {MAX_DIMENSIONS:,}"
        )
    if found.binary:
        end = head.find(b" ", found.start) + 1 + 4 * found.dimensions
        return found._replace(newlines=head.startswith((b"\n", b"\r\n"), end))
    return found


def _sample_lines(rows: bytes, *, is_whole_file: bool) -> list[bytes]:
    """Return the first few lines that are complete and not blank."""
    lines = rows.lstrip(b"\r\n").split(b"\n", _SAMPLE_LINES)
    keep_last = len(lines) == 1 or (is_whole_file and len(lines) <= _SAMPLE_LINES)
    complete = lines if keep_last else lines[:-1]
    return [line.rstrip(b" \t\r") for line in complete if line.strip(b" \t\r")]


def _count_trailing_numbers(line: bytes) -> int:
    """Count the numbers that end a line. Everything before its first tab belongs to the word."""
    fields = SEPARATOR.split(line[max(line.find(b"\t"), 0) :])[:0:-1]
    return next((n for n, field in enumerate(fields) if not _NUMBER.fullmatch(field)), len(fields))


def _check_table(lines: list[bytes], counts: list[int], dimensions: int, path: str) -> None:
    """Check the first rows of a file with no header. The parser finds later rows that are short."""
    if counts[0] < dimensions and not _DECIMAL.search(lines[0]):
        raise InvalidValue(
            f"{path} starts with {excerpt(lines[0])}, which is not a word and {dimensions:,} "
            "numbers. If that is a title, or a header of column names, remove it"
        )
    complete = (line for line, count in zip(lines, counts, strict=True) if count >= dimensions)
    rows = [
        Row(b" ".join(each[:-dimensions]), each[-dimensions:])
        for each in map(SEPARATOR.split, complete)
    ]
    if problem := check_first_rows(rows):
        raise InvalidValue(
            f"{path} {problem}.\nIf its rows are right as they are, add a first line that gives "
            "the number of words and of dimensions."
        )


def _most_common_count(counts: list[int], path: str) -> int:
    """Take the majority: a few words may end in a number, and a few rows may be short."""
    if not any(counts):
        raise InvalidValue(
            f"{path} has no word vectors. A text file needs rows of a word and numbers. A binary "
            "file needs a first line with the number of words and of dimensions"
        )
    return max((seen, count) for count, seen in Counter(counts).items() if count)[1]


def _is_text(lines: list[bytes], counts: list[int]) -> bool:
    """Any bytes parse as floats, so malformed text must not be mistaken for a binary file."""
    if 2 * sum(map(bool, counts)) > len(counts):
        return True
    fields = SEPARATOR.split(lines[0])[1:] if _has_no_control_bytes(lines) else []
    return bool(fields and (_DECIMAL.match(fields[0]) or any(map(_NUMBER.fullmatch, fields))))


def _has_no_control_bytes(lines: list[bytes]) -> bool:
    return bool(lines) and not any(map(_CONTROL.search, lines))
