"""An array's contents in any place, and copies from one place to another."""

from typing import Any

from numpy.typing import NDArray

from tenure._backends.cuda import CudaPlace, Gpu
from tenure._backends.cuda.cupy import is_cupy_array
from tenure._contexts import CPU
from tenure._storage.cuda.cupy_views import as_contiguous
from tenure._storage.cuda.device_data import DeviceData, PinnedData
from tenure._util import events

Data = NDArray[Any] | DeviceData | PinnedData


def place_name(data: Any) -> str:
    if is_cupy_array(data):
        return f"cuda:{data.device.id}"
    return data.place.name if isinstance(data, DeviceData | PinnedData) else CPU


def on_host(data: Any) -> Any:
    """What NumPy can read: a copy only of an array on a GPU."""
    if isinstance(data, DeviceData):
        return copied(data, None)
    return data.to_host() if isinstance(data, PinnedData) else data


def copied(data: Data, place: CudaPlace | None) -> Data:
    """A copy in `place`, which is None for the host. Only one to the host waits for a GPU."""
    copy = _copy(data, place)
    if events.listeners:
        events.record_transfer(place_name(data), place_name(copy), copy.nbytes)
    return copy


def _copy(data: Data, place: CudaPlace | None) -> Data:
    if isinstance(data, DeviceData):
        source = as_contiguous(data)
        if place is None:
            return source.to_host()
        return source.to_gpu(place) if isinstance(place, Gpu) else source.to_pinned(place)
    if isinstance(data, PinnedData) and isinstance(place, Gpu):
        return data.to_gpu(place)
    host: NDArray[Any] = on_host(data)
    if place is None:
        return host.copy("K")
    if isinstance(place, Gpu):
        return DeviceData.from_host(place, host)
    return PinnedData.holding(place, host.shape, host)
