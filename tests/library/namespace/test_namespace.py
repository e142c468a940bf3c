"""`Array.__array_namespace__`. tests/ecosystem compares it with the standard's reference."""

import operator
import pickle

import numpy as np
import pytest

import tenure as tn
from support.library import ledger, run_python, values
from tenure._namespace import cupy_gaps

xp = tn.ones(1).__array_namespace__()
MATRIX = np.array([[3.0, 1.0, 3.0], [2.0, 2.0, 0.0]])


def assert_is(result, expected, device="cpu"):
    assert (type(result), result.device) == (tn.Array, device)
    np.testing.assert_array_equal(values(result), expected, strict=True)


def test_every_revision_has_the_same_namespace_and_others_are_refused():
    a = tn.ones(1)
    assert a.__array_namespace__(api_version="2021.12") is xp
    assert tn.Array.__array_namespace__(a, api_version=xp.__array_api_version__) is xp
    with pytest.raises(ValueError, match=r"one of 2021\.12, .*not '2020\.10'"):
        a.__array_namespace__(api_version="2020.10")


@pytest.mark.slow
def test_importing_tenure_does_not_build_the_namespace():
    assert run_python("import sys; print('tenure._namespace' in sys.modules)") == "False\n"


CREATIONS = {
    "arange": (1, 7, 2),
    "asarray": ([[1, 2]],),
    "eye": (2, 3),
    "from_dlpack": (MATRIX,),
    "full": ((2,), True),
    "full_like": (MATRIX, 7),
    "linspace": (0, 1, 3),
    "ones": ((),),
    "ones_like": (MATRIX,),
    "zeros": ((2, 0),),
    "zeros_like": (MATRIX,),
    "fft.fftfreq": (4,),
}


@pytest.mark.parametrize("name", CREATIONS)
def test_creation_gives_an_array_on_the_device_in_the_current_scope(name, place):
    ours, numpys = map(operator.attrgetter(name), (xp, np))
    with tn.scope():
        result = ours(*CREATIONS[name], device=place)
        assert_is(result, numpys(*CREATIONS[name]), place)
        assert xp.empty_like(result).device == place
    assert result.disposed
    with pytest.raises(ValueError, match="unknown device 'gpu'"):
        ours(*CREATIONS[name], device="gpu")


@pytest.mark.unguarded
def test_results_are_on_the_ledger_and_count_against_a_budget():
    live, blocks = ledger()
    result = xp.arange(1000)
    assert ledger() == (live + result.nbytes, blocks + 1)
    with tn.budget(100), pytest.raises(tn.OutOfMemory):
        xp.eye(100)


def test_asarray_copies_only_when_it_must_or_is_told_to():
    a = tn.array(MATRIX)
    assert xp.asarray(a) is xp.astype(a, xp.float64, copy=False) is a
    for source in a, MATRIX:
        assert np.shares_memory(xp.asarray(source, copy=False), source)
        assert np.shares_memory(xp.from_dlpack(source), source)
        assert not np.shares_memory(xp.asarray(source, copy=True), source)
        assert not np.shares_memory(xp.from_dlpack(source, copy=True), source)
        assert not np.shares_memory(xp.astype(source, xp.float64), source)
        assert_is(xp.astype(source, xp.int8), MATRIX.astype("i1"))
        with pytest.raises(ValueError, match="copy"):
            xp.asarray(source, dtype=xp.int8, copy=False)
        with pytest.raises(ValueError, match="cannot have dtype object"):
            xp.asarray(source, dtype=object)


def test_reshape_copies_only_when_it_must_or_is_told_to():
    a = tn.array(MATRIX)
    assert np.shares_memory(xp.reshape(a, shape=(6,), copy=False), a)
    assert not np.shares_memory(xp.reshape(a, (6,), copy=True), a)
    assert_is(xp.reshape(a.T, (6,), copy=True), MATRIX.T.ravel())
    with pytest.raises(ValueError, match="copy=False"):
        xp.reshape(a.T, (6,), copy=False)


def test_results_of_no_dimensions_are_arrays_and_stay_arrays():
    with tn.scope():
        total = xp.sum(tn.array(MATRIX))
        for same in total, total / 1, np.float64(1) * total, abs(total), total[()], total.copy():
            assert_is(same + 1, np.array(12.0))
        assert_is(total * MATRIX, MATRIX * 11)
        assert type((total * MATRIX)[0, 0]) is type(total[None][0]) is np.float64
        assert_is(tn.array([1.0, 2.0])[xp.asarray(1)][()], np.array(2.0))
        total += 1
        assert (repr(total), f"{total:.1f}", float(total)) == ("Array(12.)", "12.0", 12)
        assert type(total.numpy()) is np.ndarray
        assert b"tenure._" not in pickle.dumps(total)
    with pytest.raises(tn.DisposedError):
        xp.negative(total)


def test_other_arrays_still_give_scalars():
    a = tn.array(7.5)
    xp.asarray(a)
    assert type(a + 1) is type(a[()]) is type(np.sum(tn.ones(2))) is np.float64


CORRECTED = {
    "sort": (lambda a: xp.sort(a, descending=True), [[3.0, 3, 1], [2, 2, 0]]),
    "argsort": (lambda a: xp.argsort(a, descending=True), [[0, 2, 1], [0, 1, 2]]),
    "clip": (lambda a: xp.clip(xp.astype(a[0], "f"), max=tn.array(2.0)), np.float32([2, 1, 2])),
    "clip of nothing": (xp.clip, MATRIX),
    "ceil": (lambda a: xp.ceil(xp.astype(a[0], "i1")), np.int8([3, 1, 3])),
    "count_nonzero": (xp.count_nonzero, 5),
    "cumulative_sum": (
        lambda a: xp.cumulative_sum(a, axis=-1, include_initial=True),
        [[0.0, 3, 4, 7], [0, 2, 4, 4]],
    ),
    "cumulative_prod": (lambda a: xp.cumulative_prod(a[0], include_initial=True), [1.0, 3, 3, 9]),
    "expand_dims": (xp.expand_dims, MATRIX[None]),
    "unstack": (lambda a: xp.unstack(a[0])[1], 1.0),
    "take_along_axis": (lambda a: xp.take_along_axis(a, tn.array([[1], [2]])), [[1.0], [0]]),
    "unique_values": (lambda a: xp.unique_values(xp.astype(a, int)), [0, 1, 2, 3]),
    "fftfreq": (lambda a: xp.fft.rfftfreq(2, d=2, dtype=xp.float32), np.float32([0, 0.25])),
    "eig": (lambda a: xp.linalg.eig(xp.eye(1)).eigenvalues, [1 + 0j]),
}


@pytest.mark.parametrize("name", CORRECTED)
def test_standard_holds_where_some_numpy_departs_from_it(name):
    function, expected = CORRECTED[name]
    assert_is(function(tn.array(MATRIX)), np.array(expected))


def test_inspection_describes_every_place(place):
    info = xp.__array_namespace_info__()
    assert (place in info.devices()) == (place != "pinned")
    assert info.default_dtypes(device=place)["real floating"] == xp.ones(1, device=place).dtype
    assert list(info.dtypes(device=place, kind="real floating")) == ["float32", "float64"]
    assert xp.finfo(xp.ones(1, dtype=xp.float32, device=place)).bits == 32


def test_namespace_and_its_functions_are_pickled_by_public_paths():
    for each in xp, xp.fft, xp.asarray, xp.linalg.inv:
        assert pickle.loads(stored := pickle.dumps(each)) is each
        assert b"tenure._" not in stored


STACK = np.random.default_rng(0).normal(size=(2, 3, 3, 2)) @ [1, 1j]
GAPS = {
    "std": ([STACK], {"axis": 1, "correction": 1}),
    "var": ([STACK], {"keepdims": True}),
    "vecdot": ([STACK, STACK[0]], {"axis": -2}),
    "linalg.cholesky": ([STACK @ STACK.conj().mT], {"upper": True}),
    "linalg.diagonal": ([STACK], {"offset": 1}),
    "linalg.matrix_norm": ([STACK], {"ord": 1, "keepdims": True}),
    "linalg.matrix_rank": ([STACK[..., :2] @ STACK[:, :2]], {}),
    "linalg.outer": ([STACK[0, 0], STACK[1, 0]], {}),
    "linalg.pinv": ([STACK], {"rtol": 0.5}),
    "linalg.svdvals": ([STACK], {}),
    "linalg.tensordot": ([STACK, STACK[0]], {"axes": 1}),
    "linalg.trace": ([STACK], {"offset": -1}),
    "linalg.vecdot": ([STACK, STACK], {}),
    "linalg.vector_norm": ([STACK], {"axis": (2, 0), "keepdims": True, "ord": 3}),
}


@pytest.mark.parametrize("name", cupy_gaps.FUNCTIONS)
def test_what_fills_a_gap_in_cupy_computes_what_numpy_does(name):
    arrays, options = GAPS[name]
    found = cupy_gaps.FUNCTIONS[name](*map(tn.array, arrays), **options)
    expected = operator.attrgetter(name)(np)(*arrays, **options)
    np.testing.assert_allclose(np.asarray(found), expected, atol=1e-12, strict=True)


def test_functions_of_gpu_arrays_run_on_the_gpu(gpu, cupy):
    a = xp.asarray(MATRIX, device=gpu)
    assert_is(xp.sum(xp.add(a, a)), np.array(22.0), gpu)
    assert_is(xp.concat(xp.unstack(a)), MATRIX.ravel(), gpu)
    assert_is(xp.matmul(a, xp.permute_dims(a, (1, 0))), MATRIX @ MATRIX.T, gpu)
    assert_is(xp.linalg.svdvals(xp.eye(2, device=gpu)), np.ones(2), gpu)
    assert_is(xp.asarray([a, a], device="cpu"), np.array([MATRIX, MATRIX]))
    with pytest.raises(ValueError, match=f"on {gpu} must be copied"):
        xp.asarray(a, device="cpu", copy=False)
    with pytest.raises(BufferError, match=f"on {gpu} and not on cpu"):
        xp.from_dlpack(a, device="cpu", copy=False)
