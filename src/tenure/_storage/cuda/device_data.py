"""The contents of an array on a GPU, and the transfers that fill and read them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenure._backends.cuda import CudaStream, Gpu, open_pinned
from tenure._storage.cuda.device_memory import DeviceMemory
from tenure._storage.cuda.pinned_memory import PinnedMemory
from tenure._storage.protocol import Ints
from tenure._storage.strided import StridedData

_FILL_WIDTHS = (1, 2, 4, 8, 16)  # the item sizes that the fill kernel takes
_STAGING_SIZE = 4 * 2**20  # the host fills one staging buffer while the GPU reads the one before


class DeviceData(StridedData[DeviceMemory]):
    """`to_host` and `to_gpu` need contiguous data: see `as_contiguous`."""

    __slots__ = ("cupy_view",)

    cupy_view: Any
    """A CuPy array over the same items. It is set when the array is first indexed."""

    @classmethod
    def empty(
        cls, stream: CudaStream, shape: Ints, dtype: np.dtype[Any], strides: Ints | None = None
    ) -> "DeviceData":
        memory = DeviceMemory.allocate(stream, math.prod(shape) * dtype.itemsize)
        return cls(memory, shape, dtype, strides)

    @classmethod
    def from_host(cls, gpu: Gpu, host: NDArray[Any]) -> "DeviceData":
        """The upload may still be pending when this returns, but it no longer reads `host`."""
        stream = gpu.current_stream()
        data = cls.empty(stream, host.shape, host.dtype)
        raw = np.ascontiguousarray(host).reshape(-1).view(np.uint8) if host.nbytes else host
        for start in range(0, host.nbytes, _STAGING_SIZE):
            part = raw[start : start + _STAGING_SIZE]
            staging = PinnedMemory(open_pinned(), part.size, staging=True)
            staging.host_bytes()[:] = part
            staging.copy(stream, data.address + start, staging.address, part.size)
        return data

    @classmethod
    def full(cls, gpu: Gpu, shape: Ints, values: NDArray[Any]) -> "DeviceData":
        while values.ndim > len(shape) and len(values) == 1:  # as np.full allows
            values = values[0, ...]
        broadcast = np.broadcast_to(values, shape)
        item = values.tobytes() if values.size == 1 else b""
        if len(set(item)) == 1 and len(item) not in _FILL_WIDTHS:
            item = item[:1]  # one repeated byte, such as a zero of any size
        if len(item) not in _FILL_WIDTHS:
            return cls.from_host(gpu, broadcast)
        stream = gpu.current_stream()
        data = cls.empty(stream, shape, values.dtype)
        stream.fill(data.address, data.nbytes // len(item), item)
        return data

    @property
    def gpu(self) -> Gpu:
        return self.memory.gpu

    def prepare_read(self, gpu: Gpu) -> CudaStream:
        """Make the current stream of `gpu` wait for any write to this data, and return it."""
        stream = gpu.current_stream()
        self.memory.record_use(stream, writes=False)
        return stream

    def to_host(self) -> NDArray[Any]:
        axes = sorted(range(len(self.shape)), key=self.strides.__getitem__, reverse=True)
        host = np.empty([self.shape[axis] for axis in axes], self.dtype)
        self.prepare_read(self.gpu).download(host.ctypes.data, self.address, self.nbytes, host)
        inverse = sorted(range(len(axes)), key=axes.__getitem__)
        return host if inverse == axes == sorted(axes) else host.transpose(inverse)

    def to_gpu(self, gpu: Gpu) -> "DeviceData":
        stream = self.prepare_read(gpu)
        data = DeviceData.empty(stream, self.shape, self.dtype, self.strides)
        stream.copy(data.address, self.address, self.nbytes)
        return data
