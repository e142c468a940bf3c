"""The parameters and types of ndarray's methods, for type checkers and `help`. Methods that take
the same parameters share a signature. None of these functions runs: NumPy checks the arguments."""

# mypy: disable-error-code="empty-body"

from __future__ import annotations  # so that `help` shows the short names

import os
from collections.abc import Sequence
from typing import IO, Any, Literal, SupportsIndex, TypeVar

from numpy.typing import ArrayLike, DTypeLike

Array = TypeVar("Array")
Int = SupportsIndex
Ints = Int | Sequence[Int]
Axis = Int | None
Axes = Ints | None
DType = DTypeLike | None
Fields = str | Sequence[str] | None
File = str | bytes | os.PathLike[Any] | IO[Any]
Mode = Literal["raise", "wrap", "clip"]
Order = Literal["K", "A", "C", "F"] | None
Out = Any  # an Array, a NumPy array or a CuPy array

# The result of these is a scalar or an Array, depending on the arguments.


def extreme(
    self: Any, axis: Axes = None, out: Out = None, keepdims: bool = False, **kwargs: Any
) -> Any: ...
def total(
    self: Any, axis: Axes = None, dtype: DType = None, out: Out = None, keepdims: bool = False,
    **kwargs: Any,
) -> Any: ...  # fmt: skip
def spread(
    self: Any, axis: Axes = None, dtype: DType = None, out: Out = None, ddof: float = 0,
    keepdims: bool = False, **kwargs: Any,
) -> Any: ...  # fmt: skip
def position(self: Any, axis: Axis = None, out: Out = None, *, keepdims: bool = False) -> Any: ...
def trace(
    self: Any, offset: Int = 0, axis1: Int = 0, axis2: Int = 1, dtype: DType = None,
    out: Out = None,
) -> Any: ...  # fmt: skip
def dot(self: Any, other: ArrayLike, /, out: Out = None) -> Any: ...
def take(
    self: Any, indices: ArrayLike, axis: Axis = None, out: Out = None, mode: Mode = "raise"
) -> Any: ...
def choose(self: Any, choices: ArrayLike, out: Out = None, mode: Mode = "raise") -> Any: ...
def searchsorted(
    self: Any, v: ArrayLike, side: str = "left", sorter: ArrayLike | None = None
) -> Any: ...


# These return Arrays.


def unary(self: Array) -> Array: ...
def ordered(self: Array, order: Order = "C") -> Array: ...
def running(self: Array, axis: Axis = None, dtype: DType = None, out: Out = None) -> Array: ...
def reshape(self: Array, *shape: Ints, order: Order = "C", copy: bool | None = None) -> Array: ...
def transpose(self: Array, *axes: Axes) -> Array: ...
def swapaxes(self: Array, axis1: Int, axis2: Int, /) -> Array: ...
def squeeze(self: Array, axis: Axes = None) -> Array: ...
def diagonal(self: Array, offset: Int = 0, axis1: Int = 0, axis2: Int = 1) -> Array: ...
def getfield(self: Array, dtype: DTypeLike, offset: Int = 0) -> Array: ...
def astype(
    self: Array, dtype: DType, order: Order = "K", casting: str = "unsafe", subok: bool = True,
    copy: bool = True,
) -> Array: ...  # fmt: skip
def byteswap(self: Array, inplace: bool = False) -> Array: ...
def clip(
    self: Array, min: ArrayLike | None = None, max: ArrayLike | None = None, out: Out = None,
    **kwargs: Any,
) -> Array: ...  # fmt: skip
def rounded(self: Array, decimals: Int = 0, out: Out = None) -> Array: ...
def repeat(self: Array, repeats: ArrayLike, axis: Axis = None) -> Array: ...
def compress(self: Array, condition: ArrayLike, axis: Axis = None, out: Out = None) -> Array: ...
def nonzero(self: Array) -> tuple[Array, ...]: ...
def argsort(
    self: Array, axis: Axis = -1, kind: str | None = None, order: Fields = None, *,
    stable: bool | None = None,
) -> Array: ...  # fmt: skip
def argpartition(
    self: Array, kth: ArrayLike, axis: Axis = -1, kind: str = "introselect", order: Fields = None
) -> Array: ...


# These change the array.


def fill(self: Any, value: Any) -> None: ...
def put(self: Any, indices: ArrayLike, values: ArrayLike, mode: Mode = "raise") -> None: ...
def setfield(self: Any, val: ArrayLike, dtype: DTypeLike, offset: Int = 0) -> None: ...
def sort(
    self: Any, axis: Int = -1, kind: str | None = None, order: Fields = None, *,
    stable: bool | None = None,
) -> None: ...  # fmt: skip
def partition(
    self: Any, kth: ArrayLike, axis: Int = -1, kind: str = "introselect", order: Fields = None
) -> None: ...


# These copy items out of the array.


def item(self: Any, *args: Ints) -> Any: ...
def tolist(self: Any) -> Any: ...
def tobytes(self: Any, order: Order = "C") -> bytes: ...
def tofile(self: Any, fid: File, /, sep: str = "", format: str = "%s") -> None: ...
def dump(self: Any, file: File) -> None: ...
def dumps(self: Any) -> bytes: ...
