"""`Array`: a revocable handle over memory that it shares with its views and exports.

The memory belongs to the array's `Data`, such as an ndarray. Every view, lease and running
operation holds its own reference to that memory, and revoking a handle drops only the handle's. So
memory is freed exactly when its last user is gone.
"""

import functools
import operator
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike, DTypeLike, NDArray

from _tenure_run.cells import name_line
from tenure._array.leases import Leases
from tenure._array.operators import Operators
from tenure._backends.cuda.cupy import is_cupy_array
from tenure._contexts import (
    Escape,
    current_context,
    leak_warnings,
    managed,
    process_state,
    raise_allocation_failure,
)
from tenure._core import Handle, make_immortal, make_method, new_handle, set_method_hooks
from tenure._errors import DisposedError, InvalidType, InvalidValue
from tenure._storage import (
    HOST,
    Data,
    copy_to,
    data_behind,
    import_dlpack,
    on_host,
    open_storage,
    storage_of,
)
from tenure._util.frames import calling_line
from tenure._util.nested_values import map_arguments, map_results

_Call = Callable[..., Any]
Plan = tuple[_Call, tuple[Any, ...], dict[str, Any], Callable[[Any], Any]]  # see make_method


class Array(Handle, Operators):
    """A handle to an array, which is revoked when its scope ends.

    Make one with `array`, `empty`, `zeros`, `ones`, `full` or `from_dlpack`. Indexing, operators,
    ufuncs and NumPy's functions work on it, and each array that they return, views included, is a
    new handle in the current scope. In-place operators and ``out=`` return the Array that they were
    given. It has none of ndarray's methods, so write ``np.sum(a)`` instead of ``a.sum()``.

    An Array can be pickled and copied. The copy joins the scope in which it is made.

    Raises
    ------
    DisposedError
        From any use after the handle is revoked, except `disposed`, `dispose` and ``repr``.

    Examples
    --------
    >>> with tn.scope():
    ...     a = tn.array([1.0, 2.0, 3.0])
    ...     b = (a * 2).keep()
    >>> a.disposed
    True
    >>> b
    Array([2., 4., 6.])
    """

    # No buffer protocol and no __array_interface__: their users can keep a bare pointer.
    __slots__ = ("__weakref__", "_freed")

    _data: Data | None  # None once revoked. The native core reads it too
    _freed: str
    _cancel_warning: Callable[[], object] | None  # cancels the warning of install(warn=True)

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise InvalidType("make an Array with tn.array, tn.empty, tn.zeros, tn.ones or tn.full")

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._live().shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype of the items."""
        return self._live().dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of items."""
        return self._live().size

    @property
    def nbytes(self) -> int:
        """The size of the items in bytes. A view counts only its own items."""
        return self._live().nbytes

    @property
    def device(self) -> str:
        """``"cpu"``, ``"pinned"`` or ``"cuda:N"``. Spilling does not change it: see `locate`."""
        return storage_of(self._live()).name

    @property
    def disposed(self) -> bool:
        """Whether this handle has been revoked, by its scope or by `dispose`."""
        return self._data is None

    def keep(self) -> Self:
        """Move this array to the scope around the one that owns it, without a copy.

        If there is no such scope, the array leaves all scopes, as with `detach`.

        Returns
        -------
        Array
            This same handle.

        Examples
        --------
        >>> with tn.scope():
        ...     with tn.scope():
        ...         a = tn.ones(3).keep()
        ...     print(a.disposed)
        False
        >>> a.disposed
        True
        """
        self._live()
        self._move_out()
        return self

    def detach(self) -> Self:
        """Take this array out of all scopes, without a copy.

        It is then freed like any Python object, when the last reference to it goes.

        Returns
        -------
        Array
            This same handle.

        Examples
        --------
        >>> with tn.scope(), tn.scope():
        ...     a = tn.ones(3).detach()
        >>> a.disposed
        False
        """
        self._live()
        self._leave()
        if self._cancel_warning:
            self._cancel_warning()
        return self

    def dispose(self) -> None:
        """Revoke this handle now. Calling it again does nothing.

        Its views and exports stay valid, and the memory is freed when the last of them is gone.

        Examples
        --------
        >>> a = tn.ones(4)
        >>> view = a[:2]
        >>> a.dispose()
        >>> a.disposed, view
        (True, Array([1., 1.]))
        """
        self._revoke(calling_line())

    def numpy(self) -> NDArray[Any]:
        """Return a NumPy view of this array, without a copy.

        Returns
        -------
        numpy.ndarray
            An export, which cannot be revoked. It keeps the memory for as long as it or any view of
            it lives, even after the scope ends.

        Raises
        ------
        TypeError
            If the array is on a GPU. Call ``to("cpu")`` first.

        Examples
        --------
        >>> a = tn.zeros(3)
        >>> a.numpy()[0] = 7
        >>> a
        Array([7., 0., 0.])
        """
        return self._get_leases().export(self._host(), self)

    @managed
    def cupy(self) -> Any:
        """Return a CuPy view of an array on a GPU, without a copy.

        Returns
        -------
        cupy.ndarray
            An export that is ready for use on CuPy's current stream. It keeps the memory for as
            long as it or any view of it lives, even after the scope ends.

        Raises
        ------
        TypeError
            If the array is not on a GPU, or its items are not numbers in native byte order.
        TenureError
            If CuPy 14.1 or later is not installed.

        Examples
        --------
        >>> tn.ones(3, device="cuda:0").cupy().get()  # doctest: +SKIP
        array([1., 1., 1.])
        """
        data = self._live()
        return storage_of(data).to_cupy(data, self._lease)

    @property
    def __cupy_get_ndarray__(self) -> Callable[[], Any]:
        if not storage_of(self._live()).is_cuda:
            raise AttributeError("__cupy_get_ndarray__")  # so that CuPy copies it from the host
        return self.cupy

    @managed
    def to(self, device: str) -> "Array":
        """Return this array's contents on another device.

        The host waits for a copy from a GPU to ``"cpu"``, and for a copy from pinned memory that
        has a live NumPy view. Other copies to or from a GPU are queued on its current stream.

        Parameters
        ----------
        device : str
            ``"cpu"``, ``"pinned"`` or ``"cuda:N"``.

        Returns
        -------
        Array
            A new handle in the current scope: a copy, or a view if the array is already there.

        Raises
        ------
        ValueError
            If there is no such device.
        OutOfMemory
            If the copy does not fit.

        Examples
        --------
        >>> a = tn.ones(3)
        >>> np.shares_memory(a, a.to("cpu"))
        True
        >>> a.to("cuda:0").device  # doctest: +SKIP
        'cuda:0'
        """
        target, data = open_storage(device), self._live()
        return new_array(data if storage_of(data).name == device else copy_to(data, target))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype, copy=copy)

    @managed
    def __dlpack__(self, **options: Any) -> Any:
        data = self._live()
        if (storage := storage_of(data)).host_accessible:
            return self.numpy().__dlpack__(**options)
        return storage.to_dlpack(data, self._lease, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return storage_of(self._live()).dlpack_device()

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
        if type(self._data) is not ndarray and not storage_of(self._data).host_accessible:
            return self._plan(function, args, kwargs, writes=None)
        # If the Arrays are in a container that `unwrap` does not open, `function` would dispatch
        # here again. NumPy's own implementation reads them through __array__ instead.
        given = (*args, *kwargs.values())
        if unwrap(given) is given:
            function = getattr(function, "_implementation", function)
        function, operands, options, finish = self._plan(function, args, kwargs)

        def finish_or_out(result: Any) -> Any:
            """If the result is an argument after the first, that was a positional `out`."""
            later = zip(args[1:], operands[1:], strict=True) if type(result) is ndarray else ()
            outs = [argument for argument, operand in later if operand is result]
            return outs[-1] if outs else finish(result)

        return function, operands, options, finish_or_out

    def _plan_indexing(self, key: Any) -> Plan:
        if type(data := self._data) is not ndarray:
            view = storage_of(data).basic_view(data, key)
            if view is not None:
                return new_array, (view,), {}, _unchanged
        return self._plan(operator.getitem, (self, key))

    def _plan_assignment(self, key: Any, value: Any) -> Plan:
        return self._plan(operator.setitem, (self, key, value), writes=None)

    __array_ufunc__ = make_method(_plan_ufunc, ..., 0)
    __array_function__ = make_method(_plan_function, None, 0)
    __getitem__: Callable[..., Any] = make_method(_plan_indexing, operator.getitem, 0)
    __setitem__: Callable[[Any, Any], None] = make_method(_plan_assignment, None, 0)

    if not TYPE_CHECKING:  # a type checker would then accept any attribute

        def __getattr__(self, name: str) -> NoReturn:
            message = f"an Array has no {name!r}"
            if not name.startswith("_") and hasattr(ndarray, name):
                function = f"np.{name}(a), or " if hasattr(np, name) else ""
                export = "cupy" if storage_of(self._data).is_cuda else "numpy"
                message += f": it is only a handle. Use {function}a.{export}().{name}"
            raise AttributeError(message, name=name)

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
            return f"<Array made at {name_line(self._made)}, freed at {name_line(self._freed)}>"
        if not (storage := storage_of(data)).host_accessible:
            return f"<Array of shape {data.shape} and dtype {data.dtype} on {storage.name}>"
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
        """Return a call for the native core to make, and a function to apply to its result."""
        if type(self._data) is not ndarray:
            storage = storage_of(self._data)
            if not storage.host_accessible:
                writes = None if in_place else writes
                call = function, args, kwargs or {}, new_array, writes, in_place
                return storage.run, call, {}, _unchanged
        operands = unwrap(args)
        if in_place:
            return function, operands, {}, lambda new: self if new is operands[0] else wrap(new)
        options = {name: unwrap(value) for name, value in (kwargs or {}).items()}
        finish = functools.partial(_out_or_wrapped, kwargs.get("out")) if kwargs else wrap
        return function, operands, options, finish

    def _get_leases(self) -> Leases:
        return self._leases or self._set_leases_once(Leases())

    def _lease(self, data: Data) -> object:
        return self._get_leases().grant(data, self)

    def _live(self) -> Data:
        data = self._data
        if data is None:
            made, freed = name_line(self._made), name_line(self._freed)
            raise DisposedError(
                f"this Array was made at {made} and freed at {freed}.\n"
                "To use an Array after its scope ends, call keep() on it inside."
            )
        return data

    def _host(self) -> NDArray[Any]:
        data = self._data
        if type(data) is ndarray:
            return data
        data = self._live()
        if (storage := storage_of(data)).host_accessible:
            return storage.to_host(data)
        del data  # or a stored traceback would keep the memory alive
        raise storage.not_on_host()

    def _revoke(self, line: str) -> None:
        """The handle stays in its scope, which will still ask for its exports."""
        if self._data is not None:
            self._freed = line  # set first: another thread reads it once the data is gone
            self._data = None
            if self._cancel_warning:
                self._cancel_warning()

    def _exports(self) -> list[Escape]:
        leases = self._leases.alive() if self._leases else []
        return [Escape(self._made, lease.line, lease.nbytes) for lease in leases]


def new_array(data: Data) -> Array:
    """Make a handle over `data`, in the current scope."""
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
    if result.base is not None and (data := data_behind(result)) is not None:
        return new_array(data)
    return result if result.dtype.hasobject else new_array(result)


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


def _out_or_wrapped(out: Any, result: Any) -> Any:
    if out is None:
        return wrap(result)
    if not isinstance(out, tuple):
        return out
    return out[0] if len(out) == 1 else tuple(map(_out_or_wrapped, out, result))


make_immortal(Array)
set_method_hooks(current_context.get, process_state.handler, raise_allocation_failure, wrap)
