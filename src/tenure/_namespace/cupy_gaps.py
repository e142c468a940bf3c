"""The standard's functions and keywords that CuPy 14 lacks, in terms of those that it has."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tenure._errors import InvalidValue


def _spread(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, /, *, correction=0, **options: function(x, ddof=correction, **options)


def _vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    rows, columns = np.moveaxis(np.conj(x1), axis, -1), np.moveaxis(x2, axis, -1)
    return np.matmul(rows[..., None, :], columns[..., None])[..., 0, 0]


def _cholesky(x: Any, /, *, upper: bool = False) -> Any:
    if upper:
        return np.conj(np.swapaxes(np.linalg.cholesky(np.conj(np.swapaxes(x, -1, -2))), -1, -2))
    return np.linalg.cholesky(x)


def _svdvals(x: Any, /) -> Any:
    return np.linalg.svd(x, compute_uv=False)


def _tolerance(x: Any, rtol: Any) -> Any:
    epsilon = float(np.finfo(np.result_type(x.dtype, 1.0)).eps)
    return max(x.shape[-2:]) * epsilon if rtol is None else rtol


def _matrix_rank(x: Any, /, *, rtol: Any = None) -> Any:
    values = _svdvals(x)
    threshold = values[..., 0] * _tolerance(x, rtol)
    return np.sum(values > threshold[..., None], -1)


def _outer(x1: Any, x2: Any, /) -> Any:
    if (x1.ndim, x2.ndim) != (1, 1):
        raise InvalidValue(f"outer takes two vectors, not shapes {x1.shape} and {x2.shape}")
    return np.outer(x1, x2)


def _vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    moved = np.moveaxis(x, axes, tuple(range(len(axes))))
    length = math.prod(moved.shape[: len(axes)])
    norm = np.linalg.norm(np.reshape(moved, (length, *moved.shape[len(axes) :])), ord, 0)
    return np.expand_dims(norm, axes) if keepdims else norm


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "std": _spread(np.std),
    "var": _spread(np.var),
    "vecdot": _vecdot,
    "linalg.cholesky": _cholesky,
    "linalg.diagonal": lambda x, /, *, offset=0: np.diagonal(x, offset, -2, -1),
    "linalg.matrix_norm": lambda x, /, *, keepdims=False, ord="fro": np.linalg.norm(
        x, ord, (-2, -1), keepdims
    ),
    "linalg.matrix_rank": _matrix_rank,
    "linalg.outer": _outer,
    "linalg.pinv": lambda x, /, *, rtol=None: np.linalg.pinv(x, _tolerance(x, rtol)),
    "linalg.svdvals": _svdvals,
    "linalg.tensordot": lambda x1, x2, /, *, axes=2: np.tensordot(x1, x2, axes),
    "linalg.trace": lambda x, /, *, offset=0, dtype=None: np.trace(x, offset, -2, -1, dtype),
    "linalg.vecdot": _vecdot,
    "linalg.vector_norm": _vector_norm,
}
