"""Linear algebra on the bundled OpenBLAS and LAPACK, with all its scratch arrays on the ledger.

Each function takes what NumPy's of the same name takes, and returns an `Array`.
"""

import itertools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tenure._array import Array, handle, unwrap, wrap
from tenure._blocks import managed
from tenure._errors import InvalidType, InvalidValue, LinAlgError

__all__ = ["matmul", "solve"]

_BLAS_TYPES = "fdFD"


@managed
def matmul(a: ArrayLike, b: ArrayLike) -> Any:
    """Return the matrix product `a @ b`, broadcast over stacks. Two vectors give a scalar."""
    from tenure import _blas  # here, since loading OpenBLAS starts threads

    left, right = np.asarray(unwrap(a)), np.asarray(unwrap(b))
    if not left.ndim or not right.ndim or left.shape[-1] != right.shape[-min(right.ndim, 2)]:
        raise InvalidValue(f"cannot multiply matrices of shapes {left.shape} and {right.shape}")
    dtype = np.dtype(np.result_type(left, right).char)
    if dtype.char not in _BLAS_TYPES or not left.size or not right.size:
        return wrap(np.matmul(left, right))  # BLAS has no part in these

    rows = _for_blas(left[np.newaxis] if left.ndim == 1 else left, dtype)
    columns = _for_blas(right[:, np.newaxis] if right.ndim == 1 else right, dtype)
    stack, rows, columns = _broadcast_stacks(rows, columns)
    product = np.empty((*stack, rows.shape[-2], columns.shape[-1]), dtype)
    for index in itertools.product(*map(range, stack)):
        _blas.gemm(rows[index], columns[index], product[index])
    all_or_first = [0 if operand.ndim == 1 else slice(None) for operand in (left, right)]
    product = product[..., *all_or_first]
    return handle(product) if product.ndim else product[()]


@managed
def solve(a: ArrayLike, b: ArrayLike) -> Array:
    """Return `x` such that `a @ x == b`, broadcast over stacks. `b` is a vector only if 1-D.

    Raises `numpy.linalg.LinAlgError` if `a` is singular or not square.
    """
    from tenure import _blas

    matrices, sides = np.asarray(unwrap(a)), np.asarray(unwrap(b))
    if matrices.ndim < 2 or matrices.shape[-2] != matrices.shape[-1]:
        raise LinAlgError(f"solve needs square matrices, not the shape {matrices.shape}")
    n = matrices.shape[-1]
    if not sides.ndim or sides.shape[-min(sides.ndim, 2)] != n:
        raise InvalidValue(f"cannot solve matrices of shape {matrices.shape} for {sides.shape}")
    dtype = np.result_type(_lapack_type(matrices), _lapack_type(sides))

    vector = sides.ndim == 1
    stack, matrices, sides = _broadcast_stacks(matrices, sides[:, np.newaxis] if vector else sides)
    # Each matrix is in Fortran order, so that LAPACK solves in place.
    solution = np.empty((*stack, sides.shape[-1], n), dtype).mT
    solution[...] = sides
    if n:
        factors, pivots = np.empty((n, n), dtype, order="F"), np.empty(n, np.int64)
        for index in itertools.product(*map(range, stack)):
            factors[...] = matrices[index]
            if _blas.gesv(factors, solution[index], pivots):
                raise LinAlgError(f"Singular matrix at {index}" if stack else "Singular matrix")
    return handle(solution[..., 0] if vector else solution)


def _for_blas(matrices: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Copy only if BLAS cannot read each matrix where it is."""
    first = matrices[(0,) * (matrices.ndim - 2)]
    if matrices.dtype == dtype and matrices.flags.aligned and first.flags.forc:
        return matrices.view(dtype)  # drops an explicit byte order, which is the native one
    return np.array(matrices, dtype, order="C")


def _lapack_type(operand: NDArray[Any]) -> np.dtype[Any]:
    if operand.dtype.kind in "biu":
        return np.dtype(np.float64)
    if operand.dtype.char not in _BLAS_TYPES:
        raise InvalidType(f"LAPACK cannot work in {operand.dtype}: use float32, float64 or complex")
    return np.dtype(operand.dtype.char)


def _broadcast_stacks(
    a: NDArray[Any], b: NDArray[Any]
) -> tuple[tuple[int, ...], NDArray[Any], NDArray[Any]]:
    try:
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    except ValueError:
        raise InvalidValue(f"stacks of shapes {a.shape} and {b.shape} do not broadcast") from None
    return stack, np.broadcast_to(a, stack + a.shape[-2:]), np.broadcast_to(b, stack + b.shape[-2:])
