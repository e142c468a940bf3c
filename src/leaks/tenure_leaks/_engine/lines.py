"""Follows the leaking code line by line, as a debugger does."""

from __future__ import annotations

import collections
import gc
import sys
from collections.abc import Callable, Collection
from types import FrameType
from typing import Any

from .allocation_sites import is_users

_MAX_READINGS = 10_000
_MAX_LINES = 3
_MAX_COLLECTIONS = 20


def rising_lines(
    run: Callable[[], object], read: Callable[[], int], libraries: tuple[str, ...]
) -> list[str]:
    """Call `run` once, and return the lines that leave `read()` higher than they found it.

    Only the outermost of the user's functions are followed, so that the variables of those they
    call are gone by the next reading. A line that fills a variable of its own can still be listed.
    """
    rises: collections.Counter[tuple[str, int]] = collections.Counter()
    following = False
    line = last = readings = 0

    def on_call(frame: FrameType, _event: str, _argument: object) -> Any:
        nonlocal following, line, last
        if following or not is_users(frame.f_code.co_filename, libraries):
            return None
        following, line, last = True, 0, read()
        return on_line

    def on_line(frame: FrameType, event: str, _argument: object) -> Any:
        nonlocal following, line, last, readings
        following = event != "return"
        if event != "exception" and readings < _MAX_READINGS:
            now = read()
            if line:
                rises[frame.f_code.co_filename, line] += now - last
            line, last, readings = frame.f_lineno, read(), readings + 1
        return on_line

    _follow(run, on_call)
    return [f"{file}:{number}" for (file, number), _ in (+rises).most_common(_MAX_LINES)]


def call_without_spares(run: Callable[[], object], lines: Collection[str]) -> None:
    """Call `run`, and make those lines allocate the objects that they create.

    Python keeps spare tuples, dicts and floats for reuse, and only a collection frees them.
    """
    files, collections_left = {line.rpartition(":")[0] for line in lines}, _MAX_COLLECTIONS

    def on_event(frame: FrameType, event: str, _argument: object) -> Any:
        nonlocal collections_left
        file = frame.f_code.co_filename
        if event == "line" and f"{file}:{frame.f_lineno}" in lines and collections_left:
            collections_left -= 1
            gc.collect()
        return on_event if file in files and collections_left else None

    _follow(run, on_event)


def _follow(run: Callable[[], object], on_call: Callable[[FrameType, str, Any], Any]) -> None:
    previous = sys.gettrace()
    sys.settrace(on_call)
    try:
        run()
    finally:
        sys.settrace(previous)
