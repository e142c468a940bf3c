"""The BLAS table: the bundled OpenBLAS, or the plugin that TENURE_BLAS names."""

import functools
import importlib
import os
from typing import Any, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from tenure import _core
from tenure._backends.plugin import installed_plugins, load_plugin
from tenure._errors import TenureError


class Blas(Protocol):
    def gemm(self, a: NDArray[Any], b: NDArray[Any], out: NDArray[Any], /) -> int:
        """Set `out`, in C order, to `a @ b`: contiguous, non-empty matrices of one BLAS type."""

    def gesv(self, a: NDArray[Any], b: NDArray[Any], pivots: NDArray[np.int64], /) -> int:
        """Overwrite `a` with its factors and `b` with the solution, both in Fortran order.
        Return LAPACK's `info`, which is positive for a singular matrix."""

    def potrf(self, a: NDArray[Any], /) -> int:
        """Overwrite `a`, in C order, with the Cholesky factor of its lower triangle.
        Return LAPACK's `info`, which is positive if it is not positive definite."""

    def config(self) -> str: ...


@functools.cache
def blas() -> Blas:
    """Loaded on first use, since that starts threads."""
    wanted = os.environ.get("TENURE_BLAS", "").strip().lower()
    if wanted in ("", "openblas"):
        return cast(Blas, importlib.import_module("tenure._blas"))
    installed = installed_plugins("blas")
    if wanted not in installed:
        mend = f'Run: pip install "tenure-mkl=={_core.VERSION}"' if wanted == "mkl" else ""
        raise TenureError(
            f"TENURE_BLAS={wanted!r} names no installed BLAS "
            f"(installed: {', '.join(['openblas', *installed])}).\n"
            f"{mend or 'Change the variable.'}"
        )
    return cast(Blas, load_plugin(installed[wanted]))
