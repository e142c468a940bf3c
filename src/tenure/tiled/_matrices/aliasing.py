"""Finds an output that shares bytes with another matrix, without comparing every pair.

Matrices are sorted into groups that cannot meet: by their file, by their addresses, and by their
addresses modulo a stride, which parts the columns of one array. Pairs are compared only in a group
that none of those can split.
"""

import mmap
import os
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

_MEMORY = "memory"
_ANY_FILE_SIZE = 2**64


class _Layout(NamedTuple):
    """Items of `width` bytes, from `start`."""

    start: int
    width: int
    axes: tuple[tuple[int, int], ...] = ()  # a stride above 0, and a count above 1

    @property
    def stop(self) -> int:
        return self.start + self.width + sum(stride * (count - 1) for stride, count in self.axes)

    def modulo(self, period: int, origin: int) -> list["_Layout"]:
        """Layouts that cover the remainder of each of its addresses, counted from `origin`."""
        axes = tuple(axis for axis in self.axes if axis[0] % period)
        first = _Layout((self.start - origin) % period, self.width, axes)
        if first.stop - first.start > period:
            return [_Layout(0, period)]
        wraps = first.stop > period
        return [first, first._replace(start=first.start - period)] if wraps else [first]


class Footprint(NamedTuple):
    """The bytes that a matrix has in memory, or in one file."""

    space: Hashable
    layout: _Layout
    array: NDArray[Any] | None = None
    mapping: mmap.mmap | None = None  # through which the array sees the file

    def meets(self, other: "Footprint") -> bool:
        if self.array is not None and other.array is not None and self.mapping is other.mapping:
            return np.shares_memory(self.array, other.array)
        return self.layout.start < other.layout.stop and other.layout.start < self.layout.stop


def of_file(path: str) -> Footprint:
    return Footprint(_identity(path), _Layout(0, _ANY_FILE_SIZE))


def of_array(array: NDArray[Any]) -> list[Footprint]:
    """A view of a memmap has a second, since another matrix may map or read the same file."""
    if not array.size:
        return []
    sides = zip(map(abs, array.strides), array.shape, strict=True)
    axes = tuple((stride, count) for stride, count in sides if stride and count > 1)
    layout = _Layout(byte_bounds(array)[0], array.itemsize, axes)
    found = [Footprint(_MEMORY, layout, array)]
    owner: Any = array
    while not isinstance(base := getattr(owner, "base", None), mmap.mmap | None):
        owner = base
    if base is not None and isinstance(owner, np.memmap) and owner.filename:
        in_file = layout._replace(start=layout.start - owner.ctypes.data + owner.offset)
        found.append(Footprint(_identity(owner.filename), in_file, array, base))
    return found


def _identity(path: str) -> Hashable:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def find_alias(
    matrices: Sequence[Sequence[Footprint]], *, first_output: int
) -> tuple[int, int] | None:
    """The numbers of a matrix and of a later one that meets it and is an output."""
    spaces: dict[Hashable, dict[int, Footprint]] = defaultdict(dict)
    for number, footprints in enumerate(matrices):
        for each in footprints:
            spaces[each.space][number] = each
    groups = list(spaces.values())
    while groups:
        group = groups.pop()
        if len(group) < 2 or max(group) < first_output:
            continue
        if parts := _split([(each.layout, number) for number, each in group.items()]):
            groups += ({number: group[number] for number in part} for part in parts)
            continue
        for output in sorted(number for number in group if number >= first_output):
            for other, footprint in group.items():
                if other < output and footprint.meets(group[output]):
                    return other, output
    return None


def _split(layouts: list[tuple[_Layout, int]]) -> list[set[int]] | None:
    """Smaller groups of the numbers, such that any two layouts that meet are together in one."""
    count = len(layouts)
    for _ in range(3):  # as they are, and without each of two axes
        parts = list(_runs(layouts))
        if all(len(part) < count for part in parts):
            return parts
        strides = Counter(max(layout.axes)[0] for layout, _ in layouts if layout.axes)
        if not strides:
            break
        ((period, _),) = strides.most_common(1)
        origin = min(layouts)[0].start  # so that the rows of one array do not wrap around
        layouts = [(each, n) for layout, n in layouts for each in layout.modulo(period, origin)]
    return None


def _runs(layouts: list[tuple[_Layout, int]]) -> Iterator[set[int]]:
    """The numbers of those that follow one another with no gap between their bounds."""
    run: set[int] = set()
    end = 0
    for layout, number in sorted(layouts):
        if run and layout.start >= end:
            yield run
            run = set()
        end = max(end, layout.stop) if run else layout.stop
        run.add(number)
    yield run
