"""Parses and formats sizes in bytes."""

import re

MAX_SIZE = 2**63 - 1
EXAMPLES = 'a whole number of bytes, or text such as "512MiB" or "2 GB"'

_PREFIXES = "KMGTPE"
_SIZE = rf"(\d{{1,30}})(?:\.(\d{{1,30}}))?\s?(?:([{_PREFIXES}])(i?)B|B)?"


def parse_size(size: int | str) -> int:
    """Raise ValueError unless `size` is a number of bytes, or text that gives one."""
    count = _parse_text(size) if isinstance(size, str) else size
    if not 0 <= count <= MAX_SIZE:
        raise ValueError(f"a size must be at least 0 and under 8 EiB, not {size!r}")
    return count


def _parse_text(text: str) -> int:
    match = re.fullmatch(_SIZE, text.strip(), re.IGNORECASE)
    if not match or (match[2] and not match[3]):
        raise ValueError(f"cannot read {text!r} as a size: give {EXAMPLES}")
    whole, fraction, prefix, binary = match.groups("")
    unit: int = (1024 if binary else 1000) ** (_PREFIXES.index(prefix.upper()) + 1 if prefix else 0)
    scale: int = 10 ** len(fraction)
    return int(whole + fraction) * unit // scale


def format_size(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, len(_PREFIXES))
    if power == 0:
        return f"{count} B"
    return f"{round(count / 1024**power, 2):g} {_PREFIXES[power - 1]}iB"
