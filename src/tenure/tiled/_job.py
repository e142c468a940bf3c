"""Jobs, and the fitting of one to a budget."""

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
from tenure.tiled._plan import Plan, Setting
from tenure.tiled._scheduler import Capacity, Residency, find_stays

MAX_TASKS = 2_000_000

# Capacity for two tiles is kept for prefetching, unless that would cost this many times the loads.
_SPARE_TILES, _PRICE_OF_PREFETCH = 2, 1.05


class _Fit(NamedTuple):
    tasks: Sequence[Task]
    stays: list[Residency]


@reject_numpy("a Job", f"Run it with job.plan(budget).run(). {OUTPUT_HINT}")
class Job:
    """Work on tiles: `tasks`, which will run in that order."""

    _name = "a job"
    _dtype: np.dtype[Any] | None = None  # of all its tiles in memory, if not their matrices' own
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
        """Return a plan that holds at most `budget` bytes and `max_tiles` tiles on `device`.

        If there is none, the error gives the least that would do. It touches no file or device.
        """
        limit = _checked_limits(budget, max_tiles, device)
        setting = self._setting(device)
        room = Capacity(limit.nbytes - setting.scratch, limit.tiles)
        count = min(room.nbytes // setting.largest, room.tiles)
        best = self._fit(setting, room, count)
        if count >= 4 * _SPARE_TILES and _loads(best.stays) > _needed(best.stays):
            less = Capacity(room.nbytes - _SPARE_TILES * setting.largest, room.tiles - _SPARE_TILES)
            with contextlib.suppress(NoPlanFits):
                other = self._fit(setting, less, count - _SPARE_TILES)
                best = other if _nearly_as_good(other.stays, best.stays) else best
        mean = sum(stay.nbytes for stay in best.stays) // len(best.stays) if best.stays else 1
        most = max(min(room.nbytes // mean, room.tiles), 1)  # small tiles at the edges count too
        bound = max(_needed(best.stays), self._bound(most))
        return Plan(setting, *best, room, bound)

    def _fit(self, setting: Setting, room: Capacity, count: int) -> _Fit:
        """`count` is the tiles that are sure to fit."""
        tasks = self._tasks(max(count, 1))
        tiles = {tile for task in tasks for tile in (*task.reads, *task.writes)}
        sizes = {
            each: math.prod(each.shape) * setting.dtypes[each.matrix].itemsize for each in tiles
        }
        _check_room(_need(tasks, sizes), room, setting)
        origins = self._origins()
        return _Fit(tasks, find_stays(tasks, sizes, origins, room, store_once=self._store_once))

    def _tasks(self, room: int) -> Sequence[Task]:
        """In an order that suits room for so many tiles."""
        return self._given

    def _origins(self) -> dict[Matrix, Matrix | None]:
        """Where each one's tiles are first loaded from."""
        outputs = {each: None if each._blank else each for each in self._outputs}
        return {each: each for each in self._inputs} | outputs

    def _bound(self, room: int) -> int:
        """On the loads, beyond that each tile that is read must be loaded once."""
        return 0

    def _zeros(self) -> list[tuple[Matrix, Area]]:
        return []

    def _setting(self, device: str) -> Setting:
        inputs, outputs = self._inputs, self._outputs
        own = {each: each.dtype.newbyteorder("=") for each in (*inputs, *outputs)}
        dtypes = own if self._dtype is None else dict.fromkeys(own, self._dtype)
        largest = max(
            (math.prod(m.tile) * dtype.itemsize for m, dtype in dtypes.items()), default=1
        )
        stage = max((matrix._stage(dtypes[matrix]) for matrix in inputs), default=0)
        workspace = cublas_workspace_size(largest) if self._uses_blas and device != CPU else 0
        scratch = self._temporary + (stage if device == CPU else workspace)
        sizes = largest, stage, workspace, scratch
        return Setting(self._name, device, self._uses_blas, dtypes, outputs, self._zeros(), *sizes)


def check_count(tasks: int) -> None:
    if tasks > MAX_TASKS:
        raise InvalidValue(f"a job has at most {MAX_TASKS:,} tasks: use larger tiles")


def check_outputs(inputs: Sequence[Matrix], outputs: Sequence[Matrix]) -> None:
    for output in outputs:
        if not output._writable:
            raise InvalidValue(f"{output!r} is read-only: write to one from create or wrap")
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
        raise InvalidValue(f"a task needs a tile, and writes each only once, unlike {task!r}")
    return Task(task.fn, reads, writes)


def _checked_limits(budget: Size | None, max_tiles: Any, device: str) -> Capacity:
    if device != CPU and ordinal_of(device) is None:
        raise InvalidValue(f'tiles are worked on by "cpu" or "cuda:N", not by {device!r}')
    if budget is None and max_tiles is None:
        raise InvalidType("a plan needs a budget, max_tiles, or both")
    if not (max_tiles is None or hasattr(max_tiles, "__index__")):
        raise InvalidType(f"max_tiles must be a whole number, not {max_tiles!r}")
    return Capacity(
        MAX_SIZE if budget is None else parse_size(budget),
        MAX_SIZE if max_tiles is None else operator.index(max_tiles),
    )


def _need(tasks: Sequence[Task], sizes: dict[Tile, int]) -> Capacity:
    """What the largest task holds."""
    nbytes = count = 0
    for task in tasks:
        tiles = {*task.reads, *task.writes}
        nbytes, count = max(nbytes, sum(map(sizes.__getitem__, tiles))), max(count, len(tiles))
    return Capacity(nbytes, count)


def _check_room(need: Capacity, room: Capacity, setting: Setting) -> None:
    if need.nbytes > room.nbytes or need.tiles > room.tiles:
        least = need.nbytes + setting.scratch
        raise NoPlanFits(
            f"{setting.name} does not fit: the least that would do is a budget of {least} bytes "
            f"({format_size(least)}), and max_tiles={need.tiles}.\n"
            "Allow that, or use smaller tiles."
        )


def _loads(stays: Iterable[Residency]) -> int:
    return sum(stay.source is not None for stay in stays)


def _needed(stays: list[Residency]) -> int:
    """The loads that there would be if every tile could stay."""
    return _loads({stay.tile: stay for stay in reversed(stays)}.values())


def _nearly_as_good(stays: list[Residency], best: list[Residency]) -> bool:
    stores = [sum(stay.dirty for stay in each) for each in (stays, best)]
    return _loads(stays) <= _loads(best) * _PRICE_OF_PREFETCH and stores[0] <= stores[1]
