"""Parses and formats sizes in bytes."""

MAX_SIZE = 2**63 - 1
EXAMPLES = 'a whole number of bytes, or text such as "512MiB" or "2 GB"'

_PREFIXES = "KMGTPE"
_UNITS: dict[str, int] = {"": 1, "B": 1} | {
    f"{prefix}{suffix}": base**power
    for power, prefix in enumerate(_PREFIXES, start=1)
    for suffix, base in (("B", 1000), ("IB", 1024))
}
_MAX_DIGITS = 30


def parse_size(size: int | str) -> int:
    """Raise ValueError unless `size` is a number of bytes, or text that gives one."""
    count = _parse_text(size) if isinstance(size, str) else size
    if not 0 <= count <= MAX_SIZE:
        raise ValueError(f"a size must be at least 0 and under 8 EiB, not {size!r}")
    return count


def _parse_text(text: str) -> int:
    """`tenure run` calls this before it starts the program, and `re` is slow to import."""
    given = text.strip().upper()
    number = given.rstrip(f"{_PREFIXES}IB")
    unit = _UNITS.get(given[len(number) :])
    whole, point, fraction = (number[:-1] if number[-1:].isspace() else number).partition(".")
    parts = [whole, fraction] if point else [whole]
    are_digits = all(part.isdecimal() and len(part) <= _MAX_DIGITS for part in parts)
    if not unit or not are_digits or (point and unit == 1):
        raise ValueError(f"cannot read {text!r} as a size: give {EXAMPLES}")
    scale: int = 10 ** len(fraction)
    return int(whole + fraction) * unit // scale


def format_size(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, len(_PREFIXES))
    if power == 0:
        return f"{count} B"
    return f"{round(count / 1024**power, 2):g} {_PREFIXES[power - 1]}iB"
