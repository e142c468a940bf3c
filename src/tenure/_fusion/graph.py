"""The recorded operations, and the values that pass between them."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tenure._fusion.sites import Site

Shape: TypeAlias = tuple[int, ...]

MAX_AXES = 31  # NumPy's iterators take 32, and a reduction adds one
NUMERIC_DTYPES = frozenset(type(np.dtype(code)) for code in "?bBhHiIlLqQefdgFDG")


class Unfusable(Exception):  # it is no error: the operation just runs
    """NumPy must run this operation itself. The message says why, after the operation's name."""


def is_numeric(dtype: np.dtype[Any]) -> bool:
    return type(dtype) in NUMERIC_DTYPES and dtype.isnative and dtype.metadata is None


def is_fusable(value: object) -> bool:
    """Whether NumPy's loops can read this value where it is."""
    if type(value) is not np.ndarray:
        return False
    return is_numeric(value.dtype) and value.flags.aligned and value.ndim <= MAX_AXES


class Node:
    """An array. It has either a `value`, or the `step` that would compute one."""

    __slots__ = ("dtype", "is_read", "layout", "shape", "size", "step", "value")

    def __init__(
        self, dtype: np.dtype[Any], shape: Shape, size: int, layout: NDArray[Any] | None
    ) -> None:
        self.dtype, self.shape, self.size = dtype, shape, size
        self.layout = layout
        """A tiny array whose axes lie in memory in the same order. None means C order."""
        self.value: NDArray[Any] | None = None
        self.step: Step | None = None
        self.is_read = False

    def order(self) -> Shape:
        """The axes, from the slowest in memory to the fastest."""
        axes = range(len(self.shape))
        if self.layout is None:
            return tuple(axes)
        strides = self.layout.strides
        return tuple(sorted(axes, key=lambda axis: -abs(strides[axis])))


class Step:
    """One call of a loop: a ufunc's, a cast's, or that of `where`."""

    __slots__ = ("inputs", "kind", "loop", "name", "outputs", "runs", "site")

    def __init__(
        self,
        kind: int,
        name: str,
        loop: object,
        inputs: Sequence[Node],
        outputs: Sequence[Node],
        site: Site,
    ) -> None:
        self.kind, self.name, self.loop, self.site = kind, name, loop, site
        self.inputs, self.outputs = inputs, outputs
        self.runs = 0


def leaf(value: NDArray[Any]) -> Node:
    layout = None if value.flags.c_contiguous else _corner(value)
    node = Node(value.dtype, value.shape, value.size, layout)
    node.value = value
    return node


def _corner(value: NDArray[Any]) -> NDArray[Any] | None:
    axes = zip(value.strides, value.shape, strict=True)
    steps = [step for step, length in axes if step and length > 1]
    is_c_order = steps == sorted(steps, reverse=True) and min(steps, default=0) >= 0
    return None if is_c_order else value[(slice(2),) * value.ndim]


def result_layout(inputs: Sequence[Node]) -> NDArray[Any] | None:
    """The layout that NumPy would choose for an elementwise result of these inputs."""
    for each in inputs:
        if each.layout is not None:
            return np.nditer([*map(_in_miniature, inputs), None]).operands[-1]
    return None


def _in_miniature(node: Node) -> NDArray[Any]:
    if node.value is not None:
        corner: Any = (*(slice(2),) * len(node.shape), ...)
        return np.asarray(node.value[corner])
    if node.layout is not None:
        return node.layout
    return np.empty([min(length, 2) for length in node.shape], bool)
