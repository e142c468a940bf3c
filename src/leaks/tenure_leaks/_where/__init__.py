"""Says where a test leaks, and which tests leak at the same place."""

from __future__ import annotations

import collections
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import _pytest
import pluggy

from .._engine import (
    A_TYPE,
    MEMORY,
    NOTHING,
    Clues,
    Counter,
    Kind,
    Reader,
    can_repeat,
    find_clues,
    trace,
)

_LIBRARIES = tuple(
    f"{Path(file).parent}{os.sep}"
    for file in (_pytest.__file__, pluggy.__file__, Path(__file__).parent)
)

# One faulty type can make hundreds of tests leak. Only the first few are run again for their line.
_LINES_FOR_TYPES = 10

# Unrelated leaks can pass through the same wrapper of malloc.
_ALLOCATOR = re.compile(r"alloc|dup(_|$)|operator new", re.IGNORECASE)

_GAINS = {Kind.ITEMS: "Gains items", Kind.REFERENCES: "Gains references"}


class Place(NamedTuple):
    key: str  # tests with the same key are one finding, unless it is empty
    lines: tuple[str, ...]


class Locator:
    def __init__(self) -> None:
        self._folder = f"{Path.cwd()}{os.sep}"
        self._tests: collections.Counter[str] = collections.Counter()  # by key

    def locate(
        self,
        run: Callable[[], None],
        growth: Mapping[Counter, float],
        find_reader: Callable[[Counter], Reader | None],
    ) -> Place:
        """Find where `run` leaks, given how much each leaking counter grows in one run."""
        # Leaked objects hold references, which are then no leak of their own.
        causes = {each: rate for each, rate in growth.items() if each.kind is not Kind.REFERENCES}
        causes = causes or dict(growth)
        lines = [f"{_GAINS[each.kind]}: {each.subject}" for each in causes if each.kind in _GAINS]
        key = _key_for_types(causes)
        self._tests[key] += 1
        if not key or self._tests[key] <= _LINES_FOR_TYPES:
            is_memory = any(each.kind in MEMORY for each in causes)
            traced = trace(run, 1, _LIBRARIES) if is_memory and can_repeat(causes) else NOTHING
            clues = find_clues(run, causes, traced, _LIBRARIES, find_reader)
            key = key or _key(causes, clues)
            lines += clues.describe()
        return Place(self._shorten(key), tuple(map(self._shorten, lines)))

    def _shorten(self, text: str) -> str:
        return text.replace(f" {self._folder}", " ")


def _key_for_types(causes: Iterable[Counter]) -> str:
    """Group by module, since the types of one extension usually share the fault."""
    names = [each.subject[len(A_TYPE) :] for each in causes if each.subject.startswith(A_TYPE)]
    modules = collections.Counter(sorted(name.rpartition(".")[0] for name in names if "." in name))
    return f"references to types in {modules.most_common(1)[0][0]}" if modules else ""


def _key(causes: Iterable[Counter], clues: Clues) -> str:
    """Name the place as exactly as the clues allow, but by nothing that differs between tests."""
    if frames := [each for each in clues.frames if not _ALLOCATOR.search(each.function)]:
        caller = "" if frames[0].function else next((f.function for f in frames if f.function), "")
        return f"memory allocated by {frames[0]}" + (caller and f", under {caller}")
    if containers := [each for each in causes if each.kind is Kind.ITEMS]:
        return str(containers[0])
    if not clues.lines:
        return ""
    if not clues.grown:
        return f"memory allocated at {clues.lines[0]}"
    what = "references" if clues.grown.kind is Kind.REFERENCES else clues.grown
    return f"{what} gained at {clues.lines[0]}"
