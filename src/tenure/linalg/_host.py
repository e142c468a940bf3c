"""Linear algebra on BLAS and LAPACK, with its scratch on the ledger.

The operands' shapes have been checked. As NumPy does, LAPACK works in double precision, whatever
the `dtype` of the result. A function that can fail also returns the index, in the flattened
stack, of the first matrix that failed, or None.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tenure._backends.blas import Failure, call, layout
from tenure._util.fp_warnings import without_fp_warnings

_Array = NDArray[Any]
_Type = np.dtype[Any]
_Stack = tuple[int, ...]

_BATCH_BYTES = 2**20  # the bytes of small matrices that are factored in one call


def indices(stack: _Stack) -> Iterator[_Stack]:
    return itertools.product(*map(range, stack))


def _double(dtype: _Type) -> str:
    return "D" if dtype.kind == "c" else "d"


def _narrowed(array: _Array, dtype: _Type) -> _Array:
    """Convert to the precision of `dtype`. A real array stays real."""
    return array.astype(dtype.char if array.dtype.kind == "c" else dtype.char.lower(), copy=False)


def _empty_column_major(shape: _Stack, dtype: DTypeLike) -> _Array:
    """A new stack, with each matrix in column order."""
    return np.empty((*shape[:-2], shape[-1], shape[-2]), dtype).mT


def _column_major_copy(matrices: _Array, dtype: _Type) -> _Array:
    return np.array(matrices.mT, _double(dtype), order="C").mT


def _failed_index(failure: Failure | None) -> int | None:
    return failure.matrix if failure else None


def _for_blas(matrices: _Array, dtype: _Type) -> _Array:
    """Copy only if BLAS cannot read each matrix where it is."""
    readable = matrices.dtype == dtype and matrices.flags.aligned
    if readable and layout(matrices.shape, matrices.strides, dtype.itemsize):
        return matrices.view(dtype)  # drops an explicit byte order, which is the native one
    return np.array(matrices, dtype, order="C")


def expand_dims(vector: _Array, axis: int) -> _Array:
    return np.expand_dims(vector, axis)


def squeeze(array: _Array, axis: int) -> _Array:
    return array.squeeze(axis)


def matmul(a: _Array, b: _Array, dtype: _Type, stack: _Stack) -> _Array:
    shape = (*stack, a.shape[-2], b.shape[-1])
    if not (a.size and b.size):
        return np.zeros(shape, dtype)
    product = np.empty(shape, dtype)
    call("gemm", _for_blas(b, dtype).mT, _for_blas(a, dtype).mT, product.mT)
    return product


def _batches(stack: _Stack, limit: int) -> Iterator[tuple[Any, ...]]:
    """Indices that cover a stack in order, with up to `limit` matrices each."""
    axis = next(axis for axis in range(len(stack) + 1) if math.prod(stack[axis:]) <= limit)
    if axis == 0:
        yield ()
        return
    step = limit // math.prod(stack[axis:])
    for outer in indices(stack[: axis - 1]):
        for start in range(0, stack[axis - 1], step):
            yield *outer, slice(start, start + step)


def _solve_in_place(a: _Array, rhs: _Array) -> int | None:
    stack, n, done = rhs.shape[:-2], a.shape[-1], 0
    if not (n and math.prod(stack)):
        return None
    matrices = a if a.shape[:-2] == stack else np.broadcast_to(a, (*stack, n, n))
    for index in _batches(stack, max(_BATCH_BYTES // (n * n * rhs.itemsize), 1)):
        if failure := call("gesv", _column_major_copy(matrices[index], rhs.dtype), rhs[index]):
            return done + failure.matrix
        done += matrices[index].size // (n * n)
    return None


def solve(a: _Array, b: _Array, dtype: _Type, stack: _Stack) -> tuple[_Array, int | None]:
    solution = _empty_column_major(stack + b.shape[-2:], _double(dtype))
    solution[...] = b
    failed = _solve_in_place(a, solution)
    return _narrowed(solution, dtype), failed


def inv(a: _Array, dtype: _Type) -> tuple[_Array, int | None]:
    inverse = np.zeros(a.shape, _double(dtype)).mT
    np.einsum("...ii->...i", inverse)[...] = 1
    failed = _solve_in_place(a, inverse)
    return _narrowed(inverse, dtype), failed


def cholesky(a: _Array, dtype: _Type, upper: bool) -> tuple[_Array, int | None]:
    factors = _column_major_copy(a if upper else a.mT, dtype)
    failed = _failed_index(call("potrf", factors)) if a.size else None
    if failed is None:  # what a failure leaves may not fit the type
        factors = _narrowed(factors, dtype)
    return factors if upper else factors.mT, failed


def qr(a: _Array, dtype: _Type, mode: str) -> list[_Array]:
    *stack, m, n = a.shape
    factors, p = _column_major_copy(a, dtype), min(m, n)
    tau = np.empty((*stack, p, 1), factors.dtype)
    call("geqrf", factors, tau)
    if mode == "raw":
        return [_narrowed(factors.mT, dtype), _narrowed(tau[..., 0], dtype)]
    width = m if mode == "complete" else p
    r = _narrowed(np.tril(factors.mT[..., :width]).mT, dtype)
    if mode == "r":
        return [r]
    q = factors
    if width != n:
        q = _empty_column_major((*stack, m, width), factors.dtype)
        q[..., :p] = factors[..., :p]
    call("ungqr", tau, q)
    return [_narrowed(q, dtype), r]


def eigh(a: _Array, dtype: _Type, triangle: str, vectors: bool) -> tuple[list[_Array], int | None]:
    matrices, values = _column_major_copy(a, dtype), np.empty(a.shape[:-1])
    routine = "heevd" if vectors else "heevd_values"
    if failure := call(routine, matrices, values[..., None], option=triangle):
        return [], failure.matrix
    return [_narrowed(each, dtype) for each in [values, matrices][: 1 + vectors]], None


def svd(a: _Array, dtype: _Type, full: bool, vectors: bool) -> tuple[list[_Array], int | None]:
    *stack, m, n = a.shape
    p = min(m, n)
    s = np.empty((*stack, p))
    shapes = [(m, m), (n, n)] if full else [(m, p), (p, n)]
    bases = [_empty_column_major((*stack, *shape), _double(dtype)) for shape in shapes if vectors]
    routine = "gesdd_values" if not vectors else "gesdd_full" if full else "gesdd"
    if failure := call(routine, _column_major_copy(a, dtype), s[..., None], *bases):
        return [], failure.matrix
    return [_narrowed(each, dtype) for each in [*bases[:1], s, *bases[1:]]], None


def hermitian_svd(a: _Array, dtype: _Type, vectors: bool) -> tuple[list[_Array], int | None]:
    """The singular values are the eigenvalues' magnitudes, and their signs go to `vh`."""
    found, failed = eigh(a, dtype, "L", vectors)
    if failed is not None:
        return [], failed
    order = np.argsort(abs(found[0]))[..., ::-1]
    values = np.take_along_axis(found[0], order, -1)
    if not vectors:
        return [abs(values)], None
    u = np.take_along_axis(found.pop(), order[..., None, :], -1)
    v = u * np.copysign(1, values)[..., None, :]
    return [u, abs(values), np.conjugate(v, out=v).mT], None


def lstsq(a: _Array, b: _Array, dtype: _Type, rcond: float) -> tuple[list[Any], int | None]:
    """Return the solution, the residuals, the rank and the singular values, for one matrix."""
    (m, n), k = a.shape, b.shape[1]
    rhs = np.zeros((max(k, 1), max(m, n)), _double(dtype)).T  # LAPACK needs a column
    rhs[:m, :k] = b
    s, rank = np.empty(min(m, n)), np.zeros((1, 1), np.int64)
    if a.size and call("gelsd", _column_major_copy(a, dtype), rhs, s[:, None], rank, number=rcond):
        return [], 0
    rest = rhs[n:, : k if rank.item() == n < m else 0].T
    residuals = without_fp_warnings(lambda: np.vecdot(rest, rest).real.astype(dtype.char.lower()))
    solution = rhs[:n, :k].astype(dtype, order="C")
    return [solution, residuals, np.int32(rank.item()), _narrowed(s, dtype)], None
