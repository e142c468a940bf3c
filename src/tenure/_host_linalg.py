"""matmul, solve and cholesky on BLAS and LAPACK, with their scratch on the ledger.

The operands' shapes have been checked.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenure._backends.blas import blas

_Stack = tuple[int, ...]


def indices(stack: _Stack) -> Iterator[_Stack]:
    return itertools.product(*map(range, stack))


def _stacked(matrices: NDArray[Any], stack: _Stack) -> NDArray[Any]:
    return np.broadcast_to(matrices, stack + matrices.shape[-2:])


def _for_blas(matrices: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Copy only if BLAS cannot read each matrix where it is."""
    first = matrices[(0,) * (matrices.ndim - 2)]
    if matrices.dtype == dtype and matrices.flags.aligned and first.flags.forc:
        return matrices.view(dtype)  # drops an explicit byte order, which is the native one
    return np.array(matrices, dtype, order="C")


def matmul(a: NDArray[Any], b: NDArray[Any], dtype: np.dtype[Any], stack: _Stack) -> NDArray[Any]:
    shape = (*stack, a.shape[-2], b.shape[-1])
    if not (a.size and b.size):
        return np.zeros(shape, dtype)
    rows, columns = (_stacked(_for_blas(each, dtype), stack) for each in (a, b))
    product = np.empty(shape, dtype)
    for index in indices(stack):
        blas().gemm(rows[index], columns[index], product[index])
    return product


def solve(
    a: NDArray[Any], b: NDArray[Any], dtype: np.dtype[Any], stack: _Stack
) -> tuple[NDArray[Any], list[int]]:
    """The solutions, and LAPACK's `info` for each."""
    n, k = b.shape[-2:]
    # Each matrix is in Fortran order, so that LAPACK solves in place.
    solution = np.empty((*stack, k, n), dtype).mT
    solution[...] = b
    factors, pivots = np.empty((n, n), dtype, order="F"), np.empty(n, np.int64)
    matrices, infos = _stacked(a, stack), []
    for index in indices(stack) if n else ():
        factors[...] = matrices[index]
        infos.append(blas().gesv(factors, solution[index], pivots))
    return solution, infos


def cholesky(a: NDArray[Any], dtype: np.dtype[Any], upper: bool) -> tuple[NDArray[Any], list[int]]:
    """The factors, and LAPACK's `info` for each."""
    factors = np.array(a.mT if upper else a, dtype, order="C")
    stack = indices(a.shape[:-2]) if math.prod(a.shape) else ()
    infos = [blas().potrf(factors[index]) for index in stack]
    return factors.mT if upper else factors, infos
