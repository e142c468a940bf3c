"""Decides when each tile is fetched and evicted, for tasks in a given order. It does no I/O."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tenure.tiled._matrices import Matrix, Task, Tile

_PREFETCH_DEPTH = 4  # the most tiles that are fetched ahead of their first task


class Capacity(NamedTuple):
    """How much may be in memory at once."""

    nbytes: int
    tiles: int


@dataclass(slots=True, eq=False)
class Residency:
    """One period that a tile spends in memory, from its fetch to its eviction."""

    tile: Tile
    nbytes: int
    source: Matrix | None  # where the tile is loaded from, or None if it starts as zeros
    first: int  # the index of the first task that uses the tile in this period
    last: int
    dirty: bool = False


class Fetch(NamedTuple):
    residency: Residency


class Release(NamedTuple):
    residency: Residency


Step = Fetch | Release | Task


def find_residencies(
    tasks: Sequence[Task],
    sizes: Mapping[Tile, int],
    origins: Mapping[Matrix, Matrix | None],
    capacity: Capacity,
    *,
    store_once: bool,
) -> list[Residency]:
    """Return the residencies in the order in which they start. Each task must fit by itself.

    Eviction follows Belady's algorithm: it picks the tile whose next use is furthest away. With
    `store_once`, tiles that a later task will write are evicted only as a last resort.
    """
    uses: dict[Tile, list[int]] = {tile: [] for tile in sizes}  # in reverse order
    last_write: dict[Tile, int] = {}
    for now in reversed(range(len(tasks))):
        for tile in {*tasks[now].reads, *tasks[now].writes}:
            uses[tile].append(now)
        for tile in tasks[now].writes if store_once else ():
            last_write.setdefault(tile, now)

    residencies: list[Residency] = []
    resident: dict[Tile, int] = {}  # each tile's index in `residencies`
    evictable: list[tuple[bool, int, int]] = []  # a heap; entries for past uses are skipped
    written: set[Tile] = set()
    used = 0
    for now, task in enumerate(tasks):
        tiles = dict.fromkeys((*task.reads, *task.writes))
        reads, writes = set(task.reads), set(task.writes)
        for tile in tiles:
            if tile not in resident:
                source = tile.matrix if tile in written else origins[tile.matrix]
                resident[tile] = len(residencies)
                source = source if tile in reads else None
                residencies.append(Residency(tile, sizes[tile], source, now, now))
                used += sizes[tile]
        while used > capacity.nbytes or len(resident) > capacity.tiles:
            _, minus_next, index = heapq.heappop(evictable)
            if -minus_next > now:
                del resident[residencies[index].tile]
                used -= residencies[index].nbytes
        written.update(writes)
        for tile in tiles:
            residency, later = residencies[resident[tile]], uses[tile]
            residency.last, residency.dirty = later.pop(), residency.dirty or tile in writes
            if later:
                written_later = last_write.get(tile, 0) > now
                heapq.heappush(evictable, (written_later, -later[-1], resident[tile]))
            else:
                del resident[tile]
                used -= residency.nbytes
    return residencies


def steps(
    tasks: Sequence[Task], residencies: Sequence[Residency], capacity: Capacity
) -> Iterator[Step]:
    """Yield each task, with the fetches before it and the releases after it.

    A tile is fetched as early as the capacity and the prefetch depth allow, and released right
    after the last task of its residency.
    """
    resident: set[Tile] = set()
    ending: dict[int, list[Residency]] = {}
    used = upcoming = 0
    for now, task in enumerate(tasks):
        while upcoming < len(residencies):
            residency = residencies[upcoming]
            full = used + residency.nbytes > capacity.nbytes or len(resident) == capacity.tiles
            earlier = upcoming - _PREFETCH_DEPTH
            far_enough_ahead = earlier >= 0 and residencies[earlier].first > now
            if full or far_enough_ahead or residency.tile in resident:
                break
            resident.add(residency.tile)
            ending.setdefault(residency.last, []).append(residency)
            used, upcoming = used + residency.nbytes, upcoming + 1
            yield Fetch(residency)
        yield task
        for residency in ending.pop(now, ()):
            resident.remove(residency.tile)
            used -= residency.nbytes
            yield Release(residency)
