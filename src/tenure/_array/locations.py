"""Where an array's memory is."""

import os
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from tenure import _core
from tenure._array.handles import Array
from tenure._backends.cuda import opened_places
from tenure._backends.cuda.cupy import is_cupy_array
from tenure._contexts import CPU, FILE, Workspace, owners_by_id
from tenure._errors import InvalidType
from tenure._storage import DeviceData, PinnedData
from tenure._util import mappings


@dataclass(frozen=True)
class Location:
    place: str
    """`"cpu"`, `"file"`, `"pinned"` or `"cuda:N"`."""
    workspace: Workspace | None
    """The one that served it, for as long as that object exists."""
    path: str | None = None
    """Its file. A scratch file is in no listing, and cannot be opened: this is what lsof shows."""
    offset: int | None = None
    """Of its first item, in that file."""


def locate(x: object, /) -> Location | None:
    """Return where an array's memory is, or None if it is not Tenure's.

    `x` is an `Array`, a NumPy or CuPy array, or anything that NumPy can view without a copy.
    """
    data = x._live() if isinstance(x, Array) else x
    if isinstance(data, DeviceData | PinnedData):
        address = data.address
    elif is_cupy_array(data):
        address = cast(Any, data).data.ptr
    else:
        address = _view(data).__array_interface__["data"][0]
    # The host and all GPUs share one space of addresses.
    for name, root in (CPU, _core.host), *((each.name, each.root) for each in opened_places()):
        if pool := root.pool_at(address):
            if file := _core.file_at(address):
                return Location(FILE, _workspace(pool), os.fsdecode(file[0]), file[1])
            return Location(name, _workspace(pool))
    mapped = mappings.file_at(address)
    return Location(FILE, None, *mapped) if mapped else None


def _view(data: object) -> np.ndarray:
    try:
        return np.asarray(data, copy=False)
    except (TypeError, ValueError):
        raise InvalidType(
            f"locate needs an array in one piece of memory, not a {type(data).__name__}"
        ) from None


def _workspace(pool: int) -> Workspace | None:
    owner = owners_by_id.get(pool)
    return owner if isinstance(owner, Workspace) else None
