"""The built-in jobs: `matmul`, `cholesky` and `map`."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tenure._backends.blas import table
from tenure._errors import InvalidType, InvalidValue, LinAlgError
from tenure.tiled import _task_order
from tenure.tiled._execution import Executor, Kernel
from tenure.tiled._job import Job, check_count, check_outputs
from tenure.tiled._matrices import Area, Matrix, Task, Tile

_MIN_CAPACITY = 3  # orders assume at least this many tiles. With fewer, only trivial jobs fit

_MULTIPLY = Kernel(lambda executor, *tiles: executor.multiply(*tiles))
_DOWNDATE = Kernel(lambda executor, *tiles: executor.downdate(*tiles))
_SOLVE = Kernel(lambda executor, *tiles: executor.solve(*tiles))


class _Operation(Job):
    _store_once = True

    def __init__(self, inputs: list[Matrix], out: Matrix) -> None:
        for matrix in *inputs, out:
            if not isinstance(matrix, Matrix):
                raise InvalidType(
                    f"{self._name} takes matrices from tn.tiled.open, create or wrap, "
                    f"not a {type(matrix).__name__}"
                )
        self._inputs, self._outputs, self._out = inputs, [out], out
        check_outputs(inputs, [out])
        if self._uses_blas:
            self._dtype = out.dtype.newbyteorder("=")
            needed = np.result_type(np.float32, *(each.dtype for each in inputs))
            if out.dtype.char not in table.TYPES or not np.can_cast(needed, out.dtype, "same_kind"):
                raise InvalidType(f"{self._name} cannot work in {out.dtype}: out needs {needed}")

    def _check_sides(self, *pairs: tuple[Matrix, int, Matrix, int]) -> None:
        """Check that each pair of axes has the same length and the same tile size."""
        for what in "shape", "tile":
            if any(getattr(a, what)[i] != getattr(b, what)[j] for a, i, b, j in pairs):
                given = " and ".join(str(getattr(each, what)) for each in self._inputs)
                raise InvalidValue(
                    f"the {what}s do not match: {self._name} of {given} "
                    f"cannot give {getattr(self._out, what)}"
                )


def _tiles(matrix: Matrix) -> list[list[Tile]]:
    rows, columns = matrix.grid
    return [[Tile(matrix, i, j) for j in range(columns)] for i in range(rows)]


class _Product(_Operation):
    _name, _uses_blas = "matmul", True

    def __init__(self, a: Matrix, b: Matrix, out: Matrix) -> None:
        super().__init__([a, b], out)
        self._check_sides((a, 1, b, 0), (a, 0, out, 0), (b, 1, out, 1))
        self._sides = *out.grid, a.grid[1]
        check_count(math.prod(self._sides))

    def _tasks(self, capacity: int) -> Sequence[Task]:
        if not all(self._sides):
            return []
        a, b, c = (_tiles(each) for each in (*self._inputs, self._out))
        return [
            Task(_MULTIPLY, (a[i][k], b[k][j], c[i][j]) if k else (a[i][k], b[k][j]), (c[i][j],))
            for i, j, k in _task_order.product(*self._sides, max(capacity, _MIN_CAPACITY))
        ]

    def _bound(self, capacity: int) -> int:
        a, b = self._inputs
        return 0 if a is b else _task_order.product_bound(*self._sides, capacity)

    def _zeros(self) -> list[tuple[Matrix, Area]]:
        return [] if self._sides[2] else [(self._out, (slice(None), slice(None)))]


class _Cholesky(_Operation):
    _name, _uses_blas = "cholesky", True

    def __init__(self, a: Matrix, out: Matrix) -> None:
        super().__init__([a], out)
        if a.shape[0] != a.shape[1]:
            raise LinAlgError(f"cholesky needs a square matrix, not the shape {a.shape}")
        if a.tile[0] != a.tile[1]:
            raise InvalidValue(f"cholesky needs square tiles, not {a.tile}")
        self._check_sides((a, 0, out, 0), (a, 1, out, 1))
        check_count(math.comb(a.grid[0] + 2, 3))

    def _tasks(self, capacity: int) -> Sequence[Task]:
        out = _tiles(self._out)

        def task(i: int, j: int, k: int) -> Task:
            tile = out[i][j]
            if k < j:
                return Task(_DOWNDATE, (out[i][k], out[j][k], tile), (tile,))
            if j < i:
                return Task(_SOLVE, (out[j][j], tile), (tile,))
            return Task(Kernel(functools.partial(_factor, tile.area[0].start)), (tile,), (tile,))

        order = _task_order.cholesky(len(out), max(capacity, _MIN_CAPACITY))
        return list(itertools.starmap(task, order))

    def _origins(self) -> dict[Matrix, Matrix | None]:
        """Each output tile is first loaded from the input, and then updated in place."""
        return {self._out: self._inputs[0]}

    def _bound(self, capacity: int) -> int:
        return _task_order.cholesky_bound(self._out.grid[0], capacity)

    def _zeros(self) -> list[tuple[Matrix, Area]]:
        diagonal = (self._out[i, i].area for i in range(self._out.grid[0]))
        return [(self._out, (rows, slice(columns.stop, None))) for rows, columns in diagonal]


def _factor(rows_before: int, executor: Executor, tile: Any) -> None:
    if info := executor.factor(tile):
        raise LinAlgError(
            f"Matrix is not positive definite: its first {rows_before + info:,} rows and columns "
            "have no Cholesky factor"
        )


class _Map(_Operation):
    _name = "map"

    def __init__(self, fn: Callable[[Any], Any], a: Matrix, out: Matrix) -> None:
        if not callable(fn):
            raise InvalidType(f"map needs a function of a tile, not {fn!r}")
        super().__init__([a], out)
        self._check_sides((a, 0, out, 0), (a, 1, out, 1))
        check_count(math.prod(a.grid))
        self._fn = functools.partial(_apply, fn)
        self._temporary = math.prod(a.tile) * max(a.dtype.itemsize, out.dtype.itemsize)

    def _tasks(self, capacity: int) -> Sequence[Task]:
        a, out = self._inputs[0], self._out
        indices = np.ndindex(a.grid) if all(a.grid) else ()
        return [Task(self._fn, (a[index],), (out[index],)) for index in indices]


def _apply(fn: Callable[[Any], Any], tile: Any, out: Any) -> None:
    result = fn(tile)
    if getattr(result, "shape", None) != tile.shape:
        returned = getattr(result, "shape", f"a {type(result).__name__}")
        raise InvalidValue(
            f"map's function must return an array of shape {tile.shape}, not {returned}"
        )
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise InvalidType(f"map's function returned {result.dtype}, but out holds {out.dtype}")
    out[...] = result


def matmul(a: Matrix, b: Matrix, out: Matrix) -> Job:
    """Return a job that sets `out` to `a @ b`.

    The job computes in the dtype of `out`, stores each tile once, and gives the same result bit for
    bit under any budget.

    Parameters
    ----------
    a, b : Matrix
        The operands. The tiles of `a` must be as wide as the tiles of `b` are tall.
    out : Matrix
        A writable matrix of float32, float64, complex64 or complex128. Its tiles must be as tall as
        those of `a` and as wide as those of `b`.

    Returns
    -------
    Job

    Raises
    ------
    ValueError
        If the shapes or tiles do not match, if `out` is read-only or overlaps an input, or if the
        job would have more than 2,000,000 tasks.
    TypeError
        If an argument is not a `Matrix`, or the dtype of `out` cannot hold the result.

    Examples
    --------
    >>> a, product = tn.tiled.wrap(np.ones((2, 2)), tile=1), np.empty((2, 2))
    >>> job = tn.tiled.matmul(a, a, out=tn.tiled.wrap(product, tile=1))
    >>> result = job.plan(max_tiles=3).run()
    >>> product.tolist()
    [[2.0, 2.0], [2.0, 2.0]]
    """
    return _Product(a, b, out)


def cholesky(a: Matrix, out: Matrix) -> Job:
    """Return a job that sets `out` to the lower Cholesky factor of `a`.

    The job computes in the dtype of `out`, stores each tile once, and gives the same result bit for
    bit under any budget.

    Parameters
    ----------
    a : Matrix
        A positive definite matrix with square tiles. Only its lower triangle is used.
    out : Matrix
        A writable matrix of float32, float64, complex64 or complex128, with the shape and tiles of
        `a`.

    Returns
    -------
    Job

    Raises
    ------
    numpy.linalg.LinAlgError
        If `a` is not square. `Plan.run` raises it if `a` is not positive definite.
    ValueError
        If the tiles are not square, or for the same reasons as `matmul`.
    TypeError
        If an argument is not a `Matrix`, or the dtype of `out` cannot hold the result.

    Examples
    --------
    >>> a, factor = tn.tiled.wrap(np.array([[4.0, 2.0], [2.0, 10.0]]), tile=1), np.empty((2, 2))
    >>> result = tn.tiled.cholesky(a, out=tn.tiled.wrap(factor, tile=1)).plan("1MiB").run()
    >>> factor.tolist()
    [[2.0, 0.0], [1.0, 3.0]]
    """
    return _Cholesky(a, out)


def map(fn: Callable[[Any], Any], a: Matrix, out: Matrix) -> Job:
    """Return a job that sets each tile of `out` to `fn` of the matching tile of `a`.

    Parameters
    ----------
    fn : callable
        Takes a tile and returns an array of the same shape, which must cast to the dtype of `out`
        by NumPy's `same_kind` rule. The tile is a NumPy array on the host, and a CuPy array on a
        GPU.
    a : Matrix
        The input.
    out : Matrix
        A writable matrix with the shape and tiles of `a`.

    Returns
    -------
    Job

    Raises
    ------
    ValueError
        For the same reasons as `matmul`.
    TypeError
        If `fn` is not callable, or `a` or `out` is not a `Matrix`.

    Examples
    --------
    >>> a, roots = tn.tiled.wrap(np.array([[4.0, 9.0]]), tile=1), np.empty((1, 2))
    >>> result = tn.tiled.map(np.sqrt, a, out=tn.tiled.wrap(roots, tile=1)).plan("1MiB").run()
    >>> roots
    array([[2., 3.]])
    """
    return _Map(fn, a, out)
