"""Plain CuPy code takes its memory from Tenure inside a memory context.

On the simulator, the `cupy` fixture puts tests/doubles/cupy_kernels.py in place of CuPy's kernels
and streams.
"""

import asyncio
import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tenure as tn
from support.gpu import (
    cupy_allocating_elsewhere,
    driver,
    ordinal_of,
    slow_stream,
)
from support.library import MiB, ledger, run_python, values
from tenure._backends.cuda.places import Gpu

IMPORTS = {
    "before": "import cupy\n        with tn.budget('1MiB', device='cuda:0') as budget:",
    "inside": "with tn.budget('1MiB', device='cuda:0') as budget:\n            import cupy",
}


@pytest.mark.parametrize("when", IMPORTS)
def test_stock_cupy_allocates_from_tenure(when, gpu):
    output = run_python(f"""
        {IMPORTS[when]}
            view = cupy.empty((10, 100))[1:].T
            pinned = cupy.cuda.alloc_pinned_memory(300)
            np.frombuffer(pinned, "u1")[:] = 7
            try:
                cupy.empty(10**6)
            except cupy.cuda.memory.OutOfMemoryError as error:
                print(isinstance(error, tn.OutOfMemory), "budget of 1 MiB" in str(error))
        print(budget.peak, tn.locate(view).place, tn.stats("pinned").live)
        del view, pinned
        print(tn.stats("cuda:0").live, tn.stats("pinned").live)
    """)
    assert output == "True True\n8000 cuda:0 300\n0 0\n"


def test_stock_cupy_keeps_its_own_allocator_outside_contexts(gpu):
    output = run_python("""
        import cupy
        def own(size):
            print("own", size)
            return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(4096, size, None, 0), 0)
        with tn.scope():
            pass
        cupy.cuda.set_allocator(own)
        with tn.scope():
            cupy.empty(1, "u1")
            with tn.unmanaged():
                cupy.empty(2, "u1")
        cupy.empty(3, "u1")
        tn.install()
        cupy.empty(4, "u1")
        print(tn.stats("cuda:0").peak)
    """)
    assert output == "own 2\nown 3\n4\n"


@pytest.mark.parametrize("per_thread", [False, True])
def test_memory_from_a_cupy_stream_is_reused_in_order(per_thread, gpu, cupy):
    stream = cupy.cuda.Stream(ptds=True) if per_thread else cupy.cuda.Stream(non_blocking=True)
    with tn.Workspace(device=gpu):
        with tn.cuda.Stream(gpu) as other:
            tn.empty(1000, device=gpu)
        with stream:
            cupy.asarray(np.full(1000, 3.0))
        with other:
            array = tn.full(1000, 4.0, device=gpu)
            assert set(values(array)) == {4}
            stream.synchronize()
            assert set(values(array)) == {4}


def test_tasks_cupy_arrays_are_charged_to_their_own_budgets(gpu, cupy):
    async def task(items):
        with tn.budget(MiB, device=gpu) as budget:
            await asyncio.sleep(0)
            cupy.empty(items)
            await asyncio.sleep(0)
        return budget.peak

    async def main():
        return await asyncio.gather(task(10), task(20))

    assert asyncio.run(main()) == [80, 160]


def test_pool_passes_from_one_cupy_stream_to_the_next_in_order(gpu, cupy):
    first, second = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
    with tn.scope():
        with first:
            cupy.asarray(np.full(1000, 3.0))
        with second:
            array = cupy.asarray(np.full(1000, 4.0))
            second.synchronize()
            first.synchronize()
            assert set(array.get()) == {4}


@pytest.mark.simulator
@pytest.mark.unguarded
def test_cupy_stream_with_a_live_array_only_asks_the_driver_about_a_capture(gpu, cupy):
    with tn.scope(), cupy.cuda.Stream(non_blocking=True):
        held, calls = cupy.empty(10), driver().tenure_simulator_calls()
        for _ in range(10):
            cupy.empty(held.size)
        assert driver().tenure_simulator_calls() == calls + 10 * len(["push", "ask"])


def test_old_cupy_is_refused_inside_a_context(gpu):
    output = run_python("""
        import cupy
        cupy.__version__ = "14.0.1"
        for _ in range(2):
            try:
                with tn.scope():
                    cupy.empty(3)
            except tn.TenureError as error:
                print(error)
    """)
    assert output.count("needs CuPy 14.1 or later, not 14.0.1") == 2


@pytest.mark.parametrize("in_a_worker", [False, True])
def test_plain_sort_that_cannot_allocate_scratch_has_a_note_about_the_gpu(in_a_worker, gpu, cupy):
    array = tn.array(np.arange(10_000.0)[::-1], device=gpu).cupy()

    def sort():
        with cupy.cuda.Device(ordinal_of(gpu)):
            cupy.sort(array)

    tight = tn.budget(array.nbytes, device=gpu)
    with ThreadPoolExecutor(1) as pool, pytest.raises(MemoryError) as caught, tight:
        pool.submit(tn.carry(sort)).result() if in_a_worker else sort()
    (note,) = caught.value.__notes__
    assert f"on {gpu}: the budget" in note
    assert note.endswith('pass spill="pinned".')


def test_cupys_allocator_takes_a_size_that_numpy_worked_out(gpu, cupy):
    with tn.budget(MiB, device=gpu) as budget:
        held = [cupy.cuda.alloc(np.prod([10, 8])) for _ in range(2)]
        with pytest.raises(TypeError, match="integer"):
            cupy.cuda.alloc("80")
    assert (budget.peak, held[0].mem.size) == (160, 80)


def test_stream_that_is_collected_before_its_arrays_is_not_used_again(gpu, cupy, monkeypatch):
    """A real driver follows the handle of a destroyed stream as a pointer."""
    destroyed, used, call, before = [], [], Gpu.call, ledger(gpu)

    class Stream(cupy.cuda.Stream):
        def __del__(self):
            destroyed.append(self.ptr)
            super().__del__()

    def watched(self, action, function, *arguments):
        used.extend(action for handle in arguments[:1] if handle in destroyed)
        return call(self, action, function, *arguments)

    monkeypatch.setattr(Gpu, "call", watched)
    gc.disable()  # so that the finalizers run from the oldest object on
    try:
        with Stream(non_blocking=True), tn.scope():
            cycle = [cupy.empty(10)]
        cycle.append(cycle)
        del cycle
        gc.collect()
    finally:
        gc.enable()
    assert (len(destroyed), used, ledger(gpu)) == (1, [], before)


@pytest.mark.unguarded
def test_cupy_on_its_default_stream_runs_none_of_tenures_python(gpu, cupy):
    files = []
    with tn.budget(MiB, device=gpu) as budget, tn.scope():
        cupy.empty(1)
        sys.setprofile(lambda frame, *_: files.append(frame.f_code.co_filename))
        try:
            cupy.empty(100)
        finally:
            sys.setprofile(None)
    assert (budget.peak, [name for name in files if name.startswith(tn.__path__[0])]) == (800, [])


def test_cupy_is_charged_to_the_open_contexts(gpu, cupy):
    def charged():
        before, array = ledger(gpu)[0], cupy.empty(100, "u1")
        return ledger(gpu)[0] - before, budget.peak, tn.locate(array).workspace

    with tn.scope():
        cupy.empty(1)
    with tn.budget(150, device=gpu) as budget, tn.budget(MiB):
        with tn.unmanaged(), tn.scope():
            assert charged() == (100, 0, None)
        with tn.Workspace(device=gpu) as workspace, tn.scope():
            assert charged() == (100, 100, workspace)
        with pytest.raises(cupy.cuda.memory.OutOfMemoryError, match=f"on {gpu}: the budget"):
            cupy.empty(151, "u1")


def test_cupy_waits_for_the_stream_that_last_had_a_workspaces_memory(gpu, cupy):
    with tn.scope():
        cupy.empty(1)
    with tn.Workspace(device=gpu):
        with slow_stream(gpu) as slow:
            tn.full(1000, 3.0, device=gpu)
        array = cupy.asarray(np.full(1000, 4.0))
        assert set(array.get()) == {4}
        slow.synchronize()
        assert set(array.get()) == {4}


def test_cupy_outside_contexts_is_left_alone_after_it_has_been_served(gpu, cupy):
    with tn.scope():
        cupy.empty(1)
    with cupy_allocating_elsewhere(cupy) as asked:
        with tn.scope():
            cupy.empty(1, "u1")
            with tn.unmanaged():
                cupy.empty(2, "u1")
        cupy.empty(3, "u1")
        tn.install()
        try:
            cupy.empty(4, "u1")
        finally:
            tn.uninstall()
    assert asked == [2, 3]
