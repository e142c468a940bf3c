"""The "cuda:N" places: the memory of each NVIDIA GPU."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, cast, final

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tenure._backends.cuda import Gpu, open_gpu
from tenure._backends.cuda.cupy import current_stream, import_cupy
from tenure._contexts import ordinal_of
from tenure._storage.cuda import cupy_allocator, cupy_operations, dlpack
from tenure._storage.cuda.cupy_views import as_contiguous, as_cupy
from tenure._storage.cuda.device_data import DeviceData
from tenure._storage.pinned import PinnedData, PinnedStorage
from tenure._storage.protocol import Data, Ints, Storage

_Lease = Callable[[DeviceData], object]

cupy_allocator.register()


@final
class DeviceStorage(Storage[DeviceData]):
    """Work is queued on the GPU's current stream. Only `to_host` makes the host wait for it."""

    data_type = DeviceData
    is_cuda = True

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self.name = gpu, gpu.name

    @classmethod
    def open(cls, name: str) -> "DeviceStorage":
        return _storage_for(open_gpu(_gpu_ordinal(name)))

    @classmethod
    def of(cls, data: DeviceData) -> "DeviceStorage":
        return _storage_for(data.memory.gpu)

    def address(self, data: DeviceData) -> int:
        return data.address

    def from_host(self, host: NDArray[Any]) -> DeviceData:
        return DeviceData.from_host(self._gpu, host)

    def to_host(self, data: DeviceData) -> NDArray[Any]:
        return as_contiguous(data).to_host()

    def empty(self, shape: Ints, dtype: np.dtype[Any]) -> DeviceData:
        return DeviceData.empty(self._gpu.current_stream(), shape, dtype)

    def full(self, shape: Ints, values: ArrayLike, dtype: np.dtype[Any]) -> DeviceData:
        return DeviceData.full(self._gpu, shape, np.asarray(values))

    def direct_copy_from(self, data: Data) -> DeviceData | None:
        if isinstance(data, DeviceData):
            return as_contiguous(data).to_gpu(self._gpu)
        if not (isinstance(data, PinnedData) and data.is_contiguous()):
            return None
        stream = self._gpu.current_stream()
        copy = DeviceData.empty(stream, data.shape, data.dtype, data.strides)
        data.memory.copy(stream, copy.address, data.address, data.nbytes)
        return copy

    def direct_copy_to(self, data: DeviceData, target: Storage[Any]) -> PinnedData | None:
        if not isinstance(target, PinnedStorage):
            return None
        data = as_contiguous(data)
        copy = target.empty(data.shape, data.dtype, data.strides)
        copy.memory.copy(data.prepare_read(self._gpu), copy.address, data.address, data.nbytes)
        return copy

    basic_view = staticmethod(cupy_operations.basic_view)

    def run(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        make_handle: Callable[[DeviceData], Any],
        writes: bool | None,
        in_place: bool,
    ) -> Any:
        operation = cupy_operations.Operation(self._gpu, make_handle, writes=writes)
        return operation.run(function, args, kwargs, in_place=in_place)

    def to_cupy(self, data: DeviceData, lease: _Lease) -> Any:
        cupy = import_cupy("Array.cupy()")
        data.memory.export(current_stream(self._gpu), lasting=True)
        return as_cupy(cupy, data, lease(data))

    def dlpack_device(self) -> tuple[int, int]:
        return dlpack.CUDA, self._gpu.ordinal

    def to_dlpack(self, data: DeviceData, lease: _Lease, /, **options: Any) -> Any:
        return dlpack.export(data, lease, **options)

    @classmethod
    def from_dlpack(cls, producer: Any, device: tuple[int, int]) -> DeviceData | None:
        kind, ordinal = device
        return dlpack.consume(producer, ordinal) if kind in dlpack.GPU_KINDS else None


_storage_for = functools.cache(DeviceStorage)


@functools.cache
def _gpu_ordinal(name: str) -> int:
    """Only the parsing is cached. `open_gpu` must run each time, since it checks for a fork."""
    return cast(int, ordinal_of(name))
