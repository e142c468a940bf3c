"""What the "cuda:N" and "pinned" places are built from: allocations that know which streams use
them, and the exchange of GPU memory with CuPy and DLPack."""

from tenure._storage.cuda.cupy_views import as_cupy, copy_in_c_order, using_stream
from tenure._storage.cuda.device_data import DeviceData
from tenure._storage.cuda.device_memory import DeviceMemory
from tenure._storage.cuda.pinned_memory import PinnedMemory

__all__ = [
    "DeviceData",
    "DeviceMemory",
    "PinnedMemory",
    "as_cupy",
    "copy_in_c_order",
    "using_stream",
]
