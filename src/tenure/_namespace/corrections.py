"""The standard's functions that NumPy 2.0 or a later version lacks, or defines differently.

They call NumPy only in ways that CuPy understands too.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tenure._array import Array
from tenure._errors import InvalidValue
from tenure._namespace.creation import asarray

FUNCTIONS: dict[str, Callable[..., Any]] = {}


def _replaces(function: Callable[..., Any]) -> Callable[..., Any]:
    return FUNCTIONS.setdefault(function.__name__, function)


@_replaces
def sort(x: Any, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Any:
    if descending:
        return np.flip(sort(np.flip(x, axis), axis=axis, stable=stable), axis)
    return np.sort(x, axis, "stable" if stable else None)


@_replaces
def argsort(x: Any, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Any:
    if descending:  # flipping twice keeps equal items in their order
        flipped = np.flip(argsort(np.flip(x, axis), axis=axis, stable=stable), axis)
        return x.shape[axis] - 1 - flipped
    return np.argsort(x, axis, "stable" if stable else None)


@_replaces
def clip(x: Any, /, min: Any = None, max: Any = None) -> Any:
    if min is None and max is None:
        return asarray(x, copy=True)
    x = asarray(x)
    clipped = np.clip(x, min, max)
    return asarray(clipped, x.dtype) if clipped.dtype.kind == x.dtype.kind else clipped


@_replaces
def reshape(x: Any, /, shape: Any, *, copy: bool | None = None) -> Any:
    reshaped = np.reshape(x, shape)
    if copy is None or not reshaped.size or copy != np.may_share_memory(reshaped, x):
        return reshaped
    if not copy:
        raise InvalidValue(f"copy=False, but this Array must be copied to have the shape {shape}")
    return asarray(reshaped, copy=True)


@_replaces
def expand_dims(x: Any, /, axis: int | tuple[int, ...] = 0) -> Any:
    return np.expand_dims(x, axis)


@_replaces
def unstack(x: Any, /, *, axis: int = 0) -> tuple[Any, ...]:
    moved = np.moveaxis(x, axis, 0)
    return tuple(moved[index, ...] for index in range(len(moved)))


@_replaces
def take_along_axis(x: Any, indices: Any, /, axis: int = -1) -> Any:
    return np.take_along_axis(x, indices, axis)


@_replaces
def count_nonzero(x: Any, /, *, axis: Any = None, keepdims: bool = False) -> Any:
    return np.sum(asarray(x, bool), axis, np.intp, keepdims=keepdims)


@_replaces
def unique_values(x: Any, /) -> Any:
    """In order. The standard allows any, as NumPy 2.3 gives, but scikit-learn relies on it."""
    return np.unique(x, equal_nan=False)


def _cumulative(
    accumulate: Callable[..., Any],
    initial: int,
    x: Any,
    /,
    *,
    axis: int | None = None,
    dtype: Any = None,
    include_initial: bool = False,
) -> Any:
    if axis is None and x.ndim > 1:
        raise InvalidValue(f"give an axis for an Array of {x.ndim} dimensions")
    result = accumulate(x, axis, dtype)
    if not include_initial:
        return result
    widths = [(0, 0)] * result.ndim
    widths[axis or 0] = 1, 0
    return np.pad(result, widths, constant_values=initial)


def _rounded(ufunc: np.ufunc, x: Any, /) -> Any:
    x = asarray(x)
    return asarray(x, copy=True) if x.dtype.kind in "biu" else ufunc(x)


def _limits(info: Callable[[Any], Any], type: Any, /) -> Any:
    return info(type.dtype if isinstance(type, Array) else type)


def _frequencies(function: Callable[..., Any], n: int, /, d: float = 1.0, dtype: Any = None) -> Any:
    return asarray(function(n, d), dtype)


def _as_complex(x: Any) -> Array:
    return asarray(x, np.result_type(x.dtype, np.complex64))


def _eig(x: Any, /) -> Any:
    result = np.linalg.eig(x)
    return type(result)(*map(_as_complex, result))  # type: ignore[arg-type]


FUNCTIONS |= {
    "cumulative_sum": functools.partial(_cumulative, np.cumsum, 0),
    "cumulative_prod": functools.partial(_cumulative, np.cumprod, 1),
    "ceil": functools.partial(_rounded, np.ceil),
    "floor": functools.partial(_rounded, np.floor),
    "trunc": functools.partial(_rounded, np.trunc),
    "finfo": functools.partial(_limits, np.finfo),
    "iinfo": functools.partial(_limits, np.iinfo),
    "fft.fftfreq": functools.partial(_frequencies, np.fft.fftfreq),
    "fft.rfftfreq": functools.partial(_frequencies, np.fft.rfftfreq),
    "linalg.eig": _eig,
    "linalg.eigvals": lambda x, /: _as_complex(np.linalg.eigvals(x)),
}
