"""Puts a failed allocation into words."""

import collections
import enum
import errno
import math
import os
import traceback
from typing import NamedTuple, Protocol
from weakref import WeakValueDictionary

from tenure import _core
from tenure._backends.cuda import CudaPlace, Gpu
from tenure._contexts.places import CPU
from tenure._errors import NoFileSpace, OutOfMemory
from tenure._util.sizes import format_size

SPILL_OPTION = 'spill="/some/folder"'

_NOTE = "Tenure: "
_MAX_CAUSES = 16


class Owner(Protocol):
    """A budget or a workspace."""

    _folder: str | None
    _place: CudaPlace | None
    """Where its own pool is, if that is not on the host."""

    def _describe(self) -> str: ...


owners_by_id: WeakValueDictionary[int, Owner] = WeakValueDictionary()
"""By the id of each one's account or pool."""


class Cause(enum.IntEnum):
    OVER_BUDGET = 0
    WORKSPACE_FULL = 1
    SOURCE_FAILED = 2
    ON_PURPOSE = 3


class AllocationFailure(NamedTuple):
    """As `_core.last_failure` gives it."""

    size: int
    cause: int
    culprit: int
    code: int
    live: int
    holders: list[tuple[int, str]]
    number: int = 0
    line: str = ""


_worded: collections.deque[tuple[int, str]] = collections.deque(maxlen=256)
"""The latest failures of CUDA's memory, by number. A library can drop such an error and raise a
bare MemoryError, which tells nothing of the place."""


def source_failed() -> bool:
    """Whether it was the system or the driver that refused this thread's last failed allocation."""
    return AllocationFailure(*_core.last_failure(False)).cause == Cause.SOURCE_FAILED


def last_failure(place: CudaPlace | None = None) -> OutOfMemory:
    """This thread's last failed allocation, as the error to raise."""
    failure = AllocationFailure(*_core.last_failure(False))
    error = failure_error(failure, place)
    if place:
        _worded.append((failure.number, str(error)))
    return error


def failure_error(failure: AllocationFailure, place: CudaPlace | None = None) -> OutOfMemory:
    if not place and (text := dict(_worded.copy()).get(failure.number)):
        return OutOfMemory(text)
    size, live = format_size(failure.size), format_size(failure.live)
    owner = owners_by_id.get(failure.culprit)
    name = owner._describe() if owner else "a context"
    rows, advice = _holders(failure), ""
    if failure.cause == Cause.OVER_BUDGET:
        cause = f"{name} has {live} live"
        on_the_host = getattr(owner, "_spill_option", SPILL_OPTION)
        spill = 'spill="pinned"' if isinstance(place, Gpu) else None if place else on_the_host
        advice = f"\nRaise the limit, or {f'pass {spill}' if spill else 'free arrays sooner'}."
    elif failure.cause == Cause.WORKSPACE_FULL:
        cause = f"{name} has {live} live, and no gap that large"
        advice = '\nGive it a larger size, or pass overflow="grow".'
    elif failure.cause == Cause.ON_PURPOSE:
        cause, rows = "sweep_failures chose it to fail", []
    elif failure.code == _core.NO_METADATA:
        cause = "the system has no memory left even to keep track of it"
    elif failure.code == _core.TOO_MANY_MAPPINGS:
        cause = "the process has as many memory mappings as vm.max_map_count allows"
        advice = "\nRaise that limit with sysctl, or join many arrays into fewer."
    elif owner and owner._folder and failure.code == errno.ENOMEM:
        cause = f"the system refused to map a file for {name} ({os.strerror(failure.code)})"
        advice = "\nA file takes address space, as memory does: check `ulimit -v`."
    elif owner and owner._folder:
        code = failure.code if failure.code > 0 else errno.ENOSPC  # too large even to ask for
        text = f"cannot reserve {size} for {name}: {os.strerror(code)}"
        return NoFileSpace(code, text, owner._folder)
    elif place := (owner and owner._place) or place:
        cause, shares = place.explain_failure(failure.code)
        rows = [*shares[:1], *((size, f"  {line}") for size, line in rows), *shares[1:]]
    else:
        cached = _core.host.stats()[2]
        gaps = f", with {format_size(cached)} unused between its arrays" if cached else ""
        refused = f"the system refused ({os.strerror(failure.code)})"
        blame = refused if failure.code > 0 else "that is too large"
        cause = f"{blame}, and Tenure has {live} live there{gaps}"
    where = place.name if place else CPU
    return OutOfMemory(f"cannot allocate {size} on {where}: {cause}.{_table(rows)}{advice}")


def _holders(failure: AllocationFailure) -> list[tuple[int, str]]:
    rest = failure.live - sum(size for size, _ in failure.holders)
    others = [(rest, "other lines, and small arrays")] if failure.holders and rest else []
    return failure.holders + others


def _table(rows: list[tuple[int, str]]) -> str:
    cells = [(format_size(max(size, 0)), text) for size, text in rows]
    width = max((len(size) for size, _ in cells), default=0)
    return "".join(f"\n  {size:>{width}}  {text}" for size, text in cells)


def failure_behind(error: BaseException, *, since: int) -> AllocationFailure | None:
    """The failure, after the first `since`, that `error` reports."""
    if not isinstance(error, MemoryError) or isinstance(error, OutOfMemory):
        return None
    for of_any_thread in False, True:  # an error can come from a worker, through a future
        failure = AllocationFailure(*_core.last_failure(of_any_thread))
        if failure.number > since and _reports(error, failure, own=not of_any_thread):
            return failure
    return None


def _reports(error: MemoryError, failure: AllocationFailure, *, own: bool) -> bool:
    shape, dtype = getattr(error, "shape", None), getattr(error, "dtype", None)
    if shape is not None and dtype is not None:
        return bool(max(math.prod(shape) * dtype.itemsize, 1) == failure.size)
    if own and error.args:
        return True
    # A bare MemoryError may be Python's own, about memory that Tenure never saw.
    frames = traceback.walk_tb(error.__traceback__)
    return any(f"{frame.f_code.co_filename}:{line}" == failure.line for frame, line in frames)


def add_failure_note(error: BaseException, *, since: int) -> OutOfMemory | None:
    """Add the cause, as a note, to NumPy's own report of a failure, and return that cause. Another
    library may have raised an error of its own from NumPy's."""
    each: BaseException | None = error
    for _ in range(_MAX_CAUSES):
        if each is None:
            break
        if failure := failure_behind(each, since=since):
            cause = failure_error(failure)
            if not any(note.startswith(_NOTE) for note in getattr(each, "__notes__", ())):
                each.add_note(f"{_NOTE}{cause}")
            return cause if each is error else None
        each = each.__cause__
    return None


def explain(error: BaseException, *, since: int) -> OSError | None:
    """As `annotate`. For a full disk, which NumPy cannot tell from memory, return the error to
    raise instead."""
    cause = add_failure_note(error, since=since)
    if not isinstance(cause, NoFileSpace):
        return None
    cause.__cause__ = error
    return cause
