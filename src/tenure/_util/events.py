"""Events that Python code reports to traces. The core itself sees only allocations."""

import os
import threading
from collections import Counter
from collections.abc import Hashable
from typing import Any

from tenure._util.frames import calling_line

_MAX_KEYS = 1000


class EventCounter:
    """Counts events, and their bytes, by a key of source lines and places.

    Once it has `_MAX_KEYS` keys, it counts a new kind of event under the key `without_lines`.
    """

    _lock = threading.RLock()

    def __init__(self) -> None:
        self.counts: Counter[Any] = Counter()
        self.sizes: Counter[Any] = Counter()

    def add(self, key: Hashable, without_lines: Hashable, size: int) -> None:
        with self._lock:
            key = key if key in self.counts or len(self.counts) < _MAX_KEYS else without_lines
            self.counts[key] += 1
            self.sizes[key] += size


os.register_at_fork(after_in_child=lambda: setattr(EventCounter, "_lock", threading.RLock()))


class Listener:
    """The events that one trace has seen."""

    def __init__(self) -> None:
        self.escapes, self.transfers = EventCounter(), EventCounter()


listeners: list[Listener] = []


def record_escape(made: str, exported: str, size: int) -> None:
    for listener in listeners.copy():
        listener.escapes.add((made, exported), ("", ""), size)


def record_transfer(source: str, target: str, size: int) -> None:
    for listener in listeners.copy() if source != target else ():
        listener.transfers.add((calling_line(), source, target), ("", source, target), size)
