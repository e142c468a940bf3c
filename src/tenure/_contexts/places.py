"""Places by name, and what the ledger says of each."""

import re
from dataclasses import dataclass

from tenure import _core
from tenure._backends import memory_limits
from tenure._backends.cuda import (
    PINNED,
    CudaPlace,
    get_runtime,
    open_gpu,
    open_pinned,
    opened_places,
    pending_copies,
)
from tenure._errors import InvalidType, InvalidValue

CPU = "cpu"
FILE = "file"
_GPU = re.compile(r"cuda:(0|[1-9][0-9]{0,5})")

_core.set_ram(memory_limits.ram())


@dataclass(frozen=True)
class Stats:
    """A snapshot of one place or workspace. All four figures are exact."""

    live: int
    """Bytes that were requested and are not yet freed."""
    peak: int
    """The most that `live` has been."""
    cached: int
    """Freed bytes that are held for reuse."""
    blocks: int
    """The number of live allocations."""


def ordinal_of(place: str) -> int | None:
    if not isinstance(place, str):
        raise InvalidType(f'a device is named by text, such as "cpu" or "cuda:0", not {place!r}')
    if place in (CPU, PINNED):
        return None
    if match := _GPU.fullmatch(place):
        return int(match[1])
    raise InvalidValue(
        f'unknown device {place!r}: use "cpu", "pinned", or "cuda:N" such as "cuda:0"'
    )


def cuda_place(device: str) -> CudaPlace | None:
    """The place of that name, opened if need be; None for the host."""
    ordinal = ordinal_of(device)
    if ordinal is not None:
        return open_gpu(ordinal)
    return open_pinned() if device == PINNED else None


def stats(place: str = "cpu") -> Stats:
    """Return the live, peak and cached bytes of a place, and its number of allocations.

    A place is a device, or "file" for all file-backed memory.
    """
    if isinstance(place, str) and place == FILE:
        return Stats(*_core.files.stats())
    ordinal = ordinal_of(place)
    if place == CPU:
        return Stats(*_core.host.stats())
    if ordinal is None:
        pending_copies.release_completed(wait=False)
    else:
        get_runtime().check_ordinal(ordinal)
    found = [each for each in opened_places() if each.name == place]  # asking makes no context
    return Stats(*found[0].root.stats()) if found else Stats(0, 0, 0, 0)


def trim() -> None:
    """Return the cached memory of every place to the system. Workspaces keep their reserves."""
    pending_copies.release_completed(wait=True)
    for root in _core.host, _core.files, *(place.root for place in opened_places()):
        root.trim()
    _core.trim_malloc()  # the freed arrays' metadata, NumPy's and Tenure's
