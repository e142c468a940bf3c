"""The "pinned" place: page-locked host memory, which a GPU can copy while the host goes on."""

import math
from typing import Any, final

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tenure._backends.cuda import PINNED, open_pinned
from tenure._storage.cuda.pinned_memory import PinnedMemory, PinnedViewBase
from tenure._storage.protocol import Ints, Storage
from tenure._storage.strided import StridedData


class PinnedData(StridedData[PinnedMemory]):
    __slots__ = ()


@final
class PinnedStorage(Storage[PinnedData]):
    data_type = PinnedData
    host_accessible = True
    view_base_type = PinnedViewBase
    name = PINNED

    @classmethod
    def open(cls, name: str) -> "PinnedStorage":
        open_pinned()
        return _STORAGE

    @classmethod
    def of(cls, data: PinnedData) -> "PinnedStorage":
        return _STORAGE

    def address(self, data: PinnedData) -> int:
        return data.address

    def from_host(self, host: NDArray[Any]) -> PinnedData:
        return self.full(host.shape, host, host.dtype)

    def to_host(self, data: PinnedData) -> NDArray[Any]:
        offset = data.address - data.memory.address if data.size else 0
        return np.ndarray(data.shape, data.dtype, data.memory.host_bytes(), offset, data.strides)

    def empty(self, shape: Ints, dtype: np.dtype[Any], strides: Ints | None = None) -> PinnedData:
        memory = PinnedMemory(open_pinned(), math.prod(shape) * dtype.itemsize)
        return PinnedData(memory, shape, dtype, strides)

    def full(self, shape: Ints, values: ArrayLike, dtype: np.dtype[Any]) -> PinnedData:
        data = self.empty(shape, dtype)
        self.to_host(data)[...] = values
        return data

    @classmethod
    def from_host_view(cls, base: PinnedViewBase, view: NDArray[Any]) -> PinnedData:
        return PinnedData(base.memory, view.shape, view.dtype, view.strides, view.ctypes.data)


_STORAGE = PinnedStorage()
