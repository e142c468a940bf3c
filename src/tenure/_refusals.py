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
from tenure._backends.gpu import CudaPlace, Gpu
from tenure._errors import NoFileSpace, OutOfMemory
from tenure._places import CPU
from tenure._sizes import format_size

SPILL_OPTION = 'spill="/some/folder"'

_NOTE = "Tenure: "
_MOST_CAUSES = 16


class Owner(Protocol):
    """A budget or a workspace."""

    _folder: str | None
    _place: CudaPlace | None
    """Where its own pool is, if that is not on the host."""

    def _describe(self) -> str: ...


owners: WeakValueDictionary[int, Owner] = WeakValueDictionary()
"""By the id of each one's account or pool."""


class Cause(enum.IntEnum):
    OVER_BUDGET = 0
    WORKSPACE_FULL = 1
    SOURCE_REFUSED = 2
    ON_PURPOSE = 3


class Refusal(NamedTuple):
    """As `_core.last_refusal` gives it."""

    size: int
    cause: int
    culprit: int
    code: int
    live: int
    holders: list[tuple[int, str]]
    number: int = 0
    line: str = ""


_worded: collections.deque[tuple[int, str]] = collections.deque(maxlen=256)
"""The latest refusals of CUDA's memory, by number. A library can drop such an error and raise a
bare MemoryError, which tells nothing of the place."""


def source_refused() -> bool:
    """Whether it was the system or the driver that refused this thread's last failed allocation."""
    return Refusal(*_core.last_refusal(False)).cause == Cause.SOURCE_REFUSED


def last_refusal(place: CudaPlace | None = None) -> OutOfMemory:
    """This thread's last failed allocation, as the error to raise."""
    refusal = Refusal(*_core.last_refusal(False))
    error = refusal_error(refusal, place)
    if place:
        _worded.append((refusal.number, str(error)))
    return error


def refusal_error(refusal: Refusal, place: CudaPlace | None = None) -> OutOfMemory:
    if not place and (text := dict(_worded.copy()).get(refusal.number)):
        return OutOfMemory(text)
    size, live = format_size(refusal.size), format_size(refusal.live)
    owner = owners.get(refusal.culprit)
    name = owner._describe() if owner else "a block"
    rows, advice = _holders(refusal), ""
    if refusal.cause == Cause.OVER_BUDGET:
        cause = f"{name} has {live} live"
        on_the_host = getattr(owner, "_spill_option", SPILL_OPTION)
        spill = 'spill="pinned"' if isinstance(place, Gpu) else None if place else on_the_host
        advice = f"\nRaise the limit, or {f'pass {spill}' if spill else 'free arrays sooner'}."
    elif refusal.cause == Cause.WORKSPACE_FULL:
        cause = f"{name} has {live} live, and no gap that large"
        advice = '\nGive it a larger size, or pass overflow="grow".'
    elif refusal.cause == Cause.ON_PURPOSE:
        cause, rows = "sweep_failures chose it to fail", []
    elif refusal.code == _core.NO_METADATA:
        cause = "the system has no memory left even to keep track of it"
    elif refusal.code == _core.TOO_MANY_MAPPINGS:
        cause = "the process has as many memory mappings as vm.max_map_count allows"
        advice = "\nRaise that limit with sysctl, or join many arrays into fewer."
    elif owner and owner._folder and refusal.code == errno.ENOMEM:
        cause = f"the system refused to map a file for {name} ({os.strerror(refusal.code)})"
        advice = "\nA file takes address space, as memory does: check `ulimit -v`."
    elif owner and owner._folder:
        code = refusal.code if refusal.code > 0 else errno.ENOSPC  # too large even to ask for
        text = f"cannot reserve {size} for {name}: {os.strerror(code)}"
        return NoFileSpace(code, text, owner._folder)
    elif place := (owner and owner._place) or place:
        cause, shares = place.explain_refusal(refusal.code)
        rows = [*shares[:1], *((size, f"  {line}") for size, line in rows), *shares[1:]]
    else:
        cached = _core.host.stats()[2]
        gaps = f", with {format_size(cached)} unused between its arrays" if cached else ""
        refused = f"the system refused ({os.strerror(refusal.code)})"
        blame = refused if refusal.code > 0 else "that is too large"
        cause = f"{blame}, and Tenure has {live} live there{gaps}"
    where = place.name if place else CPU
    return OutOfMemory(f"cannot allocate {size} on {where}: {cause}.{_table(rows)}{advice}")


def _holders(refusal: Refusal) -> list[tuple[int, str]]:
    rest = refusal.live - sum(size for size, _ in refusal.holders)
    others = [(rest, "other lines, and small arrays")] if refusal.holders and rest else []
    return refusal.holders + others


def _table(rows: list[tuple[int, str]]) -> str:
    cells = [(format_size(max(size, 0)), text) for size, text in rows]
    width = max((len(size) for size, _ in cells), default=0)
    return "".join(f"\n  {size:>{width}}  {text}" for size, text in cells)


def refusal_behind(error: BaseException, *, since: int) -> Refusal | None:
    """The refusal, after the first `since`, that `error` reports."""
    if not isinstance(error, MemoryError) or isinstance(error, OutOfMemory):
        return None
    for of_any_thread in False, True:  # an error can come from a worker, through a future
        refusal = Refusal(*_core.last_refusal(of_any_thread))
        if refusal.number > since and _reports(error, refusal, own=not of_any_thread):
            return refusal
    return None


def _reports(error: MemoryError, refusal: Refusal, *, own: bool) -> bool:
    shape, dtype = getattr(error, "shape", None), getattr(error, "dtype", None)
    if shape is not None and dtype is not None:
        return bool(max(math.prod(shape) * dtype.itemsize, 1) == refusal.size)
    if own and error.args:
        return True
    # A bare MemoryError may be Python's own, about memory that Tenure never saw.
    frames = traceback.walk_tb(error.__traceback__)
    return any(f"{frame.f_code.co_filename}:{line}" == refusal.line for frame, line in frames)


def annotate(error: BaseException, *, since: int) -> OutOfMemory | None:
    """Add the cause, as a note, to NumPy's own report of a refusal, and return that cause. Another
    library may have raised an error of its own from NumPy's."""
    each: BaseException | None = error
    for _ in range(_MOST_CAUSES):
        if each is None:
            break
        if refusal := refusal_behind(each, since=since):
            cause = refusal_error(refusal)
            if not any(note.startswith(_NOTE) for note in getattr(each, "__notes__", ())):
                each.add_note(f"{_NOTE}{cause}")
            return cause if each is error else None
        each = each.__cause__
    return None


def explain(error: BaseException, *, since: int) -> OSError | None:
    """As `annotate`. For a full disk, which NumPy cannot tell from memory, return the error to
    raise instead."""
    cause = annotate(error, since=since)
    if not isinstance(cause, NoFileSpace):
        return None
    cause.__cause__ = error
    return cause
