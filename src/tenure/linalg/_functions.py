"""The public functions. They check their operands, and pass them to `_host` or to `_gpu`."""

import contextlib
import numbers
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray, promote_types
from numpy.typing import ArrayLike

from tenure._array import Array, new_array, unwrap, wrap
from tenure._backends.blas import table
from tenure._backends.cuda.cupy import import_cupy, import_unmanaged, is_cupy_array
from tenure._contexts import managed
from tenure._errors import InvalidType, InvalidValue, LinAlgError, mixed_devices
from tenure._storage import storage_of
from tenure.linalg import _gpu, _host

_QR_MODES = ("reduced", "complete", "r", "raw")

# The type of a result, by the character codes of the types of one operand or two.
_LAPACK_TYPES: dict[str, np.dtype[Any]] = {
    char: np.dtype(char if char in table.TYPES else np.float64)
    for char in "?" + np.typecodes["AllInteger"] + table.TYPES
}
_LAPACK_TYPES |= {
    a + b: promote_types(_LAPACK_TYPES[a], _LAPACK_TYPES[b])
    for a in _LAPACK_TYPES
    for b in _LAPACK_TYPES
}


class QRResult(NamedTuple):
    """The result of `qr`."""

    Q: Array
    R: Array


class EighResult(NamedTuple):
    """The result of `eigh`."""

    eigenvalues: Array
    eigenvectors: Array


class SVDResult(NamedTuple):
    """The result of `svd`."""

    U: Array
    S: Array
    Vh: Array


@managed
def matmul(a: ArrayLike, b: ArrayLike) -> Any:
    """Return the matrix product ``a @ b``.

    BLAS multiplies ``float32``, ``float64`` and complex matrices. Other types are left to NumPy, or
    on a GPU to CuPy.

    Parameters
    ----------
    a, b : array_like
        Vectors, matrices, or stacks of matrices that broadcast against each other.

    Returns
    -------
    Array or scalar
        The product. Two vectors give a NumPy scalar, or on a GPU an Array with no dimensions.

    Raises
    ------
    ValueError
        If an operand is a scalar, or the shapes do not match.

    Examples
    --------
    >>> tn.linalg.matmul([[1.0, 2.0], [3.0, 4.0]], [1.0, 1.0])
    Array([3., 7.])
    """
    backend, (left, right) = _operands(a, b)
    ranks = len(left.shape), len(right.shape)
    if not all(ranks) or left.shape[-1] != right.shape[-1 if ranks[1] == 1 else -2]:
        raise InvalidValue(f"cannot multiply matrices of shapes {left.shape} and {right.shape}")
    char = promote_types(left.dtype, right.dtype).char
    if char not in table.TYPES:
        return np.matmul(a, b) if backend is _gpu else wrap(np.matmul(left, right))

    left = backend.expand_dims(left, -2) if ranks[0] == 1 else left
    right = backend.expand_dims(right, -1) if ranks[1] == 1 else right
    product = backend.matmul(left, right, _LAPACK_TYPES[char], _broadcast_stacks(left, right))
    product = backend.squeeze(product, -2) if ranks[0] == 1 else product
    product = backend.squeeze(product, -1) if ranks[1] == 1 else product
    return new_array(product) if product.shape or backend is _gpu else product[()]


@managed
def solve(a: ArrayLike, b: ArrayLike) -> Array:
    """Solve the linear equations ``a @ x == b``.

    Parameters
    ----------
    a : (..., M, M) array_like
        The coefficients.
    b : (M,) or (..., M, K) array_like
        The right-hand sides. It is a vector only if it has one dimension.

    Returns
    -------
    Array
        The solution ``x``, with the shape of `b` broadcast over the stack of `a`.

    Raises
    ------
    numpy.linalg.LinAlgError
        If a matrix is singular, or is not square.
    ValueError
        If the shapes do not match.

    Examples
    --------
    >>> tn.linalg.solve([[2.0, 0.0], [0.0, 4.0]], [2.0, 2.0])
    Array([1. , 0.5])
    """
    backend, (matrices, rhs) = _operands(a, b)
    shape, rhs_shape = matrices.shape, rhs.shape
    vector = len(rhs_shape) == 1
    _check_square("solve", shape)
    if not rhs_shape or rhs_shape[-1 if vector else -2] != shape[-1]:
        raise InvalidValue(f"cannot solve matrices of shape {shape} for {rhs_shape}")
    dtype = _lapack_type(matrices.dtype, rhs.dtype)

    rhs = backend.expand_dims(rhs, -1) if vector else rhs
    stack = _broadcast_stacks(matrices, rhs) if len(shape) > 2 or len(rhs_shape) > 2 else ()
    solution = _or_raise(backend.solve(matrices, rhs, dtype, stack), stack, "Singular matrix")
    return new_array(backend.squeeze(solution, -1) if vector else solution)


@managed
def cholesky(a: ArrayLike, /, *, upper: bool = False) -> Array:
    """Return the Cholesky factor of each matrix.

    Parameters
    ----------
    a : (..., M, M) array_like
        Hermitian, positive definite matrices. Only the factor's triangle is read.
    upper : bool, default False
        Whether to return the upper triangular factor instead of the lower.

    Returns
    -------
    (..., M, M) Array
        The factors, with zeros in the other triangle.

    Raises
    ------
    numpy.linalg.LinAlgError
        If a matrix is not positive definite, or is not square.

    Examples
    --------
    >>> tn.linalg.cholesky([[4.0, 2.0], [2.0, 10.0]])
    Array([[2., 0.],
           [1., 3.]])
    """
    backend, (matrices,) = _operands(a)
    _check_square("cholesky", matrices.shape)
    outcome = backend.cholesky(matrices, _lapack_type(matrices.dtype), bool(upper))
    return new_array(_or_raise(outcome, matrices.shape[:-2], "Matrix is not positive definite"))


@managed
def inv(a: ArrayLike) -> Any:
    """Return the inverse of each matrix. On a GPU, this needs CuPy.

    Parameters
    ----------
    a : (..., M, M) array_like
        The matrices to invert.

    Returns
    -------
    (..., M, M) Array
        The inverses.

    Raises
    ------
    numpy.linalg.LinAlgError
        If a matrix is singular, or is not square.

    Examples
    --------
    >>> np.diag(tn.linalg.inv([[2.0, 0.0], [0.0, 4.0]]))
    Array([0.5 , 0.25])
    """
    backend, (matrices,) = _operands(a)
    _check_square("inv", matrices.shape)
    dtype = _lapack_type(matrices.dtype)
    if backend is _gpu:
        return _in_cupy(np.linalg.inv, a)
    return new_array(
        _or_raise(backend.inv(matrices, dtype), matrices.shape[:-2], "Singular matrix")
    )


@managed
def lstsq(a: ArrayLike, b: ArrayLike, rcond: float | None = None) -> Any:
    """Find the ``x`` that minimizes the norm of ``b - a @ x``. On a GPU, this needs CuPy.

    Parameters
    ----------
    a : (M, N) array_like
        The coefficients.
    b : (M,) or (M, K) array_like
        The values to fit. Each column is fitted separately.
    rcond : float, optional
        Singular values below `rcond` times the largest count as zero. The default is the machine
        precision times ``max(M, N)``.

    Returns
    -------
    x : (N,) or (N, K) Array
        The solution.
    residuals : Array
        The sum of the squared residuals for each column of `b`. It is empty unless the rank is
        ``N`` and ``M > N``.
    rank : int
        The rank of `a`.
    s : (min(M, N),) Array
        The singular values of `a`.

    Raises
    ------
    numpy.linalg.LinAlgError
        If the shapes do not match, or the computation does not converge.

    Examples
    --------
    >>> x, residuals, rank, s = tn.linalg.lstsq([[1, 0], [1, 1], [1, 2]], [1, 3, 5])
    >>> np.round(x, 6)
    Array([1., 2.])
    """
    backend, (matrix, rhs) = _operands(a, b)
    if len(matrix.shape) != 2 or len(rhs.shape) not in (1, 2) or rhs.shape[0] != matrix.shape[0]:
        raise LinAlgError(f"lstsq cannot fit a matrix of shape {matrix.shape} to {rhs.shape}")
    if not isinstance(rcond, numbers.Real | None):
        raise InvalidType(f"rcond must be a number, not {rcond!r}")
    dtype = _lapack_type(matrix.dtype, rhs.dtype)
    if backend is _gpu:
        return _in_cupy(np.linalg.lstsq, a, b, rcond)

    cutoff = sys.float_info.epsilon * max(matrix.shape) if rcond is None else rcond
    outcome = backend.lstsq(matrix, rhs[:, None] if rhs.ndim == 1 else rhs, dtype, cutoff)
    x, residuals, rank, s = _or_raise(outcome, (), "SVD did not converge in Linear Least Squares")
    return new_array(x[:, 0] if rhs.ndim == 1 else x), new_array(residuals), rank, new_array(s)


@managed
def qr(a: ArrayLike, mode: str = "reduced") -> Any:
    """Factor each matrix as ``Q @ R``. On a GPU, this needs CuPy.

    Parameters
    ----------
    a : (..., M, N) array_like
        The matrices to factor.
    mode : {"reduced", "complete", "r", "raw"}, default "reduced"
        ``Q`` has ``min(M, N)`` columns if reduced, and ``M`` if complete. ``"r"`` returns only
        ``R``. ``"raw"`` returns the Householder reflectors and their scales, as NumPy does.

    Returns
    -------
    Q : Array
        Matrices with orthonormal columns.
    R : Array
        Upper triangular matrices.

    Raises
    ------
    numpy.linalg.LinAlgError
        If `a` has fewer than two dimensions.
    ValueError
        If `mode` is not one of the four.

    Examples
    --------
    >>> q, r = tn.linalg.qr(np.ones((3, 2)))
    >>> q.shape, r.shape
    ((3, 2), (2, 2))
    """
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
    """Return the eigenvalues and eigenvectors of each Hermitian matrix. On a GPU, this needs CuPy.

    Parameters
    ----------
    a : (..., M, M) array_like
        Hermitian or real symmetric matrices.
    UPLO : {"L", "U"}, default "L"
        Whether to read the lower triangle or the upper.

    Returns
    -------
    eigenvalues : (..., M) Array
        The eigenvalues, in ascending order.
    eigenvectors : (..., M, M) Array
        The eigenvectors, one in each column. Their signs can differ from NumPy's.

    Raises
    ------
    numpy.linalg.LinAlgError
        If a matrix is not square, or the computation does not converge.
    ValueError
        If `UPLO` is neither of the two.

    Examples
    --------
    >>> tn.linalg.eigh([[2.0, 1.0], [1.0, 2.0]]).eigenvalues
    Array([1., 3.])
    """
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
        *_wrapped(_or_raise(outcome, matrices.shape[:-2], "Eigenvalues did not converge"))
    )


@managed
def svd(
    a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    """Return the singular value decomposition of each matrix. On a GPU, this needs CuPy.

    Parameters
    ----------
    a : (..., M, N) array_like
        The matrices to decompose.
    full_matrices : bool, default True
        Whether ``U`` and ``Vh`` are square. Otherwise each has ``min(M, N)`` vectors.
    compute_uv : bool, default True
        If false, return only ``S``.
    hermitian : bool, default False
        Whether `a` is Hermitian, which allows a faster method on the host.

    Returns
    -------
    U : Array
        The left singular vectors, one in each column. Their signs can differ from NumPy's.
    S : Array
        The singular values, in descending order.
    Vh : Array
        The right singular vectors, one in each row.

    Raises
    ------
    numpy.linalg.LinAlgError
        If `a` has fewer than two dimensions, or the computation does not converge.

    Examples
    --------
    >>> tn.linalg.svd([[3.0, 0.0], [0.0, 4.0]]).S
    Array([4., 3.])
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
        parts = _wrapped(_or_raise(outcome, matrices.shape[:-2], "SVD did not converge"))
    return SVDResult(*parts) if vectors else parts


def _wrapped(parts: list[Any]) -> Any:
    return new_array(parts[0]) if len(parts) == 1 else map(new_array, parts)


def _in_numpy(function: Callable[..., Any], *arguments: object) -> Any:
    """For empty operands, where there are only shapes to work out."""
    return wrap(function(*arguments))


def _in_cupy(function: Callable[..., Any], *arguments: object) -> Any:
    import_cupy(f"tn.linalg.{function.__name__} on a GPU")
    with import_unmanaged("cupyx").errstate(linalg="raise"):  # by default, CuPy returns NaN
        return function(*arguments)


def _operands(*given: ArrayLike) -> tuple[Any, list[Any]]:
    """Return the back end for these operands, and each operand in the form that it takes."""
    found = []
    for each in given:
        data = each if type(each) is ndarray or not isinstance(each, Array) else each._live()
        if type(data) is not ndarray:
            return _converted_operands(given)
        found.append(data)
    return _host, found


def _converted_operands(given: tuple[ArrayLike, ...]) -> tuple[Any, list[Any]]:
    found = [each._live() if isinstance(each, Array) else each for each in given]
    if any(map(is_cupy_array, found)):
        raise InvalidType("tn.linalg takes no CuPy array: make it an Array with tn.from_dlpack")
    storages = list(map(storage_of, found))
    gpus = [storage.name for storage in storages if storage.is_cuda]
    if not gpus:
        return _host, [np.asarray(unwrap(each)) for each in given]
    for storage in storages:
        if storage.name != gpus[0]:
            raise mixed_devices(gpus[0], storage.name)
    return _gpu, found


def _broadcast_stacks(a: Any, b: Any) -> tuple[int, ...]:
    stack: tuple[int, ...] = a.shape[:-2]
    if stack == b.shape[:-2]:
        return stack
    with contextlib.suppress(ValueError):
        return np.broadcast_shapes(stack, b.shape[:-2])
    raise InvalidValue(f"stacks of shapes {a.shape} and {b.shape} do not broadcast")


def _check_square(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) < 2 or shape[-2] != shape[-1]:
        raise LinAlgError(f"{name} needs square matrices, not the shape {shape}")


def _check_matrices(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) < 2:
        raise LinAlgError(f"{name} needs matrices, not the shape {shape}")


def _or_raise(outcome: tuple[Any, int | None], stack: tuple[int, ...], message: str) -> Any:
    result, failed = outcome
    if failed is None:
        return result
    where = f" at {tuple(map(int, np.unravel_index(failed, stack)))}" if stack else ""
    raise LinAlgError(message + where)


def _lapack_type(a: np.dtype[Any], b: np.dtype[Any] | None = None) -> np.dtype[Any]:
    if (found := _LAPACK_TYPES.get(a.char if b is None else a.char + b.char)) is None:
        wrong = b if a.char in _LAPACK_TYPES else a
        raise InvalidType(f"LAPACK cannot work in {wrong}: use float32, float64 or complex")
    return found
