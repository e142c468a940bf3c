"""The creation functions that allocate on their `device` directly, or share memory."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tenure import _array
from tenure._array import Array
from tenure._array.creation import check_dtype
from tenure._backends.cuda.cupy import is_cupy_array
from tenure._errors import CannotShare, InvalidValue
from tenure._storage import on_host, open_storage
from tenure._util.nested_values import map_arguments


def asarray(
    obj: Any,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
) -> Array:
    """Return `obj` as an Array. Unless `copy` is true, it shares memory with `obj` if it can."""
    if device is not None:
        open_storage(device)
    if is_cupy_array(obj):
        obj = _array.from_dlpack(obj)
    if not isinstance(obj, Array):
        if isinstance(obj, list | tuple) and _holds_arrays(obj):
            obj = map_arguments(_on_host, obj)
        host = np.asarray(obj, dtype, copy=copy)
        check_dtype(host.dtype)
        # A view, so that the Array keeps its shape if the caller changes that of `obj`.
        obj = _array.wrap(host.view() if host is obj else host)
        dtype, copy = None, None if copy else copy  # NumPy has made any copy
    source: Array = obj
    converts = dtype is not None and np.dtype(dtype) != source.dtype
    moves = device not in (None, source.device)
    if copy is False and (converts or moves):
        raise InvalidValue(
            f"copy=False, but an Array of {source.dtype} on {source.device} must be copied to give "
            f"{np.dtype(dtype) if converts else source.dtype} on {device or source.device}"
        )
    device = device or source.device
    if converts:
        check_dtype(np.dtype(dtype))
        source, copy = np.astype(source, dtype), None  # type: ignore[call-overload]
    return _array.array(source, device=device) if copy or device != source.device else source


def _holds_arrays(items: Any) -> bool:
    """Look only at the first item, since a long list of numbers would take longer than NumPy."""
    while isinstance(items, list | tuple) and items:
        items = items[0]
    return isinstance(items, Array)


def _on_host(value: object) -> object:
    return on_host(value._live()) if isinstance(value, Array) else value


def astype(x: Any, dtype: DTypeLike, /, *, copy: bool = True, device: str | None = None) -> Array:
    """Return `x` with another dtype. With ``copy=False``, copy only if that is needed."""
    return asarray(x, dtype, device=device, copy=copy or None)


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Array:
    """Return an Array over another library's memory, or a copy if `device` or `copy` needs one."""
    shared = _array.from_dlpack(x)
    if copy is False and device not in (None, shared.device):
        raise CannotShare(f"copy=False, but the array is on {shared.device} and not on {device}")
    return asarray(shared, device=device, copy=copy)


def _like(create: Callable[..., Array]) -> Callable[..., Array]:
    def like(
        x: Any,
        /,
        *args: Any,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        **kwargs: Any,
    ) -> Array:
        x = asarray(x)
        dtype, device = x.dtype if dtype is None else dtype, x.device if device is None else device
        return create(x.shape, *args, dtype=dtype, device=device, **kwargs)

    like.__name__ = f"{create.__name__}_like"
    like.__doc__ = f"As `{create.__name__}`, with the shape, the dtype and the device of `x`."
    return like


_BY_SHAPE: tuple[Any, ...] = _array.empty, _array.zeros, _array.ones, _array.full
_ALL: tuple[Any, ...] = asarray, astype, from_dlpack, *_BY_SHAPE, *map(_like, _BY_SHAPE)

FUNCTIONS: dict[str, Callable[..., Any]] = {each.__name__: each for each in _ALL}
