"""What traces hear of from Python: the core sees only allocations."""

from collections import Counter
from collections.abc import Hashable
from typing import Any

from tenure._util.frames import calling_line

_MAX_KINDS = 1000


class Tally:
    """Counts and bytes by a key of lines and places. Past its limit, new keys lose their lines."""

    def __init__(self) -> None:
        self.counts: Counter[Any] = Counter()
        self.sizes: Counter[Any] = Counter()

    def add(self, key: Hashable, without_lines: Hashable, size: int) -> None:
        key = key if key in self.counts or len(self.counts) < _MAX_KINDS else without_lines
        self.counts[key] += 1
        self.sizes[key] += size


class Listener:
    def __init__(self) -> None:
        self.escapes, self.transfers = Tally(), Tally()


listeners: list[Listener] = []


def record_escape(made: str, exported: str, size: int) -> None:
    for listener in listeners:
        listener.escapes.add((made, exported), ("", ""), size)


def record_transfer(source: str, target: str, size: int) -> None:
    for listener in listeners if source != target else ():
        listener.transfers.add((calling_line(), source, target), ("", source, target), size)
