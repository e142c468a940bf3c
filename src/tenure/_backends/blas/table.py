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
        allocate: Callable[[int], NDArray[Any]],
        /,
    ) -> tuple[int, int] | None: ...

    def config(self) -> str: ...


class Failure(NamedTuple):
    matrix: int  # its place in the flattened stack
    info: int  # LAPACK's


class _Callers:
    """OpenBLAS takes another buffer for each caller at once, so under a cap they take turns."""

    turn = threading.RLock()


os.register_at_fork(after_in_child=lambda: setattr(_Callers, "turn", threading.RLock()))


def call(
    routine: str, *operands: NDArray[Any], option: str = "", number: float = 0.0
) -> Failure | None:
    """Run a routine on each matrix of a stack, until one fails. Its scratch comes from NumPy.

    The operands are in column order and not empty. A vector is one column, and H is the adjoint.

    In any BLAS type:
        gemm(a, b, c): c = a b, or with the option "+", c += a b. `a` and `b` may be by rows.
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
        with _Callers.turn:
            openblas.require_room_for_a_call()
            failed = table.run(routine, operands, option, number, _bytes_under_a_cap)
    else:
        failed = table.run(routine, operands, option, number, _bytes)
    return Failure(*failed) if failed else None


def _bytes(count: int) -> NDArray[Any]:
    return np.empty(count, np.uint8)


def _bytes_under_a_cap(count: int) -> NDArray[Any]:
    scratch = _bytes(count)
    openblas.require_room_for_a_call()
    return scratch


def layout(shape: tuple[int, ...], strides: tuple[int, ...], item: int) -> tuple[bool, int] | None:
    """If BLAS can read a matrix where it is: whether by rows, and its leading dimension."""
    for by_rows, outer, inner in (True, -2, -1), (False, -1, -2):
        length = shape[inner]
        leading, rest = divmod(strides[outer], item) if shape[outer] > 1 else (length, 0)
        if (length == 1 or strides[inner] == item) and length <= leading and not rest:
            return by_rows, leading
    return None


@functools.cache
def get_blas() -> Blas:
    """Loaded on first use, since that starts threads."""
    wanted = os.environ.get("TENURE_BLAS", "").strip().lower()
    if wanted in ("", "openblas"):
        return _load_openblas()
    installed = installed_plugins("blas")
    if wanted not in installed:
        mend = f'Run: pip install "tenure-mkl=={_core.VERSION}"' if wanted == "mkl" else ""
        raise TenureError(
            f"TENURE_BLAS={wanted!r} names no installed BLAS "
            f"(installed: {', '.join(['openblas', *installed])}).\n"
            f"{mend or 'Change the variable.'}"
        )
    return cast(Blas, load_plugin(installed[wanted]))


def _load_openblas() -> Blas:
    """One product, too large for its shortcuts, has it take its buffers while there is room."""
    side = 256
    a, b, c = np.frombuffer(bytearray(3 * side * side * 4), np.float32).reshape(3, side, side).mT
    with _Callers.turn:
        table = cast(Blas, openblas.load())
        table.run("gemm", (a, b, c), "", 0.0, _bytes)
    return table
