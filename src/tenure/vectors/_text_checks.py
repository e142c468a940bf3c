"""Text that would parse, and give the wrong vectors.

A line is split from the right, and whatever is left is its word. So any table whose rows end with a
number parses. These checks refuse the ones in which that is not what the writer meant.
"""

import re
from typing import NamedTuple

from tenure.vectors._unsupported import TO_CSV

GAPS = re.compile(rb"[ \t]+")

_WHOLE = re.compile(rb"\d{1,30}(?:\.0)?")
_FRACTION_AT_THE_END = re.compile(rb"(?<![\w.-])[-+]?\d+\.\d+(?:e[-+]?\d+)?\Z", re.I)
_NUMBER_IN_A_WORD = re.compile(
    rb"(?<![\w.-])(?:[-+]?\d+(?:\.\d*)?(?:[de][-+]?\d+)?(?![\w.])|[-+]?(?:nan|inf)\Z)", re.I
)
_NO_NAME_HAS = re.compile(rb"[-+]|0(?!\d)|.*[a-z]", re.I)  # a sign, a lone zero, or an exponent
_PLACES = re.compile(rb"\.(\d*)")
_UNMISTAKABLE_PLACES = 3
_UNMISTAKABLE_COLUMNS = 8
_QUOTED = re.compile(rb'"[^ ]+ .*[^ ]"')  # as a writer of CSV does for a word with a space
_PUNCTUATION = {b",", b":", b";", b"|", b"=", b'"'}


class Row(NamedTuple):
    word: bytes
    numbers: list[bytes]


def table_fault(rows: list[Row]) -> str | None:
    """What is wrong with the first rows of a file that has no header to vouch for them."""
    words = [row.word for row in rows]
    if _is_header(rows[0], rows[1:]):
        return f"starts with a header, such as column numbers: remove it. In pandas, call {TO_CSV}"
    ends = [found[0] for word in words if (found := _FRACTION_AT_THE_END.search(word))]
    if 2 * len(ends) > len(words) and any(map(_NO_NAME_HAS.match, ends)):
        return (
            f"has numbers where its words should be, such as {shown(ends[0])}: start each line "
            "with a word and a space"
        )
    if len(words) < 2:
        return None
    if not any(words):
        return "has numbers and no words: start each line with its word"
    firsts = [fields[0] for word in words if len(fields := word.split(b" ")) > 1]
    if len(firsts) == len(words) and _counts_up(firsts):
        return "has row numbers before its words: remove them, as index=False does in pandas"
    marks = {word[-1:] for word in words}
    if len(marks) == 1 and marks < _PUNCTUATION:
        return f"has {shown(*marks)} after every word: write its words bare"
    return None


def word_fault(word: bytes, rest: bytes) -> str | None:
    """What is wrong with a word that has a space or a tab, given the rest of its line.

    A tab that is the line's first says where the word ends, and leaves no doubt.
    """
    if not is_doubtful(word) or (b"\t" not in word and rest.lstrip(b" ").startswith(b"\t")):
        return None
    in_the_row = sorted(map(_places, rest.split()))
    places = min(in_the_row[len(in_the_row) // 2], _UNMISTAKABLE_PLACES)
    # A number that is written unlike the row's is part of a name, as in "route 66".
    if any(_NO_NAME_HAS.match(each) or _places(each) >= places for each in _numbers_in(word)):
        return f"has more than a word and {len(in_the_row):,} numbers"
    return "has its word in quotes" if _QUOTED.fullmatch(word) else None


def is_doubtful(word: bytes) -> bool:
    """Whether some line could make `word_fault` refuse it."""
    return bool(_numbers_in(word) or _QUOTED.fullmatch(word))


def _numbers_in(word: bytes) -> list[bytes]:
    """Those after its first space or tab."""
    gap = GAPS.search(word)
    return _NUMBER_IN_A_WORD.findall(word, gap.end()) if gap else []


def shown(text: bytes) -> str:
    return repr(text[:60].decode(errors="replace") + "..." * (len(text) > 60))


def _places(number: bytes) -> int:
    return len(found[1]) if (found := _PLACES.search(number)) else 0


def _whole_numbers(fields: list[bytes]) -> list[int]:
    """Empty, unless all are."""
    is_whole = all(map(_WHOLE.fullmatch, fields))
    return [int(field.removesuffix(b".0")) for field in fields] if is_whole else []


def _counts_up(fields: list[bytes]) -> bool:
    numbers = _whole_numbers(fields)
    return bool(numbers) and numbers == list(range(numbers[0], numbers[0] + len(numbers)))


def _is_header(first: Row, others: list[Row]) -> bool:
    """Rising whole numbers, which have no word or are unlike the rows below them."""
    numbers = _whole_numbers(first.numbers)
    is_shape = numbers[1:] == [2]  # as in "# 1000 2", which only a file of two dimensions parses
    if not (numbers and others and (is_shape or numbers == sorted(set(numbers)))):
        return False
    if not first.word.strip(b' \t"'):
        return True
    if len(numbers) >= _UNMISTAKABLE_COLUMNS and _counts_up(first.numbers):
        return not _counts_up(others[0].numbers)
    below = (number.lstrip(b"-+") for row in others for number in row.numbers)
    only_here = all(map(bytes.isdigit, first.numbers)) and not any(map(bytes.isdigit, below))
    return len(numbers) > 1 and only_here
