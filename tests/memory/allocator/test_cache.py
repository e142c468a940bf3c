"""The cache counts against a budget, and shrinks under a limit on the process."""

import textwrap

import numpy as np
import pytest

import tenure as tn
from _tenure_run import cgroups
from support.library import MiB, measures_resident_memory, run_python

pytestmark = pytest.mark.unguarded

PRELUDE = """
import resource
from support.proc import anonymous, status
MiB = 2**20

def set_limit(kind, more):
    used = status("VmData" if kind == "RLIMIT_DATA" else "VmSize")
    resource.setrlimit(getattr(resource, kind), (used + more, resource.RLIM_INFINITY))
"""


def run(code):
    return run_python(PRELUDE + textwrap.dedent(code), OPENBLAS_NUM_THREADS="1")


def footprint(place="cpu"):
    stats = tn.stats(place)
    return stats.live + stats.cached


@pytest.mark.parametrize("spills", [False, True])
def test_live_and_cached_memory_together_stay_within_a_budget(spills, tmp_path):
    tn.empty(200 * MiB, "u1")  # so that the budget limits the cache, and the peak does not
    tn.trim()
    start, most = footprint(), 0
    with tn.budget("32MiB", spill=tmp_path if spills else None):
        rows = np.empty((0, 128))
        for _ in range(30 if spills else 15):
            rows = np.vstack([rows, np.ones((1000, 128))])
            most = max(most, footprint() - start)
    assert 24 * MiB < most <= 34 * MiB


def test_cache_of_any_place_shrinks_to_fit_a_budget(place):
    tn.trim()
    start = footprint(place)
    with tn.budget("16MiB", device=place):
        for size in range(4, 16):
            tn.empty(size * MiB, "u1", device=place)
            assert footprint(place) - start <= 20 * MiB


def test_cache_that_fits_in_a_budget_is_kept():
    tn.trim()
    with tn.budget("32MiB"):
        np.empty(16 * MiB, "u1")
        np.empty(8)
        assert tn.stats().cached >= 16 * MiB


def test_loop_under_a_budget_is_not_starved_by_stale_blocks():
    tn.trim()
    with tn.budget("32MiB"):
        [np.empty(5 * MiB, "u1") for _ in range(6)]
        for _ in range(3):
            pair = [np.empty(2 * MiB + 8192, "u1") for _ in range(2)]
            del pair
            cached = tn.stats().cached
        held = [np.empty(2 * MiB + 8192, "u1") for _ in range(2)]
        assert cached - tn.stats().cached == sum(array.size for array in held)


def test_small_budget_that_needs_no_new_memory_leaves_the_cache_alone():
    tn.trim()
    for _ in range(2):
        tn.empty(16 * MiB, "u1")
        with tn.budget("1MiB"):
            np.empty(10_000, "u1")
    assert tn.stats().cached >= 16 * MiB


@measures_resident_memory
def test_cache_adds_little_to_the_peak_with_no_budget():
    output = run("""
        tn.install()
        start, most, rows = anonymous(), 0, np.empty((0, 128))
        for _ in range(30):
            new = np.vstack([rows, np.ones((1000, 128))])
            most, rows = max(most, anonymous() - start), new
        print(most // MiB)
    """)
    assert int(output) < 1.5 * 58  # the last two arrays


@pytest.mark.parametrize("kind", ["RLIMIT_DATA", "RLIMIT_AS"])
@pytest.mark.parametrize("budget", [None, "64MiB"])
@measures_resident_memory
def test_cache_leaves_memory_for_other_allocators_under_a_limit(kind, budget):
    run(f"""
        set_limit("{kind}", 200 * MiB)
        tn.install(budget={budget!r})
        rows = np.empty((0, 128))
        for _ in range(22):
            rows = np.vstack([rows, np.ones((1000, 128))])
        bytearray(150 * MiB)
    """)


@measures_resident_memory
def test_array_in_a_larger_cached_region_does_not_use_up_a_limit():
    run("""
        set_limit("RLIMIT_DATA", 120 * MiB)
        tn.install()
        held = []
        for _ in range(90):
            np.empty(2 * MiB - 8192, "u1")
            held.append(np.empty(MiB, "u1"))
    """)


@pytest.mark.parametrize(("count", "size"), [(1, 150), (150, 1)])
@measures_resident_memory
def test_memory_that_is_freed_once_goes_back_without_trim(count, size):
    output = run(f"""
        tn.install()
        start = anonymous()
        [np.ones({size} * MiB, "u1") for _ in range({count})]
        print((anonymous() - start) // MiB)
    """)
    assert int(output) <= (2 if count == 1 else 66)


def test_loop_of_large_arrays_gets_a_larger_cache():
    tn.trim()
    size = min(100 * MiB, cgroups.ram() // 40)
    for _ in range(4):
        tn.empty(size, "u1")
    assert tn.stats().cached >= size


@measures_resident_memory
@pytest.mark.not_in("free-threaded", because="its bytes objects do not come from malloc")
def test_no_more_stays_resident_than_without_tenure():
    """Unpickled arrays are malloc's, and a small object pins them there once they are freed."""
    program = """
        import pickle
        {}
        source = np.ones((1000, 12_000))
        blobs = [pickle.dumps(row.copy()) for row in source]
        del source
        rows = [pickle.loads(blob) for blob in blobs]
        pin = bytes(100_000)
        del blobs
        whole = np.stack(rows)
        del rows, whole
        print(anonymous() // MiB)
    """
    managed, plain = (int(run(program.format(line))) for line in ("tn.install()", ""))
    assert managed <= plain + 1


@measures_resident_memory
def test_array_that_grows_never_needs_memory_for_two():
    output = run("""
        from tenure import _core
        set_limit("RLIMIT_DATA", 130 * MiB)
        tn.install()
        array = np.ones(MiB, "u1")
        for size in range(10, 101, 10):
            array.resize(size * MiB, refcheck=False)
            array[(size - 10) * MiB :] += 1
        print(array[:MiB].min(), array[MiB:].min(), array[MiB:].max(), tn.locate(array[-1:]).place)
        print(_core.host.check(), tn.stats().live // MiB)
    """)
    assert output == "2 1 1 cpu\nNone 100\n"


def test_cache_is_a_small_share_of_a_containers_memory():
    output = run("""
        from tenure import _core
        _core.set_ram(256 * MiB)
        [tn.empty(MiB, "u1") for _ in range(40)]
        print(tn.stats().cached // MiB)
    """)
    assert 0 < int(output) <= 8
