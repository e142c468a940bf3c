"""Seeded churn, with every array's contents checked before it is freed."""

import ctypes
import gc
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tenure as tn
from support.gpu import slow_stream
from support.library import RUNS, MiB, broken_invariant, ledger, run_python, values

THREADS = 4


def random_size(rng):
    return int(2 ** rng.uniform(0, 22.5 if rng.random() < 0.03 else 16))


def churn(seed, place, steps, shared):
    """`shared` passes arrays between threads, so that one frees what another allocated."""
    rng = random.Random(seed)
    held = []
    for _ in range(steps):
        action = rng.random()
        if action < 0.5:
            mark = rng.choice([0, rng.randrange(256)])
            size = random_size(rng)
            with tn.scope():
                if mark:
                    array = tn.full(size, mark, np.uint8, device=place)
                else:
                    array = tn.zeros(size, np.uint8, device=place)
                rng.choice([held, shared]).append((array.detach(), mark))
        elif action < 0.98:
            try:
                array, mark = shared.pop() if action < 0.74 else held.pop(rng.randrange(len(held)))
            except (IndexError, ValueError):
                continue
            with tn.scope():  # or the view would join a context that another thread can end
                assert (values(array) == mark).all()
            array.dispose()
        else:
            tn.trim()
            assert broken_invariant(place) is None
    shared.extend(held)


@pytest.mark.parametrize("run", RUNS)
def test_threads_churn_without_corruption(run, seed, place):
    before, shared = ledger(place), []
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(lambda n: churn(f"{seed}/{run}/{n}", place, 1500, shared), range(THREADS)))
    assert all((values(array) == mark).all() for array, mark in shared)
    assert tn.stats(place).live - before[0] == sum(array.nbytes for array, _ in shared)
    shared.clear()
    assert ledger(place) == before
    assert broken_invariant(place) is None


@pytest.mark.parametrize("run", RUNS)
def test_streams_churn_without_corruption(run, seed, gpu):
    """cupy/cupy 8068. Arrays are made, copied and freed on any stream, without synchronizing."""
    rng, held = random.Random(f"{seed}/{run}"), []
    streams = [slow_stream(gpu) for _ in range(3)]
    for _ in range(400):
        with rng.choice(streams):
            mark = rng.randrange(1, 256)
            if not held or rng.random() < 0.5:
                held.append((tn.full(1000, mark, "u1", device=gpu), mark))
            else:
                source, mark = held.pop(rng.randrange(len(held)))
                held.append((tn.array(source), mark))
                source.dispose()
    assert [mark for array, mark in held if (values(array) != mark).any()] == []


class Handler(ctypes.Structure):
    """NumPy's PyDataMem_Handler. ctypes releases the GIL to call its functions."""

    pointer, size = ctypes.c_void_p, ctypes.c_size_t
    _fields_ = (
        ("name", ctypes.c_char * 127),
        ("version", ctypes.c_uint8),
        ("context", pointer),
        ("malloc", ctypes.CFUNCTYPE(pointer, pointer, size)),
        ("calloc", ctypes.CFUNCTYPE(pointer, pointer, size, size)),
        ("realloc", ctypes.CFUNCTYPE(pointer, pointer, pointer, size)),
        ("free", ctypes.CFUNCTYPE(None, pointer, pointer, size)),
    )


def test_threads_without_the_gil_churn_without_corruption(seed):
    """The GIL would hide a missing lock from most calls, and from ThreadSanitizer."""
    capsule = tn._core.host.numpy_handler()
    open_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = open_capsule(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"mem_handler")
    hook = Handler.from_address(address)

    def work(mark):
        rng = random.Random(f"{seed}/{mark}")
        for _ in range(500):
            first, second = random_size(rng), random_size(rng)
            other, data = hook.malloc(hook.context, first), hook.calloc(hook.context, first, 1)
            assert ctypes.string_at(data, first) == bytes(first)
            ctypes.memset(data, mark, first)
            data, kept = hook.realloc(hook.context, data, second), min(first, second)
            hook.free(hook.context, other, first)
            assert ctypes.string_at(data, kept) == bytes([mark]) * kept
            hook.free(hook.context, data, second)

    def repeat_sizes(mark):
        """Only a size that was freed recently takes the fast path."""
        sizes = range(mark, 64, THREADS)
        for turn in range(800):
            for data in [hook.malloc(hook.context, size) for size in sizes]:
                hook.free(hook.context, data, 0)
            if turn % 10 == 0:
                tn.stats()  # brings the threads back to one bin

    before = ledger()
    with ThreadPoolExecutor(THREADS) as pool:
        for each in repeat_sizes, work:
            list(pool.map(each, range(1, THREADS + 1)))
    assert (ledger(), broken_invariant("cpu")) == (before, None)


def test_churn_survives_a_collection_at_every_step(seed, place):
    """cupy/cupy 2074. Finalizers free and allocate in the middle of other allocations."""

    class Garbage:
        def __init__(self):
            self.cycle, self.array = self, tn.ones(100, device=place).detach()

        def __del__(self):
            sums.add(float(values(self.array).sum() + np.ones(100).sum()))

    def work(thread):
        for turn in range(10):
            Garbage()
            churn(f"{seed}/{thread}/{turn}", place, 25, [])

    thresholds, sums = gc.get_threshold(), set()
    gc.set_threshold(1)
    try:
        with tn.Workspace(device=place), ThreadPoolExecutor(2) as pool:
            list(pool.map(tn.carry(work), range(2)))
    finally:
        gc.set_threshold(*thresholds)
    gc.collect()
    assert (sums, broken_invariant(place)) == ({200}, None)


def test_finalizers_that_use_contexts_can_interrupt_a_context():
    output = run_python(
        """
        import gc
        class Garbage:
            def __init__(self):
                self.cycle = self
            def __del__(self):
                if turn < 3000:
                    Garbage()
                    with tn.scope():
                        array + array
        turn, array = 0, tn.ones(3)
        Garbage()
        gc.set_threshold(1)
        for turn in range(3001):
            array + array
            with tn.scope(), tn.budget("1MiB"):
                array + array
            gc.collect(1)
        print(np._core.multiarray.get_handler_name(), tn.stats().blocks)
        """,
        PYTHONMALLOC="debug",
    )
    assert output == "default_allocator 1\n"


@pytest.mark.parametrize("backing", ["memory", "file", "spill"])
def test_threads_churn_in_one_context_that_ends_while_they_run(backing, seed, tmp_path):
    before, shared = (ledger(), ledger("file")), []
    context = {
        "memory": tn.Workspace,
        "file": lambda: tn.Workspace(dir=tmp_path),
        "spill": lambda: tn.budget("1MiB", spill=tmp_path),
    }[backing]()
    with ThreadPoolExecutor(THREADS) as pool:
        with context:
            work = tn.carry(lambda n: churn(f"{seed}/{n}", "cpu", 300 * n, shared))
            runs = [pool.submit(work, n) for n in range(1, 5)]
            runs[0].result()
        if backing != "spill":
            context.close()
        for run in runs:
            run.result()
    assert all((values(array) == mark).all() for array, mark in shared)
    shared.clear()
    assert ((ledger(), ledger("file")), broken_invariant("cpu")) == (before, None)


@pytest.mark.parametrize("run", RUNS)
def test_budget_fails_exactly_the_allocations_that_do_not_fit(run, seed, place):
    rng, held, limit, peak = random.Random(f"{seed}/{run}"), [], 400_000, 0
    with tn.budget(limit, device=place) as budget:
        for _ in range(1000):
            if held and rng.random() < 0.4:
                held.pop(rng.randrange(len(held)))
                continue
            size = random_size(rng)
            wanted = size + sum(array.nbytes for array in held)
            try:
                held.append(tn.empty(size, np.uint8, device=place))
            except tn.OutOfMemory:
                assert wanted > limit
            else:
                assert wanted <= limit
                peak = max(peak, wanted)
    assert budget.peak == peak


@pytest.mark.parametrize("context", [tn.scope, tn.Workspace])
@pytest.mark.parametrize("run", RUNS)
def test_resized_arrays_keep_their_contents(run, seed, context):
    rng = random.Random(f"{seed}/{run}")
    pattern = np.random.default_rng(seed).integers(1, 256, 8 * MiB, np.uint8)
    before = tn.stats().live
    with context():
        arrays = [pattern[:1].copy() for _ in range(8)]
        for _ in range(1000):
            array = rng.choice(arrays)
            size = rng.choice([random_size(rng), max(1, array.size + rng.randrange(-70, 7000))])
            kept = min(size, array.size)
            array.resize(size, refcheck=False)
            assert array[:kept].tobytes() == pattern[:kept].tobytes()
            array[:] = pattern[:size]
            assert tn.stats().live - before == sum(each.nbytes for each in arrays)
            assert rng.random() > 0.02 or broken_invariant("cpu") is None
