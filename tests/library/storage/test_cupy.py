"""CuPy under Tenure's blocks, and maths on GPU Arrays. On the simulator, all but the first tests
run with tests/doubles/cupy_kernels.py in place of CuPy's kernels and streams."""

import asyncio
import gc
import operator
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tenure as tn
from support.gpu import (
    cupy_allocating_elsewhere,
    driver,
    importing_support,
    is_simulated,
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


def test_stock_cupy_keeps_its_own_allocator_outside_blocks(gpu):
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


def test_without_cupy_maths_says_what_to_install_and_the_rest_works(gpu):
    output = run_python(f"""
        import sys
        sys.modules["cupy"] = None
        a = tn.array(np.eye(2) * 2, device="{gpu}")
        print(tn.linalg.solve(a, tn.linalg.matmul(a, a)).to("cpu").numpy().trace())
        try:
            a + a
        except tn.TenureError as error:
            print(error)
    """)
    assert output.startswith("4.0\nmaths on a GPU needs CuPy 14.1 or later")
    assert 'pip install "tenure[cu1' in output


@pytest.mark.parametrize(
    "operation",
    [
        lambda a: -(a * 2 + a),
        lambda a: 2 * a < a - 1,
        lambda a: a[1:, ::-2],
        lambda a: np.transpose(a) @ a,
        lambda a: np.sum(np.sqrt(a), axis=0),
        lambda a: np.concatenate([a, np.reshape(a, (3, 4))]),
    ],
)
def test_maths_stays_on_the_gpu_in_the_current_scope(operation, gpu, cupy):
    host, before = np.arange(12.0).reshape(3, 4), ledger(gpu)
    with tn.scope():
        result = operation(tn.array(host, device=gpu))
        assert (result.device, tn.locate(result).place) == (gpu, gpu)
        np.testing.assert_allclose(values(result), operation(host))
    assert (result.disposed, ledger(gpu)) == (True, before)


def test_views_share_memory_and_updates_return_the_same_handle(gpu, cupy):
    array = original = tn.zeros(4, device=gpu)
    view, before = array[2:], ledger(gpu)
    array += 1
    array[3] = 5
    assert np.add(view, view, out=view) is view
    assert (array is original, ledger(gpu)) == (True, before)
    assert (values(array).tolist(), float(array[3])) == ([1, 1, 2, 10], 10)


@pytest.mark.parametrize("device", ["cpu", "pinned"])
def test_mixed_devices_raise(device, gpu, cupy):
    here, there = tn.ones(2, device=gpu), tn.ones(2, device=device)
    for first, second in (here, there), (there, here):
        for function in np.add, tn.linalg.matmul, lambda *pair: np.concatenate(pair):
            with pytest.raises(TypeError, match=rf"{gpu}(.|\n)*\.to\("):
                function(first, second)
    with pytest.raises(TypeError):
        here + np.ones(2)


def test_maths_runs_on_the_arrays_device_and_the_current_stream(gpu, cupy):
    for device in tn.cuda.devices():
        with slow_stream(device):
            array = tn.full(1000, 3.0, device=device)
        with slow_stream(device):
            array += 1
        with tn.cuda.Stream(device):
            result = array * 2
        assert (result.device, set(values(result))) == (device, {8})
    assert (cupy.cuda.runtime.getDevice(), cupy.cuda.get_current_stream().ptr) == (
        ordinal_of(gpu),
        0,
    )


def test_cupy_view_is_a_lease_in_the_order_of_cupys_stream(gpu, cupy):
    with tn.scope() as scope, cupy.cuda.Stream(non_blocking=True):
        with slow_stream(gpu):
            array = tn.full(1000, 3.0, device=gpu)
        view = array.cupy()[::2]
        for total in 3500, 4000:
            view += 1
            assert values(array).sum() == total
    others = [tn.zeros(1000, device=gpu) for _ in range(10)]
    assert (len(scope.escaped), set(view.get()), values(others[0]).sum()) == (1, {5}, 0)


def test_plain_cupy_operand_keeps_the_order_of_its_own_stream(gpu, cupy):
    with tn.scope(), cupy.cuda.Stream(non_blocking=True):
        plain = cupy.asarray(np.full(1000, 3.0))
        with slow_stream(gpu):
            np.add(tn.ones(1000, device=gpu), plain, out=plain)
        assert set(plain.get()) == {4}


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


def test_maths_over_a_budget_spills_or_fails_and_then_goes_on(gpu, cupy):
    array = tn.ones(1000, device=gpu)
    with tn.budget(100, device=gpu), pytest.raises(tn.OutOfMemory, match="pinned") as caught:
        array + array
    with tn.budget(100, device=gpu, spill="pinned"):
        result = array + array
    assert (tn.locate(result).place, values(result + 1).sum()) == ("pinned", 3000)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_input_that_is_also_the_output_reaches_cupy_as_one_array(gpu, cupy, monkeypatch):
    """Or CuPy would copy it first."""
    seen, sqrt = [], cupy.sqrt
    monkeypatch.setattr(cupy, "sqrt", lambda x, out: (seen.append(x is out), sqrt(x, out=out))[1])
    array = tn.full(3, 4.0, device=gpu)
    assert (np.sqrt(array, out=array) is array, seen, values(array)[0]) == (True, [True], 2)


@pytest.mark.parametrize("dtype", [">f8", "S8"])
def test_dtype_that_cupy_would_misread_is_refused(dtype, gpu, cupy):
    array = tn.zeros(3, dtype, device=gpu)
    for use in tn.Array.cupy, np.negative:
        with pytest.raises(TypeError, match="CuPy cannot compute with dtype"):
            use(array)


def test_reader_that_is_slow_to_queue_is_still_waited_for(gpu, cupy):
    """As if two threads read at once, and the second through a function that might write."""
    array, copy = tn.full(1000, 7.0, device=gpu), tn.empty(1000, device=gpu)
    with slow_stream(gpu) as first:
        stream = array._data.prepare_read(array._data.place)
        copy._data.memory.record_use(stream, writes=True)
    with tn.cuda.Stream(gpu):
        np.sum(array)
        stream.copy(copy._data.address, array._data.address, array.nbytes)
        array += 1
        assert set(values(array)) == {8}
    first.synchronize()
    assert set(values(copy)) == {7}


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


@pytest.mark.parametrize("version", ["13.6.0", "14.0.0rc1", "14.0.1"])
def test_cupy_that_would_give_wrong_values_is_refused(version, gpu, cupy, monkeypatch):
    array = tn.ones(3, device=gpu)
    monkeypatch.setattr(cupy, "__version__", version)
    for use in lambda: array + 1, lambda: array[1:], array.cupy:
        with pytest.raises(tn.TenureError, match=rf"14\.1 or later, not {version}"):
            use()


def test_old_cupy_is_refused_inside_a_block(gpu):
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


@pytest.mark.parametrize("version", ["14.1.0", "14.10.0", "15.0.0a1"])
def test_later_cupy_is_accepted(version, gpu, cupy, monkeypatch):
    monkeypatch.setattr(cupy, "__version__", version)
    assert values(tn.ones(1, device=gpu) + 1).tolist() == [2]


def with_per_thread_streams(code):
    """Runs `code` where CuPy's stream 0 is each thread's own. `apart` calls in another thread."""
    start = f"""
        from concurrent.futures import ThreadPoolExecutor
        import cupy
        from doubles import cupy_kernels
        from support.gpu import RawStream
        if {is_simulated()}:
            cupy_kernels.install()
        pool, gpu = ThreadPoolExecutor(1), "cuda:0"
        apart = lambda function: pool.submit(function).result()
        delay = lambda: RawStream(0, 2).delay()
        seen = lambda array: print(set(array.to("cpu").numpy().tolist()))
    """
    return run_python(start + code, CUPY_CUDA_PER_THREAD_DEFAULT_STREAM="1", **importing_support())


def test_threads_maths_keeps_its_order_with_per_thread_streams(gpu):
    code = """
        array = tn.full(1000, 3.0, device=gpu)
        apart(lambda: (delay(), array.__iadd__(1)))
        array += 1
        seen(array)
    """
    assert with_per_thread_streams(code) == "{5.0}\n"


@pytest.mark.parametrize("stream", ["null", "ptds"])
def test_another_threads_work_on_a_cupy_view_is_waited_for(stream, gpu):
    code = f"""
        with tn.cuda.Stream(gpu):
            array = tn.full(1000, 3.0, device=gpu)
        def add():
            with cupy.cuda.Stream.{stream}:
                view = array.cupy()
                delay()
                view += 1
        apart(add)
        with tn.cuda.Stream(gpu):
            seen(array)
    """
    assert with_per_thread_streams(code) == "{4.0}\n"


@pytest.mark.parametrize("stream", ["null", "ptds"])
def test_memory_passes_between_per_thread_streams_in_order(stream, gpu):
    code = f"""
        def make(value):
            with tn.scope(), cupy.cuda.Stream.{stream}:
                delay()
                return cupy.asarray(np.full(1000, value))
        apart(lambda: make(3.0).size)
        array = make(4.0)
        cupy.cuda.get_current_stream().synchronize()
        tn.cuda.synchronize()
        print(set(array.get().tolist()))
    """
    assert with_per_thread_streams(code) == "{4.0}\n"


def test_integer_on_a_gpu_is_an_index(gpu, cupy):
    numbers = tn.array([0, 1, 2], "u1", device=gpu)
    assert (operator.index(np.sum(numbers)), "abc"[numbers[1]]) == (3, "b")
    assert values(numbers[: numbers[2]]).tolist() == [0, 1]
    for other in numbers[:1], tn.ones((), device=gpu), tn.ones((), bool, device=gpu):
        with pytest.raises(TypeError, match="only an integer Array of no dimensions"):
            operator.index(other)


def test_in_looks_at_every_item(gpu, cupy):
    array = tn.array([[1, 2], [3, 4]], device=gpu)
    assert (4 in array, 5 in array, 1 in array[0, 0]) == (True, False, True)


def test_product_in_place_is_seen_by_views(gpu, cupy):
    array = original = tn.ones((2, 2), device=gpu)
    row = array[0]
    array @= array
    assert (array is original, values(row).tolist()) == (True, [2, 2])
    with pytest.raises(ValueError, match=r"product of shape \(2, 1\)"):
        array @= tn.ones((2, 1), device=gpu)


@pytest.mark.parametrize("given", [(0, 1), (0,), (1,), ()])
@pytest.mark.parametrize(("ufunc", "more"), [(np.divmod, [2]), (np.modf, []), (np.frexp, [])])
def test_ufunc_with_two_results_fills_and_returns_its_outs(ufunc, more, given, gpu, cupy):
    host = np.array([7.5, 3.25])
    wanted = ufunc(host, *more)
    outs = tuple(tn.empty(2, wanted[n].dtype, device=gpu) if n in given else None for n in (0, 1))
    results = ufunc(tn.array(host, device=gpu), *more, out=outs)
    assert [values(each).tolist() for each in results] == [each.tolist() for each in wanted]
    assert all(results[n] is outs[n] for n in given)


def test_out_is_returned_when_it_is_the_only_array(gpu, cupy):
    out = tn.empty((), device=gpu)
    assert (np.add(1.0, 2.0, out=out) is out, float(out)) == (True, 3)


@pytest.mark.parametrize(
    "key", [1, -1, np.int64(2), np.s_[::-2], np.s_[1, 2], np.s_[..., None, 1:], np.s_[2:2], ()]
)
def test_basic_index_is_a_view_as_in_numpy(key, gpu, cupy):
    host = np.arange(24.0).reshape(3, 4, 2)
    with tn.scope():
        array = tn.array(host, device=gpu)
        before, view = ledger(gpu), array[key]
        array.dispose()
        assert (view.nbytes, ledger(gpu)) == (host[key].nbytes, before)
        np.testing.assert_array_equal(values(view[..., ::-1]), host[key][..., ::-1], strict=True)
        with pytest.raises(IndexError):
            view[99]
    assert (view.disposed, ledger(gpu)) == (True, (before[0] - host.nbytes, before[1] - 1))


def test_sort_whose_scratch_is_refused_names_the_budget_and_the_gpu(gpu, cupy):
    array = tn.array(np.arange(10_000.0)[::-1], device=gpu)
    tight = tn.budget(array.nbytes, device=gpu)
    with tight, pytest.raises(tn.OutOfMemory, match=f"on {gpu}: the budget"):
        np.sort(array)
    assert values(np.sort(array)).tolist() == list(range(10_000))


@pytest.mark.parametrize("in_a_worker", [False, True])
def test_plain_sort_whose_scratch_is_refused_has_a_note_about_the_gpu(in_a_worker, gpu, cupy):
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


def test_cupy_is_charged_to_the_blocks_that_are_in_force(gpu, cupy):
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


def test_cupy_outside_blocks_is_left_alone_after_it_has_been_served(gpu, cupy):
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
