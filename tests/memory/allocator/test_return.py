"""Memory that is freed goes back to the system."""

import ctypes
import random
from pathlib import Path

import numpy as np
import psutil
import pytest

import tenure as tn
from support.gpu import call, is_simulated, ordinal_of
from support.library import MiB, address, disk_use, measures_resident_memory, resident, run_python

pytestmark = pytest.mark.thorough("guard")


@pytest.mark.unguarded
@measures_resident_memory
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
@measures_resident_memory
def test_trim_returns_the_pages_of_one_small_size_among_another():
    tn.trim()
    start = resident()
    with tn.scope():
        pairs = [(np.full(1000, 7, "u1"), np.ones(3000, "u1")) for _ in range(20_000)]
    small = [pair[0] for pair in pairs]
    del pairs
    tn.trim()
    assert resident() - start < 40 * MiB  # out of 80 MiB
    assert all((array == 7).all() for array in small)


def memory_in_use(place):
    """As the system or the driver counts it, or by the ledger where neither can."""
    tn.cuda.synchronize()
    if place == "pinned" and not is_simulated():  # a real driver's pages need not be resident
        return tn.stats(place).live + tn.stats(place).cached
    if not place.startswith("cuda"):
        return resident()
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    call(ordinal_of(place), "cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
    return total.value - free.value


@pytest.mark.unguarded
@measures_resident_memory
def test_fragmented_place_is_reused_and_then_returned(place, seed):
    rng = random.Random(seed)
    tn.ones(1, device=place)
    tn.trim()
    start = memory_in_use(place)
    sizes = [int(2 ** rng.uniform(14, 20)) for _ in range(300)]
    held = [tn.ones(size, "u1", device=place) for size in sizes]
    assert memory_in_use(place) - start > 0.9 * sum(sizes)
    for _ in range(10):
        chosen = rng.sample(range(len(held)), len(held) // 2)
        for at in chosen:
            held[at].dispose()
        tn.cuda.synchronize()
        for at, like in zip(chosen, sorted(chosen), strict=True):
            held[at] = tn.ones(sizes[like], "u1", device=place)
    assert memory_in_use(place) - start < 2 * sum(sizes)
    held.clear()
    tn.trim()
    assert memory_in_use(place) - start < 8 * MiB


def test_fragmented_file_gives_its_disk_space_back(in_a_file, tmp_path):
    with in_a_file(tmp_path):
        arrays = [np.ones(160 * 1024, "u1") for _ in range(200)]
    assert disk_use(tmp_path) > 30 * MiB
    survivors = arrays[::20]
    del arrays
    tn.trim()
    assert disk_use(tmp_path) < 4 * MiB
    assert all(array.all() for array in survivors)


def test_idle_cache_is_bounded_without_trim():
    arrays = [tn.empty(8 * MiB, np.uint8) for _ in range(100)]
    del arrays
    assert 0 < tn.stats().cached <= 256 * MiB


def test_cache_is_released_when_the_system_refuses():
    output = run_python("""
        import psutil, resource
        MiB = 2**20
        limit = psutil.Process().memory_info().data + 250 * MiB
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        tn.empty(150 * MiB, "u1")
        survivors = tn.empty(1), tn.empty(3 * MiB, "u1")  # which must not pin what is cached
        held = tn.empty(200 * MiB, "u1")
        try:
            tn.empty(200 * MiB, "u1")
        except tn.OutOfMemory as error:
            print(error)
    """)
    assert "200 MiB on cpu: the system refused" in output


@pytest.mark.unguarded
@pytest.mark.parametrize("side", [200, 363, 513, 725])
def test_arrays_cost_the_system_little_more_than_their_size(side):
    tn.trim()
    start = psutil.Process().memory_info().data
    arrays = [tn.empty((side, side)) for _ in range(100)]
    assert psutil.Process().memory_info().data - start < 1.15 * 100 * arrays[0].nbytes


def test_many_large_arrays_do_not_use_up_the_mappings():
    maps = Path("/proc/self/maps")
    before = len(maps.read_text().splitlines())
    arrays = [tn.empty(size, "u1") for size in (1_100_000, 2 * MiB) for _ in range(200)]
    assert len(maps.read_text().splitlines()) - before < len(arrays) // 4


@pytest.mark.parametrize("in_file", [False, True])
@measures_resident_memory
def test_first_zeros_of_a_workspace_are_not_written(in_file, tmp_path):
    start = resident()
    with tn.Workspace(dir=tmp_path if in_file else None):
        zeros = np.zeros(200 * MiB, "u1")
    assert resident() - start < zeros.size // 10


@pytest.mark.unguarded
@pytest.mark.parametrize("context", [tn.scope, tn.Workspace])
def test_array_that_grows_by_steps_seldom_moves(context):
    tn.trim()
    with context():
        array, copied = np.zeros(1, "u1"), 0
        for size in range(32 * 1024, 32 * MiB, 32 * 1024):
            before = address(array)
            array.resize(size, refcheck=False)
            copied += size * (address(array) != before)
    assert copied < 4 * array.size
