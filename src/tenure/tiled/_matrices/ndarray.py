"""Tiled matrices that are backed by arrays in host memory."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenure._array import Array, unwrap
from tenure._errors import InvalidType
from tenure.tiled._matrices.aliasing import Footprint, array_footprints
from tenure.tiled._matrices.base import DEFAULT_TILE, Area, Matrix, Sides
from tenure.tiled._matrices.open_files import OpenFiles


class _ArrayIO:
    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    def read(self, area: Area, into: NDArray[Any], staging: NDArray[np.uint8]) -> int:
        into[...] = part = self._array[area]
        return part.nbytes

    def write(self, area: Area, tile: NDArray[Any]) -> int:
        self._array[area] = tile
        return tile.size * self._array.itemsize

    def clear(self, area: Area) -> None:
        self._array[area].fill(0)

    def write_back(self) -> bool:
        return False

    def flush(self) -> None:
        """An array is written in place, so there is nothing to finish or to undo."""

    publish = unpublish = flush


class _ArrayMatrix(Matrix):
    _place = "cpu"

    def __init__(self, array: Array | NDArray[Any], tile: Sides) -> None:
        self._array = array  # not unwrapped here, so that its scope can still revoke an Array
        contents = self._contents()
        super().__init__("an array", contents.shape, contents.dtype, tile)
        self._writable = contents.flags.writeable

    def _contents(self) -> NDArray[Any]:
        return np.asarray(unwrap(self._array))

    def _open_io(self, files: OpenFiles, *, writes: bool) -> _ArrayIO:
        return _ArrayIO(self._contents())

    def _footprints(self) -> list[Footprint]:
        return array_footprints(self._contents())


def wrap(array: Array | NDArray[Any], tile: Sides = DEFAULT_TILE) -> Matrix:
    """Return a tiled matrix that is backed by an array on the host.

    The array is not copied. A job that uses the matrix as an output writes the array in place.

    Parameters
    ----------
    array : tenure.Array or numpy.ndarray
        A two-dimensional array of numbers, with any strides.
    tile : int or (int, int), default 1024
        The side of a square tile, or a tile's rows and columns.

    Returns
    -------
    Matrix

    Raises
    ------
    TypeError
        If `array` is not an array of numbers on the host.
    ValueError
        If `array` is not two-dimensional, or a side of `tile` is less than 1.

    Examples
    --------
    >>> tn.tiled.wrap(np.ones((6, 4)), tile=(3, 4))
    <an array: (6, 4) of float64 in tiles of (3, 4)>
    """
    if not isinstance(array, Array | np.ndarray):
        raise InvalidType(f"wrap takes an Array or a NumPy array, not a {type(array).__name__}")
    return _ArrayMatrix(array, tile)
