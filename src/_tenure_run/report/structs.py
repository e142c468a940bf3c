"""The structs of core/allocator/tracer.h and core/run/record.c, which describe their fields."""

import ctypes
from ctypes import Structure, c_bool, c_double, c_uint8, c_uint16, c_uint64

# The numbers of the first two places in every tracer.
HOST, FILES = 0, 1

PART_SIZE, MAX_RECORDS = 8 << 20, 1024
PLACES = 20
_ROWS = 3072 + PLACES


def _words(names: str) -> list[tuple[str, type[c_uint64]]]:
    return [(name, c_uint64) for name in names.split()]


class Row(Structure):
    _fields_ = (
        ("place", c_uint16),
        ("site", c_uint16),
        *_words("live blocks peak total count spilled at_peak epoch"),
    )


class AddressSpace(Structure):
    _fields_ = (*_words("key live peak epoch"), ("peak_time", c_double))


class Place(Structure):
    _fields_ = (
        *_words("place id"),
        ("space", c_uint8),
        ("is_malloc", c_bool),
        *_words("live peak"),
    )


class Interval(Structure):
    _fields_ = (
        *_words("resident resident_files"),
        ("live", c_uint64 * PLACES),
        ("cached", c_uint64 * PLACES),
    )


class Tracer(Structure):
    _fields_ = (
        *_words("prev next"),
        ("running", c_bool),
        ("start", c_double),
        ("now", c_double),
        ("width", c_double),
        *_words("interval rows_used"),
        ("last", Interval),
        *_words("high_water"),
        ("places", Place * PLACES),
        ("spaces", AddressSpace * PLACES),
        ("rows", Row * _ROWS),
        ("rows_by_hash", c_uint16 * 4096),
        ("intervals", Interval * 512),
    )

    def is_on_host(self, row: Row) -> bool:
        return bool(row.place in (HOST, FILES) or self.places[row.place].is_malloc)

    def at_peak(self, row: Row) -> int:
        """What a row held when its address space was at its peak."""
        is_saved = row.epoch == self.spaces[self.places[row.place].space].epoch
        return int(row.at_peak if is_saved else row.live)


class Directory(Structure):
    _fields_ = (*_words("record_size count"), ("owners", ctypes.c_int * MAX_RECORDS))


class Block(Structure):
    _fields_ = _words("block serial address size row")


class Record(Structure):
    _fields_ = (
        ("ready", c_bool),
        ("forked", c_bool),
        *_words("python inherited cached large_allocated large_freed trimming"),
        *_words("block_count named_rows names_size trace_size"),
        ("tracer", Tracer),
        ("blocks", Block * 4096),
        ("small", c_uint64 * _ROWS),
        ("names", c_uint8 * (2 << 20)),
        ("trace", c_uint8 * (5 << 20)),
    )
