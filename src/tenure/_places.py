"""Places by name, and what the ledger says of each."""

import re
from dataclasses import dataclass

from tenure import _core
from tenure._backends.gpu import Gpu, opened_gpus, runtime
from tenure._errors import InvalidType, InvalidValue

CPU = "cpu"
FILE = "file"
_GPU = re.compile(r"cuda:(0|[1-9][0-9]{0,5})")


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


def _ordinal(place: str) -> int | None:
    if not isinstance(place, str):
        raise InvalidType(f'a device is named by text, such as "cpu" or "cuda:0", not {place!r}')
    if place == CPU:
        return None
    if match := _GPU.fullmatch(place):
        return int(match[1])
    raise InvalidValue(f'unknown device {place!r}: use "cpu", or "cuda:N" such as "cuda:0"')


def gpu_at(place: str) -> Gpu | None:
    """The GPU of that name, opened if need be; None for the host."""
    ordinal = _ordinal(place)
    return None if ordinal is None else runtime().open(ordinal)


def stats(place: str = "cpu") -> Stats:
    """Return the live, peak and cached bytes of a place, and its number of allocations.

    A place is a device, or "file" for all file-backed memory.
    """
    if isinstance(place, str) and place == FILE:
        return Stats(*_core.files.stats())
    ordinal = _ordinal(place)
    if ordinal is None:
        return Stats(*_core.host.stats())
    runtime().check_ordinal(ordinal)
    gpu = runtime().opened.get(ordinal)  # asking must not cost a context
    return Stats(*gpu.root.stats()) if gpu else Stats(0, 0, 0, 0)


def trim() -> None:
    """Return the cached memory of every place to the system. Workspaces keep their reserves."""
    for root in _core.host, _core.files, *(gpu.root for gpu in opened_gpus()):
        root.trim()
    _core.trim_malloc()  # the freed arrays' metadata, NumPy's and Tenure's
