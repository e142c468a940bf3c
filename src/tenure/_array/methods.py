"""ndarray's methods for a handle, as a table. Each runs NumPy's or CuPy's method of that name."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from numpy import ndarray

from tenure._array import signatures as takes
from tenure._core import make_method
from tenure._storage import on_host

_Call = Callable[..., Any]
_Signature = TypeVar("_Signature", bound=_Call)

_POINTER = "it would give out a pointer that outlives the handle. Use a.{export}().{name}"

REFUSED = {
    "ctypes": _POINTER,
    "data": _POINTER,
    "resize": "its views rely on memory that never moves. Use a = np.resize(a, shape), or np.pad",
    # NumPy has removed these, though some of its versions still list them.
    "itemset": "use a[index] = value",
    "newbyteorder": "use a.view(a.dtype.newbyteorder())",
    "ptp": "use np.ptp(a)",
    "tostring": "use a.tobytes()",
}
"""The members of ndarray that an Array lacks on purpose, with what to do instead."""


def _reads(function: _Call) -> _Call:
    """The method changes no argument but an `out`."""

    def plan(self: Any, /, *args: Any, **kwargs: Any) -> object:
        return self._plan_with_outs(function, (self, *args), kwargs)

    return make_method(plan, function, 0)


def _writes(function: _Call) -> _Call:
    def plan(self: Any, /, *args: Any, **kwargs: Any) -> object:
        return self._plan(function, (self, *args), kwargs, in_place=True)

    return make_method(plan, function, 2)


def _copies_out(function: _Call) -> _Call:
    """The result holds no array, and NumPy makes it wherever the Array is."""

    def plan(self: Any, /, *args: Any, **kwargs: Any) -> object:
        return function, (on_host(self._live()), *args), kwargs, lambda result: result

    return make_method(plan, None, 0)


class _Row:
    """Replaces itself with the method, once the class tells it its name."""

    def __init__(self, signature: _Call, summary: str, kind: Callable[[_Call], _Call]) -> None:
        self._signature, self._summary, self._kind = signature, summary, kind

    def __set_name__(self, owner: type, name: str) -> None:
        method = functools.update_wrapper(self._kind(getattr(ndarray, name)), self._signature)
        method.__module__, method.__name__, method.__qualname__ = "tenure", name, f"Array.{name}"
        method.__doc__ = f"{self._summary}\n\nThe parameters are those of `numpy.ndarray.{name}`."
        setattr(owner, name, method)


def _row(
    signature: _Signature, summary: str, kind: Callable[[_Call], _Call] = _reads
) -> _Signature:
    return cast(_Signature, _Row(signature, summary, kind))


class Methods:
    """A mixin. The subclass provides `_live`, `_plan` and `_plan_with_outs`."""

    __slots__ = ()

    all = _row(takes.extreme, "Return whether every item is true.")
    any = _row(takes.extreme, "Return whether any item is true.")
    max = _row(takes.extreme, "Return the largest item.")
    min = _row(takes.extreme, "Return the smallest item.")
    argmax = _row(takes.position, "Return the index of the largest item.")
    argmin = _row(takes.position, "Return the index of the smallest item.")
    sum = _row(takes.total, "Return the sum of the items.")
    prod = _row(takes.total, "Return the product of the items.")
    mean = _row(takes.total, "Return the mean of the items.")
    std = _row(takes.spread, "Return the standard deviation of the items.")
    var = _row(takes.spread, "Return the variance of the items.")
    trace = _row(takes.trace, "Return the sum along a diagonal.")
    cumsum = _row(takes.running, "Return the running sum of the items.")
    cumprod = _row(takes.running, "Return the running product of the items.")

    dot = _row(takes.dot, "Return the dot product with another array.")
    clip = _row(takes.clip, "Return the items, limited to the range from `min` to `max`.")
    round = _row(takes.rounded, "Return the items, rounded to a number of decimals.")
    conj = _row(takes.unary, "Return the complex conjugate of each item.")
    conjugate = _row(takes.unary, "Return the complex conjugate of each item.")

    reshape = _row(takes.reshape, "Return the items in another shape, as a view if possible.")
    ravel = _row(takes.ordered, "Return the items in one dimension, as a view if possible.")
    transpose = _row(takes.transpose, "Return a view with the axes in another order.")
    swapaxes = _row(takes.swapaxes, "Return a view with two axes exchanged.")
    squeeze = _row(takes.squeeze, "Return a view without the axes of length one.")
    diagonal = _row(takes.diagonal, "Return a view of a diagonal.")
    getfield = _row(takes.getfield, "Return a view of a part of each item's bytes.")

    copy = _row(takes.ordered, "Return a copy.")
    flatten = _row(takes.ordered, "Return a copy in one dimension.")
    astype = _row(takes.astype, "Return the items, converted to another dtype.")
    repeat = _row(takes.repeat, "Return a copy in which each item is repeated.")
    take = _row(takes.take, "Return the items at the given indices.")
    compress = _row(takes.compress, "Return the slices for which a condition is true.")
    choose = _row(takes.choose, "Use each item as an index, to pick from one of several arrays.")

    nonzero = _row(takes.nonzero, "Return the indices of the items that are not zero.")
    argsort = _row(takes.argsort, "Return the indices that would sort the array.")
    argpartition = _row(takes.argpartition, "Return the indices that would partition the array.")
    searchsorted = _row(takes.searchsorted, "Return where values belong in this sorted array.")

    fill = _row(takes.fill, "Set every item to one value.", _writes)
    put = _row(takes.put, "Set the items at the given flat indices.", _writes)
    setfield = _row(takes.setfield, "Set a part of each item's bytes.", _writes)
    sort = _row(takes.sort, "Sort the array in place.", _writes)
    partition = _row(takes.partition, "Move the `kth` item to its sorted position.", _writes)
    byteswap = _row(takes.byteswap, "Reverse each item's bytes, in a copy or in place.", _writes)

    item = _row(takes.item, "Return one item as a Python scalar.")
    tolist = _row(takes.tolist, "Return the items as nested lists of Python scalars.", _copies_out)
    tobytes = _row(takes.tobytes, "Return a copy of the items' bytes.", _copies_out)
    tofile = _row(takes.tofile, "Write the items to a file, as bytes or as text.", _copies_out)
    dump = _row(takes.dump, "Write a pickle that loads as a NumPy array.", _copies_out)
    dumps = _row(takes.dumps, "Return a pickle that loads as a NumPy array.", _copies_out)
