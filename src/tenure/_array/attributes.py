"""ndarray's attributes for a handle.

NumPy's `flags`, `flat` and `base` hold the memory itself, where no scope could revoke it. Here they
hold the handle, and look the memory up on each use.
"""

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tenure._core import make_method
from tenure._errors import InvalidValue
from tenure._storage import Data, storage_of

_Self = TypeVar("_Self")


class _View(Protocol):
    """For type checkers: an attribute that has the type of `self`."""

    def __get__(self, instance: _Self, owner: type, /) -> _Self: ...
    def __set__(self, instance: Any, value: Any, /) -> None: ...


def _operation(function: Callable[..., Any], *, writes: bool = False) -> Callable[..., Any]:
    """Make a method that calls `function` with NumPy's or CuPy's arrays in place of handles."""
    return make_method(lambda *args: args[0]._plan(function, args, in_place=writes), function, 0)


_set = _operation(setattr, writes=True)


def _view(name: str, summary: str, *, settable: bool = False) -> _View:
    def assign(self: Any, value: Any) -> None:
        _set(self, name, value)

    read = _operation(operator.attrgetter(name))
    attribute = property(read, assign if settable else None)
    attribute.__doc__ = summary
    return cast(_View, attribute)


class Flags:
    """`Array.flags`, which has the attributes and the keys of `numpy.ndarray.flags`."""

    __slots__ = ("_array",)

    def __init__(self, array: Any) -> None:
        object.__setattr__(self, "_array", array)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self["O"] if name == "owndata" else getattr(self._array._live().flags, name)

    def __getitem__(self, key: str) -> bool:
        if key in ("O", "OWNDATA") and type(self._array._live()) is not np.ndarray:
            return self._array._origin is None
        return bool(self._array._live().flags[key])

    def __setattr__(self, name: str, value: bool) -> None:
        setattr(self._array._with_own_flags().flags, name, value)

    def __setitem__(self, key: str, value: bool) -> None:
        self._array._with_own_flags().flags[key] = value

    def __eq__(self, other: object) -> bool:
        return bool(self.num == getattr(other, "num", None))

    __hash__ = None  # type: ignore[assignment]

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("the flags of an Array cannot be pickled or copied")

    def __repr__(self) -> str:
        return repr(self._array._live().flags)


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda self, other: compare(self.base.ravel(), other)


class FlatIterator:
    """`Array.flat`, which iterates and indexes in C order as `numpy.flatiter` does."""

    __slots__ = ("base", "index")

    _read = staticmethod(_operation(lambda array, key: array.flat[key]))
    _write = staticmethod(
        _operation(lambda array, key, value: operator.setitem(array.flat, key, value), writes=True)
    )

    def __init__(self, array: Any) -> None:
        self.base, self.index = array, 0

    @property
    def coords(self) -> tuple[int, ...]:
        first, rest = self.index, []
        for length in reversed(self.base.shape[1:]):
            first, position = divmod(first, length or 1)
            rest.append(position)
        return (first, *reversed(rest))[: self.base.ndim]

    def copy(self) -> Any:
        return self.base.flatten()

    def __len__(self) -> int:
        return int(self.base.size)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if self.index >= self.base.size:
            raise StopIteration
        self.index += 1
        return self._read(self.base, self.index - 1)

    def __getitem__(self, key: Any) -> Any:
        return self._read(self.base, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._write(self.base, key, value)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.base.numpy().flat, dtype, copy=copy)

    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __hash__ = None  # type: ignore[assignment]


@_operation
def _view_with(array: Any, name: str, value: Any) -> Any:
    if name == "dtype" and not isinstance(array, np.ndarray):
        return array.view(np.dtype(value))  # CuPy's attribute would not adjust the shape
    view = array.view()
    setattr(view, name, value)
    return view


class Attributes:
    """A mixin. The subclass provides `_live`, `_plan`, `_become` and `numpy`."""

    __slots__ = ()

    if TYPE_CHECKING:

        def _live(self) -> Data: ...
        def _become(self, view: Any) -> None: ...
        def numpy(self) -> NDArray[Any]: ...

    T = _view("T", "A view with the axes in reverse order.")
    mT = _view("mT", "A view with the last two axes exchanged.")
    real = _view("real", "A view of the real parts. You can assign to it.", settable=True)
    imag = _view("imag", "The imaginary parts: a view, if the dtype is complex.", settable=True)

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis. Assigning to it reshapes this handle, and no other."""
        return self._live().shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        self._become(_view_with(self, "shape", shape))

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype of the items. Assigning to it reinterprets their bytes."""
        return self._live().dtype

    @dtype.setter
    def dtype(self, dtype: DTypeLike) -> None:
        self._become(_view_with(self, "dtype", dtype))

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._live().shape)

    @property
    def size(self) -> int:
        """The number of items."""
        return self._live().size

    @property
    def itemsize(self) -> int:
        """The size of one item in bytes."""
        return self._live().dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The size of the items in bytes. A view counts only its own items."""
        return self._live().nbytes

    @property
    def strides(self) -> tuple[int, ...]:
        """The number of bytes from one item to the next, along each axis."""
        return self._live().strides

    @property
    def device(self) -> str:
        """``"cpu"``, ``"pinned"`` or ``"cuda:N"``. Spilling does not change it: see `locate`."""
        return storage_of(self._live()).name

    @property
    def flags(self) -> Flags:
        """The layout of the memory, as `numpy.ndarray.flags`. It is revoked with the Array."""
        self._live()
        return Flags(self)

    @property
    def flat(self) -> FlatIterator:
        """An iterator over all the items, which you can index. It is revoked with the Array."""
        self._live()
        return FlatIterator(self)

    @flat.setter
    def flat(self, values: Any) -> None:
        if storage_of(self._live()).host_accessible:
            _set(self, "flat", values)
        else:
            self.flat[:] = values

    def setflags(
        self, write: bool | None = None, align: bool | None = None, uic: bool | None = None
    ) -> None:
        """Set the flags of an Array on ``"cpu"``, as `numpy.ndarray.setflags` does.

        Parameters
        ----------
        write, align, uic : bool, optional
            New values for the flags ``WRITEABLE``, ``ALIGNED`` and ``WRITEBACKIFCOPY``.

        Raises
        ------
        ValueError
            If the array is on another device, or NumPy does not allow the value.
        """
        self._with_own_flags().setflags(write=write, align=align, uic=uic)

    def view(self, *args: Any, **kwargs: Any) -> Any:
        """Return a view of the same memory, as `numpy.ndarray.view` does.

        Parameters
        ----------
        *args, **kwargs
            A ``dtype`` as which to read the bytes, a ``type`` for the result, or both.

        Returns
        -------
        Array or numpy.ndarray
            A new handle in the current scope. If you give a ``type``, such as `numpy.ndarray` or
            `numpy.recarray`, the result has that type and is an export, as from `numpy`.
        """
        given = (*args, *kwargs.values())
        if any(isinstance(each, type) and issubclass(each, np.ndarray) for each in given):
            return self.numpy().view(*args, **kwargs)
        return self._reinterpret(*args, **kwargs)

    _reinterpret = make_method(
        lambda *args, **kwargs: args[0]._plan(np.ndarray.view, args, kwargs), np.ndarray.view, 0
    )

    def _with_own_flags(self) -> NDArray[Any]:
        if isinstance(self._live(), np.ndarray):
            return cast(NDArray[Any], self._live())
        raise InvalidValue(f'the flags of an Array on {self.device} are fixed: use .to("cpu")')
