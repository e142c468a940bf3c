"""Operators, indexing and NumPy's functions on GPU Arrays, which run on CuPy.

On the simulator, the `cupy` fixture puts tests/doubles/cupy_kernels.py in place of CuPy's kernels
and streams.
"""

import operator
import pickle

import numpy as np
import pytest

import tenure as tn
from support.gpu import (
    ordinal_of,
    slow_stream,
)
from support.library import ledger, run_python, values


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
        stream = array._data.prepare_read(array._data.gpu)
        copy._data.memory.record_use(stream, writes=True)
    with tn.cuda.Stream(gpu):
        np.sum(array)
        stream.copy(copy._data.address, array._data.address, array.nbytes)
        array += 1
        assert set(values(array)) == {8}
    first.synchronize()
    assert set(values(copy)) == {7}


@pytest.mark.parametrize("version", ["13.6.0", "14.0.0rc1", "14.0.1"])
def test_cupy_that_would_give_wrong_values_is_refused(version, gpu, cupy, monkeypatch):
    array = tn.ones(3, device=gpu)
    monkeypatch.setattr(cupy, "__version__", version)
    for use in lambda: array + 1, lambda: array[1:], array.cupy:
        with pytest.raises(tn.TenureError, match=rf"14\.1 or later, not {version}"):
            use()


@pytest.mark.parametrize("version", ["14.1.0", "14.10.0", "15.0.0a1"])
def test_later_cupy_is_accepted(version, gpu, cupy, monkeypatch):
    monkeypatch.setattr(cupy, "__version__", version)
    assert values(tn.ones(1, device=gpu) + 1).tolist() == [2]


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


def test_sort_that_cannot_allocate_scratch_names_the_budget_and_the_gpu(gpu, cupy):
    array = tn.array(np.arange(10_000.0)[::-1], device=gpu)
    tight = tn.budget(array.nbytes, device=gpu)
    with tight, pytest.raises(tn.OutOfMemory, match=f"on {gpu}: the budget"):
        np.sort(array)
    assert values(np.sort(array)).tolist() == list(range(10_000))
