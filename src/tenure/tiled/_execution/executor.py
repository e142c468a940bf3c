"""The interface through which the runner holds tiles and computes on them, and its host version."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tenure._backends.blas import table

Traffic = Counter[tuple[str, str]]
HostIO = Callable[[NDArray[Any]], None]  # reads a tile into a host array, or writes it from one


class Executor(Protocol):
    """Holds tiles on one device, in C order, and computes on them.

    One thread may call `fetch` and `release` while another calls the remaining methods. Below, H(x)
    is the conjugate transpose of x.
    """

    def fetch(self, shape: tuple[int, int], dtype: np.dtype[Any], read: HostIO | None) -> Any:
        """Allocate a tile and fill it with `read`, or with zeros if `read` is None."""

    def release(self, tile: Any, write: HostIO | None) -> None: ...
    def begin(self, tiles: Sequence[Any]) -> None:
        """Prepare for a task that uses `tiles`. `end` is called after the task."""

    def end(self, tiles: Sequence[Any]) -> None: ...
    def clear(self, tile: Any) -> None: ...
    def call(
        self, fn: Callable[..., object], reads: Sequence[Any], writes: Sequence[Any]
    ) -> None: ...

    def multiply(self, a: Any, b: Any, c: Any) -> None:
        """c += a b"""

    def downdate(self, a: Any, b: Any, c: Any) -> None:
        """c -= a H(b). If `a` is `b`, only the lower triangle has to be updated."""

    def solve(self, factor: Any, a: Any) -> None:
        """a = a H(factor)^-1"""

    def factor(self, a: Any) -> int:
        """Replace `a` with its lower Cholesky factor, and return LAPACK's `info`."""


@dataclass(frozen=True)
class Kernel:
    """The `fn` of a built-in task. It is called with the executor, followed by the tiles."""

    run: Callable[..., object]

    def __call__(self, executor: Executor, *tiles: Any) -> None:
        self.run(executor, *tiles)


class HostExecutor:
    """Holds tiles in NumPy arrays. BLAS expects Fortran order, so it gets their transposes."""

    def fetch(self, shape: tuple[int, int], dtype: np.dtype[Any], read: HostIO | None) -> Any:
        if read is None:
            return np.zeros(shape, dtype)
        tile = np.empty(shape, dtype)
        read(tile)
        return tile

    def release(self, tile: NDArray[Any], write: HostIO | None) -> None:
        if write:
            write(tile)

    def begin(self, tiles: Sequence[Any]) -> None:
        """Do nothing, since work on the host is synchronous."""

    end = begin

    def clear(self, tile: NDArray[Any]) -> None:
        tile.fill(0)

    def call(self, fn: Callable[..., object], reads: Sequence[Any], writes: Sequence[Any]) -> None:
        views = [tile.view() for tile in (*reads, *writes)]
        for view in views[: len(reads)]:
            view.flags.writeable = False
        fn(*views)

    def multiply(self, a: NDArray[Any], b: NDArray[Any], c: NDArray[Any]) -> None:
        table.call("gemm", b.T, a.T, c.T, option="+")

    def downdate(self, a: NDArray[Any], b: NDArray[Any], c: NDArray[Any]) -> None:
        table.call("downdate", b.T, a.T, c.T)

    def solve(self, factor: NDArray[Any], a: NDArray[Any]) -> None:
        table.call("trsm", factor.T, a.T)

    def factor(self, a: NDArray[Any]) -> int:
        failure = table.call("potrf", a.T)
        return failure.info if failure else 0
