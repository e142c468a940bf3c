"""The BLAS table: the bundled OpenBLAS, or the plugin that TENURE_BLAS names."""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from tenure import _core
from tenure._backends import memory_limits
from tenure._backends.blas import openblas
from tenure._backends.plugin import installed_plugins, load_plugin
from tenure._errors import TenureError

TYPES = "fdFD"


class Blas(Protocol):
    def run(
        self,
        routine: str,
        operands: tuple[NDArray[Any], ...],
        option: str,
        number: float,
        allocate: Callable[[int], NDArray[Any]],  # is given a number of float64 items
        /,
    ) -> tuple[int, int] | None: ...

    def config(self) -> str: ...


class Failure(NamedTuple):
    matrix: int  # its index in the flattened stack
    info: int  # LAPACK's error code


class _Callers:
    """OpenBLAS takes a buffer for each concurrent caller, so under a limit calls are serialized."""

    lock = threading.RLock()

    @classmethod
    def reset(cls) -> None:
        cls.lock = threading.RLock()


os.register_at_fork(after_in_child=_Callers.reset)


def call(
    routine: str, *operands: NDArray[Any], option: str = "", number: float = 0.0
) -> Failure | None:
    """Run a routine on each matrix of a stack, until one fails. NumPy allocates its scratch.

    The operands are in column order and not empty. A vector is one column, and H is the adjoint.

    In any BLAS type:
        gemm(a, b, c): c = a b, or with the option "+", c += a b. `a` and `b` may be in row order.
        downdate(x, y, c): c -= H(x) y. If `x` is `y`, only in the upper triangle.
        trsm(u, b): b = H(u)^-1 b, from the upper triangle of `u`.
        potrf(a): a = u, where H(u) u is the matrix of a's upper triangle.

    In double precision, overwriting their inputs as LAPACK's of the same names do:
        gesv(a, b), geqrf(a, tau), ungqr(tau, q)
        heevd(a, values), heevd_values(a, values): the option names the triangle to read.
        gesdd(a, s, u, vh), gesdd_full(a, s, u, vh), gesdd_values(a, s)
        gelsd(a, b, s, rank): the number is rcond.
    """
    table = get_blas()
    if memory_limits.is_limited():
        with _Callers.lock:
            openblas.require_memory_for_call()
            failed = table.run(routine, operands, option, number, _allocate_under_limit)
    else:
        failed = table.run(routine, operands, option, number, np.empty)
    return Failure(*failed) if failed else None


def _allocate_under_limit(count: int) -> NDArray[Any]:
    scratch = np.empty(count)
    openblas.require_memory_for_call()
    return scratch


def layout(shape: tuple[int, ...], strides: tuple[int, ...], item: int) -> tuple[bool, int] | None:
    """Return (is in row order, leading dimension), or None if BLAS cannot read it in place."""
    for by_rows, outer, inner in (True, -2, -1), (False, -1, -2):
        length = shape[inner]
        leading, rest = divmod(strides[outer], item) if shape[outer] > 1 else (length, 0)
        if (length == 1 or strides[inner] == item) and length <= leading and not rest:
            return by_rows, leading
    return None


@functools.cache
def get_blas() -> Blas:
    """The BLAS in use. It is loaded on first use, since loading starts threads."""
    wanted = os.environ.get("TENURE_BLAS", "").strip().lower()
    if wanted in ("", "openblas"):
        return _load_openblas()
    installed = installed_plugins("blas")
    if wanted not in installed:
        advice = f'Run: pip install "tenure-mkl=={_core.VERSION}"' if wanted == "mkl" else ""
        raise TenureError(
            f"TENURE_BLAS={wanted!r} names no installed BLAS "
            f"(installed: {', '.join(['openblas', *installed])}).\n"
            f"{advice or 'Change the variable.'}"
        )
    return cast(Blas, load_plugin(installed[wanted]))


def _load_openblas() -> Blas:
    """Load OpenBLAS, and make it allocate its buffers now, while the memory is available.

    The product is large enough to bypass the small-matrix kernels, which need no buffers.
    """
    side = 256
    a, b, c = np.frombuffer(bytearray(3 * side * side * 4), np.float32).reshape(3, side, side).mT
    with _Callers.lock:
        table = cast(Blas, openblas.load())
        table.run("gemm", (a, b, c), "", 0.0, np.empty)
    return table
