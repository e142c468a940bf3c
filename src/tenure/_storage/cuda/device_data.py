"""The contents of an array on a GPU or in pinned memory, and copies between places."""

import math
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from tenure._backends.cuda import CudaStream, Gpu, Pinned, open_pinned
from tenure._storage.cuda.device_memory import DeviceMemory
from tenure._storage.cuda.pinned_memory import PinnedMemory

_Memory = TypeVar("_Memory", DeviceMemory, PinnedMemory)

Ints = tuple[int, ...]

_KERNEL_WIDTHS = (1, 2, 4, 8, 16)
_STAGE = 4 * 2**20  # the host fills one while the GPU reads the one before


def contiguous_strides(shape: Ints, itemsize: int, axes: Iterable[int] | None = None) -> Ints:
    """With the `axes` in that order, from the fastest. The default is C order."""
    strides = [0] * len(shape)
    for axis in reversed(range(len(shape))) if axes is None else axes:
        strides[axis] = itemsize
        itemsize *= max(shape[axis], 1)
    return tuple(strides)


class _Strided(Generic[_Memory]):
    """Items in one allocation, laid out as an ndarray's are."""

    __slots__ = ("address", "dtype", "memory", "nbytes", "shape", "size", "strides")

    def __init__(
        self,
        memory: _Memory,
        shape: Ints,
        dtype: np.dtype[Any],
        strides: Ints | None = None,
        address: int | None = None,
    ) -> None:
        self.memory: _Memory = memory
        self.shape, self.dtype = shape, dtype
        self.strides = contiguous_strides(shape, dtype.itemsize) if strides is None else strides
        self.address = memory.address if address is None else address
        self.size = math.prod(shape)
        self.nbytes = self.size * dtype.itemsize

    def is_contiguous(self) -> bool:
        """Whether its items fill the `nbytes` from its address, in any order of the axes."""
        axes = sorted(range(len(self.shape)), key=self.strides.__getitem__)
        return self.has_strides(contiguous_strides(self.shape, self.dtype.itemsize, axes))

    def has_strides(self, strides: Ints) -> bool:
        steps = zip(self.shape, self.strides, strides, strict=True)
        return not self.size or all(own == other for length, own, other in steps if length > 1)


class PinnedData(_Strided[PinnedMemory]):
    __slots__ = ()

    @classmethod
    def empty(
        cls, place: Pinned, shape: Ints, dtype: np.dtype[Any], strides: Ints | None = None
    ) -> "PinnedData":
        return cls(PinnedMemory(place, math.prod(shape) * dtype.itemsize), shape, dtype, strides)

    @classmethod
    def holding(cls, place: Pinned, shape: Ints, values: NDArray[Any]) -> "PinnedData":
        data = cls.empty(place, shape, values.dtype)
        data.to_host()[...] = values
        return data

    @property
    def place(self) -> Pinned:
        return self.memory.place

    def to_host(self) -> NDArray[Any]:
        """A view, once no copy is using the memory."""
        offset = self.address - self.memory.address if self.size else 0
        return np.ndarray(self.shape, self.dtype, self.memory.host_bytes(), offset, self.strides)

    def to_gpu(self, gpu: Gpu) -> "DeviceData":
        if not self.is_contiguous():
            return DeviceData.from_host(gpu, self.to_host())
        stream = gpu.current_stream()
        data = DeviceData.empty(stream, self.shape, self.dtype, self.strides)
        self.memory.copy(stream, data.address, self.address, self.nbytes)
        return data


class DeviceData(_Strided[DeviceMemory]):
    """The copies from it need it to be dense."""

    __slots__ = ("in_cupy",)

    in_cupy: Any
    """CuPy's array over the same items, once it has been indexed."""

    @classmethod
    def empty(
        cls, stream: CudaStream, shape: Ints, dtype: np.dtype[Any], strides: Ints | None = None
    ) -> "DeviceData":
        memory = DeviceMemory.allocate(stream, math.prod(shape) * dtype.itemsize)
        return cls(memory, shape, dtype, strides)

    @classmethod
    def from_host(cls, gpu: Gpu, host: NDArray[Any]) -> "DeviceData":
        """`host` has been read when this returns."""
        stream = gpu.current_stream()
        data = cls.empty(stream, host.shape, host.dtype)
        raw = np.ascontiguousarray(host).reshape(-1).view(np.uint8) if host.nbytes else host
        for start in range(0, host.nbytes, _STAGE):
            part = raw[start : start + _STAGE]
            stage = PinnedMemory(open_pinned(), part.size, staging=True)
            stage.host_bytes()[:] = part
            stage.copy(stream, data.address + start, stage.address, part.size)
        return data

    @classmethod
    def filled(cls, gpu: Gpu, shape: Ints, values: NDArray[Any]) -> "DeviceData":
        while values.ndim > len(shape) and len(values) == 1:  # as np.full allows
            values = values[0, ...]
        whole = np.broadcast_to(values, shape)
        item = values.tobytes() if values.size == 1 else b""
        if len(set(item)) == 1 and len(item) not in _KERNEL_WIDTHS:
            item = item[:1]  # such as the zero of any other type
        if len(item) not in _KERNEL_WIDTHS:
            return cls.from_host(gpu, whole)
        stream = gpu.current_stream()
        data = cls.empty(stream, shape, values.dtype)
        stream.fill(data.address, data.nbytes // len(item), item)
        return data

    @property
    def place(self) -> Gpu:
        return self.memory.gpu

    def prepare_read(self, gpu: Gpu) -> CudaStream:
        """That GPU's current stream, ready to read this."""
        stream = gpu.current_stream()
        self.memory.record_use(stream, writes=False)
        return stream

    def to_host(self) -> NDArray[Any]:
        axes = sorted(range(len(self.shape)), key=self.strides.__getitem__, reverse=True)
        host = np.empty([self.shape[axis] for axis in axes], self.dtype)
        self.prepare_read(self.place).download(host.ctypes.data, self.address, self.nbytes, host)
        back = sorted(range(len(axes)), key=axes.__getitem__)
        return host if back == axes == sorted(axes) else host.transpose(back)

    def to_pinned(self, place: Pinned) -> PinnedData:
        data = PinnedData.empty(place, self.shape, self.dtype, self.strides)
        data.memory.copy(self.prepare_read(self.place), data.address, self.address, self.nbytes)
        return data

    def to_gpu(self, gpu: Gpu) -> "DeviceData":
        stream = self.prepare_read(gpu)
        data = DeviceData.empty(stream, self.shape, self.dtype, self.strides)
        stream.copy(data.address, self.address, self.nbytes)
        return data
