"""Arrays from a shape, or from another library's memory."""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tenure._array.handles import Array, check_dtype, handle
from tenure._backends.cuda import CudaPlace, Gpu
from tenure._contexts import cuda_place, managed, untracked
from tenure._errors import InvalidType, InvalidValue
from tenure._storage import Data, DeviceData, PinnedData, copied, place_name
from tenure._storage.cuda import dlpack
from tenure._util.sizes import MAX_SIZE

Shape = SupportsIndex | Iterable[SupportsIndex]

_MAX_DIMENSIONS = 64  # NumPy's


@managed
def empty(shape: Shape, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array:
    """Return an Array whose contents are whatever its memory held."""
    shape, dtype = checked_layout(shape, dtype)
    place = _place(device)
    if isinstance(place, Gpu):
        return handle(DeviceData.empty(place.current_stream(), shape, dtype))
    return handle(PinnedData.empty(place, shape, dtype) if place else np.empty(shape, dtype))


@managed
def zeros(shape: Shape, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array:
    """Return an Array of zeros."""
    shape, dtype = checked_layout(shape, dtype)
    if place := _place(device):
        return handle(_filled(place, shape, np.zeros((), dtype)))
    return handle(np.zeros(shape, dtype))


def ones(shape: Shape, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array:
    """Return an Array of ones."""
    return full(shape, 1, float if dtype is None else dtype, device=device)


@managed
def full(
    shape: Shape,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Array:
    """Return an Array filled with `fill_value`, whose type is the default `dtype`."""
    # NumPy makes an array of a scalar, which must not stop the result from just filling a budget.
    scalar = np.isscalar(fill_value)
    run: Callable[..., Any] = untracked if scalar else operator.call
    if dtype is None:
        dtype = run(np.asarray, fill_value).dtype
    shape, dtype = checked_layout(shape, dtype)
    place = _place(device)
    if place or scalar:
        fill_value = run(np.full, run(np.shape, fill_value), fill_value, dtype)
    if place:
        return handle(_filled(place, shape, np.asarray(fill_value)))
    return handle(np.full(shape, fill_value, dtype))


@managed
def from_dlpack(x: Any, /, *, device: str | None = None) -> Array:
    """Return an Array over the memory of a DLPack producer, or its copy on another `device`.

    The memory stays the producer's, and so is on the ledger only if that is Tenure.
    """
    if not hasattr(x, "__dlpack__"):
        raise InvalidType(f"a {type(x).__name__} has no __dlpack__: copy it with tn.array")
    if isinstance(x, Array):  # as a view, so that its scope does not count an export
        return x.to(x.device if device is None else device)
    place = _place(device)
    kind, ordinal = x.__dlpack_device__() if hasattr(x, "__dlpack_device__") else dlpack.HOST
    data = dlpack.consume(x, ordinal) if kind in dlpack.ON_A_GPU else np.from_dlpack(x)
    return handle(data if device in (None, place_name(data)) else copied(data, place))


def _place(device: str | None) -> CudaPlace | None:
    return None if device is None else cuda_place(device)


def _filled(place: CudaPlace, shape: tuple[int, ...], values: NDArray[Any]) -> Data:
    if isinstance(place, Gpu):
        return DeviceData.filled(place, shape, values)
    return PinnedData.holding(place, shape, values)


def checked_layout(shape: Any, dtype: DTypeLike | None) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """Check a shape and a dtype alike for every device, and settle them as NumPy would."""
    try:
        lengths = tuple(map(operator.index, shape if np.iterable(shape) else [shape]))
    except TypeError:
        raise InvalidType(f"a shape is a whole number or a tuple of them, not {shape!r}") from None
    try:
        given = np.dtype(dtype)
    except TypeError as error:
        raise InvalidType(str(error)) from None
    check_dtype(given)
    lengths += given.shape
    item = np.dtype((given.base, 1)) if given.kind in "SU" and not given.itemsize else given.base
    if len(lengths) > _MAX_DIMENSIONS:
        raise InvalidValue(f"an Array has at most {_MAX_DIMENSIONS} dimensions, not {len(lengths)}")
    if any(length < 0 for length in lengths):
        raise InvalidValue(f"the shape {lengths} has a negative length")
    if math.prod(filter(None, lengths)) * max(item.itemsize, 1) > MAX_SIZE:
        raise InvalidValue(f"an array of shape {lengths} and dtype {item} would pass 8 EiB")
    return lengths, item
