"""Gathers what can be found out about a leak, once the counters have shown that there is one."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import NamedTuple

from .allocation_sites import Traced, user_line
from .counters import Counter, Kind, most_common_file
from .lines import call_without_spares, rising_lines
from .native_frames import Frame, NoFrames, leaking_stack
from .object_types import NO_OBJECT, leaked_types

MEMORY = frozenset({Kind.OBJECTS, Kind.MALLOC, Kind.LEDGER, Kind.MAPPED})

_MAX_TYPES = 5
_MAX_FRAMES = 10

Reader = Callable[[], int]


class Clues(NamedTuple):
    types: list[str]
    lines: list[str]  # in Python
    frames: tuple[Frame, ...]  # innermost first
    grown: Counter | None  # the counter that rises across `lines`, unless those allocate the leak
    notes: list[str]

    def describe(self) -> list[str]:
        text = []
        if self.types == [NO_OBJECT]:
            text.append("Leaked: raw memory from Python's allocator, with no object in it")
        elif self.types:
            text.append(f"Leaked objects: {', '.join(self.types[:_MAX_TYPES])}")
        label = f"The count of {self.grown} rises at" if self.grown else "Allocated at"
        text += [f"{label} {line}" for line in self.lines]
        if self.frames:
            text += ["Native frames, innermost first:"]
            text += [f"  {frame}" for frame in self.frames[:_MAX_FRAMES]]
        return text + self.notes


def can_repeat(leaking: Mapping[Counter, float]) -> bool:
    """Whether it is safe to leak this much another ten times."""
    return all(10 * rate < counter.kind.abort_at for counter, rate in leaking.items())


def find_clues(
    run: Callable[[], object],
    leaking: Mapping[Counter, float],
    traced: Traced,
    libraries: tuple[str, ...],
    find_reader: Callable[[Counter], Reader | None],
) -> Clues:
    """Call `run` up to seven times. It must add about `leaking` to those counters each time.

    `traced` is what tracemalloc saw. Lines in the folders `libraries` are never blamed.
    `find_reader` gives a function that reads one counter, if there is one.
    """
    kinds = {each.kind for each in leaking}
    if not can_repeat(leaking):
        return Clues(
            [], traced.lines, (), None, ["It leaks too much to be looked at more closely."]
        )
    types = leaked_types(run, traced.sizes) if traced.sizes else []
    lines, notes = list(traced.lines), []
    frames: tuple[Frame, ...] = ()
    if kinds & MEMORY - {Kind.LEDGER} and sys.platform != "win32":
        try:
            stack = leaking_stack(
                lambda: call_without_spares(run, traced.lines),
                objects=Kind.OBJECTS in kinds,
                mappings=kinds & MEMORY == {Kind.MAPPED},
            )
        except NoFrames as error:
            notes.append(str(error))
        else:
            # For what Python itself allocates, tracemalloc has the last word. To memray, a reused
            # object or a cache's newest entry can look like a leak.
            line = stack and user_line(stack.python, libraries)
            if stack and (line in lines or (stack.native if Kind.MALLOC in kinds else not lines)):
                frames = stack.native
                lines = list(dict.fromkeys(filter(None, [line, *lines])))

    grown = None
    if not lines:
        # Counts of whole things come before bytes, which the variables of any line can raise.
        for counter in sorted(leaking, key=lambda each: each.kind in MEMORY):
            if read := find_reader(counter):
                grown, lines = counter, rising_lines(run, read, libraries)
                break
    if Kind.DESCRIPTORS in kinds and (file := most_common_file()):
        notes.insert(0, f"The most common descriptor is for {file}.")
    return Clues(types, lines, frames, grown, notes)
