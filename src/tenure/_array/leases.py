"""Tracks exports: other libraries' arrays over a handle's memory, which cannot be revoked."""

import weakref
from typing import Any

from numpy.typing import NDArray

from tenure import _core
from tenure._storage import Data
from tenure._util.frames import calling_line


class Lease:
    """The base of one export. Every view, buffer and capsule of that export leads back to it, so it
    dies with the last of them. Counting buffer exports would miss `np.ndarray(buffer=x)`."""

    __slots__ = ("__weakref__", "_data", "_handle", "line", "nbytes")

    def __init__(self, data: Data, handle: object) -> None:
        self._data = data
        self._handle = handle  # its scope holds it weakly, and must still find this export
        self.line = calling_line()
        self.nbytes = data.nbytes


class Leases:
    """The live leases of one handle, held weakly."""

    __slots__ = ("_refs",)

    def __init__(self) -> None:
        self._refs: set[weakref.ref[Lease]] = set()

    def grant(self, data: Data, handle: object) -> Lease:
        lease = Lease(data, handle)
        self._refs.add(weakref.ref(lease, self._refs.discard))
        return lease

    def export(self, data: NDArray[Any], handle: object) -> NDArray[Any]:
        # Return a view: NumPy lets an array become writeable again only if its base array is.
        return _core.leased_array(data, self.grant(data, handle)).view()

    def alive(self) -> list[Lease]:
        return [lease for ref in list(self._refs) if (lease := ref())]
