"""A job fitted to a budget: what it will move and hold, and the way to run it."""

import contextlib
import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tenure._backends import memory_limits
from tenure._backends.blas import openblas, table
from tenure._backends.cuda import PINNED, Gpu
from tenure._contexts import CPU, cuda_place, managed
from tenure._util import events
from tenure._util.sizes import format_size
from tenure.tiled._execution import (
    STAGING_BUFFERS,
    Executor,
    HostExecutor,
    Progress,
    Runner,
    Traffic,
    gpu_executor,
    progress_reporter,
    transfer_queue,
)
from tenure.tiled._matrices import Area, Matrix, OpenFiles, Task, Tile, TileIO
from tenure.tiled._numpy_guard import OUTPUT_HINT, reject_numpy
from tenure.tiled._scheduler import Capacity, Fetch, Release, Residency, steps

_LEAST_FOR_A_THREAD = 64 * 2**10  # a smaller tile is moved sooner than it is handed over
_NO_STAGE = np.frombuffer(b"", np.uint8)  # since NumPy would allocate a byte for an empty one


@reject_numpy("a Result", f"It holds only what the run measured. {OUTPUT_HINT}")
@dataclass(frozen=True)
class Result:
    """What a run measured. Each figure means what the `Plan`'s does."""

    loads: int
    stores: int
    traffic: dict[tuple[str, str], int]
    peak_tiles: int
    seconds: float


@dataclass(frozen=True)
class Setting:
    """What a plan needs beside its tasks and tiles."""

    name: str
    device: str
    uses_blas: bool
    dtypes: Mapping[Matrix, np.dtype[Any]]  # of each one's tiles in memory
    outputs: Sequence[Matrix]
    zeros: Sequence[tuple[Matrix, Area]]  # of the outputs, where no task writes
    largest: int  # bytes in a tile
    stage: int  # bytes on the host, for reading another type or order
    workspace: int  # bytes for cuBLAS and cuSOLVER
    scratch: int  # bytes in all on the device, beside the tiles


@reject_numpy("a Plan", f"Run it with plan.run(). {OUTPUT_HINT}")
class Plan:
    """From `Job.plan`. Print it to see all of these."""

    loads: int
    """The tiles that will be read."""
    stores: int
    """The tiles that will be written."""
    traffic: dict[tuple[str, str], int]
    """The bytes that will go from one place to another."""
    lower_bound: int
    """About the fewest loads that any plan could have in this much memory."""
    peak: int
    """The most bytes that it will hold on its device, scratch included."""
    peak_tiles: int
    """The most tiles that it will hold there."""

    def __init__(
        self,
        setting: Setting,
        tasks: Sequence[Task],
        stays: list[Residency],
        room: Capacity,
        bound: int,
    ) -> None:
        self._setting, self._tasks, self._stays, self._room = setting, tasks, stays, room
        self._host = CPU if setting.device == CPU else PINNED
        self.loads = sum(stay.source is not None for stay in stays)
        self.stores = sum(stay.dirty for stay in stays)
        self.traffic = self._predict_traffic()
        self.lower_bound = bound
        self.peak, self.peak_tiles = self._predict_peak()

    @managed
    def run(self, *, progress: Progress | bool | None = None) -> Result:
        """Do the job. After an error or Ctrl-C, no new file exists.

        `progress` is a function that is given the tasks done and their total; or whether to show a
        line on standard error, which by default a terminal gets.
        """
        setting, start, total = self._setting, time.perf_counter(), len(self._tasks)
        traffic: Traffic = Counter()
        with contextlib.ExitStack() as stack:
            report = stack.enter_context(progress_reporter(progress))
            files, outputs = stack.enter_context(OpenFiles()), set(setting.outputs)
            # The largest first, since the first get the files that stay open.
            matrices = sorted(setting.dtypes, key=_size, reverse=True)
            contents = {each: each._open_io(files, writes=each in outputs) for each in matrices}
            stage = np.empty(setting.stage, np.uint8) if setting.stage else _NO_STAGE
            held: dict[Tile, Any] = {}
            stack.callback(held.clear)  # after the executor has stopped using them
            with (
                self._executor(traffic) as executor,
                transfer_queue(in_background=self._prefetches) as queue,
            ):
                runner = Runner(
                    executor, contents, held, setting.dtypes, stage, self._host, traffic
                )
                order = steps(self._tasks, self._stays, self._room)
                runner.follow(order, queue, lambda done: report(done, total))
            for matrix, area in setting.zeros:
                contents[matrix].clear(area)
            _publish([contents[each] for each in reversed(matrices) if each in outputs])
        for (source, target), size in traffic.items():
            events.record_transfer(source, target, size)
        seconds = time.perf_counter() - start
        return Result(runner.loads, runner.stores, dict(traffic), runner.peak_tiles, seconds)

    def __repr__(self) -> str:
        setting = self._setting
        ratio = f" ({self.loads / self.lower_bound:.2f} times that)" if self.lower_bound else ""
        rows = {
            "loads": f"{self.loads:,} tiles; the lower bound is {self.lower_bound:,}{ratio}",
            "stores": f"{self.stores:,} tiles",
            "peak": f"{format_size(self.peak)} on {setting.device}, with {self.peak_tiles:,} tiles",
        }
        if setting.device != CPU:
            rows["peak"] += f"; {format_size(STAGING_BUFFERS * setting.largest)} pinned"
        moves = (f"{format_size(size)} from {a} to {b}" for (a, b), size in self.traffic.items())
        rows["traffic"] = f"\n{'':11}".join(moves) or "none"
        lines = (f"  {name:<9}{text}" for name, text in rows.items())
        return "\n".join([f"Plan for {setting.name}: {len(self._tasks):,} tasks", *lines])

    @property
    def _prefetches(self) -> bool:
        """Under a cap, a thread's stack must not take the room that the work needs."""
        needed = (
            memory_limits.stack_size()
            + 2 * openblas.CALL_OVERHEAD
            + self.peak * (self._host == CPU)
        )
        affordable = not memory_limits.is_limited() or memory_limits.can_map(needed)
        return affordable and self._setting.largest >= _LEAST_FOR_A_THREAD

    def _executor(self, traffic: Traffic) -> contextlib.AbstractContextManager[Executor]:
        setting = self._setting
        if setting.uses_blas and setting.device == CPU:
            table.get_blas()  # now, while a cap has the most room for it
        if isinstance(gpu := cuda_place(setting.device), Gpu):
            return gpu_executor(gpu, setting.largest, setting.workspace, traffic)
        return contextlib.nullcontext(HostExecutor())

    def _predict_traffic(self) -> dict[tuple[str, str], int]:
        loaded: Traffic = Counter()
        stored: Traffic = Counter()
        host, device = self._host, self._setting.device
        for stay in self._stays:
            matrix = stay.tile.matrix
            items = stay.nbytes // self._setting.dtypes[matrix].itemsize
            if stay.source:
                loaded[stay.source._place, host] += items * stay.source.dtype.itemsize
                loaded[host, device] += stay.nbytes * (host != device)
            if stay.dirty:
                stored[device, host] += stay.nbytes * (host != device)
                stored[host, matrix._place] += items * matrix.dtype.itemsize
        return dict(loaded + stored)

    def _predict_peak(self) -> tuple[int, int]:
        size = count = most_size = most_count = 0
        for step in steps(self._tasks, self._stays, self._room):
            if isinstance(step, Fetch):
                size, count = size + step.stay.nbytes, count + 1
                most_size, most_count = max(most_size, size), max(most_count, count)
            elif isinstance(step, Release):
                size, count = size - step.stay.nbytes, count - 1
        return most_size + self._setting.scratch, most_count


def _size(matrix: Matrix) -> int:
    return math.prod(matrix.shape) * matrix.dtype.itemsize


def _publish(outputs: list[TileIO]) -> None:
    """All, or none."""
    for output in outputs:
        output.flush()
    try:
        for output in outputs:
            output.publish()
    except BaseException:
        for output in outputs:
            output.withdraw()
        raise
