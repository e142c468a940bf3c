"""An array's memory in each place, and copies between places."""

from tenure._storage.copies import Data, copied, on_host, place_name
from tenure._storage.cupy import as_cupy, compacted, working_on
from tenure._storage.cupy_operations import Operation, basic_view
from tenure._storage.device import DeviceData, Ints, PinnedData, dense_strides
from tenure._storage.device_memory import DeviceMemory
from tenure._storage.pinned_memory import PinnedMemory, window_of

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
    "compacted",
    "copied",
    "dense_strides",
    "on_host",
    "place_name",
    "window_of",
    "working_on",
]
