"""`Array`: a revocable handle over memory that it shares with its views and exports.

The memory belongs to an ndarray, a DeviceMemory or a PinnedMemory. Every view, lease and running
operation holds a reference to that owner, and revoking a handle only drops the handle's own. So
memory is freed exactly when its last user is gone.
"""

import functools
import operator
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tenure._array.leases import Leases
from tenure._array.operators import Operators
from tenure._backends.cuda.cupy import current_stream, import_cupy, is_cupy_array
from tenure._contexts import (
    Escape,
    cuda_place,
    current_context,
    leak_warnings,
    managed,
    process_state,
    raise_allocation_failure,
)
from tenure._core import Handle, make_method, new_handle, set_method_hooks
from tenure._errors import DisposedError, InvalidType, InvalidValue
from tenure._storage import (
    Data,
    DeviceData,
    Operation,
    PinnedData,
    as_cupy,
    basic_view,
    copied,
    on_host,
    place_name,
    window_of,
)
from tenure._storage.cuda import dlpack
from tenure._util.frames import calling_line
from tenure._util.nested_values import map_arguments, map_results

_Call = Callable[..., Any]
Plan = tuple[_Call, tuple[Any, ...], dict[str, Any], Callable[[Any], Any]]  # see make_method


class Array(Handle, Operators):
    """A handle to an array, revoked when its scope ends. Make one with `tn.array`, `tn.zeros`...

    Indexing, operators, ufuncs and NumPy's functions work on it, and each array that they return
    is a new handle in the current scope.
    """

    # No buffer protocol and no __array_interface__: their users can keep a bare pointer.
    __slots__ = ("__weakref__", "_freed")

    _data: Data | None
    _freed: str
    _leases: Leases | None
    _cancel_warning: Callable[[], object] | None  # calls off the warning of install(warn=True)

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise InvalidType("make an Array with tn.array, tn.empty, tn.zeros, tn.ones or tn.full")

    @property
    def shape(self) -> tuple[int, ...]:
        return self._live().shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._live().dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self._live().size

    @property
    def nbytes(self) -> int:
        return self._live().nbytes

    @property
    def device(self) -> str:
        return place_name(self._live())

    @property
    def disposed(self) -> bool:
        return self._data is None

    def keep(self) -> Self:
        """Move to the scope around the one that owns this array, and return it. Never copies."""
        self._live()
        self._move_out()
        return self

    def detach(self) -> Self:
        """Leave all scopes, and return this array. It is then freed like any Python object."""
        self._live()
        self._leave()
        if self._cancel_warning:
            self._cancel_warning()
        return self

    def dispose(self) -> None:
        """Revoke this handle now. Its views and exports stay valid. Harmless if done twice."""
        self._revoke(calling_line())

    def numpy(self) -> NDArray[Any]:
        """Return a NumPy view, which keeps the memory for as long as it or its views live."""
        return self._lessor().export(self._host(), self)

    @managed
    def cupy(self) -> Any:
        """Return a CuPy view of an array on a GPU, ready for CuPy's current stream. It keeps the
        memory for as long as it or its views live."""
        data = self._live()
        if not isinstance(data, DeviceData):
            raise InvalidType(f'this Array is on {self.device}: copy it with .to("cuda:0") first')
        cupy = import_cupy("Array.cupy()")
        data.memory.export(current_stream(data.place), lasting=True)
        return as_cupy(cupy, data, self._lessor().grant(data, self))

    @property
    def __cupy_get_ndarray__(self) -> Callable[[], Any]:
        if not isinstance(self._live(), DeviceData):
            raise AttributeError("__cupy_get_ndarray__")  # so that CuPy copies it from the host
        return self.cupy

    @managed
    def to(self, device: str) -> "Array":
        """Return a new handle on `device`: a copy, or a view if this array is already there.

        A copy from a GPU to "cpu" waits for it, as does one from pinned memory with a NumPy view.
        """
        place, data = cuda_place(device), self._live()
        return handle(data if place_name(data) == device else copied(data, place))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype, copy=copy)

    @managed
    def __dlpack__(self, **options: Any) -> Any:
        data = self._live()
        if isinstance(data, DeviceData):
            return dlpack.export(data, lambda data: self._lessor().grant(data, self), **options)
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        data = self._live()
        return (dlpack.CUDA, data.place.ordinal) if isinstance(data, DeviceData) else dlpack.HOST

    def _plan_ufunc(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Plan:
        writes = None if method == "at" or "out" in kwargs else False
        return self._plan(getattr(ufunc, method), inputs, kwargs, writes=writes)

    def _plan_function(
        self,
        function: _Call,
        types: Collection[type],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
    ) -> Plan:
        if type(self._data) is DeviceData:
            return self._plan(function, args, kwargs, writes=None)
        # An Array in another kind of container would come straight back here. NumPy's own
        # implementation reads it through __array__ instead.
        given = (*args, *kwargs.values())
        if unwrap(given) is given:
            function = getattr(function, "_implementation", function)
        function, operands, options, finish = self._plan(function, args, kwargs)

        def finish_or_out(result: Any) -> Any:
            """A result that is one of the later arguments was an `out`, given by position."""
            later = zip(args[1:], operands[1:], strict=True) if type(result) is ndarray else ()
            outs = [argument for argument, operand in later if operand is result]
            return outs[-1] if outs else finish(result)

        return function, operands, options, finish_or_out

    def _plan_indexing(self, key: Any) -> Plan:
        if type(data := self._data) is DeviceData and (view := basic_view(data, key)):
            return handle, (view,), {}, _unchanged
        return self._plan(operator.getitem, (self, key))

    def _plan_assignment(self, key: Any, value: Any) -> Plan:
        return self._plan(operator.setitem, (self, key, value), writes=None)

    __array_ufunc__ = make_method(_plan_ufunc, ..., 0)
    __array_function__ = make_method(_plan_function, None, 0)
    __getitem__: Callable[..., Any] = make_method(_plan_indexing, operator.getitem, 0)
    __setitem__: Callable[[Any, Any], None] = make_method(_plan_assignment, None, 0)

    if not TYPE_CHECKING:  # which would take any name for a member

        def __getattr__(self, name: str) -> NoReturn:
            lacks = f"an Array has no {name!r}"
            if not name.startswith("_") and hasattr(ndarray, name):
                function = f"np.{name}(a), or " if hasattr(np, name) else ""
                export = "cupy" if isinstance(self._data, DeviceData) else "numpy"
                lacks += f": it is only a handle. Use {function}a.{export}().{name}"
            raise AttributeError(lacks, name=name)

    def __len__(self) -> int:
        if not self.shape:
            raise InvalidType("a 0-dimensional Array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __format__(self, specification: str) -> str:
        text: str = self._format(specification) if specification else str(self)
        return text

    _format = make_method(lambda *operands: operands[0]._plan(format, operands), None, 0)

    def __deepcopy__(self, memo: object) -> "Array":
        return array(self)

    @managed
    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(array, device=self.device), (on_host(self._live()),)

    def __repr__(self) -> str:
        data = self._data
        if data is None:
            return f"<Array made at {self._made}, freed at {self._freed}>"
        if isinstance(data, DeviceData):
            return f"<Array of shape {data.shape} and dtype {data.dtype} on {data.place.name}>"
        return f"A{repr(on_host(data))[1:]}"

    def _plan(
        self,
        function: _Call,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any] | None = None,
        *,
        writes: bool | None = False,
        in_place: bool = False,
    ) -> Plan:
        if type(data := self._data) is DeviceData:
            run = Operation(data.place, handle, writes=None if in_place else writes).run
            return run, (function, args, kwargs or {}), {"in_place": in_place}, _unchanged
        operands = unwrap(args)
        if in_place:
            return function, operands, {}, lambda new: self if new is operands[0] else wrap(new)
        options = {name: unwrap(value) for name, value in (kwargs or {}).items()}
        finish = functools.partial(_out_or_wrapped, kwargs.get("out")) if kwargs else wrap
        return function, operands, options, finish

    def _lessor(self) -> Leases:
        if self._leases is None:
            self._leases = Leases()
        return self._leases

    def _live(self) -> Data:
        data = self._data
        if data is None:
            raise DisposedError(
                f"this Array was made at {self._made} and freed at {self._freed}.\n"
                "To use an Array after its scope ends, call keep() on it inside."
            )
        return data

    def _host(self) -> NDArray[Any]:
        data = self._data
        if type(data) is ndarray:
            return data
        if type(data) is PinnedData:
            return data.to_host()
        del data  # a kept traceback would hold it
        raise InvalidType(
            f"this Array is on {self.device}, and the operation needs it on the host.\n"
            'Copy it there with .to("cpu").'
        )

    def _revoke(self, line: str) -> None:
        """It stays in its scope, which will still ask for its exports."""
        if self._data is not None:
            self._freed = line  # first: another thread reads it as soon as the data is gone
            self._data = None
            if self._cancel_warning:
                self._cancel_warning()

    def _exports(self) -> list[Escape]:
        leases = self._leases.alive() if self._leases else []
        return [Escape(self._made, lease.line, lease.nbytes) for lease in leases]


def handle(data: Data) -> Array:
    """A new Array over `data`, in the current scope."""
    context = current_context.get()
    new = new_handle(Array, data, context._handle_list if context else None)
    new._cancel_warning = leak_warnings.watch(new)
    return new


def _host_of(value: Any) -> Any:
    return value._host() if type(value) is Array else value


def unwrap(value: Any) -> Any:
    """Replace each Array in an argument with its ndarray."""
    return map_arguments(_host_of, value)


def wrap(result: Any) -> Any:
    """Make a handle of each plain ndarray in a result. Scalars and subclasses stay as they are."""
    return map_results(_handle_if_plain, result)


def _handle_if_plain(result: Any) -> Any:
    if type(result) is not ndarray:
        return result
    if result.base is not None and (window := window_of(result)):
        layout = result.shape, result.dtype, result.strides, result.ctypes.data
        return handle(PinnedData(window.memory, *layout))
    return result if result.dtype.hasobject else handle(result)


def _unchanged(result: Any) -> Any:
    return result


def check_dtype(dtype: np.dtype[Any]) -> None:
    if dtype.hasobject:
        raise InvalidValue(
            f"an Array cannot have dtype {dtype}: its items point to memory elsewhere.\n"
            "Use numbers, fixed-width strings, or a plain NumPy array."
        )


@managed
def array(data: ArrayLike, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array:
    """Copy `data` into a new Array. `device` defaults to where `data` is."""
    source: Any = data._live() if isinstance(data, Array) else data
    if is_cupy_array(source):
        source = dlpack.consume(source, source.device.id)
    if device is None:
        device = place_name(source)
    place = cuda_place(device)
    if isinstance(source, DeviceData | PinnedData) and (dtype is None or dtype == source.dtype):
        return handle(copied(source, place))
    host = np.array(on_host(source), dtype, copy=None if place else True)
    check_dtype(host.dtype)
    return handle(copied(host, place) if place else host)


def _out_or_wrapped(out: Any, result: Any) -> Any:
    if out is None:
        return wrap(result)
    if not isinstance(out, tuple):
        return out
    return out[0] if len(out) == 1 else tuple(map(_out_or_wrapped, out, result))


set_method_hooks(current_context.get, process_state.handler, raise_allocation_failure, wrap)
