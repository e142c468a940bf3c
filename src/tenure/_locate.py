"""Where an array's memory is."""

import os
from dataclasses import dataclass

import numpy as np

from tenure import _core
from tenure._array import Array
from tenure._device_data import DeviceData
from tenure._errors import InvalidType
from tenure._places import CPU, FILE
from tenure._refusals import owners
from tenure._workspace import Workspace


@dataclass(frozen=True)
class Location:
    place: str
    """`"cpu"`, `"file"` or `"cuda:N"`."""
    workspace: Workspace | None
    """The one that served it, for as long as that object exists."""
    path: str | None = None
    """Its file. A scratch file is in no listing, and cannot be opened: this is what lsof shows."""
    offset: int | None = None
    """Of its first item, in that file."""


def locate(x: object, /) -> Location | None:
    """Return where an array's memory is, or None if it is not Tenure's.

    `x` is an `Array`, a NumPy array, or anything that NumPy can view without a copy.
    """
    data = x._live() if isinstance(x, Array) else x
    if isinstance(data, DeviceData):
        return Location(data.gpu.place, _workspace(data.gpu.root.pool_at(data.address)))
    view = _view(data)
    address = view.__array_interface__["data"][0]
    if not (pool := _core.host.pool_at(address)):
        return None
    if file := _core.file_at(address):
        return Location(FILE, _workspace(pool), os.fsdecode(file[0]), file[1])
    return Location(CPU, _workspace(pool))


def _view(data: object) -> np.ndarray:
    try:
        return np.asarray(data, copy=False)
    except (TypeError, ValueError):
        raise InvalidType(
            f"locate needs an array in one piece of memory, not a {type(data).__name__}"
        ) from None


def _workspace(pool: int) -> Workspace | None:
    owner = owners.get(pool)
    return owner if isinstance(owner, Workspace) else None
