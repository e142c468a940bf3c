"""Exports: other libraries' arrays over a handle's memory, which no one can revoke."""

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
        self._handle = handle  # or its scope, which holds it weakly, would not learn of this
        self.line = calling_line()
        self.nbytes = data.nbytes


class Leases:
    """Those of one handle."""

    __slots__ = ("_links",)

    def __init__(self) -> None:
        self._links: set[weakref.ref[Lease]] = set()

    def grant(self, data: Data, handle: object) -> Lease:
        lease = Lease(data, handle)
        self._links.add(weakref.ref(lease, self._links.discard))
        return lease

    def export(self, data: NDArray[Any], handle: object) -> NDArray[Any]:
        # A view, since NumPy lets an array be made writeable again only if its base array is.
        return _core.leased_array(data, self.grant(data, handle)).view()

    def alive(self) -> list[Lease]:
        return [lease for link in list(self._links) if (lease := link())]
