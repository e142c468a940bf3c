"""Builds the error, with its message, for an allocation failure."""

import collections
import enum
import errno
import os
from typing import NamedTuple, Protocol
from weakref import WeakValueDictionary

from _tenure_run.cells import quote_line
from tenure import _core
from tenure._backends.cuda import CudaPlace, Gpu
from tenure._contexts.places import CPU
from tenure._errors import NoFileSpace, OutOfMemory
from tenure._util.sizes import format_size

SPILL_OPTION = 'spill="/some/folder"'


class Owner(Protocol):
    """A budget or a workspace."""

    _folder: str | None
    _place: CudaPlace | None
    """The place of its own pool, or None for the host."""

    def _describe(self) -> str: ...


owners_by_id: WeakValueDictionary[int, Owner] = WeakValueDictionary()
"""The owner of each account and pool, by the id that the core reports."""


class Cause(enum.IntEnum):
    OVER_BUDGET = 0
    WORKSPACE_FULL = 1
    SOURCE_FAILED = 2
    INJECTED = 3


class AllocationFailure(NamedTuple):
    """The fields that `_core.last_failure` returns."""

    size: int
    cause: int
    owner_id: int
    code: int
    live: int
    holders: list[tuple[int, str]]
    number: int = 0
    line: str = ""


_cuda_messages: collections.deque[tuple[int, str]] = collections.deque(maxlen=256)
"""The messages of recent failures on CUDA places, by failure number. A library may drop such an
error and raise a bare MemoryError, from which the place cannot be recovered."""


def source_failed() -> bool:
    """Whether this thread's last allocation failure came from the system or the driver."""
    return AllocationFailure(*_core.last_failure(False)).cause == Cause.SOURCE_FAILED


def last_failure(place: CudaPlace | None = None) -> OutOfMemory:
    """The error to raise for this thread's last allocation failure."""
    failure = AllocationFailure(*_core.last_failure(False))
    error = failure_error(failure, place)
    if place:
        _cuda_messages.append((failure.number, str(error)))
    return error


def failure_error(failure: AllocationFailure, place: CudaPlace | None = None) -> OutOfMemory:
    if not place and (text := dict(_cuda_messages.copy()).get(failure.number)):
        return OutOfMemory(text)
    size, live = format_size(failure.size), format_size(failure.live)
    owner = owners_by_id.get(failure.owner_id)
    name = owner._describe() if owner else "a context"
    rows, advice = _holders(failure), ""
    if failure.cause == Cause.OVER_BUDGET:
        cause = f"{name} has {live} live"
        advice = f"\nRaise the limit, or {_alternative_to_raising(owner, place)}."
    elif failure.cause == Cause.WORKSPACE_FULL:
        cause = f"{name} has {live} live, and no gap that large"
        advice = '\nGive it a larger size, or pass overflow="grow".'
    elif failure.cause == Cause.INJECTED:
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
        code = failure.code if failure.code > 0 else errno.ENOSPC  # too large to request
        text = f"cannot reserve {size} for {name}: {os.strerror(code)}"
        return NoFileSpace(code, text, owner._folder)
    elif place := (owner and owner._place) or place:
        cause, shares = place.explain_failure(failure.code)
        rows = [*shares[:1], *((size, f"  {line}") for size, line in rows), *shares[1:]]
    else:
        cached = _core.host.stats()[2]
        gaps = f", with {format_size(cached)} unused between its arrays" if cached else ""
        refused = f"the system refused ({os.strerror(failure.code)})"
        reason = refused if failure.code > 0 else "that is too large"
        cause = f"{reason}, and Tenure has {live} live there{gaps}"
    where = place.name if place else CPU
    return OutOfMemory(f"cannot allocate {size} on {where}: {cause}.{_table(rows)}{advice}")


def _alternative_to_raising(owner: Owner | None, place: CudaPlace | None) -> str:
    if place is None:
        return f"pass {getattr(owner, '_spill_option', SPILL_OPTION)}"
    return 'pass spill="pinned"' if isinstance(place, Gpu) else "free arrays sooner"


def _holders(failure: AllocationFailure) -> list[tuple[int, str]]:
    rest = failure.live - sum(size for size, _ in failure.holders)
    others = [(rest, "other lines, and small arrays")] if failure.holders and rest else []
    return [(size, quote_line(site)) for size, site in failure.holders] + others


def _table(rows: list[tuple[int, str]]) -> str:
    cells = [(format_size(max(size, 0)), text) for size, text in rows]
    width = max((len(size) for size, _ in cells), default=0)
    return "".join(f"\n  {size:>{width}}  {text}" for size, text in cells)
