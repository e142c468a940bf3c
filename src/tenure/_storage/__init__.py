"""An array's contents in each place, behind one `Storage` protocol, and copies between places.

To add a place:

1. Write one module here with a subclass of `Storage`, and a class for an array's contents. Five
   methods are required; protocol.py lists them first, and the others have defaults.
2. Add a `register` line below, with the name that users will pass as `device=`.

Creation, `Array.to`, `Array.device`, pickling and `locate` then work there. `ToyStorage`, in
tests/library/storage/test_storage.py, is a complete example. Budgets, workspaces and `stats` count
only memory from the native core: for those, the place also needs a native source of memory (see
src/native/core/common/source.h), and the functions in _contexts/places.py must recognise its name.
"""

from tenure._storage.copies import copy_to, on_host
from tenure._storage.device import DeviceStorage
from tenure._storage.host import HOST, HostStorage
from tenure._storage.pinned import PinnedStorage
from tenure._storage.protocol import Data, Storage
from tenure._storage.registry import (
    data_behind,
    import_dlpack,
    open_storage,
    register,
    storage_of,
)

register("cpu", HostStorage)
register("pinned", PinnedStorage)
register("cuda:N", DeviceStorage)

__all__ = [
    "HOST",
    "Data",
    "Storage",
    "copy_to",
    "data_behind",
    "import_dlpack",
    "on_host",
    "open_storage",
    "storage_of",
]
