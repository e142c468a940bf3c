"""The layout of an array whose memory is not an ndarray's."""

import math
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from tenure._storage.protocol import Ints


class _Allocation(Protocol):
    address: int


_Memory = TypeVar("_Memory", bound=_Allocation)


def contiguous_strides(shape: Ints, itemsize: int, axes: Iterable[int] | None = None) -> Ints:
    """`axes` lists the axes from the one that varies fastest. The default is C order."""
    strides = [0] * len(shape)
    for axis in reversed(range(len(shape))) if axes is None else axes:
        strides[axis] = itemsize
        itemsize *= max(shape[axis], 1)
    return tuple(strides)


class StridedData(Generic[_Memory]):
    """Items in one allocation, described by a shape and strides as an ndarray's are."""

    __slots__ = ("address", "dtype", "memory", "nbytes", "shape", "size", "strides")

    def __init__(
        self,
        memory: _Memory,
        shape: Ints,
        dtype: np.dtype[Any],
        strides: Ints | None = None,
        address: int | None = None,
    ) -> None:
        self.memory = memory
        self.shape, self.dtype = shape, dtype
        self.strides = contiguous_strides(shape, dtype.itemsize) if strides is None else strides
        self.address = memory.address if address is None else address
        self.size = math.prod(shape)
        self.nbytes = self.size * dtype.itemsize

    @property
    def flags(self) -> Any:
        """The flags of an ndarray with this layout. They give no access to its address."""
        layout = {"shape": self.shape, "strides": self.strides, "typestr": self.dtype.str}
        interface = layout | {"data": (self.address or self.dtype.alignment, False), "version": 3}
        return np.asarray(SimpleNamespace(__array_interface__=interface)).flags

    def is_contiguous(self) -> bool:
        """Whether the items fill `nbytes` from `address` with no gap, in any order of the axes."""
        axes = sorted(range(len(self.shape)), key=self.strides.__getitem__)
        return self.has_strides(contiguous_strides(self.shape, self.dtype.itemsize, axes))

    def has_strides(self, strides: Ints) -> bool:
        """Compare only the strides that matter: those of axes with more than one item."""
        steps = zip(self.shape, self.strides, strides, strict=True)
        return not self.size or all(own == other for length, own, other in steps if length > 1)
