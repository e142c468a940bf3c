"""The building blocks of a job: matrices, tiles and tasks."""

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
    """Reads and writes a matrix's tiles during one run.

    `read` and `write` return the number of bytes that they transferred.
    """

    def read(self, area: Area, into: NDArray[Any], staging: NDArray[np.uint8]) -> int: ...
    def write(self, area: Area, tile: NDArray[Any]) -> int: ...
    def clear(self, area: Area) -> None:
        """Fill an area that no task has written with zeros."""

    def write_back(self) -> bool:
        """Send a little of the finished data to the disk. Return whether there is more to send."""

    def flush(self) -> None: ...
    def publish(self) -> None: ...
    def unpublish(self) -> None:
        """Undo `publish`, if it was called."""


@reject_numpy(
    "a tiled matrix",
    "Work on its tiles with tn.tiled.map or a tn.tiled.Job. To use it whole, give NumPy the array "
    'that you wrapped, or np.load(path, mmap_mode="r").',
)
class Matrix(abc.ABC):
    """A matrix that is divided into tiles.

    Get one from `open`, `create` or `wrap`. `m[i, j]` returns the `Tile` in row `i` and column `j`
    of the grid. A matrix is not an array, and NumPy's functions raise a TypeError for it.

    Attributes
    ----------
    shape
        The number of rows and columns of elements.
    dtype
        The type of the elements.
    tile
        The shape of a tile. Tiles in the last row and column of the grid can be smaller.
    grid
        The number of rows and columns of tiles.

    Examples
    --------
    >>> m = tn.tiled.wrap(np.ones((5, 4)), tile=2)
    >>> m.grid, m[2, 0].shape
    ((3, 2), (1, 2))
    """

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    tile: tuple[int, int]
    grid: tuple[int, int]

    _place: str
    _blank = False  # a new matrix has nothing to load: its tiles are zero until a task writes them
    _writable = False

    def __init__(self, name: str, shape: Sequence[int], dtype: np.dtype[Any], tile: Sides) -> None:
        if len(shape) != 2 or min(shape) < 0:
            raise InvalidValue(f"only a matrix can be tiled, but {name} has shape {shape}")
        if dtype.kind not in "biufc":
            raise InvalidType(f"only numbers can be tiled, but {name} has dtype {dtype}")
        self._name, self.shape, self.dtype = name, (shape[0], shape[1]), dtype
        down, across = checked_pair("tile", tile, minimum=1)
        self.tile = min(down, max(shape[0], 1)), min(across, max(shape[1], 1))
        self.grid = -(-shape[0] // down), -(-shape[1] // across)

    def __getitem__(self, index: tuple[SupportsIndex, SupportsIndex]) -> "Tile":
        try:
            row, column = map(operator.index, index)
        except (TypeError, ValueError):
            raise InvalidType(f"index a tiled matrix by row and column, not by {index!r}") from None
        if not (0 <= row < self.grid[0] and 0 <= column < self.grid[1]):
            raise InvalidIndex(f"{self!r} has no tile {index}: its grid is {self.grid}")
        return Tile(self, row, column)

    def __repr__(self) -> str:
        return f"<{self._name}: {self.shape} of {self.dtype} in tiles of {self.tile}>"

    @abc.abstractmethod
    def _open_io(self, files: OpenFiles, *, writes: bool) -> TileIO: ...

    @abc.abstractmethod
    def _footprints(self) -> list[Footprint]: ...

    def _staging_size(self, dtype: np.dtype[Any]) -> int:
        """Return the size of the staging buffer that is needed to read a tile as `dtype`."""
        return 0


@reject_numpy(
    "a Tile",
    "A Tile holds no data. List it in a tn.tiled.Task, whose function receives the data, or "
    "index the whole array with the tile's `area`.",
)
class Tile(NamedTuple):
    """A reference to one tile of a matrix, as `matrix[row, column]` returns it.

    It holds no data. List it in a `Task`, whose function receives the data.

    Attributes
    ----------
    matrix
        The matrix that the tile belongs to.
    row
        The tile's row in the matrix's grid.
    column
        The tile's column in the matrix's grid.

    Examples
    --------
    >>> tn.tiled.wrap(np.ones((5, 4)), tile=2)[2, 1].area
    (slice(4, 5, None), slice(2, 4, None))
    """

    matrix: Matrix
    row: int
    column: int

    @property
    def area(self) -> Area:
        """The rows and columns of the matrix that the tile covers, as two slices."""
        (down, across), (rows, columns) = self.matrix.tile, self.matrix.shape
        top, left = self.row * down, self.column * across
        return slice(top, min(top + down, rows)), slice(left, min(left + across, columns))

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows and columns of elements in the tile."""
        rows, columns = self.area
        return rows.stop - rows.start, columns.stop - columns.start


@reject_numpy("a Task", "Run it with tn.tiled.Job([task]).plan(budget).run().")
class Task(NamedTuple):
    """One call of a function on tiles. `Job` has an example.

    The function's arguments are the tiles that it only reads, followed by the tiles that it writes.
    They are NumPy arrays on the host, and CuPy arrays on a GPU.

    Attributes
    ----------
    fn
        The function. It writes its tiles in place, and its return value is ignored.
    reads
        The tiles whose values the function needs.
    writes
        The tiles that the function writes. Each starts as zeros, unless it is also in `reads`.
    """

    fn: Callable[..., object]
    reads: Sequence[Tile] = ()
    writes: Sequence[Tile] = ()


def checked_pair(name: str, sides: Any, *, minimum: int) -> tuple[int, int]:
    try:
        down, across = map(operator.index, sides if np.iterable(sides) else (sides, sides))
    except (TypeError, ValueError):
        raise InvalidType(f"{name} must be one or two whole numbers, not {sides!r}") from None
    if min(down, across) < minimum:
        raise InvalidValue(f"the sides of {name} must be at least {minimum}, not {sides!r}")
    return down, across
