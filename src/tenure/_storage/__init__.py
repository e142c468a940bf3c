"""An array's memory in each place, and copies between places."""

from tenure._storage.copies import Data, copied, on_host, place_name
from tenure._storage.cuda.cupy_operations import Operation, basic_view
from tenure._storage.cuda.cupy_views import as_cupy, copy_in_c_order, using_stream
from tenure._storage.cuda.device_data import DeviceData, Ints, PinnedData, contiguous_strides
from tenure._storage.cuda.device_memory import DeviceMemory
from tenure._storage.cuda.pinned_memory import PinnedMemory, window_of

__all__ = [
    "Data",
    "DeviceData",
    "DeviceMemory",
    "Ints",
    "Operation",
    "PinnedData",
    "PinnedMemory",
    "as_cupy",
    "basic_view",
    "contiguous_strides",
    "copied",
    "copy_in_c_order",
    "on_host",
    "place_name",
    "using_stream",
    "window_of",
]
