"""Linear algebra where the operands are. Each function takes what NumPy's of the same name takes,
and returns `Array`s.

`matmul`, `solve` and `cholesky` run on the bundled OpenBLAS, or on cuBLAS and cuSOLVER, with all
their scratch on the ledger. The rest are NumPy's, or on a GPU, CuPy's.
"""

import contextlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tenure import _gpu_linalg, _host_linalg
from tenure._array import Array, handle, unwrap, wrap
from tenure._backends.cupy import import_apart, import_cupy, is_cupy_array
from tenure._blocks import managed
from tenure._device_data import DeviceData
from tenure._errors import InvalidType, InvalidValue, LinAlgError, mixed_devices
from tenure._transfers import place_name

__all__ = ["cholesky", "eigh", "inv", "lstsq", "matmul", "qr", "solve", "svd"]

_BLAS_TYPES = "fdFD"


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
    if dtype.char not in _BLAS_TYPES:
        return np.matmul(a, b) if backend is _gpu_linalg else wrap(np.matmul(left, right))

    left = _with_axis(left, -2) if ranks[0] == 1 else left
    right = _with_axis(right, -1) if ranks[1] == 1 else right
    product = backend.matmul(left, right, dtype, _stack(left, right))
    product = _without_axis(product, -2) if ranks[0] == 1 else product
    product = _without_axis(product, -1) if ranks[1] == 1 else product
    return handle(product) if product.shape or backend is _gpu_linalg else product[()]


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
    solution, infos = backend.solve(matrices, sides, dtype, stack)
    _check_infos(infos, stack, "Singular matrix")
    return handle(_without_axis(solution, -1) if vector else solution)


@managed
def cholesky(a: ArrayLike, /, *, upper: bool = False) -> Array:
    """Return the lower Cholesky factor of each matrix, or the upper. Only that triangle is read.

    Raises `numpy.linalg.LinAlgError` if one is not positive definite, or not square.
    """
    backend, (matrices,) = _operands(a)
    _check_square("cholesky", matrices.shape)
    factors, infos = backend.cholesky(matrices, _lapack_type(matrices.dtype), bool(upper))
    _check_infos(infos, matrices.shape[:-2], "Matrix is not positive definite")
    return handle(factors)


def inv(a: ArrayLike) -> Any:
    """As `numpy.linalg.inv`."""
    return _forward(np.linalg.inv, [a])


def lstsq(a: ArrayLike, b: ArrayLike, rcond: float | None = None) -> Any:
    """As `numpy.linalg.lstsq`."""
    return _forward(np.linalg.lstsq, [a, b], rcond)


def qr(a: ArrayLike, mode: str = "reduced") -> Any:
    """As `numpy.linalg.qr`."""
    return _forward(np.linalg.qr, [a], mode)


def eigh(a: ArrayLike, UPLO: str = "L") -> Any:
    """As `numpy.linalg.eigh`."""
    return _forward(np.linalg.eigh, [a], UPLO)


def svd(
    a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    """As `numpy.linalg.svd`. A GPU makes no use of `hermitian`."""
    on_gpu = isinstance(a, Array) and isinstance(a._live(), DeviceData)
    hint = [] if on_gpu else [hermitian]
    return _forward(np.linalg.svd, [a], full_matrices, compute_uv, *hint)


@managed
def _forward(function: Callable[..., Any], arrays: list[ArrayLike], *options: object) -> Any:
    backend, operands = _operands(*arrays)
    if backend is _host_linalg:
        return wrap(function(*operands, *options))
    import_cupy(f"tn.linalg.{function.__name__} on a GPU")
    with import_apart("cupyx").errstate(linalg="raise"):  # by default it gives NaN
        result = function(*arrays, *options)
    # CuPy gives plain tuples, where NumPy's have names.
    like = function(*[np.ones((1, 1))] * len(arrays), *options)
    return like._make(result) if hasattr(like, "_make") else result


def _operands(*given: ArrayLike) -> tuple[Any, list[Any]]:
    """The module that serves them, and each as it takes them."""
    found = [each._live() if isinstance(each, Array) else each for each in given]
    if any(map(is_cupy_array, found)):
        raise InvalidType("tn.linalg takes no CuPy array: make it an Array with tn.from_dlpack")
    on_gpu = [data for data in found if isinstance(data, DeviceData)]
    if not on_gpu:
        return _host_linalg, [np.asarray(unwrap(each)) for each in given]
    for data in found:
        if place_name(data) != on_gpu[0].place.name:
            raise mixed_devices(on_gpu[0].place.name, place_name(data))
    return _gpu_linalg, found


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
    with contextlib.suppress(ValueError):
        return np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    raise InvalidValue(f"stacks of shapes {a.shape} and {b.shape} do not broadcast")


def _check_square(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) < 2 or shape[-2] != shape[-1]:
        raise LinAlgError(f"{name} needs square matrices, not the shape {shape}")


def _check_infos(infos: Iterable[int], stack: tuple[int, ...], fault: str) -> None:
    for index, info in zip(_host_linalg.indices(stack), infos, strict=False):
        if info:
            raise LinAlgError(f"{fault} at {index}" if stack else fault)


def _lapack_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.kind in "biu":
        return np.dtype(np.float64)
    if dtype.char not in _BLAS_TYPES:
        raise InvalidType(f"LAPACK cannot work in {dtype}: use float32, float64 or complex")
    return np.dtype(dtype.char)
