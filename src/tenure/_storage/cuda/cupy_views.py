"""Converts between `DeviceData` and CuPy's arrays with no copy, and runs CuPy on a given stream."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from tenure._backends.cuda import CudaStream
from tenure._backends.cuda.cupy import import_cupy, using_stream_and_allocator
from tenure._errors import InvalidType, OutOfMemory
from tenure._storage.cuda.device_data import DeviceData
from tenure._storage.cuda.device_memory import DeviceMemory


def as_cupy(cupy: Any, data: DeviceData, owner: object) -> Any:
    """Return a CuPy view that holds `owner`, which must keep the memory alive."""
    if not data.dtype.isnative or data.dtype.kind not in "biufc":  # CuPy would misread it silently
        raise InvalidType(
            f"CuPy cannot compute with dtype {data.dtype}.\n"
            "Use numbers in this machine's byte order, as tn.array(a, float) gives."
        )
    offset = data.address - data.memory.address
    pointer = memory_pointer(cupy, data.memory, owner, offset)
    array = cupy.ndarray(data.shape, data.dtype, pointer, data.strides)
    return array.view() if offset else array  # CuPy assumes that an array with no base is aligned


def from_cupy(array: Any, stream: CudaStream) -> DeviceData:
    """Share the memory of a CuPy array, which `stream` can already use without a wait."""
    allocation = array.data.mem
    memory = getattr(allocation, "_owner", None)
    if not isinstance(memory, DeviceMemory):
        memory = DeviceMemory(stream, allocation.ptr, allocation.size, array)
    return DeviceData(memory, array.shape, array.dtype, array.strides, array.data.ptr)


def using_stream(cupy: Any, stream: CudaStream) -> AbstractContextManager[None]:
    """Inside the `with`, CuPy queues its work on `stream` and allocates from Tenure."""
    return using_stream_and_allocator(cupy, stream, functools.partial(_allocate, cupy, stream))


def copy_in_c_order(data: DeviceData, dtype: np.dtype[Any], purpose: str) -> DeviceData:
    """CuPy makes the copy. If it is missing, the error says that `purpose` needs it."""
    cupy, stream = import_cupy(purpose), data.prepare_read(data.gpu)
    copy = DeviceData.empty(stream, data.shape, dtype)
    with using_stream(cupy, stream):
        cupy.copyto(as_cupy(cupy, copy, copy), as_cupy(cupy, data, data), "unsafe")
    return copy


def as_contiguous(data: DeviceData) -> DeviceData:
    if data.is_contiguous():
        return data
    return copy_in_c_order(data, data.dtype, "copying a strided GPU array")


def memory_pointer(cupy: Any, memory: DeviceMemory, owner: object, offset: int = 0) -> Any:
    allocation = cupy.cuda.UnownedMemory(memory.address, memory.size, owner, memory.gpu.ordinal)
    return cupy.cuda.MemoryPointer(allocation, offset)


def allocate_for_cupy(cupy: Any, allocate: Callable[[Any, int], Any], where: Any, size: int) -> Any:
    """Call `allocate`, and raise its failure as an error that code written for CuPy can catch."""
    try:
        return allocate(where, size)
    except OutOfMemory as error:
        raise _error_class(cupy)(str(error)) from None


def _allocate(cupy: Any, stream: CudaStream, size: int) -> Any:
    memory = allocate_for_cupy(cupy, DeviceMemory.allocate, stream, size)
    return memory_pointer(cupy, memory, memory)


@functools.cache
def _error_class(cupy: Any) -> type[OutOfMemory]:
    members = {
        "__init__": MemoryError.__init__,
        "__reduce__": lambda self: (OutOfMemory, self.args),
        "__module__": "tenure",
    }
    return type("OutOfMemory", (OutOfMemory, cupy.cuda.memory.OutOfMemoryError), members)
