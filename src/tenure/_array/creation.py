"""Creates Arrays from values, from a shape, or over another library's memory."""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tenure._array.handles import Array, new_array
from tenure._backends.cuda.cupy import is_cupy_array
from tenure._contexts import managed, untracked
from tenure._core import make_immortal
from tenure._errors import InvalidType, InvalidValue
from tenure._storage import HOST, Storage, copy_to, import_dlpack, on_host, open_storage, storage_of
from tenure._util.sizes import MAX_SIZE

Shape = SupportsIndex | Iterable[SupportsIndex]

_MAX_DIMENSIONS = 64  # NumPy's limit
_FLOAT = np.dtype(float)
_MAX_FLOATS = make_immortal(MAX_SIZE // 8)


@managed
def array(data: ArrayLike, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array:
    """Copy `data` into a new Array.

    Parameters
    ----------
    data : array_like
        An Array, a NumPy or CuPy array, or anything else that `numpy.array` accepts.
    dtype : data-type, optional
        The type of the items. By default it is inferred from `data`.
    device : str, optional
        ``"cpu"``, ``"pinned"`` or ``"cuda:N"``. The default is the device that holds `data`.

    Returns
    -------
    Array
        A new handle in the current scope. It never shares memory with `data`.

    Raises
    ------
    ValueError
        If there is no such device, or the items would point to other memory, as those of
        ``object`` and ``StringDType`` do.
    OutOfMemory
        If the array does not fit.

    Examples
    --------
    >>> tn.array([1, 2, 3], "float32")
    Array([1., 2., 3.], dtype=float32)
    """
    source: Any = data._live() if isinstance(data, Array) else data
    if is_cupy_array(source):
        source = import_dlpack(source)
    origin = storage_of(source)
    target = origin if device is None else open_storage(device)
    if origin is not HOST and (dtype is None or dtype == source.dtype):
        return new_array(copy_to(source, target))
    host = np.array(on_host(source), dtype, copy=True if target is HOST else None)
    check_dtype(host.dtype)
    return new_array(host if target is HOST else copy_to(host, target))


@managed
def empty(shape: Shape, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array:
    """Return a new Array without initializing its items.

    Parameters
    ----------
    shape : int or tuple of int
        The length of each axis.
    dtype : data-type, optional
        The type of the items. The default is ``float64``.
    device : str, optional
        ``"cpu"`` (the default), ``"pinned"`` or ``"cuda:N"``.

    Returns
    -------
    Array
        A new handle in the current scope.

    Raises
    ------
    TypeError
        If `shape` is not made of integers, or `dtype` is not a dtype.
    ValueError
        If a length is negative, there is no such device, or the items would point to other memory,
        as those of ``object`` and ``StringDType`` do.
    OutOfMemory
        If the array does not fit.

    Examples
    --------
    >>> tn.empty((2, 3)).shape
    (2, 3)
    """
    shape, dtype = checked_layout(shape, dtype)
    return new_array(_storage(device).empty(shape, dtype))


@managed
def zeros(shape: Shape, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array:
    """Return a new Array of zeros.

    Parameters
    ----------
    shape : int or tuple of int
        The length of each axis.
    dtype : data-type, optional
        The type of the items. The default is ``float64``.
    device : str, optional
        ``"cpu"`` (the default), ``"pinned"`` or ``"cuda:N"``.

    Returns
    -------
    Array
        A new handle in the current scope.

    Raises
    ------
    TypeError
        If `shape` is not made of integers, or `dtype` is not a dtype.
    ValueError
        If a length is negative, there is no such device, or the items would point to other memory,
        as those of ``object`` and ``StringDType`` do.
    OutOfMemory
        If the array does not fit.

    Examples
    --------
    >>> tn.zeros(3)
    Array([0., 0., 0.])
    """
    shape, dtype = checked_layout(shape, dtype)
    return new_array(_storage(device).zeros(shape, dtype))


def ones(shape: Shape, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array:
    """Return a new Array of ones.

    Parameters
    ----------
    shape : int or tuple of int
        The length of each axis.
    dtype : data-type, optional
        The type of the items. The default is ``float64``.
    device : str, optional
        ``"cpu"`` (the default), ``"pinned"`` or ``"cuda:N"``.

    Returns
    -------
    Array
        A new handle in the current scope.

    Raises
    ------
    TypeError
        If `shape` is not made of integers, or `dtype` is not a dtype.
    ValueError
        If a length is negative, there is no such device, or the items would point to other memory,
        as those of ``object`` and ``StringDType`` do.
    OutOfMemory
        If the array does not fit.

    Examples
    --------
    >>> tn.ones(3, int)
    Array([1, 1, 1])
    """
    return full(shape, 1, float if dtype is None else dtype, device=device)


@managed
def full(
    shape: Shape,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Array:
    """Return a new Array filled with `fill_value`.

    Parameters
    ----------
    shape : int or tuple of int
        The length of each axis.
    fill_value : array_like
        A scalar, or an array that broadcasts to `shape`.
    dtype : data-type, optional
        The type of the items. The default is the type of `fill_value`.
    device : str, optional
        ``"cpu"`` (the default), ``"pinned"`` or ``"cuda:N"``.

    Returns
    -------
    Array
        A new handle in the current scope.

    Raises
    ------
    TypeError
        If `shape` is not made of integers, or `dtype` is not a dtype.
    ValueError
        If a length is negative, there is no such device, or the items would point to other memory,
        as those of ``object`` and ``StringDType`` do.
    OutOfMemory
        If the array does not fit.

    Examples
    --------
    >>> tn.full(3, 0.5)
    Array([0.5, 0.5, 0.5])
    """
    # NumPy turns a scalar into a small array. Keep that off the ledger, so that the result can
    # fill a budget exactly.
    scalar = np.isscalar(fill_value)
    run: Callable[..., Any] = untracked if scalar else operator.call
    if dtype is None:
        dtype = run(np.asarray, fill_value).dtype
    shape, dtype = checked_layout(shape, dtype)
    storage = _storage(device)
    if scalar or storage is not HOST:
        fill_value = run(np.full, run(np.shape, fill_value), fill_value, dtype)
    return new_array(storage.full(shape, fill_value, dtype))


@managed
def from_dlpack(x: Any, /, *, device: str | None = None) -> Array:
    """Return an Array that shares the memory of another library's array.

    That library still owns the memory, so it is on the ledger only if Tenure allocated it. Revoking
    the new handle does not affect `x`.

    Parameters
    ----------
    x : object
        An array with a ``__dlpack__`` method, on the host or on a GPU.
    device : str, optional
        ``"cpu"``, ``"pinned"`` or ``"cuda:N"``. The default is the device that holds `x`.

    Returns
    -------
    Array
        A new handle in the current scope. It is a copy if `device` is not where `x` is, or if `x`
        is a read-only array on a GPU.

    Raises
    ------
    TypeError
        If `x` has no ``__dlpack__`` method.
    BufferError
        If `x` is on a GPU and NumPy has no dtype for its items.

    Examples
    --------
    >>> x = np.zeros(3)
    >>> a = tn.from_dlpack(x)
    >>> x[0] = 7
    >>> a
    Array([7., 0., 0.])
    """
    if not hasattr(x, "__dlpack__"):
        raise InvalidType(f"a {type(x).__name__} has no __dlpack__: copy it with tn.array")
    if isinstance(x, Array):  # make a view, which its scope does not report as an export
        return x.to(x.device if device is None else device)
    target, data = _storage(device), import_dlpack(x)
    return new_array(data if device in (None, storage_of(data).name) else copy_to(data, target))


def _storage(device: str | None) -> Storage[Any]:
    return HOST if device is None else open_storage(device)


def check_dtype(dtype: np.dtype[Any]) -> None:
    if dtype.hasobject:
        raise InvalidValue(
            f"an Array cannot have dtype {dtype}: its items point to memory elsewhere.\n"
            "Use numbers, fixed-width strings, or a plain NumPy array."
        )


def checked_layout(shape: Any, dtype: DTypeLike | None) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """Check a shape and a dtype in the same way for every device, and normalize them as NumPy
    does."""
    if dtype is None and type(shape) is int and 0 <= shape <= _MAX_FLOATS:  # the commonest call
        return (shape,), _FLOAT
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
        raise InvalidValue(f"an array of shape {lengths} and dtype {item} would exceed 8 EiB")
    return lengths, item
