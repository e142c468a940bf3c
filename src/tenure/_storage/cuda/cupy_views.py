"""Tenure's memory as CuPy's arrays, and CuPy's allocations from Tenure."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tenure import _core
from tenure._backends.cuda import (
    LEGACY_STREAM,
    PER_THREAD_STREAM,
    CudaStream,
    Gpu,
    cupy_default_stream,
    cupy_stream,
    get_runtime,
    open_gpu,
    open_pinned,
)
from tenure._backends.cuda import cupy as backend
from tenure._contexts import (
    current_account,
    current_context,
    is_managed,
    process_state,
    source_failed,
)
from tenure._errors import InvalidType, NoGpu, OutOfMemory
from tenure._storage.cuda.device_data import DeviceData
from tenure._storage.cuda.device_memory import DeviceMemory, retry
from tenure._storage.cuda.pinned_memory import PinnedMemory


def as_cupy(cupy: Any, data: DeviceData, owner: object) -> Any:
    """A view that holds `owner`, which must keep the memory alive."""
    if not data.dtype.isnative or data.dtype.kind not in "biufc":  # CuPy would not notice
        raise InvalidType(
            f"CuPy cannot compute with dtype {data.dtype}.\n"
            "Use numbers in this machine's byte order, as tn.array(a, float) gives."
        )
    offset = data.address - data.memory.address
    pointer = _pointer(cupy, data.memory, owner, offset)
    array = cupy.ndarray(data.shape, data.dtype, pointer, data.strides)
    return array.view() if offset else array  # CuPy takes an array with no base to be aligned


def from_cupy(array: Any, stream: CudaStream) -> DeviceData:
    """With no copy. `array` is ready for `stream`."""
    whole = array.data.mem
    memory = getattr(whole, "_owner", None)
    if not isinstance(memory, DeviceMemory):
        memory = DeviceMemory(stream, whole.ptr, whole.size, array)
    return DeviceData(memory, array.shape, array.dtype, array.strides, array.data.ptr)


def using_stream(cupy: Any, stream: CudaStream) -> Any:
    """A block in which CuPy works on `stream`, with Tenure's memory."""
    return backend.using_stream(cupy, stream, functools.partial(_allocate, cupy, stream))


def copy_in_c_order(data: DeviceData, dtype: np.dtype[Any], purpose: str) -> DeviceData:
    """A copy in C order, made by CuPy."""
    cupy, stream = backend.import_cupy(purpose), data.prepare_read(data.place)
    copy = DeviceData.empty(stream, data.shape, dtype)
    with using_stream(cupy, stream):
        cupy.copyto(as_cupy(cupy, copy, copy), as_cupy(cupy, data, data), "unsafe")
    return copy


def as_contiguous(data: DeviceData) -> DeviceData:
    return (
        data
        if data.is_contiguous()
        else copy_in_c_order(data, data.dtype, "copying a strided GPU array")
    )


def _pointer(cupy: Any, memory: DeviceMemory, owner: object, offset: int = 0) -> Any:
    whole = cupy.cuda.UnownedMemory(memory.address, memory.size, owner, memory.gpu.ordinal)
    return cupy.cuda.MemoryPointer(whole, offset)


def _allocate(cupy: Any, stream: CudaStream, size: int) -> Any:
    memory = _or_cupys_error(cupy, DeviceMemory.allocate, stream, size)
    return _pointer(cupy, memory, memory)


def _or_cupys_error(cupy: Any, allocate: Callable[[Any, int], Any], where: Any, size: int) -> Any:
    try:
        return allocate(where, size)
    except OutOfMemory as error:
        raise _error_class(cupy)(str(error)) from None


@functools.cache
def _error_class(cupy: Any) -> type[OutOfMemory]:
    """Code that was written for CuPy catches CuPy's."""
    members = {
        "__init__": MemoryError.__init__,
        "__reduce__": lambda self: (OutOfMemory, self.args),
        "__module__": "tenure",
    }
    return type("OutOfMemory", (OutOfMemory, cupy.cuda.memory.OutOfMemoryError), members)


@functools.cache
def _has_a_gpu() -> bool:
    """Without a plugin, CuPy goes on as it would outside a block."""
    try:
        get_runtime()
    except NoGpu:
        return False
    return True


_served: dict[int, Gpu] = {}
"""Those on which the hook has served CuPy the long way, and may now take the short one."""

os.register_at_fork(after_in_child=_served.clear)


def _shorten(cupy: Any, long_way: backend.Allocator) -> backend.Allocator:
    names = vars(cupy.cuda), vars(cupy.cuda.runtime)
    return _core.make_cupy_hook(
        current_context.get, process_state, *names, _served, long_way, _take_over
    )


def _take_over(gpu: Gpu, size: int, buffer: _core.Buffer | None) -> Any:
    def adopt(stream: CudaStream, size: int) -> DeviceMemory:
        return DeviceMemory.adopt(stream, size, buffer or retry(stream, size, current_account(gpu)))

    cupy = sys.modules["cupy"]
    memory = _or_cupys_error(cupy, adopt, gpu.default_stream, size)
    return _pointer(cupy, memory, memory)


def _serve_device(size: int) -> Any:
    if not (is_managed() and _has_a_gpu()):
        return None
    cupy = backend.import_cupy("managing CuPy's arrays")
    gpu = open_gpu(backend.current_ordinal(cupy))
    stream, known = cupy_stream(gpu.ordinal)
    if known and cupy_default_stream() == LEGACY_STREAM and not _core.GUARDED:
        _served[gpu.ordinal] = gpu
    if stream != LEGACY_STREAM and gpu.is_capturing(stream):
        return None  # a graph goes on using its temporaries after they are freed
    memory = _or_cupys_error(cupy, DeviceMemory.allocate, backend.current_stream(gpu), size)
    if stream == PER_THREAD_STREAM:  # its next user may be another thread's
        memory.export(None, lasting=False)
    return _pointer(cupy, memory, memory)


class _PinnedForCupy:
    """What a PinnedMemoryPointer asks of its memory. CuPy holds it until its copies are done."""

    def __init__(self, memory: PinnedMemory) -> None:
        self._memory, self.ptr, self.size = memory, memory.address, memory.size


def _serve_pinned(size: int) -> Any:
    if not (is_managed() and _has_a_gpu()):
        return None
    cupy = backend.import_cupy("managing CuPy's arrays")
    open_gpu(backend.current_ordinal(cupy))  # or pinning would make a context on cuda:0
    try:
        memory = _or_cupys_error(cupy, PinnedMemory, open_pinned(), size)
    except OutOfMemory:
        if source_failed():
            return None  # when its own pool fails too, CuPy copies without pinned memory
        raise
    return cupy.cuda.PinnedMemoryPointer(_PinnedForCupy(memory), 0)


backend.hooks.device, backend.hooks.pinned = _serve_device, _serve_pinned
backend.hooks.shorten = _shorten
