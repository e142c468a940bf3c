"""Threads that race for the same scopes, handles and budgets.

A free-threaded Python runs them at once. One with the GIL switches between them as often as it can.
"""

import contextlib
import gc
import random
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tenure as tn
from support.library import RUNS, MiB, broken_invariant, here, ledger, run_python

THREADS = 4


@pytest.fixture(autouse=True)
def _nothing_is_left_behind():
    before, interval = ledger(), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)
    gc.collect()
    assert (ledger(), broken_invariant("cpu")) == (before, None)


@pytest.fixture
def race(seed, request):
    """Runs `work(rng, number)` in each thread, inside the open contexts. Returns the results."""

    def run(work):
        ready = threading.Barrier(THREADS)

        def start(number):
            ready.wait(60)
            return work(random.Random(f"{seed}/{request.node.name}/{number}"), number)

        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(tn.carry(start), range(THREADS)))

    return run


def test_importing_the_extensions_leaves_the_gil_as_it_was():
    code = """
        import sys, tenure._words
        tn.linalg.matmul(np.ones((2, 2)), np.ones((2, 2)))
        print(getattr(sys, "_is_gil_enabled", lambda: True)())
        """
    assert run_python(code) == f"{not sysconfig.get_config_var('Py_GIL_DISABLED')}\n"


@pytest.mark.parametrize("run", RUNS)
def test_scope_that_threads_share_revokes_exactly_its_own_arrays(run, race):
    def work(rng, number):
        held = []
        for _ in range(1500):
            array = source * number
            held.append((array.keep(), True) if rng.random() < 0.3 else (array, False))
            if rng.random() < 0.8:
                held.pop(rng.randrange(len(held)))
        return held

    source = tn.ones(16)
    with tn.scope():
        with tn.scope():
            results = race(work)
        for number, held in enumerate(results):
            assert all(array.disposed != kept for array, kept in held)
            assert all((array.numpy() == number).all() for array, kept in held if kept)
    assert all(array.disposed for held in results for array, _ in held)


USES = [
    lambda array: (array + 0).numpy(),
    lambda array: np.maximum(array, array).numpy(),
    lambda array: np.concatenate([array, array]).numpy(),
    lambda array: array[1:].numpy(),
    lambda array: array.numpy(),
    lambda array: array.keep().numpy(),
    lambda array: array.detach().numpy(),
    lambda array: array.reshape(2, -1).T.numpy(),
    lambda array: array.astype("i2").clip(max=255).numpy(),
    lambda array: array.flat[::2].numpy(),
    lambda array: array[1:].base.numpy(),
    lambda array: setattr(array, "dtype", "u1") or array.numpy(),
    np.from_dlpack,
]


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.filterwarnings("ignore:Setting the dtype:DeprecationWarning")
def test_array_can_be_revoked_while_other_threads_use_export_and_keep_it(run, race):
    """A use gives the right values or DisposedError, and an export keeps its values for good."""

    def work(rng, _):
        exports, uses = [], 0
        for _ in range(150):
            with tn.scope():
                mark = rng.randrange(1, 256)
                slots[rng.randrange(2)] = tn.full(rng.choice([64, 1024]), mark, "u1"), mark
                for _ in range(8):
                    array, mark = rng.choice(slots)
                    with contextlib.suppress(tn.DisposedError):
                        exports.append((rng.choice(USES)(array), mark))
                        uses += 1
                    if rng.random() < 0.1:
                        array.dispose()
            while len(exports) > 20:
                export, mark = exports.pop(rng.randrange(len(exports)))
                assert (export == mark).all()
        return uses

    slots = [(tn.zeros(64, "u1"), 0)] * 2
    with tn.scope():
        assert min(race(work)) > 100


def test_array_that_another_thread_holds_is_never_reused_as_a_temporary(race):
    def work(rng, number):
        for _ in range(60):
            slots[rng.randrange(2)] = tn.full(2**18, 1, "u1")
            held = rng.choice(slots)
            total = (
                rng.choice(slots) + number + 1
            )  # a temporary, if its slot has just been refilled
            assert (held.max(), total.min(), total.max()) == (1, number + 2, number + 2)

    with tn.scope():
        slots = [tn.full(2**18, 1, "u1")] * 2
        race(work)


def test_scope_that_ends_while_threads_fill_it_misses_no_array():
    def work():
        made.extend(source + 1 for _ in range(10))
        started.set()
        with tn.scope():
            for _ in range(100):
                with contextlib.suppress(tn.DisposedError):
                    made.append((source + 1).keep())

    source, made = tn.ones(16), []
    with ThreadPoolExecutor(THREADS) as pool, tn.scope():
        for _ in range(20):
            started = threading.Event()
            with tn.scope():
                running = [pool.submit(tn.carry(work)) for _ in range(THREADS)]
                assert started.wait(60)
            for each in running:
                each.result()
        assert all(array.disposed or (array.numpy() == 2).all() for array in made)
    assert all(array.disposed for array in made)


def test_scope_reports_every_export_that_threads_made_at_once(race):
    with tn.scope() as scope:
        arrays = [tn.empty(1) for _ in range(1000)]
        exports = race(lambda *_: [array.numpy() for array in arrays])
    assert len(scope.escaped) == sum(map(len, exports))


def test_threads_find_their_budget_while_the_contexts_around_them_end_and_are_unlinked():
    def work():
        started.set()
        for _ in range(10):
            with contextlib.ExitStack() as nested:
                for _ in range(30):  # deep enough to unlink the ones that have ended
                    nested.enter_context(tn.scope())
                with tn.budget("1GiB"), pytest.raises(tn.OutOfMemory, match="budget of 1 MiB"):
                    tn.empty(MiB + 1, "u1")

    with ThreadPoolExecutor(THREADS) as pool, tn.budget("1MiB"):
        for _ in range(5):
            started = threading.Event()
            with tn.scope(), tn.Workspace(), tn.budget("1GiB"), tn.scope():
                running = [pool.submit(tn.carry(work)) for _ in range(THREADS)]
                assert started.wait(60)
            for each in running:
                each.result()


def test_workspace_admits_one_thread_at_a_time_until_all_close_it(race):
    def work(_, number):
        for _ in range(500):
            with contextlib.suppress(tn.TenureError), workspace:
                inside.append(number)
                arrays.append(tn.empty(1))
                assert inside == [number]
                inside.pop()
        finished.wait(60)
        workspace.close()

    workspace, inside, arrays = tn.Workspace(cycles=50), [], []
    finished = threading.Barrier(THREADS)
    race(work)
    assert {array.disposed for array in arrays} == {True}


def test_each_thread_names_its_own_lines(race):
    def work(_, number):
        code = compile("\n" * number + "[tn.empty(1) for _ in range(3)]", "made.py", "eval")
        # Each copy of the code needs a place in the cache of lines.
        arrays = [array for _ in range(200) for array in eval(code.replace())]
        return {array._made for array in arrays}, tn.empty(1)._made == here()

    assert race(work) == [({f"made.py:{number + 1}"}, True) for number in range(THREADS)]
    assert gc.isenabled()


def churn(rng, number, size, count, steps):
    """Holds at most `count` arrays of `size` bytes, and checks each before it frees it."""
    held, marks = [], bytes([number + 1]) * len(range(0, size, 61))
    for _ in range(steps):
        if len(held) == count or (held and rng.random() < 0.5):
            assert held.pop(rng.randrange(len(held)))[::61].tobytes() == marks
        else:
            held.append(np.zeros(size, "u1"))
            assert not held[-1][-1]
            held[-1][::61] = held[-1][-1] = number + 1


@pytest.mark.parametrize("size", [1024, MiB // 8])
@pytest.mark.parametrize("run", RUNS)
def test_budget_that_just_holds_every_threads_arrays_refuses_none(run, size, race):
    with tn.budget(THREADS * (5 * size + 64)) as budget:  # NumPy makes tiny arrays for scalars
        race(lambda rng, number: churn(rng, number, size, 5, 3000))
    assert budget.peak >= 5 * size


@pytest.mark.parametrize("size", [1024, MiB])
def test_what_one_thread_has_freed_counts_against_no_other(size, race):
    """The threads first meet in the allocator, and then take turns at the whole budget."""

    def work(_, number):
        for _ in range(5):
            for _ in range(2000):
                np.empty(1, "u1")
            in_step.wait(60)
            with turn:
                arrays = [np.empty(size + number, "u1") for _ in range(3)]
                del arrays
            in_step.wait(60)

    in_step, turn, most = threading.Barrier(THREADS), threading.Lock(), 3 * (size + THREADS - 1)
    with tn.budget("1GiB") as roomy:
        race(work)
    with tn.budget(most) as tight:
        race(work)
    assert (roomy.peak, tight.peak) == (most, most)


@pytest.mark.parametrize("run", RUNS)
def test_any_thread_can_free_or_resize_what_another_reuses(run, race):
    def work(rng, number):
        for _ in range(2000):
            if rng.random() < 0.5:
                shared.append((np.full(rng.choice([64, 1024, 70_000]), number, "u1"), number))
                continue
            with contextlib.suppress(IndexError):
                array, mark = shared.pop()
                if rng.random() < 0.1:
                    array.resize(rng.randrange(1, array.size), refcheck=False)
                assert array.tobytes().count(mark) == array.size
            if rng.random() < 0.01:
                tn.trim()
                assert broken_invariant("cpu") is None

    before, shared = tn.stats().live, []
    with tn.scope():
        race(work)
    gc.collect()
    assert tn.stats().live - before == sum(array.nbytes for array, _ in shared)


def test_threads_that_all_run_out_collect_their_garbage_before_they_fail(race):
    def work(*_):
        with tn.budget(8000):
            for _ in range(10):
                cycle = [np.empty(1000)]
                cycle.append(cycle)
                del cycle

    race(work)
    assert gc.isenabled()


def test_child_of_a_fork_finds_nothing_half_changed():
    """It calls no ufunc, since without the GIL a child can inherit NumPy's own lock on those."""
    code = """
        import os, signal, threading, warnings
        from support.library import broken_invariant
        warnings.simplefilter("ignore", DeprecationWarning)
        def work():
            while not done:
                [tn.array(source) for _ in range(10)]
        done = False
        with tn.scope():
            source = tn.ones(128)
            threads = [threading.Thread(target=tn.carry(work), daemon=True) for _ in range(3)]
            for thread in threads:
                thread.start()
            for _ in range(20):
                if not (child := os.fork()):
                    signal.alarm(60)
                    copies = [tn.array(source) for _ in range(40)]
                    whole = all(each.numpy().tolist() == [1] * 128 for each in copies)
                    os._exit(0 if whole and broken_invariant("cpu") is None else 1)
                assert os.waitpid(child, 0)[1] == 0
            done = True
            for thread in threads:
                thread.join()
        print("whole")
        """
    assert run_python(code) == "whole\n"
