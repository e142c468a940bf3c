"""Runs NumPy's own loops over strips of arrays: the native half of `fuse`."""

from typing import Any, final

import numpy as np

UFUNC: int
CAST: int
WHERE: int
REDUCE: int
MAX_OPERANDS: int

def run(
    shape: tuple[int, ...],
    order: tuple[int, ...],
    values: list[Any],
    steps: list[tuple[Any, ...]],
    strip_items: int,
    threads: int,
    /,
) -> list[int]:
    """Run `steps` on every item of `shape`, and return each one's floating-point exceptions.

    `order` lists the axes from the slowest to the fastest. A value is an array, or a dtype if it
    only passes between steps. A step is its kind, its loop's capsule, its number of inputs, and
    then the numbers of its input and output values. Only the last step can be a reduction. Its
    output has an extra first axis, with an accumulator for each part of the work.
    """

def can_run(capsule: object, /) -> bool:
    """Whether this loop of NumPy's has a known layout, and runs without the GIL."""

def report(name: str, flags: int, /) -> None:
    """Warn or raise for floating-point exceptions, as `np.errstate` says."""

@final
class StandIn:
    _data: Any

def new_stand_in(node: object, shape: tuple[int, ...], dtype: np.dtype[Any], /) -> Any: ...
def become_view(stand_in: object, value: np.ndarray[Any, Any], /) -> None:
    """Turn a stand-in into an ndarray that is a view of `value`."""
