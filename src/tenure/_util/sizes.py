"""Parses and formats sizes in bytes."""

import operator
import re
from fractions import Fraction
from typing import SupportsIndex

from tenure._errors import InvalidType, InvalidValue

Size = SupportsIndex | str

MAX_SIZE = 2**63 - 1

_PREFIXES = "KMGTPE"
_SIZE = re.compile(rf"(\d{{1,30}}(?:\.\d{{1,30}})?)\s?(?:([{_PREFIXES}])(i?)B|B)?", re.IGNORECASE)
_EXAMPLES = 'a whole number of bytes, or text such as "512MiB" or "2 GB"'


def parse_size(size: Size) -> int:
    if isinstance(size, str):
        count = _parse_text(size)
    elif hasattr(size, "__index__") and not isinstance(size, bool):
        count = operator.index(size)
    else:
        raise InvalidType(f"a size is {_EXAMPLES}, not {size!r}")
    if not 0 <= count <= MAX_SIZE:
        raise InvalidValue(f"a size must be at least 0 and under 8 EiB, not {size!r}")
    return count


def _parse_text(text: str) -> int:
    match = _SIZE.fullmatch(text.strip())
    if not match or ("." in match[1] and not match[2]):
        raise InvalidValue(f"cannot read {text!r} as a size: give {_EXAMPLES}")
    number, prefix, binary = match.groups()
    power = _PREFIXES.index(prefix.upper()) + 1 if prefix else 0
    return int(Fraction(number) * (1024 if binary else 1000) ** power)


def format_size(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, len(_PREFIXES))
    if power == 0:
        return f"{count} B"
    return f"{round(count / 1024**power, 2):g} {_PREFIXES[power - 1]}iB"
