"""Finds an output that overlaps another matrix, without comparing every pair of matrices.

The matrices are partitioned into groups that cannot overlap: first by file, then by address range,
then by address modulo a stride, which separates the columns of one array. Pairs are compared only
within a group that cannot be split further.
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
    """A strided set of items, each `width` bytes long, whose lowest address is `start`."""

    start: int
    width: int
    axes: tuple[tuple[int, int], ...] = ()  # (stride, count), where stride > 0 and count > 1

    @property
    def stop(self) -> int:
        return self.start + self.width + sum(stride * (count - 1) for stride, count in self.axes)

    def modulo(self, period: int, origin: int) -> list["_Layout"]:
        """Return layouts that cover `(address - origin) % period` for each address in this one."""
        axes = tuple(axis for axis in self.axes if axis[0] % period)
        first = _Layout((self.start - origin) % period, self.width, axes)
        if first.stop - first.start > period:
            return [_Layout(0, period)]
        wraps = first.stop > period
        return [first, first._replace(start=first.start - period)] if wraps else [first]


class Footprint(NamedTuple):
    """The bytes that a matrix occupies in one address space: memory, or one file."""

    space: Hashable
    layout: _Layout
    array: NDArray[Any] | None = None
    mapping: mmap.mmap | None = None  # the array's mapping of the file

    def overlaps(self, other: "Footprint") -> bool:
        if self.array is not None and other.array is not None and self.mapping is other.mapping:
            return np.shares_memory(self.array, other.array)
        return self.layout.start < other.layout.stop and other.layout.start < self.layout.stop


def file_footprint(path: str) -> Footprint:
    return Footprint(_file_identity(path), _Layout(0, _ANY_FILE_SIZE))


def array_footprints(array: NDArray[Any]) -> list[Footprint]:
    """A memmap also has a footprint in its file, which another matrix may map or read."""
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
        found.append(Footprint(_file_identity(owner.filename), in_file, array, base))
    return found


def _file_identity(path: str) -> Hashable:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def find_alias(
    matrices: Sequence[Sequence[Footprint]], *, first_output: int
) -> tuple[int, int] | None:
    """Return the indices of two matrices that overlap, of which the second is an output."""
    spaces: dict[Hashable, dict[int, Footprint]] = defaultdict(dict)
    for index, footprints in enumerate(matrices):
        for each in footprints:
            spaces[each.space][index] = each
    groups = list(spaces.values())
    while groups:
        group = groups.pop()
        if len(group) < 2 or max(group) < first_output:
            continue
        if parts := _split([(each.layout, index) for index, each in group.items()]):
            groups += ({index: group[index] for index in part} for part in parts)
            continue
        for output in sorted(index for index in group if index >= first_output):
            for other, footprint in group.items():
                if other < output and footprint.overlaps(group[output]):
                    return other, output
    return None


def _split(layouts: list[tuple[_Layout, int]]) -> list[set[int]] | None:
    """Split the indices into smaller groups that keep overlapping layouts together, if possible."""
    count = len(layouts)
    for _ in range(3):  # the layouts as given, then with one axis folded away, then with two
        parts = list(_overlapping_groups(layouts))
        if all(len(part) < count for part in parts):
            return parts
        strides = Counter(max(layout.axes)[0] for layout, _ in layouts if layout.axes)
        if not strides:
            break
        ((period, _),) = strides.most_common(1)
        origin = min(layouts)[0].start  # so that the rows of one array do not wrap around
        layouts = [(each, n) for layout, n in layouts for each in layout.modulo(period, origin)]
    return None


def _overlapping_groups(layouts: list[tuple[_Layout, int]]) -> Iterator[set[int]]:
    """Yield the indices of each chain of layouts whose address ranges overlap."""
    group: set[int] = set()
    end = 0
    for layout, index in sorted(layouts):
        if group and layout.start >= end:
            yield group
            group = set()
        end = max(end, layout.stop) if group else layout.stop
        group.add(index)
    yield group
