"""Puts a failed allocation into words."""

import enum
import math
import os
from typing import NamedTuple, Protocol
from weakref import WeakValueDictionary

from tenure import _core
from tenure._backends.gpu import Gpu
from tenure._errors import NoFileSpace, OutOfMemory
from tenure._places import CPU
from tenure._sizes import format_size

_NOTE = "Tenure: "


class Owner(Protocol):
    """A budget or a workspace."""

    _folder: str | None

    def _describe(self) -> str: ...


owners: WeakValueDictionary[int, Owner] = WeakValueDictionary()
"""By the id of each one's account or pool."""


class Cause(enum.IntEnum):
    OVER_BUDGET = 0
    WORKSPACE_FULL = 1
    SOURCE_REFUSED = 2


class Refusal(NamedTuple):
    """As `_core.last_refusal` gives it."""

    size: int
    cause: int
    culprit: int
    code: int
    live: int
    holders: list[tuple[int, str]]


def last_refusal(gpu: Gpu | None = None) -> OutOfMemory:
    """This thread's last failed allocation, as the error to raise."""
    return refusal_error(Refusal(*_core.last_refusal()), gpu)


def refusal_error(refusal: Refusal, gpu: Gpu | None) -> OutOfMemory:
    size, live = format_size(refusal.size), format_size(refusal.live)
    owner = owners.get(refusal.culprit)
    name = owner._describe() if owner else "a block"
    if refusal.cause == Cause.OVER_BUDGET:
        cause = f"{name} has {live} live"
        advice = "or free arrays sooner with tn.scope()" if gpu else 'or pass spill="/some/folder"'
        advice = f"\nRaise the limit, {advice}."
    elif refusal.cause == Cause.WORKSPACE_FULL:
        cause = f"{name} has {live} live, and no gap that large"
        advice = '\nGive it a larger size, or pass overflow="grow".'
    elif owner and owner._folder and refusal.code > 0:
        text = f"cannot reserve {size} for {name}: {os.strerror(refusal.code)}"
        return NoFileSpace(refusal.code, text, owner._folder)
    else:
        cached = (gpu.root if gpu else _core.host).stats()[2]
        gaps = f", with {format_size(cached)} unused between its arrays" if cached else ""
        cause = f"{_blame_source(refusal.code, gpu)}, and Tenure has {live} live there{gaps}"
        advice = ""
    place = gpu.place if gpu else CPU
    return OutOfMemory(f"cannot allocate {size} on {place}: {cause}.{_table(refusal)}{advice}")


def _blame_source(code: int, gpu: Gpu | None) -> str:
    if code == _core.NO_METADATA:
        return "the system has no memory left even to keep track of it"
    if gpu:
        return gpu.explain_refusal(max(code, 0))
    return f"the system refused ({os.strerror(code)})" if code > 0 else "that is too large"


def _table(refusal: Refusal) -> str:
    rows = [(format_size(size), line) for size, line in refusal.holders]
    if rows and (rest := refusal.live - sum(size for size, _ in refusal.holders)):
        rows.append((format_size(rest), "other lines, and small arrays"))
    width = max((len(size) for size, _ in rows), default=0)
    return "".join(f"\n  {size:>{width}}  {line}" for size, line in rows)


def is_refusal(error: MemoryError, *, since: int) -> bool:
    """Whether `error` reports a refusal after the first `since`, and is not yet explained."""
    notes = getattr(error, "__notes__", ())
    explained = isinstance(error, OutOfMemory) or any(note.startswith(_NOTE) for note in notes)
    if explained or _core.refusal_count() == since:
        return False
    shape, dtype = getattr(error, "shape", None), getattr(error, "dtype", None)
    if shape is None or dtype is None:
        return True
    size: int = math.prod(shape) * dtype.itemsize
    return max(size, 1) == _core.last_refusal()[0]


def annotate(error: BaseException | None, *, since: int) -> bool:
    """If `error` is NumPy's own report of a refusal, add the cause as a note, and return True."""
    # A bare MemoryError is Python's own, about memory that Tenure never saw.
    if not (isinstance(error, MemoryError) and error.args and is_refusal(error, since=since)):
        return False
    error.add_note(f"{_NOTE}{last_refusal()}")
    return True


def explain(error: BaseException | None, *, since: int) -> None:
    """As `annotate`, but for a full disk, which NumPy cannot tell from memory, raise OSError."""
    if annotate(error, since=since) and isinstance(last_refusal(), NoFileSpace):
        raise last_refusal() from error
