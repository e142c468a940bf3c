"""Plans: what a job will transfer and hold under a budget, and how it is run."""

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

_MIN_PREFETCH_BYTES = 64 * 2**10  # for smaller tiles, a thread costs more time than it saves
_NO_STAGING = np.frombuffer(b"", np.uint8)  # np.empty(0) would allocate one byte


@reject_numpy("a Result", f"It holds only what the run measured. {OUTPUT_HINT}")
@dataclass(frozen=True)
class Result:
    """The measurements of one run, as `Plan.run` returns them.

    Attributes
    ----------
    loads
        The number of tiles that were read.
    stores
        The number of tiles that were written.
    traffic
        The bytes that were transferred, keyed by `(source place, target place)`.
    peak_tiles
        The largest number of tiles that were on the device at once.
    seconds
        The wall-clock time of the run.
    """

    loads: int
    stores: int
    traffic: dict[tuple[str, str], int]
    peak_tiles: int
    seconds: float


@dataclass(frozen=True)
class JobSpec:
    """Everything that a plan needs to know about its job, apart from the tasks."""

    name: str
    device: str
    uses_blas: bool
    dtypes: Mapping[Matrix, np.dtype[Any]]  # the dtype of each matrix's tiles in memory
    outputs: Sequence[Matrix]
    zeros: Sequence[tuple[Matrix, Area]]  # areas of the outputs that no task writes
    largest: int  # bytes in the largest tile
    staging: int  # bytes in the host buffer for reading another dtype or order
    workspace: int  # bytes for cuBLAS and cuSOLVER
    scratch: int  # all bytes on the device that are not tiles


@reject_numpy("a Plan", f"Run it with plan.run(). {OUTPUT_HINT}")
class Plan:
    """A job that has been scheduled to fit a budget, as `Job.plan` returns it.

    The attributes predict what `run` will do. Print the plan to see all of them.

    Attributes
    ----------
    loads
        The number of tiles that will be read.
    stores
        The number of tiles that will be written.
    traffic
        The bytes that will be transferred, keyed by `(source place, target place)`.
    lower_bound
        An estimate of the fewest loads that any plan could need with this much memory.
    peak
        The most bytes that will be on the device at once, including scratch memory.
    peak_tiles
        The largest number of tiles that will be on the device at once.
    """

    loads: int
    stores: int
    traffic: dict[tuple[str, str], int]
    lower_bound: int
    peak: int
    peak_tiles: int

    def __init__(
        self,
        spec: JobSpec,
        tasks: Sequence[Task],
        residencies: list[Residency],
        capacity: Capacity,
        bound: int,
    ) -> None:
        self._spec, self._tasks = spec, tasks
        self._residencies, self._capacity = residencies, capacity
        self._host = CPU if spec.device == CPU else PINNED
        self.loads = sum(residency.source is not None for residency in residencies)
        self.stores = sum(residency.dirty for residency in residencies)
        self.traffic = self._predict_traffic()
        self.lower_bound = bound
        self.peak, self.peak_tiles = self._predict_peak()

    @managed
    def run(self, *, progress: Progress | bool | None = None) -> Result:
        """Run the job.

        After an error or Ctrl-C, none of the job's new files exists. An output from `wrap` is
        written in place, so it may be left partly written.

        Parameters
        ----------
        progress : bool or callable, optional
            Whether to show a progress line on standard error. By default the line is shown if that
            is a terminal. A function is called as `progress(done, total)` after each task.

        Returns
        -------
        Result
            What the run measured.

        Raises
        ------
        OSError
            If a file cannot be read or written, the disk is full, or an output's path now exists.
        ValueError
            If an input file has changed, or the job that creates it has not run yet.
        tenure.OutOfMemory
            If the device, or a budget around the run, cannot provide the plan's memory.

        Examples
        --------
        >>> a, out = (tn.tiled.wrap(np.ones((2, 4)), tile=2) for _ in range(2))
        >>> plan = tn.tiled.map(np.sqrt, a, out).plan(max_tiles=2)
        >>> result = plan.run(progress=lambda done, total: print(done, "of", total))
        1 of 2
        2 of 2
        >>> result.loads == plan.loads
        True
        """
        spec, start, total = self._spec, time.perf_counter(), len(self._tasks)
        traffic: Traffic = Counter()
        with contextlib.ExitStack() as stack:
            report = stack.enter_context(progress_reporter(progress))
            files, outputs = stack.enter_context(OpenFiles()), set(spec.outputs)
            # Open the largest first, because only the first few outputs avoid a scratch file.
            matrices = sorted(spec.dtypes, key=_size, reverse=True)
            io = {each: each._open_io(files, writes=each in outputs) for each in matrices}
            staging = np.empty(spec.staging, np.uint8) if spec.staging else _NO_STAGING
            resident: dict[Tile, Any] = {}
            stack.callback(resident.clear)  # runs after the executor has stopped using the tiles
            with self._executor(traffic) as executor:
                runner = Runner(executor, io, resident, spec.dtypes, staging, self._host, traffic)
                order = steps(self._tasks, self._residencies, self._capacity)
                with transfer_queue(runner.write_back, in_background=self._prefetches) as queue:
                    runner.follow(order, queue, lambda done: report(done, total))
            for matrix, area in spec.zeros:
                io[matrix].clear(area)
            _publish([io[each] for each in reversed(matrices) if each in outputs])
        for (source, target), size in traffic.items():
            events.record_transfer(source, target, size)
        seconds = time.perf_counter() - start
        return Result(runner.loads, runner.stores, dict(traffic), runner.peak_tiles, seconds)

    def __repr__(self) -> str:
        spec = self._spec
        ratio = f" ({self.loads / self.lower_bound:.2f} times that)" if self.lower_bound else ""
        rows = {
            "loads": f"{self.loads:,} tiles; the lower bound is {self.lower_bound:,}{ratio}",
            "stores": f"{self.stores:,} tiles",
            "peak": f"{format_size(self.peak)} on {spec.device}, with {self.peak_tiles:,} tiles",
        }
        if spec.device != CPU:
            rows["peak"] += f"; {format_size(STAGING_BUFFERS * spec.largest)} pinned"
        transfers = (
            f"{format_size(size)} from {a} to {b}" for (a, b), size in self.traffic.items()
        )
        rows["traffic"] = f"\n{'':11}".join(transfers) or "none"
        lines = (f"  {name:<9}{text}" for name, text in rows.items())
        return "\n".join([f"Plan for {spec.name}: {len(self._tasks):,} tasks", *lines])

    @property
    def _prefetches(self) -> bool:
        """Whether to use a thread. Its stack must not use up a memory limit that the work needs."""
        needed = (
            memory_limits.stack_size()
            + 2 * openblas.CALL_OVERHEAD
            + self.peak * (self._host == CPU)
        )
        affordable = not memory_limits.is_limited() or memory_limits.can_map(needed)
        return affordable and self._spec.largest >= _MIN_PREFETCH_BYTES

    def _executor(self, traffic: Traffic) -> contextlib.AbstractContextManager[Executor]:
        spec = self._spec
        if spec.uses_blas and spec.device == CPU:
            table.get_blas()  # load it before the tiles use up a memory limit
        if isinstance(gpu := cuda_place(spec.device), Gpu):
            return gpu_executor(gpu, spec.largest, spec.workspace, traffic)
        return contextlib.nullcontext(HostExecutor())

    def _predict_traffic(self) -> dict[tuple[str, str], int]:
        loaded: Traffic = Counter()
        stored: Traffic = Counter()
        host, device = self._host, self._spec.device
        for residency in self._residencies:
            matrix = residency.tile.matrix
            items = residency.nbytes // self._spec.dtypes[matrix].itemsize
            if residency.source:
                loaded[residency.source._place, host] += items * residency.source.dtype.itemsize
                loaded[host, device] += residency.nbytes * (host != device)
            if residency.dirty:
                stored[device, host] += residency.nbytes * (host != device)
                stored[host, matrix._place] += items * matrix.dtype.itemsize
        return dict(loaded + stored)

    def _predict_peak(self) -> tuple[int, int]:
        size = count = peak_size = peak_count = 0
        for step in steps(self._tasks, self._residencies, self._capacity):
            if isinstance(step, Fetch):
                size, count = size + step.residency.nbytes, count + 1
                peak_size, peak_count = max(peak_size, size), max(peak_count, count)
            elif isinstance(step, Release):
                size, count = size - step.residency.nbytes, count - 1
        return peak_size + self._spec.scratch, peak_count


def _size(matrix: Matrix) -> int:
    return math.prod(matrix.shape) * matrix.dtype.itemsize


def _publish(outputs: list[TileIO]) -> None:
    """Publish every output, or none of them."""
    for output in outputs:
        output.flush()
    try:
        for output in outputs:
            output.publish()
    except BaseException:
        for output in outputs:
            output.unpublish()
        raise
