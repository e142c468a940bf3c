"""Divides one process's memory among its lines. This module has plain arithmetic, and no I/O.

Large blocks are measured. Small blocks and Tenure's cache are taken to be in RAM as far as the
process has grown enough to hold them. No hook sees the rest, so the running line gets its growth.
"""

from typing import NamedTuple, Self

# These stand in the place of a line, for memory that belongs to none.
INTERPRETER, IMPORTS, CACHE, UNKNOWN = "<python>", "<import>", "<cache>", ""
INHERITED = "<forked>"  # counted for the parent
PROGRAM = "<program>"  # all of a process that keeps no record

# Python itself, or the end of an import, may take this much between two samples.
_START = 8 * 2**20

_MAX_LAYERS = 256


class Site(NamedTuple):
    """A row of the process's tracer."""

    line: str
    is_spilled: bool


Sizes = dict[Site, int]


class Layers:
    """The memory that no hook sees, as a stack with a layer for each line that made it grow.

    A fall is taken from the top. So an error in one sample is undone by the next.
    """

    def __init__(self, inherited: int | None) -> None:
        """`inherited` is given for a forked process."""
        self.layers: list[tuple[str, int]] = [(INHERITED, inherited)] if inherited else []
        self.total = inherited or 0
        self._last_line, self._last_growth = INTERPRETER, _START if inherited is None else 0

    @property
    def growing(self) -> str | None:
        """The line that made it grow in the last sample, if any did."""
        is_line = self._last_line not in (INTERPRETER, IMPORTS)
        return self._last_line if is_line and self._last_growth else None

    def resize(self, total: int, line: str) -> None:
        change, self.total = total - self.total, total
        if change < 0:
            self._shrink(-change)
        # The line of the last sample ran for some of the time since, perhaps at its old pace.
        earlier = min(change, self._last_growth)
        self._grow(self._last_line, earlier)
        self._grow(line, change - earlier)
        own = change if line == self._last_line else change - earlier
        self._last_growth = max(own, _START if line in (INTERPRETER, IMPORTS) else 0)
        self._last_line = line

    def within(self, most: int) -> tuple[tuple[str, int], ...]:
        """The layers as they would be after a fall to `most`, if they are larger."""
        fallen = Layers(inherited=0)
        fallen.layers = self.layers.copy()
        if self.total > most:
            fallen._shrink(self.total - most)
        return tuple(fallen.layers)

    def _grow(self, line: str, size: int) -> None:
        if size <= 0:
            return
        if self.layers and self.layers[-1][0] == line:
            size += self.layers.pop()[1]
        self.layers.append((line, size))
        if len(self.layers) > _MAX_LAYERS:
            self._merge()

    def _merge(self) -> None:
        """Leave one layer for each line, and if they are still many, only the largest."""
        sizes: dict[str, int] = {}
        for line, size in self.layers:
            sizes[line] = sizes.get(line, 0) + size
        small = sorted(sizes, key=sizes.__getitem__)[: -_MAX_LAYERS // 2]
        rest = sum(sizes.pop(line) for line in small)
        self.layers = [(UNKNOWN, rest)] * bool(rest) + list(sizes.items())

    def _shrink(self, size: int) -> None:
        # When about as much is freed at once as one line took, it is probably that line's.
        for at, (line, held) in reversed(list(enumerate(self.layers))):
            if size > _START and abs(held - size) < size / 8 and line not in (IMPORTS, INHERITED):
                self.layers.append(self.layers.pop(at))
                break
        while size and self.layers:
            line, held = self.layers.pop()
            if held > size:
                self.layers.append((line, held - size))
            size -= min(held, size)


class Holdings(NamedTuple):
    """What one process held at one moment, in bytes."""

    allocated: Sizes
    touched: Sizes
    guessed: Sizes  # the part of `touched` that was not measured
    cache: int
    layers: tuple[tuple[str, int], ...]

    @property
    def spilled(self) -> int:
        return sum(size for site, size in self.touched.items() if site.is_spilled)

    @property
    def total(self) -> int:
        """All its memory, spilled or not, except what it shares with its parent."""
        unseen = sum(size for line, size in self.layers if line != INHERITED)
        return sum(self.touched.values()) + self.cache + unseen

    def raised(self, growth: int, room: Sizes) -> Self:
        """These holdings at a peak that fell between two samples.

        The process is known to have grown by `growth`, and `room` is the most that each line can
        have added. Small blocks are filled first, so that an idle reservation is blamed last.
        """
        allocated, touched, guessed, left = dict(self.allocated), dict(self.touched), {}, growth
        cache = self.cache
        for site in sorted(room, key=room.__getitem__):
            reused = 0 if site.is_spilled else min(cache, max(room[site] - left, 0))
            size = min(room[site], left + reused)
            left, cache = left - (size - reused), cache - reused
            if size > 0:
                guessed[site] = size
                touched[site] = touched.get(site, 0) + size
                allocated[site] = max(allocated.get(site, 0), touched[site] + room[site] - size)
        return self._replace(allocated=allocated, touched=touched, guessed=guessed, cache=cache)


NOTHING = Holdings({}, {}, {}, 0, ())


class Heap(NamedTuple):
    """A reading of a process's record."""

    allocated: Sizes
    touched: Sizes  # in large blocks
    small: Sizes  # in the other blocks, whose pages are not measured
    cached: int
    has_changed: bool  # a large block has come or gone since the last reading
    is_still: bool  # none came or went while the process was being measured


class Accountant:
    """Follows one process from sample to sample."""

    def __init__(self, inherited: int | None) -> None:
        self._layers = Layers(inherited)
        self._small = self._cache = 0

    def rest(self) -> None:
        """The process has not changed since the last sample."""
        self._layers.resize(self._layers.total, UNKNOWN)

    def at_end(self, held: Holdings, growth: int, new: Sizes) -> Holdings | None:
        """If unseen memory was growing when the process ended, give it what `new` blocks cannot
        hold of the last `growth`. It would otherwise go to some idle reservation."""
        if not (line := self._layers.growing):
            return None
        raised = held.raised(growth, new)
        return raised._replace(layers=(*held.layers, (line, growth - (raised.total - held.total))))

    def divide(self, anonymous: int, heap: Heap, line: str) -> Holdings:
        """`anonymous` is the process's memory in RAM, and `line` the one that is running."""
        small_in_ram = {site: size for site, size in heap.small.items() if not site.is_spilled}
        large_in_ram = {site: size for site, size in heap.touched.items() if not site.is_spilled}
        large_in_ram = _scaled(large_in_ram, anonymous)  # some may be in swap

        rest = anonymous - sum(large_in_ram.values())
        growth = max(rest - self._layers.total, 0)
        self._small = min(max(self._small, growth), sum(small_in_ram.values()), rest)
        may_be_cache = max(growth - self._small, 0) if heap.has_changed else self._cache
        self._cache = min(may_be_cache, heap.cached, rest - self._small)
        unseen = rest - self._small - self._cache
        if heap.is_still:
            self._layers.resize(unseen, line)

        touched = heap.touched | large_in_ram
        for site, size in (heap.small | _scaled(small_in_ram, self._small)).items():
            touched[site] = touched.get(site, 0) + size
        return Holdings(heap.allocated, touched, {}, self._cache, self._layers.within(unseen))


def _scaled(sizes: Sizes, most: int) -> Sizes:
    total = sum(sizes.values())
    return sizes if total <= most else {site: size * most // total for site, size in sizes.items()}
