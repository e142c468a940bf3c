"""Python's operators for a handle. Each runs the same operator on the ndarray, not a ufunc, which
would differ for `@=`, `**`, `==` on records, and np.matrix."""

import operator
from collections.abc import Callable
from typing import Any, Protocol, TypeVar, cast

from tenure._array.temporaries import reusing_call
from tenure._core import make_method

_Operator = Callable[..., Any]
_Self = TypeVar("_Self")


class _Unary(Protocol):
    """For type checkers: a method that returns the type of `self`."""

    def __get__(self, instance: _Self, owner: type, /) -> Callable[[], _Self]: ...


class _Binary(Protocol):
    """For type checkers: a method that takes one operand and returns the type of `self`."""

    def __get__(self, instance: _Self, owner: type, /) -> Callable[[Any], _Self]: ...


def _method(function: _Operator) -> Callable[..., Any]:
    def plan(*operands: Any) -> object:
        return operands[0]._plan(function, operands)

    return make_method(plan, function, 0, reusing_call)


def _unary(function: _Operator) -> _Unary:
    return cast(_Unary, _method(function))


def _binary(function: _Operator) -> _Binary:
    return cast(_Binary, _method(function))


def _reflected(function: _Operator) -> _Binary:
    def plan(self: Any, other: Any) -> object:
        return self._plan(function, (other, self))

    return cast(_Binary, make_method(plan, function, 1, reusing_call))


def _in_place(function: _Operator) -> _Binary:
    def plan(self: Any, other: Any) -> object:
        return self._plan(function, (self, other), in_place=True)

    return cast(_Binary, make_method(plan, function, 2))


def _numeric(name: str) -> tuple[_Binary, _Binary, _Binary]:
    function, update = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    return _binary(function), _reflected(function), _in_place(update)


class Operators:
    """A mixin. The subclass provides `_plan(function, operands, in_place=False)`."""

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
    __divmod__ = _method(divmod)
    __rdivmod__ = cast(Callable[..., Any], _reflected(divmod))

    __lt__ = _binary(operator.lt)
    __le__ = _binary(operator.le)
    __eq__ = _binary(operator.eq)  # type: ignore[assignment]
    __ne__ = _binary(operator.ne)  # type: ignore[assignment]
    __gt__ = _binary(operator.gt)
    __ge__ = _binary(operator.ge)
    __neg__ = _unary(operator.neg)
    __pos__ = _unary(operator.pos)
    __abs__ = _unary(operator.abs)
    __invert__ = _unary(operator.invert)
    __contains__ = _method(operator.contains)
    __index__ = _method(operator.index)

    __bool__ = _method(bool)
    __bytes__ = _method(bytes)
    __int__ = _method(int)
    __float__ = _method(float)
    __complex__ = _method(complex)
