"""Follows a plan's steps. A second thread moves tiles, in their order, while this one computes."""

import contextlib
import contextvars
import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenure.tiled._engine import Engine, Kernel, Traffic
from tenure.tiled._matrix import Access, Matrix, Task, Tile
from tenure.tiled._schedule import Fetch, Release, Stay, Step


class Moves:
    """Does what it is given in order: at once, or with a `pool`, in the background."""

    def __init__(self, pool: ThreadPoolExecutor | None) -> None:
        self._pool = pool
        self._context = contextvars.copy_context()  # the caller's blocks, and NumPy's allocator
        self._pending: deque[Future[None]] = deque()
        self.started = 0

    def start(self, move: Callable[[Stay], None], stay: Stay) -> None:
        self.started += 1
        if self._pool:
            self._pending.append(self._pool.submit(self._context.run, move, stay))
        else:
            move(stay)

    def finish(self, count: int) -> None:
        """Wait for the first `count`, and raise the error of any that is done."""
        while self._pending and (
            self.started - len(self._pending) < count or self._pending[0].done()
        ):
            self._pending.popleft().result()


@contextlib.contextmanager
def moving(*, in_background: bool) -> Iterator[Moves]:
    """Nothing is moving when the block ends."""
    pool = ThreadPoolExecutor(1, "tenure-tiles")
    try:
        try:
            if in_background:
                pool.submit(int)
        except RuntimeError:  # no thread can start, as at a limit on processes
            in_background = False
        yield Moves(pool if in_background else None)
    finally:
        pool.shutdown(cancel_futures=True)


class Runner:
    """It counts what it really moves and holds, and takes no figure from the plan."""

    def __init__(
        self,
        engine: Engine,
        contents: Mapping[Matrix, Access],
        held: dict[Tile, Any],
        dtypes: Mapping[Matrix, np.dtype[Any]],
        stage: NDArray[np.uint8],
        host: str,
        traffic: Traffic,
    ) -> None:
        self._engine, self._contents, self._dtypes = engine, contents, dtypes
        self._stage, self._host, self._traffic = stage, host, traffic
        self._held = held
        self.loads = self.stores = self.peak_tiles = 0

    def follow(self, steps: Iterable[Step], moves: Moves, report: Callable[[int], object]) -> None:
        arrivals: dict[Tile, tuple[int, Stay]] = {}
        done = 0
        for step in steps:
            if isinstance(step, Fetch):
                moves.start(self._fetch, step.stay)
                arrivals[step.stay.tile] = moves.started, step.stay
            elif isinstance(step, Release):
                moves.start(self._release, step.stay)
                del arrivals[step.stay.tile]
            else:
                moves.finish(max(arrivals[tile][0] for tile in (*step.reads, *step.writes)))
                self._compute(
                    step, [each for each in step.writes if arrivals[each][1].first < done]
                )
                done += 1
                report(done)
        moves.finish(moves.started)

    def _compute(self, task: Task, used_before: list[Tile]) -> None:
        reads = [self._held[tile] for tile in task.reads if tile not in task.writes]
        writes = [self._held[tile] for tile in task.writes]
        self._engine.begin(reads + writes)
        for tile in used_before:
            if tile not in task.reads:
                self._engine.clear(self._held[tile])
        if isinstance(task.fn, Kernel):
            task.fn(self._engine, *reads, *writes)
        else:
            self._engine.call(task.fn, reads, writes)
        self._engine.end(reads + writes)

    def _fetch(self, stay: Stay) -> None:
        tile = stay.tile
        read = functools.partial(self._load, stay.source, tile) if stay.source else None
        self._held[tile] = self._engine.fetch(tile.shape, self._dtypes[tile.matrix], read)
        self.peak_tiles = max(self.peak_tiles, len(self._held))

    def _release(self, stay: Stay) -> None:
        write = functools.partial(self._store, stay.tile) if stay.dirty else None
        self._engine.release(self._held[stay.tile], write)
        del self._held[stay.tile]

    def _load(self, source: Matrix, tile: Tile, into: NDArray[Any]) -> None:
        moved = self._contents[source].read(tile.area, into, self._stage)
        self._traffic[source._place, self._host] += moved
        self.loads += 1

    def _store(self, tile: Tile, values: NDArray[Any]) -> None:
        moved = self._contents[tile.matrix].write(tile.area, values)
        self._traffic[self._host, tile.matrix._place] += moved
        self.stores += 1
