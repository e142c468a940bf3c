"""Tiled matrices, and how their tiles are read from and written to files and arrays."""

from tenure.tiled._matrices.aliasing import find_alias
from tenure.tiled._matrices.base import Area, Matrix, Task, Tile, TileIO
from tenure.tiled._matrices.ndarray import wrap
from tenure.tiled._matrices.npy import create, open
from tenure.tiled._matrices.open_files import OpenFiles

__all__ = [
    "Area",
    "Matrix",
    "OpenFiles",
    "Task",
    "Tile",
    "TileIO",
    "create",
    "find_alias",
    "open",
    "wrap",
]
