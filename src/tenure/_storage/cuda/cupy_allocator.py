"""Serves the allocations of plain CuPy code from Tenure, inside a memory context."""

import functools
import os
import sys
from typing import Any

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
from tenure._backends.cuda.cupy import (
    Allocator,
    current_ordinal,
    current_stream,
    hooks,
    import_cupy,
)
from tenure._contexts import (
    current_account,
    is_managed,
    source_failed,
)
from tenure._errors import NoGpu, OutOfMemory
from tenure._storage.cuda.cupy_views import allocate_for_cupy, memory_pointer
from tenure._storage.cuda.device_memory import DeviceMemory, retry_allocation
from tenure._storage.cuda.pinned_memory import PinnedMemory

_fast_path_gpus: dict[int, Gpu] = {}
"""The GPUs that the native hook may serve by itself, since `_allocate_device` has checked them."""


def register() -> None:
    """Give the hooks their allocators. The first memory context installs the hooks in CuPy."""
    hooks.device, hooks.pinned = _allocate_device, _allocate_pinned
    hooks.with_fast_path = _with_fast_path
    os.register_at_fork(after_in_child=_fast_path_gpus.clear)


@functools.cache
def _has_a_gpu() -> bool:
    """Without a plugin, CuPy keeps its own allocator, as it does outside a context."""
    try:
        get_runtime()
    except NoGpu:
        return False
    return True


def _with_fast_path(cupy: Any, slow_path: Allocator) -> Allocator:
    names = vars(cupy.cuda), vars(cupy.cuda.runtime)
    return _core.make_cupy_hook(*names, _fast_path_gpus, slow_path, _finish_allocation)


def _finish_allocation(gpu: Gpu, size: int, buffer: _core.Buffer | None) -> Any:
    """The native hook calls this if its allocation failed, or came from another stream's pool."""

    def adopt(stream: CudaStream, size: int) -> DeviceMemory:
        allocated = buffer or retry_allocation(stream, size, current_account(gpu))
        return DeviceMemory.adopt(stream, size, allocated)

    cupy = sys.modules["cupy"]
    memory = allocate_for_cupy(cupy, adopt, gpu.default_stream, size)
    return memory_pointer(cupy, memory, memory)


def _allocate_device(size: int) -> Any:
    if not (is_managed() and _has_a_gpu()):
        return None
    cupy = import_cupy("managing CuPy's arrays")
    gpu = open_gpu(current_ordinal(cupy))
    handle, cupy_object = cupy_stream(gpu.ordinal)
    if cupy_object and cupy_default_stream() == LEGACY_STREAM and not _core.GUARDED:
        _fast_path_gpus[gpu.ordinal] = gpu
    if handle != LEGACY_STREAM and gpu.is_capturing(handle):
        return None  # a graph goes on using its temporaries after they are freed
    memory = allocate_for_cupy(cupy, DeviceMemory.allocate, current_stream(gpu), size)
    if handle == PER_THREAD_STREAM:  # another thread's stream may be the next to use the memory
        memory.export(None, lasting=False)
    return memory_pointer(cupy, memory, memory)


class _PinnedForCupy:
    """The memory object of a `PinnedMemoryPointer`. CuPy holds it until its copies are done."""

    def __init__(self, memory: PinnedMemory) -> None:
        self._memory, self.ptr, self.size = memory, memory.address, memory.size


def _allocate_pinned(size: int) -> Any:
    if not (is_managed() and _has_a_gpu()):
        return None
    cupy = import_cupy("managing CuPy's arrays")
    open_gpu(current_ordinal(cupy))  # otherwise pinning would create a CUDA context on cuda:0
    try:
        memory = allocate_for_cupy(cupy, PinnedMemory, open_pinned(), size)
    except OutOfMemory:
        if source_failed():
            return None  # if its own pool fails too, CuPy copies without pinned memory
        raise
    return cupy.cuda.PinnedMemoryPointer(_PinnedForCupy(memory), 0)
