"""Matrices that are larger than memory, worked on a tile at a time, to a plan."""

from tenure import _pickles
from tenure.tiled._job import Job
from tenure.tiled._matrices import Matrix, Task, Tile, create, open, wrap
from tenure.tiled._operations import cholesky, map, matmul
from tenure.tiled._plan import Plan, Result

__all__ = [
    "Job",
    "Matrix",
    "Plan",
    "Result",
    "Task",
    "Tile",
    "cholesky",
    "create",
    "map",
    "matmul",
    "open",
    "wrap",
]

_pickles.register(__name__)
