"""Linear algebra on BLAS and LAPACK, with its scratch on the ledger.

The operands' shapes have been checked. As NumPy does, LAPACK works in double precision, whatever
the `dtype` of the result. A function that can fail also returns the index, in the flattened
stack, of the first matrix that failed, or None.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tenure._backends.blas import TYPES, Failure, call, layout
from tenure._util.fp_warnings import without_fp_warnings

_Array = NDArray[Any]
_Type = np.dtype[Any]
_Stack = tuple[int, ...]

_BATCH_BYTES = 2**20  # the bytes of small matrices that are factored in one call
_DOUBLE: dict[_Type, _Type] = {np.dtype(char): np.promote_types(char, np.float64) for char in TYPES}


def _narrowed(array: _Array, dtype: _Type) -> _Array:
    """Convert to the precision of `dtype`. A real array stays real."""
    if _DOUBLE[dtype] is dtype:
        return array
    return array.astype(dtype.char if array.dtype.kind == "c" else dtype.char.lower(), copy=False)


def _empty_column_major(shape: _Stack, dtype: DTypeLike) -> _Array:
    """A new stack, with each matrix in column order."""
    return np.empty((*shape[:-2], shape[-1], shape[-2]), dtype).mT


def _column_major_copy(matrices: _Array, dtype: _Type) -> _Array:
    if matrices.ndim == 2:
        return matrices.astype(_DOUBLE[dtype], "F")
    return matrices.mT.astype(_DOUBLE[dtype], "C").mT


def _broadcast(matrices: _Array, stack: _Stack) -> _Array:
    shape = matrices.shape
    return matrices if shape[:-2] == stack else np.broadcast_to(matrices, stack + shape[-2:])


def _for_blas(matrices: _Array, dtype: _Type) -> _Array:
    """Copy only if BLAS cannot read each matrix where it is."""
    flags = matrices.flags
    readable = matrices.dtype == dtype and flags.aligned
    if readable and (
        flags.c_contiguous or layout(matrices.shape, matrices.strides, dtype.itemsize)
    ):
        return matrices.view(dtype)  # drops an explicit byte order, which is the native one
    return np.array(matrices, dtype, order="C")


def expand_dims(vector: _Array, axis: int) -> _Array:
    return vector[:, None] if axis == -1 else vector[None]


def squeeze(array: _Array, axis: int) -> _Array:
    return array.squeeze(axis)


def matmul(a: _Array, b: _Array, dtype: _Type, stack: _Stack) -> _Array:
    shape = (*stack, a.shape[-2], b.shape[-1])
    if not (a.size and b.size):
        return np.zeros(shape, dtype)
    product = np.empty(shape, dtype)
    call("gemm", _for_blas(b, dtype).mT, _for_blas(a, dtype).mT, product.mT)
    return product


def _solve_in_batches(a: _Array, rhs: _Array) -> Failure | None:
    """The stacks have the same shape. A large one is split, since LAPACK needs a copy of `a`."""
    if a.ndim == 2 or a.size * rhs.itemsize <= _BATCH_BYTES:
        return call("gesv", _column_major_copy(a, rhs.dtype), rhs) if a.size else None
    step = max(_BATCH_BYTES // (a[0].size * rhs.itemsize), 1)
    for start in range(0, len(a), step):
        batch = start if step == 1 else slice(start, start + step)
        if failure := _solve_in_batches(a[batch], rhs[batch]):
            return failure._replace(matrix=start * math.prod(a.shape[1:-2]) + failure.matrix)
    return None


def solve(a: _Array, b: _Array, dtype: _Type, stack: _Stack) -> tuple[_Array, int | None]:
    if stack:
        a, b = _broadcast(a, stack), _broadcast(b, stack)
    solution = _column_major_copy(b, dtype)
    failure = _solve_in_batches(a, solution)
    return _narrowed(solution, dtype), failure.matrix if failure else None


def inv(a: _Array, dtype: _Type) -> tuple[_Array, int | None]:
    n = a.shape[-1]
    identities = np.zeros((*a.shape[:-2], n * n), _DOUBLE[dtype])
    identities[..., :: n + 1] = 1
    inverse = identities.reshape(a.shape).mT
    failure = _solve_in_batches(a, inverse)
    return _narrowed(inverse, dtype), failure.matrix if failure else None


def cholesky(a: _Array, dtype: _Type, upper: bool) -> tuple[_Array, int | None]:
    factors = _column_major_copy(a if upper else a.mT, dtype)
    if a.size and (failure := call("potrf", factors)):
        return factors, failure.matrix  # not narrowed: what a failure leaves may not fit the type
    return _narrowed(factors if upper else factors.mT, dtype), None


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
    bases = [_empty_column_major((*stack, *shape), _DOUBLE[dtype]) for shape in shapes if vectors]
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
    rhs = np.zeros((max(k, 1), max(m, n)), _DOUBLE[dtype]).T  # LAPACK needs a column
    rhs[:m, :k] = b
    s, rank = np.empty(min(m, n)), np.zeros((1, 1), np.int64)
    if a.size and call("gelsd", _column_major_copy(a, dtype), rhs, s[:, None], rank, number=rcond):
        return [], 0
    rest = rhs[n:, : k if rank.item() == n < m else 0].T
    residuals = without_fp_warnings(lambda: np.vecdot(rest, rest).real.astype(dtype.char.lower()))
    solution = rhs[:n, :k].astype(dtype, order="C")
    return [solution, residuals, np.int32(rank.item()), _narrowed(s, dtype)], None
