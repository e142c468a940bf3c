"""Runs a plan's steps. A background thread transfers tiles while the caller's thread computes."""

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
    """Runs transfers in order: immediately, or in a background thread after `start_thread`.

    It calls `idle` after each transfer, and again while that returns true and no transfer waits.

    Ctrl-C can leave a `threading.Condition` locked, with a thread waiting on it forever. This class
    therefore avoids everything that is built on one, such as futures and `Thread.start`.
    """

    def __init__(self, idle: Callable[[], bool]) -> None:
        self._idle = idle
        self._pending: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._outcomes: SimpleQueue[BaseException | None] = SimpleQueue()
        self._working = _thread.allocate_lock()
        self._in_background = self._stopped = False
        self.started = self._finished = 0

    def start_thread(self) -> None:
        context = contextvars.copy_context()  # the caller's memory contexts and NumPy's allocator
        with contextlib.suppress(RuntimeError):  # without a thread, transfers stay synchronous
            _thread.start_new_thread(context.run, (self._work,))
            self._in_background = True

    def start(self, transfer: Callable[[Residency], None], residency: Residency) -> None:
        self.started += 1
        if self._in_background:
            self._pending.put(functools.partial(transfer, residency))
        else:
            transfer(residency)
            self._finished += 1
            self._use_idle_time()

    def finish(self, count: int) -> None:
        """Wait for the first `count` transfers. If a finished one failed, raise its error."""
        while self._finished < count or not self._outcomes.empty():
            if (error := self._outcomes.get()) is not None:
                try:
                    raise error
                finally:
                    del error  # break the reference cycle, which would keep tiles alive
            self._finished += 1

    def stop(self) -> None:
        """Wait for the transfer that is in progress, and cancel the others."""
        self._stopped = True
        self._pending.put(None)
        with self._working:
            for items in self._pending, self._outcomes:
                while not items.empty():
                    items.get()

    def _use_idle_time(self) -> None:
        while self._idle() and self._pending.empty():
            pass

    def _work(self) -> None:
        with self._working:
            try:
                while not self._stopped and (transfer := self._pending.get()):
                    transfer()
                    self._outcomes.put(None)
                    self._use_idle_time()
            except BaseException as error:  # noqa: BLE001  # `finish` raises it
                self._outcomes.put(error)


@contextlib.contextmanager
def transfer_queue(idle: Callable[[], bool], *, in_background: bool) -> Iterator[TransferQueue]:
    """Yield a queue. No transfer is in progress after the `with` statement ends."""
    queue = TransferQueue(idle)
    try:
        if in_background:
            queue.start_thread()
        yield queue
    finally:
        queue.stop()


class Runner:
    """Runs steps, and measures the transfers and the resident tiles independently of the plan."""

    def __init__(
        self,
        executor: Executor,
        io: Mapping[Matrix, TileIO],
        resident: dict[Tile, Any],
        dtypes: Mapping[Matrix, np.dtype[Any]],
        staging: NDArray[np.uint8],
        host: str,
        traffic: Traffic,
    ) -> None:
        self._executor, self._io, self._dtypes = executor, io, dtypes
        self._staging, self._host, self._traffic = staging, host, traffic
        self._resident = resident
        self._written: dict[TileIO, None] = {}  # the outputs that may have data to write back
        self.loads = self.stores = self.peak_tiles = 0

    def follow(
        self, steps: Iterable[Step], queue: TransferQueue, report: Callable[[int], object]
    ) -> None:
        fetches: dict[Tile, tuple[int, Residency]] = {}  # with each one's position in the queue
        done = 0
        for step in steps:
            if isinstance(step, Fetch):
                queue.start(self._fetch, step.residency)
                fetches[step.residency.tile] = queue.started, step.residency
            elif isinstance(step, Release):
                queue.start(self._release, step.residency)
                del fetches[step.residency.tile]
            else:
                queue.finish(max(fetches[tile][0] for tile in (*step.reads, *step.writes)))
                used_before = [tile for tile in step.writes if fetches[tile][1].first < done]
                self._compute(step, used_before)
                done += 1
                report(done)
        queue.finish(queue.started)

    def write_back(self) -> bool:
        """Do a little of the outputs' final flush ahead of time. Return whether there is more."""
        if (output := next(iter(self._written), None)) and not output.write_back():
            del self._written[output]
        return bool(self._written)

    def _compute(self, task: Task, used_before: list[Tile]) -> None:
        read, written = set(task.reads), set(task.writes)
        reads = [self._resident[tile] for tile in task.reads if tile not in written]
        writes = [self._resident[tile] for tile in task.writes]
        self._executor.begin(reads + writes)
        for tile in used_before:
            if tile not in read:
                self._executor.clear(self._resident[tile])
        if isinstance(task.fn, Kernel):
            task.fn(self._executor, *reads, *writes)
        else:
            self._executor.call(task.fn, reads, writes)
        self._executor.end(reads + writes)

    def _fetch(self, residency: Residency) -> None:
        tile = residency.tile
        read = functools.partial(self._load, residency.source, tile) if residency.source else None
        self._resident[tile] = self._executor.fetch(tile.shape, self._dtypes[tile.matrix], read)
        self.peak_tiles = max(self.peak_tiles, len(self._resident))

    def _release(self, residency: Residency) -> None:
        write = functools.partial(self._store, residency.tile) if residency.dirty else None
        self._executor.release(self._resident[residency.tile], write)
        del self._resident[residency.tile]

    def _load(self, source: Matrix, tile: Tile, into: NDArray[Any]) -> None:
        nbytes = self._io[source].read(tile.area, into, self._staging)
        self._traffic[source._place, self._host] += nbytes
        self.loads += 1

    def _store(self, tile: Tile, values: NDArray[Any]) -> None:
        output = self._io[tile.matrix]
        nbytes = output.write(tile.area, values)
        self._written[output] = None
        self._traffic[self._host, tile.matrix._place] += nbytes
        self.stores += 1
