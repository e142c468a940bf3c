"""What a job is made of: matrices, their tiles, and tasks on those."""

import abc
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from tenure._errors import InvalidIndex, InvalidType, InvalidValue
from tenure.tiled._matrices.aliasing import Footprint
from tenure.tiled._matrices.open_files import OpenFiles
from tenure.tiled._numpy_guard import reject_numpy

Sides = SupportsIndex | Sequence[SupportsIndex]
Area = tuple[slice, slice]

DEFAULT_TILE = 1024


class TileIO(Protocol):
    """A matrix's contents, for one run. `read` and `write` return the bytes that they moved."""

    def read(self, area: Area, into: NDArray[Any], stage: NDArray[np.uint8]) -> int: ...
    def write(self, area: Area, tile: NDArray[Any]) -> int: ...
    def clear(self, area: Area) -> None:
        """Zero what no task has written."""

    def flush(self) -> None: ...
    def publish(self) -> None: ...
    def withdraw(self) -> None:
        """Undo `publish`, if it was done."""


@reject_numpy(
    "a tiled matrix",
    "Work on its tiles with tn.tiled.map or a tn.tiled.Job. To use it whole, give NumPy the array "
    'that you wrapped, or np.load(path, mmap_mode="r").',
)
class Matrix(abc.ABC):
    """A matrix cut into tiles, from `open`, `create` or `wrap`. `m[i, j]` names one tile."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    tile: tuple[int, int]
    """The shape of a tile. Those at the last row and column can be smaller."""
    grid: tuple[int, int]
    """The number of tiles down and across."""

    _place: str
    _blank = False  # it has nothing to load: what no task has written is zero
    _writable = False

    def __init__(self, name: str, shape: Sequence[int], dtype: np.dtype[Any], tile: Sides) -> None:
        if len(shape) != 2 or min(shape) < 0:
            raise InvalidValue(f"only a matrix can be tiled, and {name} has the shape {shape}")
        if dtype.kind not in "biufc":
            raise InvalidType(f"only numbers can be tiled, and {name} has dtype {dtype}")
        self._name, self.shape, self.dtype = name, (shape[0], shape[1]), dtype
        down, across = pair("tile", tile, least=1)
        self.tile = min(down, max(shape[0], 1)), min(across, max(shape[1], 1))
        self.grid = -(-shape[0] // down), -(-shape[1] // across)

    def __getitem__(self, index: tuple[SupportsIndex, SupportsIndex]) -> "Tile":
        try:
            row, column = map(operator.index, index)
        except (TypeError, ValueError):
            raise InvalidType(f"a tile is named by its row and column, not by {index!r}") from None
        if not (0 <= row < self.grid[0] and 0 <= column < self.grid[1]):
            raise InvalidIndex(f"{self!r} has no tile {index}: its grid is {self.grid}")
        return Tile(self, row, column)

    def __repr__(self) -> str:
        return f"<{self._name}: {self.shape} of {self.dtype} in tiles of {self.tile}>"

    @abc.abstractmethod
    def _open_io(self, files: OpenFiles, *, writes: bool) -> TileIO: ...

    @abc.abstractmethod
    def _footprints(self) -> list[Footprint]: ...

    def _stage(self, dtype: np.dtype[Any]) -> int:
        """The bytes that reading a tile as `dtype` needs beside the tile."""
        return 0


@reject_numpy(
    "a Tile",
    "It only names a tile. List it in a tn.tiled.Task, whose function is given its contents, or "
    "index the whole array with its `area`.",
)
class Tile(NamedTuple):
    """The name of a tile. It holds none of its contents."""

    matrix: Matrix
    row: int
    column: int

    @property
    def area(self) -> Area:
        """The rows and the columns of the matrix that it covers."""
        (down, across), (rows, columns) = self.matrix.tile, self.matrix.shape
        top, left = self.row * down, self.column * across
        return slice(top, min(top + down, rows)), slice(left, min(left + across, columns))

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self.area
        return rows.stop - rows.start, columns.stop - columns.start


@reject_numpy("a Task", "Run it with tn.tiled.Job([task]).plan(budget).run().")
class Task(NamedTuple):
    """A call of `fn` on tiles: NumPy's arrays, or on a GPU, CuPy's.

    `fn` is given those that it only `reads`, and then those that it `writes`, in place. One that
    it writes starts as zeros, unless it is among `reads` too.
    """

    fn: Callable[..., object]
    reads: Sequence[Tile] = ()
    writes: Sequence[Tile] = ()


def pair(name: str, sides: Any, *, least: int) -> tuple[int, int]:
    try:
        down, across = map(operator.index, sides if np.iterable(sides) else (sides, sides))
    except (TypeError, ValueError):
        raise InvalidType(f"{name} must be a whole number or two, not {sides!r}") from None
    if min(down, across) < least:
        raise InvalidValue(f"the sides of {name} must be at least {least}, not {sides!r}")
    return down, across
