"""Matrices in arrays."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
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
        self._array[area] = 0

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
        theirs = other._array if isinstance(other, _Wrapped) else None
        own, path = _mapped_path(self._array), _mapped_path(theirs) or getattr(other, "path", None)
        with contextlib.suppress(OSError):
            if own and path and Path(own).samefile(path):
                return True
        return isinstance(other, _Wrapped) and np.shares_memory(self._contents(), other._contents())


def _mapped_path(array: object) -> Any:
    return array.filename if isinstance(array, np.memmap) else None


def wrap(array: Array | NDArray[Any], tile: Sides = DEFAULT_TILE) -> Matrix:
    """Return the matrix in an array on the host, in any layout. A job writes it in place."""
    if not isinstance(array, Array | np.ndarray):
        raise InvalidType(f"wrap takes an Array or a NumPy array, not a {type(array).__name__}")
    return _Wrapped(array, tile)
