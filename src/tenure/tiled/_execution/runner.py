"""Follows a plan's steps. A second thread moves tiles, in their order, while this one computes."""

import _thread
import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from queue import SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenure.tiled._execution.executor import Executor, Kernel, Traffic
from tenure.tiled._matrices import Matrix, Task, Tile, TileIO
from tenure.tiled._scheduler import Fetch, Release, Residency, Step


class TransferQueue:
    """Does what it is given in order: at once, or after `go_to_background`, in another thread.

    Ctrl-C can leave a `threading.Condition` locked, and a thread waiting on it for ever. So this
    uses none of what is built on one, such as a Future or `Thread.start`.
    """

    def __init__(self) -> None:
        self._waiting: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._outcomes: SimpleQueue[BaseException | None] = SimpleQueue()
        self._serving = _thread.allocate_lock()
        self._in_background = self._stopped = False
        self.started = self._finished = 0

    def go_to_background(self) -> None:
        context = contextvars.copy_context()  # the caller's blocks, and NumPy's allocator
        with contextlib.suppress(RuntimeError):  # no thread can start, as at a limit on processes
            _thread.start_new_thread(context.run, (self._serve,))
            self._in_background = True

    def start(self, move: Callable[[Residency], None], stay: Residency) -> None:
        self.started += 1
        if self._in_background:
            self._waiting.put(functools.partial(move, stay))
        else:
            move(stay)
            self._finished += 1

    def finish(self, count: int) -> None:
        """Wait for the first `count`, and raise the error of any that is done."""
        while self._finished < count or not self._outcomes.empty():
            if (error := self._outcomes.get()) is not None:
                try:
                    raise error
                finally:
                    del error  # or a cycle would keep the tiles in its traceback
            self._finished += 1

    def stop(self) -> None:
        """Wait for the move that is under way, and drop the rest."""
        self._stopped = True
        self._waiting.put(None)
        with self._serving:
            for queue in self._waiting, self._outcomes:
                while not queue.empty():
                    queue.get()

    def _serve(self) -> None:
        with self._serving:
            try:
                while not self._stopped and (move := self._waiting.get()):
                    move()
                    self._outcomes.put(None)
            except BaseException as error:  # noqa: BLE001  # `finish` raises it
                self._outcomes.put(error)


@contextlib.contextmanager
def transfer_queue(*, in_background: bool) -> Iterator[TransferQueue]:
    """Nothing is moving when the block ends."""
    moves = TransferQueue()
    try:
        if in_background:
            moves.go_to_background()
        yield moves
    finally:
        moves.stop()


class Runner:
    """It counts what it really moves and holds, and takes no figure from the plan."""

    def __init__(
        self,
        executor: Executor,
        contents: Mapping[Matrix, TileIO],
        held: dict[Tile, Any],
        dtypes: Mapping[Matrix, np.dtype[Any]],
        stage: NDArray[np.uint8],
        host: str,
        traffic: Traffic,
    ) -> None:
        self._executor, self._contents, self._dtypes = executor, contents, dtypes
        self._stage, self._host, self._traffic = stage, host, traffic
        self._held = held
        self.loads = self.stores = self.peak_tiles = 0

    def follow(
        self, steps: Iterable[Step], moves: TransferQueue, report: Callable[[int], object]
    ) -> None:
        arrivals: dict[Tile, tuple[int, Residency]] = {}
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
        read, written = set(task.reads), set(task.writes)
        reads = [self._held[tile] for tile in task.reads if tile not in written]
        writes = [self._held[tile] for tile in task.writes]
        self._executor.begin(reads + writes)
        for tile in used_before:
            if tile not in read:
                self._executor.clear(self._held[tile])
        if isinstance(task.fn, Kernel):
            task.fn(self._executor, *reads, *writes)
        else:
            self._executor.call(task.fn, reads, writes)
        self._executor.end(reads + writes)

    def _fetch(self, stay: Residency) -> None:
        tile = stay.tile
        read = functools.partial(self._load, stay.source, tile) if stay.source else None
        self._held[tile] = self._executor.fetch(tile.shape, self._dtypes[tile.matrix], read)
        self.peak_tiles = max(self.peak_tiles, len(self._held))

    def _release(self, stay: Residency) -> None:
        write = functools.partial(self._store, stay.tile) if stay.dirty else None
        self._executor.release(self._held[stay.tile], write)
        del self._held[stay.tile]

    def _load(self, source: Matrix, tile: Tile, into: NDArray[Any]) -> None:
        moved = self._contents[source].read(tile.area, into, self._stage)
        self._traffic[source._place, self._host] += moved
        self.loads += 1

    def _store(self, tile: Tile, values: NDArray[Any]) -> None:
        moved = self._contents[tile.matrix].write(tile.area, values)
        self._traffic[self._host, tile.matrix._place] += moved
        self.stores += 1
