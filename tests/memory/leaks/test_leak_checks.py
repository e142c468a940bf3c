"""The leak checks must find planted leaks in each cell, or a pass there would prove nothing."""

import ctypes

import pytest

import tenure as tn
from benchmarks.planted import LEAKS, NOT_LEAKS
from support.gpu import call, ordinal_of
from support.leak_checks import assert_leak_free
from tenure.testing import LeakError, assert_no_leaks

pytestmark = pytest.mark.thorough("guard")


@pytest.mark.parametrize("name", LEAKS)
def test_planted_leak_is_found(name):
    # With no warm-up, a cache that is filling would be found in place of the leak.
    options = {} if "cache" in name else {"warmup": 0}
    with pytest.raises(LeakError):
        assert_no_leaks(LEAKS[name](), **options)


@pytest.mark.parametrize("name", NOT_LEAKS)
def test_pool_or_cache_is_no_leak(name):
    assert_no_leaks(NOT_LEAKS[name]())


def test_one_array_that_stays_is_found(place):
    kept = {}
    with pytest.raises(AssertionError, match="the ledger"):
        assert_leak_free(lambda: kept.update(last=tn.empty(1, device=place)), place)


def test_array_that_only_the_collector_would_free_is_found(place):
    def make_cycle():
        cycle = [tn.empty(1, device=place)]
        cycle.append(cycle)

    with pytest.raises(LeakError, match="8 bytes per call of Tenure's arrays in cycles"):
        assert_no_leaks(make_cycle)


def test_memory_that_only_the_driver_knows_of_is_found(gpu):
    tn.ones(1, device=gpu)
    leaked = []

    def leak():
        leaked.append(ctypes.c_void_p())
        call(ordinal_of(gpu), "cuMemAlloc_v2", ctypes.byref(leaked[-1]), ctypes.c_size_t(2**16))

    try:
        with pytest.raises(LeakError, match=f"the driver counts on {gpu}"):
            assert_no_leaks(leak, warmup=0)
    finally:
        for address in leaked:
            call(ordinal_of(gpu), "cuMemFree_v2", address)


def test_file_that_stays_is_found(tmp_path):
    with pytest.raises(AssertionError, match="left behind"):
        assert_leak_free((tmp_path / "file").touch, folder=tmp_path)
