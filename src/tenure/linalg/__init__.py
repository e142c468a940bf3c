"""Linear algebra where the operands are. Each function takes what NumPy's of the same name takes,
and returns Arrays. All scratch is on the ledger.
"""

import contextlib
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tenure._array import Array, handle, unwrap, wrap
from tenure._backends.blas import table
from tenure._backends.cuda.cupy import import_cupy, import_unmanaged, is_cupy_array
from tenure._contexts import managed
from tenure._errors import InvalidType, InvalidValue, LinAlgError, mixed_devices
from tenure._storage import DeviceData, place_name
from tenure.linalg import _gpu, _host

__all__ = ["cholesky", "eigh", "inv", "lstsq", "matmul", "qr", "solve", "svd"]

_QR_MODES = ("reduced", "complete", "r", "raw")


class QRResult(NamedTuple):
    Q: Array
    R: Array


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


@managed
def matmul(a: ArrayLike, b: ArrayLike) -> Any:
    """Return the matrix product `a @ b`, broadcast over stacks.

    Two vectors give a scalar, or on a GPU an Array of no dimensions.
    """
    backend, (left, right) = _operands(a, b)
    ranks = len(left.shape), len(right.shape)
    if not all(ranks) or left.shape[-1] != right.shape[-min(ranks[1], 2)]:
        raise InvalidValue(f"cannot multiply matrices of shapes {left.shape} and {right.shape}")
    dtype = np.dtype(np.result_type(left.dtype, right.dtype).char)
    if dtype.char not in table.TYPES:
        return np.matmul(a, b) if backend is _gpu else wrap(np.matmul(left, right))

    left = _with_axis(left, -2) if ranks[0] == 1 else left
    right = _with_axis(right, -1) if ranks[1] == 1 else right
    product = backend.matmul(left, right, dtype, _stack(left, right))
    product = _without_axis(product, -2) if ranks[0] == 1 else product
    product = _without_axis(product, -1) if ranks[1] == 1 else product
    return handle(product) if product.shape or backend is _gpu else product[()]


@managed
def solve(a: ArrayLike, b: ArrayLike) -> Array:
    """Return `x` such that `a @ x == b`, broadcast over stacks. `b` is a vector only if 1-D.

    Raises `numpy.linalg.LinAlgError` if `a` is singular or not square.
    """
    backend, (matrices, sides) = _operands(a, b)
    _check_square("solve", matrices.shape)
    if not sides.shape or sides.shape[-min(len(sides.shape), 2)] != matrices.shape[-1]:
        raise InvalidValue(f"cannot solve matrices of shape {matrices.shape} for {sides.shape}")
    dtype = np.result_type(_lapack_type(matrices.dtype), _lapack_type(sides.dtype))

    vector = len(sides.shape) == 1
    sides = _with_axis(sides, -1) if vector else sides
    stack = _stack(matrices, sides)
    solution = _checked(backend.solve(matrices, sides, dtype, stack), stack, "Singular matrix")
    return handle(_without_axis(solution, -1) if vector else solution)


@managed
def cholesky(a: ArrayLike, /, *, upper: bool = False) -> Array:
    """Return the lower Cholesky factor of each matrix, or the upper. Only that triangle is read.

    Raises `numpy.linalg.LinAlgError` if one is not positive definite, or not square.
    """
    backend, (matrices,) = _operands(a)
    _check_square("cholesky", matrices.shape)
    outcome = backend.cholesky(matrices, _lapack_type(matrices.dtype), bool(upper))
    return handle(_checked(outcome, matrices.shape[:-2], "Matrix is not positive definite"))


@managed
def inv(a: ArrayLike) -> Any:
    """Return the inverse of each matrix.

    Raises `numpy.linalg.LinAlgError` if one is singular, or not square.
    """
    backend, (matrices,) = _operands(a)
    _check_square("inv", matrices.shape)
    dtype = _lapack_type(matrices.dtype)
    if backend is _gpu:
        return _in_cupy(np.linalg.inv, a)
    return handle(_checked(backend.inv(matrices, dtype), matrices.shape[:-2], "Singular matrix"))


@managed
def lstsq(a: ArrayLike, b: ArrayLike, rcond: float | None = None) -> Any:
    """Return the `x` that brings `a @ x` nearest to `b`, the squared residuals, and the rank and
    singular values of `a`. Those under `rcond` times the largest count as zero."""
    backend, (matrix, sides) = _operands(a, b)
    if (
        len(matrix.shape) != 2
        or len(sides.shape) not in (1, 2)
        or sides.shape[0] != matrix.shape[0]
    ):
        raise LinAlgError(f"lstsq cannot fit a matrix of shape {matrix.shape} to {sides.shape}")
    if not isinstance(rcond, numbers.Real | None):
        raise InvalidType(f"rcond must be a number, not {rcond!r}")
    dtype = np.result_type(_lapack_type(matrix.dtype), _lapack_type(sides.dtype))
    if backend is _gpu:
        return _in_cupy(np.linalg.lstsq, a, b, rcond)

    cutoff = np.finfo(np.float64).eps * max(matrix.shape) if rcond is None else rcond
    outcome = backend.lstsq(matrix, sides[:, None] if sides.ndim == 1 else sides, dtype, cutoff)
    x, *rest = _checked(outcome, (), "SVD did not converge in Linear Least Squares")
    return wrap((x[:, 0] if sides.ndim == 1 else x, *rest))


@managed
def qr(a: ArrayLike, mode: str = "reduced") -> Any:
    """Return `Q` and `R` for each matrix. `mode` is "reduced", "complete", "r" or "raw"."""
    if mode not in _QR_MODES:
        raise InvalidValue(f"the mode of qr is one of {', '.join(_QR_MODES)}, not {mode!r}")
    backend, (matrices,) = _operands(a)
    _check_matrices("qr", matrices.shape)
    dtype = _lapack_type(matrices.dtype)
    if backend is _gpu:
        parts = _in_cupy(np.linalg.qr, a, mode)
    elif not matrices.size:
        parts = _in_numpy(np.linalg.qr, matrices, mode)
    else:
        parts = _wrapped(backend.qr(matrices, dtype, mode))
    return parts if mode == "r" else tuple(parts) if mode == "raw" else QRResult(*parts)


@managed
def eigh(a: ArrayLike, UPLO: str = "L") -> EighResult:
    """Return the eigenvalues, in ascending order, and the eigenvectors of each Hermitian matrix.
    Only the lower triangle is read, or with `UPLO="U"` the upper."""
    if UPLO not in ("L", "U", "l", "u"):
        raise InvalidValue(f'UPLO must be "L" or "U", not {UPLO!r}')
    backend, (matrices,) = _operands(a)
    _check_square("eigh", matrices.shape)
    dtype = _lapack_type(matrices.dtype)
    if backend is _gpu:
        return EighResult(*_in_cupy(np.linalg.eigh, a, UPLO.upper()))
    if not matrices.size:
        return EighResult(*_in_numpy(np.linalg.eigh, matrices))
    outcome = backend.eigh(matrices, dtype, UPLO.upper(), True)
    return EighResult(
        *_wrapped(_checked(outcome, matrices.shape[:-2], "Eigenvalues did not converge"))
    )


@managed
def svd(
    a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    """Return `U`, `S` and `Vh` for each matrix, or without `compute_uv` only `S`.

    A GPU makes no use of `hermitian`.
    """
    backend, (matrices,) = _operands(a)
    (_check_square if hermitian else _check_matrices)("svd", matrices.shape)
    dtype, vectors = _lapack_type(matrices.dtype), bool(compute_uv)
    if backend is _gpu:
        parts = _in_cupy(np.linalg.svd, a, full_matrices, vectors)
    elif not matrices.size:
        parts = _in_numpy(np.linalg.svd, matrices, full_matrices, vectors)
    else:
        if hermitian:
            outcome = backend.hermitian_svd(matrices, dtype, vectors)
        else:
            outcome = backend.svd(matrices, dtype, bool(full_matrices), vectors)
        parts = _wrapped(_checked(outcome, matrices.shape[:-2], "SVD did not converge"))
    return SVDResult(*parts) if vectors else parts


def _wrapped(parts: list[Any]) -> Any:
    return wrap(parts[0] if len(parts) == 1 else parts)


def _in_numpy(function: Callable[..., Any], *arguments: object) -> Any:
    """For empty operands, where there are only shapes to work out."""
    return wrap(function(*arguments))


def _in_cupy(function: Callable[..., Any], *arguments: object) -> Any:
    import_cupy(f"tn.linalg.{function.__name__} on a GPU")
    with import_unmanaged("cupyx").errstate(linalg="raise"):  # by default it gives NaN
        return function(*arguments)


def _operands(*given: ArrayLike) -> tuple[Any, list[Any]]:
    """The module that serves them, and each as it takes them."""
    found = [each._live() if isinstance(each, Array) else each for each in given]
    if any(map(is_cupy_array, found)):
        raise InvalidType("tn.linalg takes no CuPy array: make it an Array with tn.from_dlpack")
    on_gpu = [data for data in found if isinstance(data, DeviceData)]
    if not on_gpu:
        return _host, [np.asarray(unwrap(each)) for each in given]
    for data in found:
        if place_name(data) != on_gpu[0].place.name:
            raise mixed_devices(on_gpu[0].place.name, place_name(data))
    return _gpu, found


def _with_axis(data: Any, axis: int) -> Any:
    """A vector as one row (-2), or as one column (-1)."""
    if not isinstance(data, DeviceData):
        return np.expand_dims(data, axis)
    (length,), (stride,) = data.shape, data.strides
    shape = (1, length) if axis == -2 else (length, 1)
    return DeviceData(data.memory, shape, data.dtype, (stride, stride), data.address)


def _without_axis(data: Any, axis: int) -> Any:
    if not isinstance(data, DeviceData):
        return data.squeeze(axis)
    shape, strides = list(data.shape), list(data.strides)
    del shape[axis], strides[axis]
    return DeviceData(data.memory, tuple(shape), data.dtype, tuple(strides), data.address)


def _stack(a: Any, b: Any) -> tuple[int, ...]:
    if a.shape[:-2] == b.shape[:-2]:
        return tuple(a.shape[:-2])
    with contextlib.suppress(ValueError):
        return np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    raise InvalidValue(f"stacks of shapes {a.shape} and {b.shape} do not broadcast")


def _check_square(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) < 2 or shape[-2] != shape[-1]:
        raise LinAlgError(f"{name} needs square matrices, not the shape {shape}")


def _check_matrices(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) < 2:
        raise LinAlgError(f"{name} needs matrices, not the shape {shape}")


def _checked(outcome: tuple[Any, int | None], stack: tuple[int, ...], fault: str) -> Any:
    result, failed = outcome
    if failed is None:
        return result
    where = f" at {tuple(map(int, np.unravel_index(failed, stack)))}" if stack else ""
    raise LinAlgError(fault + where)


def _lapack_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.kind in "biu":
        return np.dtype(np.float64)
    if dtype.char not in table.TYPES:
        raise InvalidType(f"LAPACK cannot work in {dtype}: use float32, float64 or complex")
    return np.dtype(dtype.char)
