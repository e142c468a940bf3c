"""Lets an operator write its result over a temporary, as NumPy does in `a * 2 + 1`.

A reference count of one does not show that an operand is a temporary. The one reference may be an
object array's, a `functools.partial`'s or a C extension's, and from Python 3.14 it may be a
variable's, which the stack only borrows. So an operand is reused only if all of these hold:

- The native core has found that the handle has one reference, and that nothing else uses its data.
- That reference is in the interpreter's stack, among the operands of the running instruction, which
  will drop it. No weak reference could make another.
- The instruction's other operand is the operator's too, and is a number or an array. So the
  interpreter has called the operator directly, and nobody in between can use the operand again.
"""

import operator
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from tenure._array.value_stack import running_operands
from tenure._core import Handle

ARITHMETIC_UFUNCS: dict[Callable[..., Any], np.ufunc] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.true_divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    operator.pow: np.power,
    operator.lshift: np.left_shift,
    operator.rshift: np.right_shift,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.abs: np.absolute,
    operator.invert: np.invert,
}
_PYTHON_NUMBERS = frozenset({int, float, complex})
_NUMPY_TYPES = frozenset({np.ndarray, *(np.dtype(code).type for code in "?bhilqBHILQefdgFDG")})


def reusing_call(
    function: Callable[..., Any], frame: FrameType, variables: int, chosen: int, *operands: Any
) -> tuple[Callable[..., Any], tuple[Any, ...]] | None:
    """Return a call that does `function(*operands)` in the memory of `operands[chosen]`, or None if
    that would be unsafe or would change the result."""
    ufunc = ARITHMETIC_UFUNCS.get(function)
    if ufunc is None or operands[chosen].__weakref__ is not None:
        return None
    if not _are_on_the_stack(running_operands(frame, variables), function, operands, chosen):
        return None
    values = tuple(each._data if isinstance(each, Handle) else each for each in operands)
    if not _result_fits(ufunc, values, chosen):
        return None
    if ufunc is np.power and chosen == 0:  # the operator has shortcuts, which round differently
        return operator.ipow, values
    return ufunc, (*values, values[chosen])


def _are_on_the_stack(
    words: list[int], function: object, operands: tuple[Any, ...], chosen: int
) -> bool:
    if function is operator.abs:  # the stack also holds the function, and an empty slot for `self`
        if sorted(word & ~1 for word in words[:2]) != [0, id(abs)]:
            return False
        words = words[2:]
    return [word & ~1 for word in words] == [*map(id, operands)] and not words[chosen] & 1


def _result_fits(ufunc: np.ufunc, values: tuple[Any, ...], chosen: int) -> bool:
    """Whether NumPy's result would have the dtype, shape and layout of `values[chosen]`."""
    target, kinds = values[chosen], list[Any]()
    for index, value in enumerate(values):
        if type(value) in _PYTHON_NUMBERS:
            kinds.append(type(value))
            continue
        if type(value) not in _NUMPY_TYPES or value.dtype.kind not in "biufc":
            return False
        kinds.append(value.dtype)
        if value.ndim and value.shape != target.shape:
            return False
        if value.ndim and index < chosen and value.flags.c_contiguous != target.flags.c_contiguous:
            return False
    try:
        return bool(ufunc.resolve_dtypes((*kinds, None))[-1] == target.dtype)
    except TypeError:  # the operator itself will say so
        return False
