"""Where tiles are held and computed on, as the runner sees it; and the host's way of doing so."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tenure._backends.blas import table

Traffic = Counter[tuple[str, str]]
HostIO = Callable[[NDArray[Any]], None]  # reads into a tile on the host, or writes from one


class Executor(Protocol):
    """One thread calls `fetch` and `release`, while another computes. Tiles are in C order."""

    def fetch(self, shape: tuple[int, int], dtype: np.dtype[Any], read: HostIO | None) -> Any:
        """A new tile: zeros, if there is nothing to read."""

    def release(self, tile: Any, write: HostIO | None) -> None: ...
    def begin(self, tiles: Sequence[Any]) -> None:
        """Before a task, as `end` is after it."""

    def end(self, tiles: Sequence[Any]) -> None: ...
    def clear(self, tile: Any) -> None: ...
    def call(
        self, fn: Callable[..., object], reads: Sequence[Any], writes: Sequence[Any]
    ) -> None: ...

    def multiply(self, a: Any, b: Any, c: Any) -> None:
        """c += a b"""

    def downdate(self, a: Any, b: Any, c: Any) -> None:
        """c -= a H(b). If `a` is `b`, perhaps only in the lower triangle."""

    def solve(self, factor: Any, a: Any) -> None:
        """a = a H(factor)^-1"""

    def factor(self, a: Any) -> int:
        """a = its lower Cholesky factor. Returns LAPACK's `info`."""


@dataclass(frozen=True)
class Kernel:
    """The `fn` of a built-in task. It is called with the executor, followed by the tiles."""

    run: Callable[..., object]

    def __call__(self, executor: Executor, *tiles: Any) -> None:
        self.run(executor, *tiles)


class HostExecutor:
    """BLAS works in column order, and so is given the transposes."""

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
        """The host's work is done when its call returns, so there is nothing to order."""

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
