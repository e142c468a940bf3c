"""Exports and imports GPU arrays through DLPack, with its rules for streams, and without CuPy."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tenure._backends.cuda import LEGACY_STREAM, CudaStream, open_gpu
from tenure._backends.cuda.cupy import find_tenure_stream
from tenure._errors import CannotShare, InvalidValue
from tenure._storage.cuda.cupy_views import as_contiguous
from tenure._storage.cuda.device_data import DeviceData
from tenure._storage.cuda.device_memory import DeviceMemory
from tenure._storage.protocol import DLPACK_HOST

CUDA = 2  # kDLCUDA
GPU_KINDS = (CUDA, 13)  # and kDLCUDAManaged

_NO_SYNC = -1  # the stream that a consumer passes to ask for no synchronization
_VERSION = (1, 0)
_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}  # by NumPy's kind
_TYPES = {
    (_CODES[dtype.kind], 8 * dtype.itemsize, 1): dtype for dtype in map(np.dtype, "?bBhHiIlLefdFD")
}


def export(
    data: DeviceData,
    lease: Callable[[DeviceData], object],
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    gpu, size = data.gpu, data.dtype.itemsize
    own = (CUDA, gpu.ordinal)
    if dl_device is not None and tuple(dl_device) != own:
        if tuple(dl_device) != DLPACK_HOST or copy is False:
            raise CannotShare(f"an Array on {gpu.name} cannot be shared with device {dl_device}")
        options: dict[str, Any] = {"max_version": max_version} if max_version else {}
        return as_contiguous(data).to_host().__dlpack__(**options)
    if data.dtype not in _TYPES.values() or any(stride % size for stride in data.strides):
        raise CannotShare(f"DLPack cannot describe dtype {data.dtype} with strides {data.strides}")
    handle = LEGACY_STREAM if stream is None else stream
    if not isinstance(handle, int) or not _NO_SYNC <= handle < 2**63:
        raise InvalidValue(f"a DLPack stream is None, -1 or a stream's handle, not {stream!r}")

    data = as_contiguous(data).to_gpu(gpu) if copy else data
    consumer = (
        None if handle == _NO_SYNC else find_tenure_stream(gpu, handle) or CudaStream(gpu, handle)
    )
    data.memory.export(consumer, lasting=False)  # the stream may be gone by the next use
    return gpu.driver.export_tensor(
        data if copy else lease(data),
        data.address,
        own,
        (_CODES[data.dtype.kind], 8 * size),
        (*data.shape, *(stride // size for stride in data.strides)),
        max_version is not None and tuple(max_version) >= _VERSION,
        bool(copy),
    )


def consume(producer: Any, ordinal: int) -> DeviceData:
    """Share a producer's memory. A read-only array is copied, since CuPy has no read-only flag."""
    gpu = open_gpu(ordinal)
    stream = gpu.current_stream()
    # A producer assumes that the stream is on the current device, and PyTorch checks that.
    capsule = gpu.call_on_device(functools.partial(_capsule_of, producer, stream.handle))
    owner, address, device, kind, shape, steps, read_only = gpu.driver.import_tensor(capsule)
    if device[0] not in GPU_KINDS or device[1] != ordinal:
        raise CannotShare(f"the producer named {gpu.name}, but gave memory of device {device}")
    if kind not in _TYPES:
        raise CannotShare(f"NumPy has no dtype for DLPack's code, bits and lanes {kind}")
    dtype = _TYPES[kind]
    strides = None if steps is None else tuple(step * dtype.itemsize for step in steps)
    data = DeviceData(DeviceMemory(stream, address, 0, owner), shape, dtype, strides)
    spans = zip(shape, data.strides, strict=True)
    data.memory.size = dtype.itemsize + sum(max(n - 1, 0) * max(step, 0) for n, step in spans)
    return as_contiguous(data).to_gpu(gpu) if read_only else data


def _capsule_of(producer: Any, stream: int) -> object:
    try:
        return producer.__dlpack__(stream=stream, max_version=_VERSION)
    except TypeError:  # a producer from before DLPack 1.0
        return producer.__dlpack__(stream=stream)
