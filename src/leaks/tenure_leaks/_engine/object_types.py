"""Finds the types of leaked objects, even of those that the garbage collector does not track.

Nothing refers to a leaked str or int, so no list of objects has it. But an allocator reuses the
blocks that were freed last. So this makes holes of the leaked size in the heap, lets the leaking
code run, and reads the headers of the objects that have appeared in the holes.
"""

from __future__ import annotations

import collections
import ctypes
import gc
import io
import mmap
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from .allocation_sites import LARGEST_SMALL_OBJECT
from .counters import SANITIZED, empty_python_caches, gc_disabled
from .references import find_types, type_name

NO_OBJECT = "no object"

_MAX_SIZES = 8
_MAX_HOLES = 512  # of each size
_MAX_BYTES = 4 * 2**20  # of each size
_MAX_REFERENCES = 2**20  # a larger count is a pointer, which the allocator left in a free block
_POOL = 2**16  # Python's allocator links a free block only to another that is this near

# A header is a count of references and a type. It comes first in its block, or after two words
# for the garbage collector, or after two more for a dict and weak references.
_HEADER = struct.Struct("NN")
_START = struct.Struct(3 * _HEADER.format)

_allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)(
    ("PyObject_Calloc", ctypes.pythonapi)
)
_free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyObject_Free", ctypes.pythonapi))


class _Block(NamedTuple):
    address: int
    size: int


def leaked_types(run: Callable[[], object], sizes: Iterable[int]) -> list[str]:
    """Return the types of the objects that `run` leaks in blocks of those sizes, commonest first.

    This calls `run` three times. A type can be missed, as it is for an object of over 100 kB.
    """
    # A sanitizer forbids reading a hole, and free-threaded Python has another header.
    if SANITIZED or object.__basicsize__ != _HEADER.size:
        return []
    rounded = dict.fromkeys(size + -size % _HEADER.size for size in sizes if size)
    holes, kept = _allocate_in_turns(list(rounded)[:_MAX_SIZES])
    try:
        copies = _watch(holes, run)
    finally:
        for address in kept:
            _free(address)
    types = {id(each): each for each in find_types()}
    first, second, third = (collections.Counter(_occupants(holes, copy, types)) for copy in copies)
    growth = (second - first) & (third - second)
    # The items of a leaked list or dict are no object either, and need no mention.
    return [name for name, _ in growth.most_common() if name != NO_OBJECT] or list(growth)


def _allocate_in_turns(sizes: Iterable[int]) -> tuple[list[_Block], list[int]]:
    """Return blocks to be made holes, and the addresses of those between, which must be kept."""
    holes, kept = [], []
    for size in sizes:
        count = 2 * min(_MAX_HOLES, _MAX_BYTES // size)
        addresses = [each for _ in range(count) if (each := _allocate(1, size))]
        # A hole can be read only as long as a kept block keeps its page mapped.
        pages = {(each + at) // mmap.PAGESIZE for each in addresses[::2] for at in (0, size - 1)}
        for turn, each in enumerate(addresses):
            if turn % 2 and {(each + at) // mmap.PAGESIZE for at in (0, _START.size)} <= pages:
                holes.append(_Block(each, size))
            else:
                kept.append(each)
    return holes, kept


def _watch(holes: list[_Block], run: Callable[[], object]) -> list[bytes]:
    """Free the blocks, and return a copy of how they all start after each of three calls."""
    # Any object that this made later would fill a hole itself.
    views = [(ctypes.c_char * _START.size).from_address(hole.address) for hole in holes]
    copies = [io.BytesIO(bytes(_START.size * len(holes))) for _ in range(3)]
    with gc_disabled():
        gc.collect()
        for hole in holes:
            _free(hole.address)
        for copy in copies:
            run()
            gc.collect()  # which also frees the interpreter's spare objects
            empty_python_caches()
            copy.writelines(views)
    return [copy.getvalue() for copy in copies]


def _occupants(holes: list[_Block], copy: bytes, types: dict[int, type]) -> Iterator[str]:
    for hole, words in zip(holes, _START.iter_unpack(copy)):
        headers = list(zip(words[::2], words[1::2]))[: hole.size // _HEADER.size]
        found = [at for count, at in headers if 0 < count < _MAX_REFERENCES and at in types]
        if found:
            yield type_name(types[found[0]])
        elif (
            hole.size <= LARGEST_SMALL_OBJECT and words[0] and abs(words[0] - hole.address) > _POOL
        ):
            yield NO_OBJECT
