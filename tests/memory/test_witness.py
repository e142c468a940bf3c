"""The witnesses must see planted leaks, or their silence elsewhere means nothing."""

import ctypes
import functools
import mmap
import os
import sys

import pytest

import tenure as tn
from support.library import MiB
from support.witness import assert_steady, outside_counters


def test_sees_an_array_that_is_kept(place):
    kept = []
    with pytest.raises(AssertionError, match="the ledger"):
        assert_steady(lambda: kept.append(tn.empty(1, device=place)), place)


def test_sees_an_array_that_only_the_collector_would_free(place):
    def make_cycle():
        cycle = [tn.empty(1, device=place)]
        cycle.append(cycle)

    with pytest.raises(AssertionError, match="the ledger"):
        assert_steady(make_cycle, place)


def test_sees_a_small_malloc():
    malloc = ctypes.CDLL(None).malloc
    with pytest.raises(AssertionError, match="malloc bytes"):
        assert_steady(lambda: malloc(8))


def test_sees_a_leaked_reference():
    with pytest.raises(AssertionError, match="Python objects"):
        assert_steady(lambda: ctypes.pythonapi.Py_IncRef(ctypes.py_object(object())))


def test_sees_an_untouched_mapping():
    map_pages = ctypes.CDLL(None).mmap
    private = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    with pytest.raises(AssertionError, match="mapped bytes"):
        assert_steady(lambda: map_pages(None, ctypes.c_size_t(4096), 0, private, -1, None))


def test_sees_a_descriptor():
    opened = ctypes.c_int * 1000
    descriptors, slots = opened(), iter(range(1000))

    def leak():
        descriptors[next(slots)] = os.open(os.devnull, os.O_RDONLY)

    try:
        with pytest.raises(AssertionError, match="descriptors"):
            assert_steady(leak)
    finally:
        for descriptor in filter(None, descriptors):
            os.close(descriptor)


def test_a_bounded_cache_is_no_leak():
    cached = functools.lru_cache(maxsize=150)(lambda key: bytearray(1000))
    assert_steady(lambda: cached(object()))


def test_reading_leaves_out_the_interpreters_attribute_cache():
    name = f"missing_{os.getpid()}"
    references = sys.getrefcount(name)
    hasattr(tn.ones(1), name)
    outside_counters("cpu")
    assert sys.getrefcount(name) == references


def test_the_pool_is_no_leak(place):
    assert_steady(lambda: tn.empty(MiB, device=place), place)
