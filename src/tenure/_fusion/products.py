"""Multiplies stand-ins with their operands in the order that NumPy would use.

NumPy writes a product over a temporary, and swaps the operands if that is on the right. Complex
products round differently when they are swapped, so a fused function has to do the same.
"""

import functools
import operator
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from tenure._contexts import untracked
from tenure._fusion import calls
from tenure._fusion.fast_path import record_quickly
from tenure._fusion.stand_ins import Call
from tenure._strips import StandIn

_MIN_REUSED_BYTES = 256 * 1024  # of a temporary that NumPy writes a result over


def multiplication(*, reflected: bool) -> Callable[..., Any]:
    """Return a stand-in's `__mul__` or `__rmul__`."""
    record = calls.operator_recorder(operator.mul, np.multiply)

    def method(self: Any, other: Any) -> Any:
        counts = sys.getrefcount(self), sys.getrefcount(other)
        frame, pair = sys._getframe(1), (other, self) if reflected else (self, other)
        if _could_hold_product(pair[1], pair[0]):
            left, right = counts[::-1] if reflected else counts
            if _is_temporary(right, pair[1], frame) and not (
                _is_temporary(left, pair[0], frame) and _could_hold_product(*pair)
            ):
                pair = pair[::-1]
        if (result := record_quickly(np.multiply, pair, frame)) is not None:
            return result
        return Call("multiply", operator.mul, pair, {}).run(self, frame, record, only_reads=True)

    return method


def _is_temporary(references: int, value: object, frame: FrameType) -> bool:
    """From Python 3.14, the interpreter's stack takes no reference to the value of a variable."""
    named = sys.version_info >= (3, 14) and any(each is value for each in frame.f_locals.values())
    return references == _REFERENCES_TO_A_TEMPORARY and not named


class _Probe:
    def __mul__(self, other: object) -> int:
        return sys.getrefcount(other)


_REFERENCES_TO_A_TEMPORARY = _Probe() * _Probe()


def _could_hold_product(stand_in: Any, other: Any) -> bool:
    """Whether NumPy would write a complex product over this operand, if it were a temporary."""
    variable = stand_in._data if type(stand_in) is StandIn else None
    if variable is None or (node := variable.node).dtype.kind != "c":
        return False
    if node.size * node.dtype.itemsize < _MIN_REUSED_BYTES or variable.original is not None:
        return False
    if node.value is not None and node.value.base is not None:
        return False
    if type(other) is StandIn:
        other = other._data.node
    elif type(other) is complex or isinstance(other, np.generic):
        other = np.array(other)
    elif type(other) is not np.ndarray:
        return False
    fits = other.shape in ((), node.shape) and np.can_cast(other.dtype, node.dtype)
    return fits and untracked(_numpy_reuses_temporaries)


@functools.cache
def _numpy_reuses_temporaries() -> bool:
    """It does only if it can read the C stack, which a sanitizer, for example, prevents."""
    addresses = []

    def temporary() -> Any:
        array = np.zeros(_MIN_REUSED_BYTES, "u1")
        addresses.append(array.ctypes.data)
        return array

    return (~temporary()).ctypes.data in addresses
