"""NumPy wraps any unknown object in an array of objects, so that `np.sum(m)` would return `m`."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tenure._errors import InvalidType

_Class = TypeVar("_Class", bound=type[Any])

OUTPUT_HINT = "The values are then in its output: the array that you wrapped, or the new file."

# These read only `shape` or `dtype`, and so are right.
_DESCRIPTIVE = {
    np.shape,
    np.result_type,
    np.can_cast,
    np.common_type,
    np.iscomplexobj,
    np.isrealobj,
}


def reject_numpy(name: str, advice: str) -> Callable[[_Class], _Class]:
    """Makes NumPy raise a TypeError for the class. It is no base class, which a NamedTuple cannot
    have."""
    message = f"NumPy cannot use {name} as an array. {advice}"

    def to_array(self: object, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """An array of objects that was asked for as such can still hold it."""
        if dtype != np.dtype(object):
            raise InvalidType(message)
        if isinstance(self, tuple):
            return np.fromiter(self, object)
        return np.fromiter([self], object).reshape(())

    def call(self: object, function: Any, types: object, args: Any, kwargs: Any) -> Any:
        """Some functions, such as `array_equal`, hide an error in conversion."""
        if function not in _DESCRIPTIVE:
            raise InvalidType(message)
        return function.__wrapped__(*args, **kwargs)

    def decorate(kind: _Class) -> _Class:
        kind.__array__, kind.__array_function__ = to_array, call
        return kind

    return decorate
