"""Jobs, and how a job is planned for a budget."""

import contextlib
import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tenure._contexts import CPU, ordinal_of
from tenure._errors import InvalidType, InvalidValue, NoPlanFits
from tenure._util.sizes import MAX_SIZE, Size, format_size, parse_size
from tenure.linalg._gpu import cublas_workspace_size
from tenure.tiled._matrices import Area, Matrix, Task, Tile, find_alias
from tenure.tiled._numpy_guard import OUTPUT_HINT, reject_numpy
from tenure.tiled._plan import JobSpec, Plan
from tenure.tiled._scheduler import Capacity, Residency, find_residencies

MAX_TASKS = 2_000_000

# A plan sets two tiles aside for prefetching, unless that would add more than 5% to its loads.
_PREFETCH_TILES = 2
_MAX_LOAD_RATIO = 1.05


class _Schedule(NamedTuple):
    tasks: Sequence[Task]
    residencies: list[Residency]

    @property
    def loads(self) -> int:
        return sum(each.source is not None for each in self.residencies)

    @property
    def stores(self) -> int:
        return sum(each.dirty for each in self.residencies)

    @property
    def compulsory_loads(self) -> int:
        """The loads that would remain if no tile were ever evicted."""
        first = {each.tile: each for each in reversed(self.residencies)}
        return sum(each.source is not None for each in first.values())

    def is_nearly_as_good_as(self, best: "_Schedule") -> bool:
        return self.loads <= best.loads * _MAX_LOAD_RATIO and self.stores <= best.stores


@reject_numpy("a Job", f"Run it with job.plan(budget).run(). {OUTPUT_HINT}")
class Job:
    """A sequence of tasks on tiles.

    `matmul`, `cholesky` and `map` return ready-made jobs. To run a job, call `plan` and then
    `Plan.run`.

    Parameters
    ----------
    tasks : iterable of Task
        Up to 2,000,000 tasks. They run one at a time in this order, so put tasks that share tiles
        next to each other.

    Raises
    ------
    TypeError
        If an item is not a `Task`, or its `reads` or `writes` are not lists of tiles.
    ValueError
        If a task has no tiles or writes a tile twice, if an output is read-only or overlaps another
        matrix, or if there are too many tasks.

    Examples
    --------
    >>> def add(tile, total):
    ...     total += tile
    >>> sums = np.zeros((1, 2))
    >>> a, b = tn.tiled.wrap(np.ones((3, 2)), tile=(1, 2)), tn.tiled.wrap(sums)
    >>> tasks = [tn.tiled.Task(add, reads=[a[i, 0], b[0, 0]], writes=[b[0, 0]]) for i in range(3)]
    >>> result = tn.tiled.Job(tasks).plan(max_tiles=2).run()
    >>> sums
    array([[3., 3.]])
    """

    _name = "a job"
    _dtype: np.dtype[Any] | None = None  # of every tile in memory; None keeps each matrix's dtype
    _store_once = False
    _uses_blas = False
    _temporary = 0  # bytes that a task allocates

    def __init__(self, tasks: Iterable[Task]) -> None:
        self._given = _checked(tasks)
        outputs = dict.fromkeys(tile.matrix for task in self._given for tile in task.writes)
        read = dict.fromkeys(tile.matrix for task in self._given for tile in task.reads)
        self._inputs, self._outputs = [each for each in read if each not in outputs], list(outputs)
        check_outputs(self._inputs, self._outputs)

    def plan(
        self, budget: Size | None = None, *, max_tiles: int | None = None, device: str = CPU
    ) -> Plan:
        """Decide when to load and store each tile, so that the job fits the given limits.

        Planning touches no file and no GPU. Give `budget`, `max_tiles`, or both.

        Parameters
        ----------
        budget : int or str, optional
            The most memory to use on `device`, in bytes or as a string such as `"512MiB"`.
        max_tiles : int, optional
            The most tiles to hold on `device` at once.
        device : str, default "cpu"
            Where the tasks run: `"cpu"` or `"cuda:N"`.

        Returns
        -------
        Plan

        Raises
        ------
        tenure.OutOfMemory
            If the job cannot fit. The error is also a ValueError, and gives the smallest limits
            that would work.
        TypeError
            If neither limit is given.
        ValueError
            If `budget` is not a size, or `device` is neither the host nor a GPU.

        Examples
        --------
        >>> a, out = (tn.tiled.wrap(np.ones((4, 4)), tile=2) for _ in range(2))
        >>> plan = tn.tiled.map(np.sqrt, a, out).plan(max_tiles=2)
        >>> plan.loads, plan.stores, plan.peak_tiles
        (4, 4, 2)
        """
        limit = _checked_limits(budget, max_tiles, device)
        spec = self._spec(device)
        capacity = Capacity(limit.nbytes - spec.scratch, limit.tiles)
        count = min(capacity.nbytes // spec.largest, capacity.tiles)
        best = self._schedule(spec, capacity, count)
        if count >= 4 * _PREFETCH_TILES and best.loads > best.compulsory_loads:
            reduced = Capacity(
                capacity.nbytes - _PREFETCH_TILES * spec.largest,
                capacity.tiles - _PREFETCH_TILES,
            )
            with contextlib.suppress(NoPlanFits):
                other = self._schedule(spec, reduced, count - _PREFETCH_TILES)
                best = other if other.is_nearly_as_good_as(best) else best
        # The bound uses the mean size of a tile, because tiles at the edges are smaller.
        sizes = [residency.nbytes for residency in best.residencies]
        mean = sum(sizes) // len(sizes) if sizes else 1
        typical_count = max(min(capacity.nbytes // mean, capacity.tiles), 1)
        bound = max(best.compulsory_loads, self._bound(typical_count))
        return Plan(spec, *best, capacity, bound)

    def _schedule(self, spec: JobSpec, capacity: Capacity, count: int) -> _Schedule:
        """Schedule the job. `count` is the number of tiles that certainly fit in `capacity`."""
        tasks = self._tasks(max(count, 1))
        tiles = {tile for task in tasks for tile in (*task.reads, *task.writes)}
        sizes = {each: math.prod(each.shape) * spec.dtypes[each.matrix].itemsize for each in tiles}
        _check_capacity(_largest_task(tasks, sizes), capacity, spec)
        origins = self._origins()
        return _Schedule(
            tasks, find_residencies(tasks, sizes, origins, capacity, store_once=self._store_once)
        )

    def _tasks(self, capacity: int) -> Sequence[Task]:
        """Return the tasks, in an order that suits a memory of `capacity` tiles."""
        return self._given

    def _origins(self) -> dict[Matrix, Matrix | None]:
        """Map each matrix to the one that its tiles are first loaded from, or to None for zeros."""
        outputs = {each: None if each._blank else each for each in self._outputs}
        return {each: each for each in self._inputs} | outputs

    def _bound(self, capacity: int) -> int:
        """Return a lower bound on the loads, or 0 if only the compulsory loads are known."""
        return 0

    def _zeros(self) -> list[tuple[Matrix, Area]]:
        """Return the areas of the outputs that no task writes, and that must be set to zero."""
        return []

    def _spec(self, device: str) -> JobSpec:
        inputs, outputs = self._inputs, self._outputs
        own = {each: each.dtype.newbyteorder("=") for each in (*inputs, *outputs)}
        dtypes = own if self._dtype is None else dict.fromkeys(own, self._dtype)
        largest = max(
            (math.prod(m.tile) * dtype.itemsize for m, dtype in dtypes.items()), default=1
        )
        staging = max((matrix._staging_size(dtypes[matrix]) for matrix in inputs), default=0)
        workspace = cublas_workspace_size(largest) if self._uses_blas and device != CPU else 0
        scratch = self._temporary + (staging if device == CPU else workspace)
        sizes = largest, staging, workspace, scratch
        return JobSpec(self._name, device, self._uses_blas, dtypes, outputs, self._zeros(), *sizes)


def check_count(tasks: int) -> None:
    if tasks > MAX_TASKS:
        raise InvalidValue(f"a job has at most {MAX_TASKS:,} tasks: use larger tiles")


def check_outputs(inputs: Sequence[Matrix], outputs: Sequence[Matrix]) -> None:
    for output in outputs:
        if not output._writable:
            raise InvalidValue(f"{output!r} is read-only: get an output from create or wrap")
    matrices = [*inputs, *outputs]
    if pair := find_alias([each._footprints() for each in matrices], first_output=len(inputs)):
        other, output = (matrices[number] for number in pair)
        raise InvalidValue(f"the output {output!r} must not alias {other!r}")


def _checked(tasks: Iterable[Task]) -> list[Task]:
    if not isinstance(tasks, Iterable):
        raise InvalidType(f"a job needs tasks, not {tasks!r}")
    checked = [_checked_task(task) for task in itertools.islice(tasks, MAX_TASKS + 1)]
    check_count(len(checked))
    return checked


def _checked_task(task: Task) -> Task:
    if not (isinstance(task, Task) and callable(task.fn)):
        raise InvalidType(f"a job is made of Task(fn, reads, writes), not of {task!r}")
    reads, writes = (tuple(each) if isinstance(each, Iterable) else (each,) for each in task[1:])
    if not all(isinstance(tile, Tile) for tile in (*reads, *writes)):
        raise InvalidType(f"reads and writes are lists of tiles, such as [a[0, 1]], in {task!r}")
    if not (reads or writes) or len(set(writes)) < len(writes):
        raise InvalidValue(f"a task needs a tile, and must not write one twice: {task!r}")
    return Task(task.fn, reads, writes)


def _checked_limits(budget: Size | None, max_tiles: Any, device: str) -> Capacity:
    if device != CPU and ordinal_of(device) is None:
        raise InvalidValue(f'device must be "cpu" or "cuda:N", not {device!r}')
    if budget is None and max_tiles is None:
        raise InvalidType("a plan needs a budget, max_tiles, or both")
    if not (max_tiles is None or hasattr(max_tiles, "__index__")):
        raise InvalidType(f"max_tiles must be a whole number, not {max_tiles!r}")
    return Capacity(
        MAX_SIZE if budget is None else parse_size(budget),
        MAX_SIZE if max_tiles is None else operator.index(max_tiles),
    )


def _largest_task(tasks: Sequence[Task], sizes: dict[Tile, int]) -> Capacity:
    """Return the most bytes, and the most tiles, that any one task needs."""
    nbytes = count = 0
    for task in tasks:
        tiles = {*task.reads, *task.writes}
        nbytes, count = max(nbytes, sum(map(sizes.__getitem__, tiles))), max(count, len(tiles))
    return Capacity(nbytes, count)


def _check_capacity(needed: Capacity, capacity: Capacity, spec: JobSpec) -> None:
    if needed.nbytes > capacity.nbytes or needed.tiles > capacity.tiles:
        minimum = needed.nbytes + spec.scratch
        raise NoPlanFits(
            f"{spec.name} does not fit: it needs at least a budget of {minimum} bytes "
            f"({format_size(minimum)}), and max_tiles={needed.tiles}.\n"
            "Raise the limits, or use smaller tiles."
        )
