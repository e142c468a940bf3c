"""Memory outlives its handle for as long as anything points to it, and then goes back."""

import gc

import numpy as np
import psutil
import pytest

import tenure as tn
from support.library import MiB, ledger, run_python

EXPORTS = {
    "slice": lambda view: view[:],
    "memoryview": memoryview,
    "buffer": lambda view: np.ndarray(view.shape, view.dtype, buffer=view),
    "dlpack": np.from_dlpack,
    "as_strided": np.lib.stride_tricks.as_strided,
}


@pytest.mark.parametrize("export", EXPORTS)
def test_view_keeps_its_values_after_scope_exit(export):
    gc.collect()
    before = ledger()
    with tn.scope():
        array = tn.full(10_000, 7.0)
        escaped = EXPORTS[export](array.numpy())
    tn.trim()
    others = [tn.full(10_000, -1.0) for _ in range(100)]
    assert (np.asarray(escaped) == 7).all()
    del escaped, others
    assert ledger() == before


@pytest.mark.parametrize(
    "fail",
    [lambda a: a + tn.ones(3), np.linalg.inv, lambda a: a * 2, bool],
    ids=["operator", "numpy function", "out of memory", "bool"],
)
def test_kept_exception_does_not_keep_a_scopes_arrays(fail):
    with tn.budget(MiB):
        with pytest.raises((ValueError, MemoryError)) as caught, tn.scope():
            fail(tn.ones(100_000))
        assert tn.ones(100_000).nbytes == 800_000
    assert caught.value.__traceback__


def test_dead_cycles_are_collected_before_a_budget_fails(place):
    gc.disable()
    try:
        with tn.budget(3 * 8000, device=place) as budget:
            for _ in range(20):
                cycle = [tn.empty(1000, device=place)]
                cycle.append(cycle)
        assert not gc.isenabled()
    finally:
        gc.enable()
    assert budget.peak == 3 * 8000


def resident():
    return psutil.Process().memory_info().rss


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


def test_arrays_alive_at_shutdown_do_not_crash_it(place):
    output = run_python(f"""
        import threading
        def churn():
            while True:
                tn.ones(1000, device="{place}")
                tn.trim()
        tn.scope().__enter__()
        tn.budget("1GiB").__enter__()
        held = [tn.ones(1000, device="{place}"), np.ones(1000)]
        held.append(held)
        threading.Thread(target=churn, daemon=True).start()
        print("done")
    """)
    assert output == "done\n"


def test_child_forked_during_churn_can_allocate():
    output = run_python("""
        import os, signal, threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        stop = threading.Event()
        def churn():
            while not stop.is_set():
                tn.empty(100_000)
                tn.trim()
        thread = threading.Thread(target=churn)
        thread.start()
        mine = tn.ones(1000)
        statuses = set()
        for _ in range(30):
            if (child := os.fork()) == 0:
                signal.alarm(20)
                mine[:] = 2
                os._exit(int(np.sum(tn.ones(1000) + mine) != 3000))
            statuses.add(os.waitpid(child, 0)[1])
            if any(statuses):
                break
        stop.set()
        thread.join()
        print(statuses, np.sum(mine))
    """)
    assert output == "{0} 1000.0\n"
