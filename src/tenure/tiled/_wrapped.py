"""Matrices in arrays."""

import contextlib
import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from tenure._array import Array, unwrap
from tenure._errors import InvalidType
from tenure.tiled._matrix import DEFAULT_TILE, Area, Matrix, Sides


class _Copier:
    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    def read(self, area: Area, into: NDArray[Any], stage: NDArray[np.uint8]) -> int:
        into[...] = part = self._array[area]
        return part.nbytes

    def write(self, area: Area, tile: NDArray[Any]) -> int:
        self._array[area] = tile
        return tile.size * self._array.itemsize

    def clear(self, area: Area) -> None:
        self._array[area].fill(0)

    def flush(self) -> None:
        """An array is written in place, so there is nothing to finish or to undo."""

    publish = withdraw = flush


class _Wrapped(Matrix):
    _place = "cpu"

    def __init__(self, array: Array | NDArray[Any], tile: Sides) -> None:
        self._array = array  # an Array stays revocable
        contents = self._contents()
        super().__init__("an array", contents.shape, contents.dtype, tile)
        self._writable = contents.flags.writeable

    def _contents(self) -> NDArray[Any]:
        return np.asarray(unwrap(self._array))

    @contextlib.contextmanager
    def _access(self, *, writes: bool) -> Iterator[_Copier]:
        yield _Copier(self._contents())

    def _overlaps(self, other: Matrix) -> bool:
        """A memmap may be a second mapping of another matrix's bytes."""
        own = _in_file(self._contents())
        if not isinstance(other, _Wrapped):
            return bool(own and _same_file(own.path, getattr(other, "path", "")))
        theirs = _in_file(other._contents())
        if own and theirs and own.mapping is not theirs.mapping:
            meet = own.start < theirs.stop and theirs.start < own.stop
            return meet and _same_file(own.path, theirs.path)
        return np.shares_memory(self._contents(), other._contents())


class _Extent(NamedTuple):
    mapping: mmap.mmap
    path: str
    start: int
    stop: int


def _in_file(array: NDArray[Any]) -> _Extent | None:
    """The bytes of a file that it spans, if it is any view of a memmap."""
    owner: Any = array
    while not isinstance(base := getattr(owner, "base", None), mmap.mmap | None):
        owner = base
    if not (base is not None and isinstance(owner, np.memmap) and owner.filename):
        return None
    start, stop = (at - owner.ctypes.data + owner.offset for at in byte_bounds(array))
    return _Extent(base, owner.filename, start, stop)


def _same_file(first: str, second: str) -> bool:
    with contextlib.suppress(OSError):
        return Path(first).samefile(second)
    return False


def wrap(array: Array | NDArray[Any], tile: Sides = DEFAULT_TILE) -> Matrix:
    """Return the matrix in an array on the host, in any layout. A job writes it in place."""
    if not isinstance(array, Array | np.ndarray):
        raise InvalidType(f"wrap takes an Array or a NumPy array, not a {type(array).__name__}")
    return _Wrapped(array, tile)
