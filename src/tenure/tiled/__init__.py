"""Computations on matrices that are larger than memory, one tile at a time.

Get matrices from `open`, `create` or `wrap`, describe the work as a `Job`, plan the job for a
memory budget, and run the `Plan`.
"""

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
