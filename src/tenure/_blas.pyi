from typing import Any

import numpy as np
from numpy.typing import NDArray

def gemm(a: NDArray[Any], b: NDArray[Any], out: NDArray[Any], /) -> int:
    """Set `out`, in C order, to `a @ b`: contiguous, non-empty matrices of one BLAS type."""

def gesv(a: NDArray[Any], b: NDArray[Any], pivots: NDArray[np.int64], /) -> int:
    """Overwrite `a` with its factors and `b` with the solution, both in Fortran order.
    Return LAPACK's `info`, which is positive for a singular matrix."""

def potrf(a: NDArray[Any], /) -> int:
    """Overwrite `a`, in C order, with the Cholesky factor of its lower triangle.
    Return LAPACK's `info`, which is positive if it is not positive definite."""

def config() -> str: ...
