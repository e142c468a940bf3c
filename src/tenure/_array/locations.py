"""Finds where an array's memory is."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from tenure import _core
from tenure._array.handles import Array
from tenure._backends.cuda import opened_places
from tenure._backends.cuda.cupy import is_cupy_array
from tenure._contexts import CPU, FILE, Workspace, owners_by_id
from tenure._errors import InvalidType
from tenure._storage import storage_of
from tenure._util import mappings


@dataclass(frozen=True)
class Location:
    """Where an array's memory is, as `locate` returns it.

    Attributes
    ----------
    place : str
        ``"cpu"``, ``"file"``, ``"pinned"`` or ``"cuda:N"``.
    workspace : Workspace or None
        The workspace that served the memory, for as long as that object exists.
    path : str or None
        The file that backs the memory, if `place` is ``"file"``. A scratch file has no name in its
        folder and cannot be opened: its path is the one that ``lsof`` shows.
    offset : int or None
        The position of the array's first item in that file, in bytes.
    """

    place: str
    workspace: Workspace | None
    path: str | None = None
    offset: int | None = None


def locate(x: object, /) -> Location | None:
    """Return where an array's memory is.

    This can differ from `Array.device`, since a budget can spill an array to a file or to pinned
    memory.

    Parameters
    ----------
    x : object
        An Array, a NumPy or CuPy array, or anything that NumPy can view without a copy.

    Returns
    -------
    Location or None
        An object with the attributes ``place``, ``workspace``, ``path`` and ``offset``, or None if
        the memory is not Tenure's.

    Raises
    ------
    TypeError
        If NumPy would have to copy `x`, as it would a list.

    Examples
    --------
    >>> tn.locate(tn.zeros(3)).place
    'cpu'
    >>> with tn.budget(0, spill="."):
    ...     tn.locate(np.zeros(100_000)).place
    'file'
    >>> tn.locate(np.zeros(3)) is None
    True
    """
    address = _address(x)
    # The host and all GPUs share one address space.
    for name, root in (CPU, _core.host), *((each.name, each.root) for each in opened_places()):
        if pool := root.pool_at(address):
            if file := _core.file_at(address):
                return Location(FILE, _workspace(pool), os.fsdecode(file[0]), file[1])
            return Location(name, _workspace(pool))
    mapped = mappings.file_at(address)
    return Location(FILE, None, *mapped) if mapped else None


def _address(x: Any) -> int:
    if is_cupy_array(x):
        return int(x.data.ptr)
    data = x._live() if isinstance(x, Array) else _view(x)
    return storage_of(data).address(data)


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
