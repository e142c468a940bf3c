"""Sums and broadcasts across the GPUs of this process, on NCCL."""

import operator
import threading
from collections.abc import Iterable
from typing import Any

from tenure._array import Array
from tenure._backends.cuda import require_library
from tenure._contexts import managed
from tenure._errors import InvalidType, InvalidValue
from tenure._storage import storage_of
from tenure._storage.cuda import DeviceData

_SUMMED_AS = {
    **{type_code: type_code for type_code in "bBiIlLefd"},
    "q": "l",
    "Q": "L",
    "F": "f",
    "D": "d",
}

_lock = threading.RLock()  # without it, the collectives of two threads could deadlock
_communicators: dict[tuple[int, ...], list[int]] = {}


@managed
def all_reduce(arrays: Iterable[Array]) -> list[Array]:
    """Replace each array, in place, with the sum of them all.

    NCCL does the work, on the current stream of each GPU.

    Parameters
    ----------
    arrays : iterable of Array
        Contiguous arrays of the same shape, dtype and order, each on a different GPU.

    Returns
    -------
    list of Array
        The same arrays.

    Raises
    ------
    TypeError
        If an array is not on a GPU, or NCCL cannot sum the dtype.
    ValueError
        If there are no arrays, two share a GPU, or they differ in shape, dtype or layout.

    Examples
    --------
    >>> parts = [tn.ones(2, device=gpu) for gpu in ("cuda:0", "cuda:1")]  # doctest: +SKIP
    >>> tn.cuda.all_reduce(parts)[0].to("cpu")  # doctest: +SKIP
    Array([2., 2.])
    """
    given = list(arrays)
    parts = _checked_data(given)
    dtype = parts[0].dtype
    if dtype.char not in _SUMMED_AS or not dtype.isnative:
        raise InvalidType(f"NCCL cannot sum {dtype}: use floats, or integers of 8, 32 or 64 bits")
    _run(parts, parts[0].size * (2 if dtype.kind == "c" else 1), _SUMMED_AS[dtype.char], None)
    return given


@managed
def broadcast(arrays: Iterable[Array], root: int = 0) -> list[Array]:
    """Copy one array into each of the others.

    NCCL does the work, on the current stream of each GPU.

    Parameters
    ----------
    arrays : iterable of Array
        Contiguous arrays of the same shape, dtype and order, each on a different GPU.
    root : int, default 0
        The index in `arrays` of the array to copy.

    Returns
    -------
    list of Array
        The same arrays.

    Raises
    ------
    TypeError
        If an array is not on a GPU.
    ValueError
        If there are no arrays, two share a GPU, they differ in shape, dtype or layout, or `root` is
        out of range.

    Examples
    --------
    >>> parts = [tn.ones(2, device="cuda:0"), tn.empty(2, device="cuda:1")]  # doctest: +SKIP
    >>> tn.cuda.broadcast(parts)[1].to("cpu")  # doctest: +SKIP
    Array([1., 1.])
    """
    given = list(arrays)
    parts = _checked_data(given)
    if not hasattr(root, "__index__") or not 0 <= operator.index(root) < len(parts):
        raise InvalidValue(f"root must be an index from 0 to {len(parts) - 1}, not {root!r}")
    _run(parts, parts[0].nbytes, "B", parts[root])
    return given


def _checked_data(arrays: list[Array]) -> list[DeviceData]:
    parts: list[DeviceData] = []
    for array in arrays:
        data: Any = array._live() if isinstance(array, Array) else None
        if not storage_of(data).is_cuda:
            what = f"one on {array.device}" if data is not None else f"a {type(array).__name__}"
            raise InvalidType(f"a collective takes Arrays on GPUs, not {what}")
        parts.append(data)
    places = [part.gpu.name for part in parts]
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


def _run(parts: list[DeviceData], count: int, type_code: str, root: DeviceData | None) -> None:
    parts = sorted(parts, key=lambda part: part.gpu.ordinal)
    ordinals, gpu = tuple(part.gpu.ordinal for part in parts), parts[0].gpu
    require_library("NCCL")
    with _lock:
        if ordinals not in _communicators:
            for part in parts:
                part.gpu.root.trim()  # NCCL allocates buffers of its own
            _communicators[ordinals] = gpu.call("connect the GPUs", gpu.driver.connect, ordinals)
        ranks = []
        for part, communicator in zip(parts, _communicators[ordinals], strict=True):
            stream = part.gpu.current_stream()
            stream.gpu.check_not_capturing("run a collective", stream.handle)
            part.memory.record_use(stream, writes=True)
            ranks.append((communicator, stream.handle, part.address))
        source = parts.index(root) if root else -1
        gpu.call("run a collective", gpu.driver.collective, tuple(ranks), count, type_code, source)
