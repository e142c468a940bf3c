"""Python's operators for a handle. Each runs the same operator on the ndarray, not a ufunc, which
would differ for `@=`, `**`, `==` on records, and np.matrix."""

import operator
from collections.abc import Callable
from typing import Any

_Operator = Callable[..., Any]


def _method(function: _Operator) -> Callable[..., Any]:
    return lambda self, *others: self._apply(function, self, *others)


def _reflected(function: _Operator) -> Callable[[Any, Any], Any]:
    return lambda self, other: self._apply(function, other, self)


def _in_place(function: _Operator) -> Callable[[Any, Any], Any]:
    return lambda self, other: self._update(function, other)


def _numeric(name: str) -> tuple[Callable[[Any, Any], Any], ...]:
    function, update = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    return _method(function), _reflected(function), _in_place(update)


class Operators:
    """A subclass provides `_apply(function, *operands)` and `_update(function, other)`."""

    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]  # as for ndarray, since == gives an array

    __add__, __radd__, __iadd__ = _numeric("add")
    __sub__, __rsub__, __isub__ = _numeric("sub")
    __mul__, __rmul__, __imul__ = _numeric("mul")
    __matmul__, __rmatmul__, __imatmul__ = _numeric("matmul")
    __truediv__, __rtruediv__, __itruediv__ = _numeric("truediv")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _numeric("floordiv")
    __mod__, __rmod__, __imod__ = _numeric("mod")
    __pow__, __rpow__, __ipow__ = _numeric("pow")
    __lshift__, __rlshift__, __ilshift__ = _numeric("lshift")
    __rshift__, __rrshift__, __irshift__ = _numeric("rshift")
    __and__, __rand__, __iand__ = _numeric("and")
    __or__, __ror__, __ior__ = _numeric("or")
    __xor__, __rxor__, __ixor__ = _numeric("xor")
    __divmod__, __rdivmod__ = _method(divmod), _reflected(divmod)

    __lt__ = _method(operator.lt)
    __le__ = _method(operator.le)
    __eq__ = _method(operator.eq)
    __ne__ = _method(operator.ne)
    __gt__ = _method(operator.gt)
    __ge__ = _method(operator.ge)
    __neg__ = _method(operator.neg)
    __pos__ = _method(operator.pos)
    __abs__ = _method(operator.abs)
    __invert__ = _method(operator.invert)
    __contains__ = _method(operator.contains)
    __index__ = _method(operator.index)

    __bool__ = _method(bool)
    __int__ = _method(int)
    __float__ = _method(float)
    __complex__ = _method(complex)
