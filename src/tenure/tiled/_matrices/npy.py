"""Matrices in `.npy` files. They are read and written, never mapped, so that a file that shrinks
or a disk that fills is an error and not a signal."""

import io
import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import DTypeLike, NDArray

from tenure._array import Shape, checked_layout
from tenure._errors import InvalidValue
from tenure._util.new_files import NewFile, require_absent
from tenure._util.paths import PathLike, absolute_path
from tenure._util.user_files import File, file_operation, open_regular, read_at, status_of
from tenure.tiled._matrices.aliasing import Footprint, of_file
from tenure.tiled._matrices.base import DEFAULT_TILE, Area, Matrix, Sides
from tenure.tiled._matrices.open_files import OpenFiles

_LONGEST_HEADER = 10_240  # NumPy's own limit, and what comes before it
_STAGE = 256 * 2**10


class _Header(NamedTuple):
    shape: tuple[int, ...]
    by_columns: bool
    dtype: np.dtype[Any]
    start: int

    @property
    def end(self) -> int:
        return self.start + math.prod(self.shape) * self.dtype.itemsize


def _read_header(file: File, path: str) -> _Header:
    first, size = io.BytesIO(read_at(file, path, 0, _LONGEST_HEADER)), status_of(file, path).size
    try:
        version = npy.read_magic(first)
        old = version == (1, 0)
        fields = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(first)
    except Exception as error:  # noqa: BLE001  # it passes on whatever Python's parser raises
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

    def read(self, area: Area, into: NDArray[Any], stage: NDArray[np.uint8]) -> int:
        stored = self._header.dtype
        if self._header.by_columns:
            area, into = area[::-1], into.T
        offset, step = self._position(area)
        if into.dtype == stored and into.flags.c_contiguous:
            return self._read(into, offset, step)
        width, moved = into.shape[1], 0
        height = stage.size // (width * stored.itemsize)
        for top in range(0, len(into), height):
            part = into[top : top + height]
            band = np.ndarray(part.shape, stored, stage)
            moved += self._read(band, offset + top * step, step)
            part[...] = band
        return moved

    def _position(self, area: Area) -> tuple[int, int]:
        shape, by_columns, dtype, start = self._header
        step = shape[0 if by_columns else 1] * dtype.itemsize
        return start + area[0].start * step + area[1].start * dtype.itemsize, step

    def _read(self, rows: NDArray[Any], offset: int, step: int) -> int:
        file, start = self._contents()
        with file_operation("read", self._path):
            moved = file.read(rows, start + offset, step)
        if moved < rows.nbytes:
            raise InvalidValue(f"{self._path} was truncated while it was being read")
        return moved

    def _contents(self) -> tuple[File, int]:
        """The file that holds them now, and where they start in it."""
        return self._files.input(self._path), 0


class _Writer(_Reader):
    def __init__(self, files: OpenFiles, matrix: "_NpyMatrix") -> None:
        super().__init__(files, matrix.path, matrix.header)
        self._matrix = matrix
        self._columns_written: Counter[int] = Counter()  # by each tile's first row
        self._output = files.output(matrix.path, matrix.header.end)
        self._output.write(_header_bytes(matrix.shape, matrix.dtype), 0)

    def write(self, area: Area, tile: NDArray[Any]) -> int:
        rows, columns = area
        offset, step = self._position(area)
        moved = self._output.write(tile, offset, step)
        self._columns_written[rows.start] += columns.stop - columns.start
        if self._columns_written[rows.start] == self._header.shape[1]:
            self._output.start_flush(self._header.start + rows.start * step, len(tile) * step)
        return moved

    def clear(self, area: Area) -> None:
        """A new file is all zeros."""

    def flush(self) -> None:
        self._output.flush()

    def publish(self) -> None:
        self._output.publish()
        self._matrix._blank = self._matrix._writable = False

    def withdraw(self) -> None:
        if self._output.withdraw():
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
            raise InvalidValue(f"{self.path} is another matrix now: open it again")
        return _Reader(files, self.path, self.header)

    def _stage(self, dtype: np.dtype[Any]) -> int:
        if dtype == self.dtype and not self.header.by_columns:
            return 0
        row = self.tile[0 if self.header.by_columns else 1] * self.dtype.itemsize
        return max(row, min(math.prod(self.tile) * self.dtype.itemsize // 4, _STAGE))

    def _footprints(self) -> list[Footprint]:
        return [of_file(self.path)]


def _header_bytes(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bytes:
    header = io.BytesIO()
    npy.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    return header.getvalue()


def open(path: PathLike, tile: Sides = DEFAULT_TILE) -> Matrix:
    """Return the matrix in a `.npy` file, to read. `tile` is a side, or rows and columns."""
    name = absolute_path("path", path)
    with open_regular(name) as file:
        return _NpyMatrix(name, _read_header(file, name), tile, new=False)


def create(
    path: PathLike, shape: Shape, dtype: DTypeLike = np.float64, tile: Sides = DEFAULT_TILE
) -> Matrix:
    """Return a matrix for one job to write. Its `.npy` file appears when that job succeeds, and
    other jobs can then read it. The path must be free."""
    name = absolute_path("path", path)
    sides, item = checked_layout(shape, dtype)
    item = item.newbyteorder("=")
    header = _Header(sides, False, item, len(_header_bytes(sides, item)))
    require_absent(name)
    with NewFile(name):  # a folder that will not do is better known now
        return _NpyMatrix(name, header, tile, new=True)
