"""The contents of an array on a GPU."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tenure._backends.gpu import Gpu
from tenure._blocks import current_account
from tenure._refusals import last_refusal

_KERNEL_WIDTHS = (1, 2, 4, 8, 16)


class DeviceData:
    """Items in C order, in one allocation that is freed when this object dies."""

    def __init__(self, gpu: Gpu, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        gpu.check_alive()
        self.gpu = gpu
        self.shape = shape
        self.dtype = dtype
        self.size = math.prod(shape)
        self.nbytes = self.size * dtype.itemsize
        try:
            self._buffer = current_account(gpu).allocate(self.nbytes)
        except MemoryError:
            raise last_refusal(gpu) from None
        self.address = self._buffer.address

    @classmethod
    def from_host(cls, gpu: Gpu, host: NDArray[Any]) -> Self:
        data = cls(gpu, host.shape, host.dtype)
        gpu.upload(data.address, np.ascontiguousarray(host))
        return data

    @classmethod
    def filled(cls, gpu: Gpu, shape: tuple[int, ...], values: NDArray[Any]) -> Self:
        while values.ndim > len(shape) and len(values) == 1:  # as np.full allows
            values = values[0, ...]
        whole = np.broadcast_to(values, shape)
        item = values.tobytes() if values.size == 1 else b""
        if len(set(item)) == 1 and len(item) not in _KERNEL_WIDTHS:
            item = item[:1]  # such as the zero of any other type
        if len(item) not in _KERNEL_WIDTHS:
            return cls.from_host(gpu, whole)
        data = cls(gpu, shape, values.dtype)
        gpu.fill(data.address, data.nbytes // len(item), item)
        return data

    def to_host(self) -> NDArray[Any]:
        host = np.empty(self.shape, self.dtype)
        self.gpu.download(self.address, host)
        return host
