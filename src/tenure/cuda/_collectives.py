"""Sums and broadcasts across the GPUs of this process, on NCCL."""

import operator
import threading
from collections.abc import Iterable

from tenure._array import Array
from tenure._backends.cuda import require_library
from tenure._contexts import managed
from tenure._errors import InvalidType, InvalidValue
from tenure._storage import DeviceData

_SUMMED_AS = {**{letter: letter for letter in "bBiIlLefd"}, "q": "l", "Q": "L", "F": "f", "D": "d"}

_lock = threading.RLock()  # two threads' groups could each wait for the other
_communicators: dict[tuple[int, ...], list[int]] = {}


@managed
def all_reduce(arrays: Iterable[Array]) -> list[Array]:
    """Replace each array, in place, with the sum of them all, and return them.

    They have one shape and dtype, and each is on a GPU of its own.
    """
    given = list(arrays)
    parts = _checked(given)
    dtype = parts[0].dtype
    if dtype.char not in _SUMMED_AS or not dtype.isnative:
        raise InvalidType(f"NCCL cannot sum {dtype}: use floats, or integers of 8, 32 or 64 bits")
    _run(parts, parts[0].size * (2 if dtype.kind == "c" else 1), _SUMMED_AS[dtype.char], None)
    return given


@managed
def broadcast(arrays: Iterable[Array], root: int = 0) -> list[Array]:
    """Copy `arrays[root]` into each of the others, and return them all.

    They have one shape and dtype, and each is on a GPU of its own.
    """
    given = list(arrays)
    parts = _checked(given)
    if not hasattr(root, "__index__") or not 0 <= operator.index(root) < len(parts):
        raise InvalidValue(f"root must be an index from 0 to {len(parts) - 1}, not {root!r}")
    _run(parts, parts[0].nbytes, "B", parts[root])
    return given


def _checked(arrays: list[Array]) -> list[DeviceData]:
    parts = []
    for array in arrays:
        data = array._live() if isinstance(array, Array) else None
        if not isinstance(data, DeviceData):
            what = f"one on {array.device}" if data is not None else f"a {type(array).__name__}"
            raise InvalidType(f"a collective takes Arrays on GPUs, not {what}")
        parts.append(data)
    places = [part.place.name for part in parts]
    if not places or len(set(places)) < len(places):
        raise InvalidValue(f"a collective takes one Array for each GPU, not those on {places}")
    first = parts[0]
    for part in parts:
        if (part.shape, part.dtype) != (first.shape, first.dtype):
            raise InvalidValue(
                f"the arrays of a collective must be alike, not {first.shape} {first.dtype} "
                f"and {part.shape} {part.dtype}"
            )
        if not (part.is_contiguous() and part.has_strides(first.strides)):
            raise InvalidValue("the arrays of a collective must be contiguous, in the same order")
    return parts


def _run(parts: list[DeviceData], count: int, letter: str, root: DeviceData | None) -> None:
    parts = sorted(parts, key=lambda part: part.place.ordinal)
    ordinals, gpu = tuple(part.place.ordinal for part in parts), parts[0].place
    require_library("NCCL")
    with _lock:
        if ordinals not in _communicators:
            for part in parts:
                part.place.root.trim()  # NCCL allocates buffers of its own
            _communicators[ordinals] = gpu.call("connect the GPUs", gpu.driver.connect, ordinals)
        ranks = []
        for part, communicator in zip(parts, _communicators[ordinals], strict=True):
            stream = part.place.current_stream()
            stream.gpu.check_not_capturing("run a collective", stream.handle)
            part.memory.record_use(stream, writes=True)
            ranks.append((communicator, stream.handle, part.address))
        source = parts.index(root) if root else -1
        gpu.call("run a collective", gpu.driver.collective, tuple(ranks), count, letter, source)
