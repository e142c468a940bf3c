"""Stops NumPy from treating the classes of `tenure.tiled` as arrays.

NumPy wraps any unknown object in an array of objects, so `np.sum(matrix)` would otherwise return
the matrix itself, with no error.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tenure._errors import InvalidType

_Class = TypeVar("_Class", bound=type[Any])

OUTPUT_HINT = "The values are then in its output: the array that you wrapped, or the new file."

# These functions read only `shape` or `dtype`, so their answers are correct.
_METADATA_FUNCTIONS = {
    np.shape,
    np.result_type,
    np.can_cast,
    np.common_type,
    np.iscomplexobj,
    np.isrealobj,
}


def reject_numpy(name: str, hint: str) -> Callable[[_Class], _Class]:
    """Return a class decorator that makes NumPy raise a TypeError for the class's instances.

    It is a decorator because a NamedTuple cannot have another base class.
    """
    message = f"NumPy cannot use {name} as an array. {hint}"

    def to_array(self: object, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """Allow only an explicit request for an array of objects."""
        if dtype != np.dtype(object):
            raise InvalidType(message)
        if isinstance(self, tuple):
            return np.fromiter(self, object)
        return np.fromiter([self], object).reshape(())

    def call(self: object, function: Any, types: object, args: Any, kwargs: Any) -> Any:
        """Needed because some functions, such as `array_equal`, swallow conversion errors."""
        if function not in _METADATA_FUNCTIONS:
            raise InvalidType(message)
        return function.__wrapped__(*args, **kwargs)

    def decorate(kind: _Class) -> _Class:
        kind.__array__, kind.__array_function__ = to_array, call
        return kind

    return decorate
