"""Fused calls beside other threads, forks, signals and a lack of threads."""

import concurrent.futures
import itertools
import threading

import numpy as np
import pytest

import tenure as tn
from support.library import interrupted, ledger, run_python
from support.operations import FUSED, fusing_small_arrays


@pytest.fixture(autouse=True)
def _in_miniature():
    with fusing_small_arrays():
        yield


def test_threads_can_call_one_fused_function_at_once():
    def work(number):
        with tn.scope():
            for _ in range(20):
                total, largest, _, doubled = FUSED(tn.full((40, 25), float(number)), [])
                assert (total, largest[0], doubled[-1, -1]) == (
                    4000 * number**2,
                    2 * number + 1,
                    2 * number,
                )

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(1, 5)))


def test_argument_can_be_disposed_of_by_another_thread_during_the_call():
    before, array = ledger(), tn.ones(5000)

    @tn.fuse(threads=2)
    def function(a):
        doubled = a * 2
        thread.start()
        thread.join()
        return doubled + tn.zeros(5000)  # which would reuse the memory

    thread = threading.Thread(target=array.dispose)
    assert function(array).sum() == 10_000
    assert ledger() == before


def test_threads_that_the_function_starts_can_use_its_values_while_it_goes_on():
    @tn.fuse(threads=2)
    def function(a, submit):
        futures = []
        for _ in range(100):
            a = a * 1 + 1
            futures.append(submit(np.sum, a))
        return a, futures

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        last, futures = function(np.zeros(300), pool.submit)
    assert last[0] == 100
    assert [each.result() for each in futures] == [300 * n for n in range(1, 101)]


@pytest.mark.thorough("guard")
def test_interrupt_at_any_moment_leaves_nothing_behind():
    a, before = np.ones((20, 10)), ledger()
    FUSED(a, [])
    for moment in itertools.count(0, 7):
        if not interrupted(lambda: FUSED(a, []), moment):
            break
    assert moment > 100
    assert FUSED(a, [])[0] == 800
    assert ledger() == before


def test_interrupt_stops_a_pass_that_would_take_hours():
    output = run_python("""
        import os, signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        def function(a):
            total = np.sin(a[:, None] - a)
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            return total.sum(axis=0)
        try:
            tn.fuse(function, threads=3)(np.broadcast_to(1.0, 2**20))
        except KeyboardInterrupt:
            print("stopped")
    """)
    assert output == "stopped\n"


def test_forked_child_can_fuse_on_threads():
    output = run_python("""
        import os, warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # for OpenBLAS's threads
        function, a = tn.fuse(lambda a: (a * 2).sum(), threads=3), np.ones(2**20)
        function(a)
        if not os.fork():
            os._exit(int(function(a) != 2**21))
        print(os.wait()[1])
    """)
    assert output == "0\n"


@pytest.mark.not_in("asan", "tsan", "qemu-user", because="they cannot run under a data limit")
def test_caller_does_the_work_of_threads_that_cannot_start():
    output = run_python("""
        import resource
        from support.proc import status
        function, a = tn.fuse(lambda a: (a * 2).sum(), threads=8), np.ones(2**21)
        tn.fuse(lambda a: (a * 2).sum(), threads=1)(a), tn.empty(2**18).dispose()
        resource.setrlimit(resource.RLIMIT_DATA, (status("VmData") + 2**19, resource.RLIM_INFINITY))
        print(function(a))
    """)
    assert output == "4194304.0\n"
