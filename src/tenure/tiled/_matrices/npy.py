"""Tiled matrices that are backed by `.npy` files.

The files are read and written, never mapped. A file that shrinks or a disk that fills up therefore
raises an error, where a mapping would get SIGBUS.
"""

import io
import math
from collections import Counter, deque
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import DTypeLike, NDArray

from tenure._array import Shape, checked_layout
from tenure._errors import InvalidValue
from tenure._util.new_files import NewFile, require_absent
from tenure._util.paths import PathLike, absolute_path
from tenure._util.user_files import File, file_operation, open_regular, read_at, status_of
from tenure.tiled._matrices.aliasing import Footprint, file_footprint
from tenure.tiled._matrices.base import DEFAULT_TILE, Area, Matrix, Sides
from tenure.tiled._matrices.open_files import OpenFiles

_MAX_HEADER_SIZE = 10_240  # NumPy's own limit, plus the magic string and the length field
_STAGING_SIZE = 256 * 2**10
_WRITE_BACK_SIZE = 4 * 2**20  # the kernel makes the sender wait for a busy disk, so send little


class _Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]
    start: int

    @property
    def end(self) -> int:
        return self.start + math.prod(self.shape) * self.dtype.itemsize


def _read_header(file: File, path: str) -> _Header:
    first, size = io.BytesIO(read_at(file, path, 0, _MAX_HEADER_SIZE)), status_of(file, path).size
    try:
        version = npy.read_magic(first)
        old = version == (1, 0)
        fields = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(first)
    except Exception as error:  # noqa: BLE001  # NumPy lets any error of Python's parser through
        raise InvalidValue(f"{path} is not a .npy file: {str(error)[:200]}") from None
    if version not in ((1, 0), (2, 0), (3, 0)):
        raise InvalidValue(f"{path} has the unknown .npy version {version[0]}.{version[1]}")
    header = _Header(*fields, first.tell())
    if size < header.end and not header.dtype.hasobject:
        raise InvalidValue(
            f"{path} is truncated: it has {size:,} bytes, and its header needs {header.end:,}"
        )
    return header


class _Reader:
    def __init__(self, files: OpenFiles, path: str, header: _Header) -> None:
        self._files, self._path, self._header = files, path, header

    def read(self, area: Area, into: NDArray[Any], staging: NDArray[np.uint8]) -> int:
        stored = self._header.dtype
        if self._header.fortran_order:
            area, into = area[::-1], into.T
        offset, stride = self._position(area)
        if into.dtype == stored and into.flags.c_contiguous:
            return self._read(into, offset, stride)
        width, nbytes = into.shape[1], 0
        height = staging.size // (width * stored.itemsize)
        for top in range(0, len(into), height):
            part = into[top : top + height]
            band = np.ndarray(part.shape, stored, staging)
            nbytes += self._read(band, offset + top * stride, stride)
            part[...] = band
        return nbytes

    def _position(self, area: Area) -> tuple[int, int]:
        shape, fortran_order, dtype, start = self._header
        stride = shape[0 if fortran_order else 1] * dtype.itemsize
        return start + area[0].start * stride + area[1].start * dtype.itemsize, stride

    def _read(self, rows: NDArray[Any], offset: int, stride: int) -> int:
        file, start = self._contents()
        with file_operation("read", self._path):
            nbytes = file.read(rows, start + offset, stride)
        if nbytes < rows.nbytes:
            raise InvalidValue(f"{self._path} was truncated while it was being read")
        return nbytes

    def _contents(self) -> tuple[File, int]:
        """Return the file that currently holds the matrix, and the offset of its `.npy` data."""
        return self._files.input(self._path), 0


class _Writer(_Reader):
    def __init__(self, files: OpenFiles, matrix: "_NpyMatrix") -> None:
        super().__init__(files, matrix.path, matrix.header)
        self._matrix = matrix
        self._columns_written: Counter[int] = Counter()  # keyed by a tile's first row
        self._finished: deque[range] = deque()  # offsets that the disk has not been sent yet
        self._output = files.output(matrix.path, matrix.header.end)
        self._output.write(_header_bytes(matrix.shape, matrix.dtype), 0)

    def write(self, area: Area, tile: NDArray[Any]) -> int:
        rows, columns = area
        offset, stride = self._position(area)
        nbytes = self._output.write(tile, offset, stride)
        self._columns_written[rows.start] += columns.stop - columns.start
        if self._columns_written[rows.start] == self._header.shape[1]:
            start = self._header.start + rows.start * stride
            self._finished.append(range(start, start + len(tile) * stride))
        return nbytes

    def write_back(self) -> bool:
        if self._finished:
            offsets = self._finished.popleft()
            self._output.start_flush(offsets.start, len(offsets[:_WRITE_BACK_SIZE]))
            if rest := offsets[_WRITE_BACK_SIZE:]:
                self._finished.appendleft(rest)
        return bool(self._finished)

    def clear(self, area: Area) -> None:
        """A new file is all zeros."""

    def flush(self) -> None:
        self._output.flush()

    def publish(self) -> None:
        self._output.publish()
        self._matrix._blank = self._matrix._writable = False

    def unpublish(self) -> None:
        if self._output.unpublish():
            self._matrix._blank = self._matrix._writable = True

    def _contents(self) -> tuple[File, int]:
        return self._output.contents()


class _NpyMatrix(Matrix):
    _place = "file"

    def __init__(self, path: str, header: _Header, tile: Sides, *, new: bool) -> None:
        super().__init__(path, header.shape, header.dtype, tile)
        self.path, self.header = path, header
        self._blank = self._writable = new

    def _open_io(self, files: OpenFiles, *, writes: bool) -> Any:
        if writes:
            return _Writer(files, self)
        if self._blank:
            raise InvalidValue(f"{self.path} cannot be read until the job that writes it has run")
        if _read_header(files.input(self.path), self.path) != self.header:
            raise InvalidValue(f"{self.path} has a new header since it was opened: open it again")
        return _Reader(files, self.path, self.header)

    def _staging_size(self, dtype: np.dtype[Any]) -> int:
        if dtype == self.dtype and not self.header.fortran_order:
            return 0
        row = self.tile[0 if self.header.fortran_order else 1] * self.dtype.itemsize
        return max(row, min(math.prod(self.tile) * self.dtype.itemsize // 4, _STAGING_SIZE))

    def _footprints(self) -> list[Footprint]:
        return [file_footprint(self.path)]


def _header_bytes(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bytes:
    header = io.BytesIO()
    npy.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    return header.getvalue()


def open(path: PathLike, tile: Sides = DEFAULT_TILE) -> Matrix:
    """Return a read-only tiled matrix that is backed by a `.npy` file.

    Only the header is read now. The tiles are read when a plan runs.

    Parameters
    ----------
    path : str or os.PathLike
        A file that holds a two-dimensional array of numbers, in C or Fortran order.
    tile : int or (int, int), default 1024
        The side of a square tile, or a tile's rows and columns.

    Returns
    -------
    Matrix

    Raises
    ------
    OSError
        If the file cannot be read.
    ValueError
        If the file is not a `.npy` file, is truncated, or is not two-dimensional.
    TypeError
        If the array does not hold numbers.

    Examples
    --------
    >>> np.save("ones.npy", np.ones((6, 4)))
    >>> tn.tiled.open("ones.npy", tile=2).grid
    (3, 2)
    """
    name = absolute_path("path", path)
    with open_regular(name) as file:
        return _NpyMatrix(name, _read_header(file, name), tile, new=False)


def create(
    path: PathLike, shape: Shape, dtype: DTypeLike = np.float64, tile: Sides = DEFAULT_TILE
) -> Matrix:
    """Return a tiled matrix for one job to write to a new `.npy` file.

    The file appears only when that job succeeds. From then on the matrix is read-only, and other
    jobs can use it as an input.

    Parameters
    ----------
    path : str or os.PathLike
        Where to put the file. Nothing may exist there yet.
    shape : (int, int)
        The number of rows and columns.
    dtype : data-type, default float64
        The type of the elements, which must be numbers.
    tile : int or (int, int), default 1024
        The side of a square tile, or a tile's rows and columns.

    Returns
    -------
    Matrix

    Raises
    ------
    FileExistsError
        If `path` exists.
    OSError
        If no file can be created in the folder.
    ValueError
        If `shape` is not two-dimensional.
    TypeError
        If `dtype` is not numeric.

    Examples
    --------
    >>> out = tn.tiled.create("roots.npy", (1, 2))
    >>> a = tn.tiled.wrap(np.array([[4.0, 9.0]]))
    >>> result = tn.tiled.map(np.sqrt, a, out).plan("1MiB").run()
    >>> np.load("roots.npy")
    array([[2., 3.]])
    """
    name = absolute_path("path", path)
    sides, item = checked_layout(shape, dtype)
    item = item.newbyteorder("=")
    header = _Header(sides, False, item, len(_header_bytes(sides, item)))
    require_absent(name)
    with NewFile(name):  # fail now, and not in the run, if the folder is unusable
        return _NpyMatrix(name, header, tile, new=True)
