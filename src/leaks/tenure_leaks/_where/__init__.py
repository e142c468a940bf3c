"""Says where a leak is, once the counters have shown that there is one."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import _pytest
import pluggy

from .._engine import Counter, Kind, trace

_LIBRARIES = tuple(
    f"{Path(file).parent}{os.sep}"
    for file in (_pytest.__file__, pluggy.__file__, Path(__file__).parent)
)


class Place(NamedTuple):
    key: str  # tests with the same key are one finding, unless it is empty
    lines: tuple[str, ...]


class Locator:
    def locate(self, run: Callable[[], None], growth: Mapping[Counter, float]) -> Place:
        """Find where `run` leaks, given how much each leaking counter grows in one run."""
        lines = [str(each) for each in growth if each.kind in (Kind.REFERENCES, Kind.ITEMS)]
        if any(each.kind in (Kind.OBJECTS, Kind.MALLOC, Kind.LEDGER) for each in growth):
            lines += trace(run, 2, _LIBRARIES).lines
        return Place(", ".join(lines), tuple(lines))
