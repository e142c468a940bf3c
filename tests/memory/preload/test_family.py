"""malloc and its family keep their meaning, on both sides of the threshold."""

import pytest

from support.library import RUNS, measures_resident_memory, python, run_python
from support.malloc import preload


def test_large_requests_reach_the_ledger_and_small_ones_do_not(run):
    run("""
        from support.malloc import LARGE, c, held, posix_memalign
        requests = [
            c.malloc, c.valloc, c.pvalloc, lambda size: c.calloc(size // 8, 8),
            lambda size: c.realloc(None, size), lambda size: c.realloc(c.malloc(10), size),
            lambda size: c.reallocarray(None, 8, size // 8), lambda size: c.memalign(32, size),
            lambda size: c.aligned_alloc(64, size), lambda size: posix_memalign(4096, size),
        ]
        for number, request in enumerate(requests):
            start = held()
            large = request(LARGE)
            assert held()[0] >= start[0] + LARGE and held()[1] == start[1] + 1, number
            c.free(large)
            assert held() == start, number
            small = request(LARGE - 8) if request is not c.pvalloc else None
            assert held() == start, number
            c.free(small)

        from ctypes import c_size_t, c_void_p
        c.free_sized(c_void_p(c.malloc(LARGE)), c_size_t(LARGE))
        c.free_aligned_sized(c_void_p(c.aligned_alloc(256, LARGE)), c_size_t(256), c_size_t(LARGE))
        assert c.realloc(c.malloc(LARGE), 0) is None
        c.free(c.realloc(c.malloc(LARGE), 10))
        assert held() == start
    """)


def test_extreme_and_bad_arguments_get_the_answers_that_they_get_without_tenure():
    code = """
        import ctypes
        from support.malloc import LARGE, c, holds, posix_memalign
        def show(function, *arguments):
            ctypes.set_errno(0)
            result = function(*arguments)
            print(function.__name__, arguments[-1], bool(result) or ctypes.get_errno())
            c.free(result)

        small, large = (ctypes.memset(c.malloc(size), 7, size) for size in (100, LARGE))
        for size in 2**62, 2**63, 2**64 - 4096, 2**64 - 1:
            for function in c.malloc, c.valloc, c.pvalloc:
                show(function, size)
            show(c.calloc, 1, size), show(c.calloc, 2**20, size)
            show(c.memalign, 8192, size), show(posix_memalign, 8192, size)
            for block in small, large:
                show(c.realloc, block, size), show(c.reallocarray, block, 2**20, size)
        print(holds(small, 100, 7), holds(large, LARGE, 7))
        for alignment in 0, 4, 24, 2**62:
            show(posix_memalign, alignment, LARGE)
        show(c.malloc, 0), show(c.calloc, 0, LARGE), show(c.realloc, None, 0)
        ctypes.set_errno(77)
        c.free(None), c.free(small), c.free(large)
        print(c.malloc_usable_size(None), ctypes.get_errno())
    """
    plain, preloaded = python(code), python(code, **preload())
    assert plain.stdout.endswith("0 77\n"), plain.stderr
    assert preloaded.stdout == plain.stdout, preloaded.stderr


@pytest.mark.parametrize("number", RUNS)
def test_threads_churn_and_every_byte_stays_right(run, seed, number):
    run(f"""
        from concurrent.futures import ThreadPoolExecutor
        from support.malloc import churn, held
        start = held()
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda thread: churn(f"{seed} {number} {{thread}}", 300), range(3)))
        assert held() == start
    """)


def test_failed_request_changes_nothing(run):
    run("""
        import ctypes, errno, itertools
        from support.malloc import LARGE, c, held, holds, posix_memalign
        start = held()
        for alignment, step, lasting in itertools.product((16, 2**16), range(1, 9), (False, True)):
            old = ctypes.memset(posix_memalign(alignment, LARGE), 7, LARGE)
            for request in c.malloc, lambda size: c.realloc(old, size):
                tn.trim()
                before = held()
                tn._core.inject_faults(step, lasting)
                new = request(2**20)
                tn._core.inject_faults(0, False)
                assert not (new and step == 1)
                if not new:
                    assert (ctypes.get_errno(), held()) == (errno.ENOMEM, before)
                elif request is c.malloc:
                    c.free(new)
                else:
                    old = new
                assert holds(old, LARGE, 7) and c.malloc_usable_size(old) >= LARGE
            c.free(old)
        assert held() == start
    """)


@pytest.mark.unguarded
def test_block_that_grows_by_steps_is_seldom_copied(run):
    output = run("""
        from support.malloc import LARGE, c
        address, copied = None, 0
        for size in range(LARGE, 2**25, LARGE):
            old, address = address, c.realloc(address, size)
            copied += size * (address != old)
        print(copied / size)
    """)
    assert float(output) < 8


@pytest.mark.unguarded
@measures_resident_memory
@pytest.mark.not_in("no-avx", because="the emulator's own page faults count too")
def test_pages_are_touched_only_when_needed_and_go_back_on_request():
    code = """
        import ctypes, resource
        from support.library import MiB, resident
        from support.malloc import LARGE, c
        start = resident()
        block = c.calloc(40, MiB)
        print(resident() - start < 8 * MiB)
        c.free(ctypes.memset(block, 1, 40 * MiB))
        c.malloc_trim(0)
        print(resident() - start < 8 * MiB)

        for _ in range(12):
            faults, block = resource.getrusage(resource.RUSAGE_SELF).ru_minflt, None
            for size in range(LARGE, 3 * MiB, LARGE):
                block = c.realloc(block, size)
                ctypes.memset(block + size - LARGE, 1, LARGE)
            c.free(block)
        print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults < 20)
    """
    assert run_python(code, **preload()) == "True\nTrue\nTrue\n"


def test_core_can_grow_its_own_tables_under_its_lock():
    code = """
        with tn.scope():
            arrays = [np.empty(9000, "u1") for _ in range(9000)]
        print(tn.stats().blocks > 9000)
    """
    assert run_python(code, **preload()) == "True\n"


def test_budget_counts_only_arrays_and_locate_finds_any_large_block():
    code = """
        import ctypes
        from support.malloc import c
        with tn.budget("1MiB") as budget:
            outside = np.frombuffer((ctypes.c_char * 2**22).from_address(c.malloc(2**22)), "u1")
            print(tn.locate(outside).place, budget.peak)
    """
    assert run_python(code, **preload()) == "cpu 0\n"


@pytest.mark.unguarded
@pytest.mark.not_in("tsan", "no-avx", because="the leak finder is too slow there")
def test_leak_finder_sees_both_sizes_and_raises_no_false_alarm():
    code = """
        import pytest
        from support.malloc import LARGE, c
        from tenure.testing import LeakError, assert_no_leaks
        for size in 500, LARGE:
            assert_no_leaks(lambda: c.free(c.realloc(c.malloc(size), 5 * size)))
            with pytest.raises(LeakError, match="malloc"):
                assert_no_leaks(lambda: c.malloc(size) and None)
    """
    run_python(code, **preload())


def test_guard_mode_catches_a_write_past_any_large_block():
    code = """
        import ctypes
        from support.malloc import LARGE, c
        c.free(ctypes.memset(c.malloc(LARGE), 0, LARGE + 1))
    """
    done = python(code, TENURE_GUARD="1", **preload())
    assert done.returncode
    assert "was written past its end" in done.stderr or "use-after-poison" in done.stderr
