"""When each tile comes and goes, for tasks in a given order. It touches no file and no device."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tenure.tiled._matrices import Matrix, Task, Tile

_MAX_EARLY = 4  # tiles that are in memory before their task


class Capacity(NamedTuple):
    nbytes: int
    tiles: int


@dataclass(slots=True, eq=False)
class Residency:
    """A tile's time in memory."""

    tile: Tile
    nbytes: int
    source: Matrix | None  # None if it starts as zeros
    first: int  # the first task that uses it
    last: int
    dirty: bool = False


class Fetch(NamedTuple):
    stay: Residency


class Release(NamedTuple):
    stay: Residency


Step = Fetch | Release | Task


def find_stays(
    tasks: Sequence[Task],
    sizes: Mapping[Tile, int],
    origins: Mapping[Matrix, Matrix | None],
    room: Capacity,
    *,
    store_once: bool,
) -> list[Residency]:
    """In the order that they start. What makes way is the tile whose next use is furthest off; with
    `store_once`, one that a task has yet to write goes last. Any one task must fit."""
    uses: dict[Tile, list[int]] = {tile: [] for tile in sizes}  # the next is at the end
    last_write: dict[Tile, int] = {}
    for now in reversed(range(len(tasks))):
        for tile in {*tasks[now].reads, *tasks[now].writes}:
            uses[tile].append(now)
        for tile in tasks[now].writes if store_once else ():
            last_write.setdefault(tile, now)

    stays: list[Residency] = []
    held: dict[Tile, int] = {}  # each one's place among the stays
    victims: list[tuple[bool, int, int]] = []  # those whose use has come are passed over
    written: set[Tile] = set()
    used = 0
    for now, task in enumerate(tasks):
        tiles = dict.fromkeys((*task.reads, *task.writes))
        reads, writes = set(task.reads), set(task.writes)
        for tile in tiles:
            if tile not in held:
                source = tile.matrix if tile in written else origins[tile.matrix]
                held[tile] = len(stays)
                stays.append(
                    Residency(tile, sizes[tile], source if tile in reads else None, now, now)
                )
                used += sizes[tile]
        while used > room.nbytes or len(held) > room.tiles:
            _, minus_next, number = heapq.heappop(victims)
            if -minus_next > now:
                del held[stays[number].tile]
                used -= stays[number].nbytes
        written.update(writes)
        for tile in tiles:
            stay, later = stays[held[tile]], uses[tile]
            stay.last, stay.dirty = later.pop(), stay.dirty or tile in writes
            if later:
                heapq.heappush(victims, (last_write.get(tile, 0) > now, -later[-1], held[tile]))
            else:
                del held[tile]
                used -= stay.nbytes
    return stays


def steps(tasks: Sequence[Task], stays: Sequence[Residency], room: Capacity) -> Iterator[Step]:
    """A tile goes after its last task, and comes as early as there is room for it."""
    held: set[Tile] = set()
    ending: dict[int, list[Residency]] = {}
    used = coming = 0
    for now, task in enumerate(tasks):
        while coming < len(stays):
            stay = stays[coming]
            full = used + stay.nbytes > room.nbytes or len(held) == room.tiles
            enough = coming >= _MAX_EARLY and stays[coming - _MAX_EARLY].first > now
            if full or enough or stay.tile in held:
                break
            held.add(stay.tile)
            ending.setdefault(stay.last, []).append(stay)
            used, coming = used + stay.nbytes, coming + 1
            yield Fetch(stay)
        yield task
        for stay in ending.pop(now, ()):
            held.remove(stay.tile)
            used -= stay.nbytes
            yield Release(stay)
