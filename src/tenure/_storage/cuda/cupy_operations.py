"""Runs an operation on GPU Arrays as the same operation on CuPy's, on Tenure's stream."""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tenure._backends.cuda import Gpu
from tenure._backends.cuda.cupy import current_stream, import_cupy, import_unmanaged
from tenure._contexts import last_failure
from tenure._core import Handle, failure_count
from tenure._errors import InvalidType, InvalidValue, mixed_devices
from tenure._storage.cuda.cupy_views import as_cupy, from_cupy, using_stream
from tenure._storage.cuda.device_data import DeviceData
from tenure._storage.registry import storage_of
from tenure._util.nested_values import map_arguments, map_results


class Operation:
    """One call. It converts Arrays to CuPy views, runs the function, and wraps the results."""

    def __init__(
        self, gpu: Gpu, make_handle: Callable[[DeviceData], Any], *, writes: bool | None
    ) -> None:
        """The arguments are those of `Storage.run`."""
        self._cupy = import_cupy("maths on a GPU")
        self._stream = gpu.current_stream()
        self._make_handle = make_handle
        self._writes = writes
        # One view for each argument, by its id. CuPy copies an input that overlaps the output,
        # unless the two are the same object.
        self._views: dict[int, Any] = {}
        self._given: list[Any] = []

    def run(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        *,
        in_place: bool,
    ) -> Any:
        operands = map_arguments(self._convert, args)
        inputs = 1 if self._given and not in_place else 0  # the first argument is never an `out`
        options = {name: map_arguments(self._convert, value) for name, value in kwargs.items()}
        handles = [isinstance(given, Handle) for given in self._given]
        if not any(handles):
            raise InvalidType("give GPU Arrays as arguments, or in tuples or lists")
        # A plain CuPy array is used on CuPy's current stream, both before this and after it.
        cupy_stream = self._stream if all(handles) else current_stream(self._stream.gpu)
        self._stream.wait_for(cupy_stream)
        failures = failure_count()
        try:
            with using_stream(self._cupy, self._stream):
                result = _for_cupy(function, options)(*operands, **options)
        except MemoryError as error:
            if type(error) is MemoryError and failure_count() > failures:
                raise last_failure(self._stream.gpu) from None  # CuPy's sorts drop our error
            raise
        finally:
            cupy_stream.wait_for(self._stream)
        outs = self._given[inputs:]
        return map_results(lambda each: self._wrap(each, outs), result)

    def _convert(self, value: Any) -> Any:
        if not isinstance(value, (Handle, self._cupy.ndarray)):
            return value
        if id(value) not in self._views:
            self._views[id(value)] = self._view(value)
        self._given.append(value)
        return self._views[id(value)]

    def _view(self, array: Any) -> Any:
        data = None if isinstance(array, self._cupy.ndarray) else array._live()
        device = f"cuda:{array.device.id}" if data is None else storage_of(data).name
        if device != self._stream.gpu.name:
            raise mixed_devices(self._stream.gpu.name, device)
        if data is None:
            return array
        data.memory.record_use(self._stream, writes=self._writes)
        return as_cupy(self._cupy, data, data.memory)

    def _wrap(self, result: Any, outs: list[Any]) -> Any:
        if not isinstance(result, self._cupy.ndarray):
            return result
        given = [each for each in outs if self._views[id(each)] is result]
        return given[0] if given else self._make_handle(from_cupy(result, self._stream))


_BASIC_KEYS = frozenset({int, slice, type(None), type(Ellipsis), np.int32, np.int64})


def basic_view(data: DeviceData, key: Any) -> DeviceData | None:
    """Return `data[key]`, or None if that would copy. A view needs no work on any stream."""
    kind = type(key)
    if not (_BASIC_KEYS.issuperset(map(type, key)) if kind is tuple else kind in _BASIC_KEYS):
        return None
    try:
        base = data.cupy_view
    except AttributeError:
        base = data.cupy_view = as_cupy(import_cupy("indexing on a GPU"), data, data.memory)
    part = base[key]
    # Skip the constructor, which would double the time by recomputing what CuPy has.
    view = object.__new__(DeviceData)
    view.memory, view.dtype, view.address = data.memory, data.dtype, part.data.ptr
    view.shape, view.strides = part.shape, part.strides
    view.size, view.nbytes, view.cupy_view = part.size, part.nbytes, part
    return view


# What NumPy's arrays can do and CuPy's cannot.


def _index(array: Any) -> int:
    if array.ndim or array.dtype.kind not in "iu":
        raise InvalidType("only an integer Array of no dimensions can be an index")
    return int(array)


def _contains(array: Any, value: Any) -> bool:
    return bool(np.any(array == value))


def _multiply_in_place(array: Any, other: Any) -> Any:
    product = array @ other
    if product.shape != array.shape:
        raise InvalidValue(f"@= cannot put a product of shape {product.shape} in {array.shape}")
    np.copyto(array, product)
    return array


def _item(array: Any, *args: Any) -> Any:
    key = args[0] if len(args) == 1 and isinstance(args[0], tuple) else args
    if len(key) == 1:
        key = np.unravel_index(range(array.size)[key[0]], array.shape)
    chosen = array[tuple(map(operator.index, key))]
    if chosen.size != 1:
        raise InvalidValue(f"item() needs one item, and its arguments select {chosen.size}")
    return chosen.get().item()


def _call_method(name: str, array: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not hasattr(array, name):
        raise InvalidType(f'CuPy has no {name}(): copy the Array to the host with .to("cpu")')
    return getattr(array, name)(*args, **kwargs)


_REPLACEMENTS: dict[object, Callable[..., Any]] = {
    bytes: lambda array: bytes(array.get()),
    np.ndarray.item: _item,
    operator.index: _index,
    operator.contains: _contains,
    operator.imatmul: _multiply_in_place,
}


def _for_cupy(function: Callable[..., Any], options: Mapping[str, Any]) -> Callable[..., Any]:
    ufunc = getattr(function, "__self__", None)
    if isinstance(ufunc, np.ufunc) and ufunc.nout > 1 and "out" in options:
        # CuPy's ufuncs accept several outputs, but its __array_ufunc__ does not.
        for module in map(import_unmanaged, ("cupy", "cupyx.scipy.special")):
            if cupy_ufunc := getattr(module, ufunc.__name__, None):
                function = getattr(cupy_ufunc, function.__name__)
                break
    if function in _REPLACEMENTS:
        return _REPLACEMENTS[function]
    if getattr(function, "__objclass__", None) is np.ndarray:
        return functools.partial(_call_method, function.__name__)
    return function
