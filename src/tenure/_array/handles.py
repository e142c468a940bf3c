"""`Array`: a revocable handle over memory that it shares with its views and exports.

The memory belongs to the array's `Data`, such as an ndarray. Every view, lease and running
operation holds its own reference to that memory, and revoking a handle drops only the handle's. So
memory is freed exactly when its last user is gone.
"""

import functools
import operator
import sys
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping
from types import FunctionType
from typing import TYPE_CHECKING, Any, NoReturn, Self, cast

import numpy as np
from numpy import ndarray
from numpy.typing import NDArray

from _tenure_run.cells import name_line
from tenure._array.array_api import ArrayNamespaceMethod, DtypeRefusal, ZeroDimensional
from tenure._array.attributes import Attributes
from tenure._array.exports import Exports
from tenure._array.methods import REFUSED, Methods
from tenure._array.operators import Operators
from tenure._contexts import (
    current_context,
    leak_warnings,
    managed,
    process_state,
    raise_allocation_failure,
)
from tenure._core import Handle, make_immortal, make_method, new_handle, set_method_hooks
from tenure._errors import DisposedError, InvalidType, InvalidValue
from tenure._storage import Data, copy_to, data_behind, on_host, open_storage, storage_of
from tenure._util.frames import calling_line
from tenure._util.nested_values import map_arguments, map_results

_Call = Callable[..., Any]
Plan = tuple[_Call, tuple[Any, ...], dict[str, Any], Callable[[Any], Any]]  # see make_method


class Array(Exports, Attributes, Methods, Operators):
    """A handle to an array, which is revoked when its scope ends.

    Make one with `array`, `empty`, `zeros`, `ones`, `full` or `from_dlpack`. It has the methods
    and attributes of `numpy.ndarray`, except ``ctypes``, ``data`` and ``resize``. Indexing,
    operators, ufuncs and NumPy's functions work on it too. Each array that any of these returns,
    views included, is a new handle in the current scope. In-place operators and ``out=`` return the
    Array that they were given.

    An Array can be pickled and copied. The copy joins the scope in which it is made.

    Raises
    ------
    DisposedError
        From any use after the handle is revoked, except `disposed`, `dispose` and printing.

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

    __slots__ = ("__weakref__", "_freed")

    _data: Data | None  # None once revoked. The native core reads it too
    _freed: str
    _cancel_warning: Callable[[], object] | None  # cancels the warning of install(warn=True)

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise InvalidType("make an Array with tn.array, tn.empty, tn.zeros, tn.ones or tn.full")

    @property
    def base(self) -> Any:
        """The Array whose memory this one views, or None if it views no array.

        If that Array has been revoked or collected, this is a new handle in the current scope.
        """
        data, origin = self._live(), self._origin and self._origin()
        owned = origin._data if origin is not None else None
        if type(data) is ndarray:
            if type(data.base) is not ndarray or data.base.dtype.hasobject:
                return None  # no scope could revoke such a base
            return origin if owned is data.base else wrap(data.base)
        return origin if owned is not None else self._origin and new_array(data)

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
        if storage_of(data).name != device:
            return new_array(copy_to(data, target))
        view = new_array(data.view() if isinstance(data, ndarray) else data)
        view._origin = self._origin or weakref.ref(self)
        return view

    def to_device(self, device: str, /, *, stream: None = None) -> "Array":
        """Do as `to` does, under the name that NumPy and the array API use.

        Parameters
        ----------
        device : str
            ``"cpu"``, ``"pinned"`` or ``"cuda:N"``.
        stream : None
            To choose the stream, make the call inside a `tenure.cuda.Stream` instead.
        """
        if stream is not None:
            raise InvalidValue("to_device takes no stream: call it inside `with tn.cuda.Stream()`")
        return self.to(device)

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
        return self._plan_with_outs(function, args, kwargs)

    def _plan_with_outs(
        self, function: _Call, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> Plan:
        """Plan a call in which any argument after the first may be an `out`."""
        if type(self._data) is not ndarray and not storage_of(self._data).host_accessible:
            later = (*args[1:], *kwargs.values())
            writes = None if any(isinstance(each, Handle) for each in later) else False
            return self._plan(function, args, kwargs, writes=writes)
        function, operands, options, finish = self._plan(function, args, kwargs)

        def finish_or_out(result: Any) -> Any:
            """If the result is an argument after the first, that was a positional `out`."""
            later = zip(args[1:], operands[1:], strict=True) if type(result) is ndarray else ()
            outs = [argument for argument, operand in later if operand is result]
            return outs[-1] if outs else finish(result)

        return function, operands, options, finish_or_out

    def _plan_indexing(self, key: Any) -> Plan:
        if type(key) is Array and type(key._data) is ZeroDimensional:
            return self._plan(ZeroDimensional.select_from, (key, self))
        if type(data := self._data) is not ndarray:
            view = storage_of(data).basic_view(data, key)
            if view is not None:
                return new_array, (view,), {}, _unchanged
        return self._plan(operator.getitem, (self, key))

    def _plan_assignment(self, key: Any, value: Any) -> Plan:
        return self._plan(operator.setitem, (self, key, value), writes=None)

    __numpy_dtype__ = DtypeRefusal()
    __array_namespace__ = ArrayNamespaceMethod()
    __array_ufunc__ = make_method(_plan_ufunc, ..., 0)
    __array_function__ = make_method(_plan_function, None, 0)
    __getitem__: Callable[..., Any] = make_method(_plan_indexing, operator.getitem, 0)
    __delitem__ = make_method(lambda *args: args[0]._plan(operator.delitem, args), None, 0)
    __setitem__: Callable[[Any, Any], None] = make_method(_plan_assignment, None, 0)

    if not TYPE_CHECKING:  # a type checker would then accept any attribute

        def __getattr__(self, name: str) -> NoReturn:
            message = f"an Array has no {name!r}"
            if advice := REFUSED.get(name):
                export = "cupy" if name == "data" and storage_of(self._data).is_cuda else "numpy"
                message += f": {advice.format(export=export, name=name)}"
            raise AttributeError(message, name=name, obj=self)

    def __len__(self) -> int:
        if not self.shape:
            raise InvalidType("a 0-dimensional Array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __format__(self, specification: str) -> str:
        text: str = self._format(specification) if specification else str(self)
        return text

    def __str__(self) -> str:
        data = self._data  # the namespace's results of no dimensions stand for numbers
        return str(data) if type(data) is ZeroDimensional else repr(self)

    _format = make_method(lambda *operands: operands[0]._plan(format, operands), None, 0)

    def __deepcopy__(self, memo: object) -> "Array":
        return _array_function()(self)

    @managed
    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(_array_function(), device=self.device), (on_host(self._live()),)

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
        options = {name: unwrap(value) for name, value in kwargs.items()} if kwargs else {}
        if in_place:
            target = operands[0]
            return function, operands, options, lambda new: self if new is target else wrap(new)
        finish = functools.partial(_out_or_wrapped, kwargs.get("out")) if kwargs else wrap
        return function, operands, options, finish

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

    def _become(self, view: "Array") -> None:
        """Take over a new view's data. Changing the old data would disturb its other users."""
        self._data = view._live()
        view.dispose()
        if hasattr(self, "_freed"):  # another thread has revoked this handle meanwhile
            self._data = None

    def _revoke(self, line: str) -> None:
        """The handle stays in its scope, which will still ask for its exports."""
        if self._data is not None:
            self._freed = line  # set first: another thread reads it once the data is gone
            self._data = None
            if self._cancel_warning:
                self._cancel_warning()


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
    if type(result) is ZeroDimensional:
        if not (result.ndim or result.dtype.hasobject):
            return new_array(result)
        result = result.view(ndarray)
    if type(result) is not ndarray:
        return result
    if result.base is not None and (data := data_behind(result)) is not None:
        return new_array(data)
    return result if result.dtype.hasobject else new_array(result)


def _array_function() -> Callable[..., Array]:
    """Find `tn.array` by the path that pickles store. Its module imports this one."""
    return cast(Callable[..., Array], sys.modules["tenure"].array)


def _unchanged(result: Any) -> Any:
    return result


def _out_or_wrapped(out: Any, result: Any) -> Any:
    if out is None or out is ...:
        return wrap(result)
    if not isinstance(out, tuple):
        return out
    return out[0] if len(out) == 1 else tuple(map(_out_or_wrapped, out, result))


for _mixin in Attributes, Exports:  # so that pickles and `help` name these by their public paths
    for _name, _member in vars(_mixin).items():
        if isinstance(_member, FunctionType):
            _member.__module__, _member.__qualname__ = "tenure", f"Array.{_name}"

make_immortal(Array)
set_method_hooks(process_state.handler, raise_allocation_failure, wrap)
