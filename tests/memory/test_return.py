"""Memory that is freed goes back to the system."""

import numpy as np
import pytest

import tenure as tn
from support.library import MiB, resident, run_python


@pytest.mark.unguarded
def test_trim_returns_the_gaps_between_live_arrays():
    tn.trim()
    start = resident()
    arrays = [tn.ones(160 * 1024, np.uint8) for _ in range(640)]
    assert resident() - start > 90 * MiB
    survivors = arrays[::10]
    del arrays
    tn.trim()
    assert resident() - start < 20 * MiB
    assert all(np.all(array) for array in survivors)


@pytest.mark.unguarded
def test_trim_returns_the_pages_of_one_small_size_among_another():
    tn.trim()
    start = resident()
    with tn.scope():
        pairs = [(np.full(1000, 7, "u1"), np.ones(3000, "u1")) for _ in range(20_000)]
    small = [pair[0] for pair in pairs]
    del pairs
    tn.trim()
    assert resident() - start < 40 * MiB  # of 80
    assert all((array == 7).all() for array in small)


def test_idle_cache_is_bounded_without_trim():
    arrays = [tn.empty(8 * MiB, np.uint8) for _ in range(100)]
    del arrays
    assert 0 < tn.stats().cached <= 256 * MiB


def test_cache_is_given_up_when_the_system_refuses():
    output = run_python("""
        import psutil, resource
        MiB = 2**20
        cap = psutil.Process().memory_info().data + 250 * MiB
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
        tn.empty(150 * MiB, "u1")
        survivors = tn.empty(1), tn.empty(3 * MiB, "u1")  # which must not pin what is cached
        held = tn.empty(200 * MiB, "u1")
        try:
            tn.empty(200 * MiB, "u1")
        except tn.OutOfMemory as error:
            print(error)
    """)
    assert "200 MiB on cpu: the system refused" in output
