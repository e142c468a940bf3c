"""Rejects text that would parse without an error, but into the wrong vectors.

A line is split from the right, and whatever remains is its word. Any table whose rows end in a
number therefore parses. These checks find the tables whose writer meant something else.
"""

import re
from typing import NamedTuple

from tenure.vectors._unsupported import TO_CSV

SEPARATOR = re.compile(rb"[ \t]+")

_INTEGER = re.compile(rb"\d{1,30}(?:\.0)?")
_TRAILING_FRACTION = re.compile(rb"(?<![\w.-])[-+]?\d+\.\d+(?:e[-+]?\d+)?\Z", re.I)
_NUMBER_IN_A_WORD = re.compile(
    rb"(?<![\w.-])(?:[-+]?\d+(?:\.\d*)?(?:[de][-+]?\d+)?(?![\w.])|[-+]?(?:nan|inf)\Z)", re.I
)
_UNLIKE_A_NAME = re.compile(rb"[-+]|0(?!\d)|.*[a-z]", re.I)  # a sign, a lone zero, or an exponent
_DECIMALS = re.compile(rb"\.(\d*)")
_CONCLUSIVE_DECIMALS = 3
_CONCLUSIVE_COLUMNS = 8
_QUOTED = re.compile(rb'"[^ ]+ .*[^ ]"')  # how a CSV writer saves a word with a space
_PUNCTUATION = {b",", b":", b";", b"|", b"=", b'"'}


class Row(NamedTuple):
    word: bytes
    numbers: list[bytes]


def check_first_rows(rows: list[Row]) -> str | None:
    """Describe what is wrong with the first rows of a file that has no header, if anything."""
    words = [row.word for row in rows]
    if _is_header(rows[0], rows[1:]):
        return f"starts with a header, such as column numbers: remove it. In pandas, call {TO_CSV}"
    ends = [found[0] for word in words if (found := _TRAILING_FRACTION.search(word))]
    if 2 * len(ends) > len(words) and any(map(_UNLIKE_A_NAME.match, ends)):
        return (
            f"has numbers where its words should be, such as {excerpt(ends[0])}: start each line "
            "with a word and a space"
        )
    if len(words) < 2:
        return None
    if not any(words):
        return "has numbers and no words: start each line with its word"
    firsts = [fields[0] for word in words if len(fields := word.split(b" ")) > 1]
    if len(firsts) == len(words) and _is_consecutive(firsts):
        return "has row numbers before its words: remove them, as index=False does in pandas"
    marks = {word[-1:] for word in words}
    if len(marks) == 1 and marks < _PUNCTUATION:
        return f"has {excerpt(*marks)} after every word: remove it"
    return None


def check_word(word: bytes, rest: bytes) -> str | None:
    """Describe what is wrong with a word that contains a space or a tab, if anything.

    `rest` is the remainder of its line. If the line's first tab follows the word, that settles
    where the word ends.
    """
    if not is_ambiguous(word) or (b"\t" not in word and rest.lstrip(b" ").startswith(b"\t")):
        return None
    row_decimals = sorted(map(_count_decimals, rest.split()))
    decimals = min(row_decimals[len(row_decimals) // 2], _CONCLUSIVE_DECIMALS)
    # A number with fewer decimals than the rest of the row is part of the word, as in "route 66".
    if any(
        _UNLIKE_A_NAME.match(each) or _count_decimals(each) >= decimals
        for each in _numbers_in(word)
    ):
        return f"has more than a word and {len(row_decimals):,} numbers"
    return "has its word in quotes" if _QUOTED.fullmatch(word) else None


def is_ambiguous(word: bytes) -> bool:
    """Whether `check_word` could reject this word, depending on the rest of its line."""
    return bool(_numbers_in(word) or _QUOTED.fullmatch(word))


def _numbers_in(word: bytes) -> list[bytes]:
    """Return the numbers that follow the word's first space or tab."""
    separator = SEPARATOR.search(word)
    return _NUMBER_IN_A_WORD.findall(word, separator.end()) if separator else []


def excerpt(text: bytes) -> str:
    return repr(text[:60].decode(errors="replace") + "..." * (len(text) > 60))


def _count_decimals(number: bytes) -> int:
    return len(found[1]) if (found := _DECIMALS.search(number)) else 0


def _as_integers(fields: list[bytes]) -> list[int]:
    """Return the fields as integers, or an empty list if any of them is not one."""
    all_integers = all(map(_INTEGER.fullmatch, fields))
    return [int(field.removesuffix(b".0")) for field in fields] if all_integers else []


def _is_consecutive(fields: list[bytes]) -> bool:
    numbers = _as_integers(fields)
    return bool(numbers) and numbers == list(range(numbers[0], numbers[0] + len(numbers)))


def _is_header(first: Row, others: list[Row]) -> bool:
    """Whether `first` has increasing integers, and either no word or a format unlike `others`."""
    numbers = _as_integers(first.numbers)
    is_shape = numbers[1:] == [2]  # "# 1000 2" parses as a row if there are two dimensions
    if not (numbers and others and (is_shape or numbers == sorted(set(numbers)))):
        return False
    if not first.word.strip(b' \t"'):
        return True
    if len(numbers) >= _CONCLUSIVE_COLUMNS and _is_consecutive(first.numbers):
        return not _is_consecutive(others[0].numbers)
    below = (number.lstrip(b"-+") for row in others for number in row.numbers)
    only_here = all(map(bytes.isdigit, first.numbers)) and not any(map(bytes.isdigit, below))
    return len(numbers) > 1 and only_here
