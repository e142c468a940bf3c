"""Finds places by name, and reports or trims their memory."""

import re
from dataclasses import dataclass

from _tenure_run import cgroups
from tenure import _core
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

_core.set_ram(cgroups.ram())


@dataclass(frozen=True)
class Stats:
    """A snapshot of one place or workspace. All four figures are exact."""

    live: int
    """Bytes that were requested and are not yet freed."""
    peak: int
    """The highest value that `live` has had."""
    cached: int
    """Freed bytes that are held for reuse."""
    blocks: int
    """The number of live allocations."""


def ordinal_of(place: str) -> int | None:
    """The N of "cuda:N", or None for "cpu" and "pinned". Any other name raises."""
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
    """The CUDA place with that name, opened on first use, or None for "cpu"."""
    ordinal = ordinal_of(device)
    if ordinal is not None:
        return open_gpu(ordinal)
    return open_pinned() if device == PINNED else None


def stats(place: str = "cpu") -> Stats:
    """Return how much memory Tenure holds in a place.

    Parameters
    ----------
    place : str, default "cpu"
        ``"cpu"``, ``"pinned"``, ``"cuda:N"``, or ``"file"`` for all file-backed memory.

    Returns
    -------
    Stats
        `live`, `peak` and `cached` in bytes, and `blocks`, the number of live allocations.

    Raises
    ------
    ValueError, TypeError
        If `place` names no place.
    TenureError
        If `place` is a GPU that cannot be used.

    Examples
    --------
    >>> with tn.scope():
    ...     before = tn.stats().live
    ...     array = np.empty(1000)
    ...     tn.stats().live - before
    8000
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
    # Do not open the place: that would create a CUDA context.
    found = [each for each in opened_places() if each.name == place]
    return Stats(*found[0].root.stats()) if found else Stats(0, 0, 0, 0)


def trim() -> None:
    """Return the cached memory of every place to the system.

    Live arrays are not affected, and workspaces keep their reserves.

    Examples
    --------
    >>> tn.ones(1_000_000).dispose()  # its memory goes to the cache
    >>> tn.trim()
    >>> tn.stats().cached < 8_000_000
    True
    """
    pending_copies.release_completed(wait=True)
    for root in _core.host, _core.files, *(place.root for place in opened_places()):
        root.trim()
    _core.trim_malloc()  # NumPy's and Tenure's metadata for freed arrays came from malloc
