"""`Array`, the revocable handle, and the functions that create and locate one."""

from tenure._array.creation import (
    Shape,
    array,
    checked_layout,
    empty,
    from_dlpack,
    full,
    ones,
    zeros,
)
from tenure._array.handles import Array, new_array, unwrap, wrap
from tenure._array.locations import locate
from tenure._array.temporaries import ARITHMETIC_UFUNCS

__all__ = [
    "ARITHMETIC_UFUNCS",
    "Array",
    "Shape",
    "array",
    "checked_layout",
    "empty",
    "from_dlpack",
    "full",
    "locate",
    "new_array",
    "ones",
    "unwrap",
    "wrap",
    "zeros",
]
