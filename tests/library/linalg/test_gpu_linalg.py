"""Linear algebra and collectives on GPUs, against NumPy."""

import numpy as np
import pytest

import tenure as tn
from support.gpu import count, slow_stream
from support.library import ledger, values

TYPES = ["f4", "f8", "c8", "c16"]


def random(shape, dtype="f8"):
    rng = np.random.default_rng(sum(shape))
    numbers = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    return (numbers if np.dtype(dtype).kind == "c" else numbers.real).astype(dtype)


def positive(shape, dtype="f8"):
    a = random(shape, dtype)
    return (a @ a.conj().mT + shape[-1] * np.eye(shape[-1])).astype(dtype)


def assert_close(array, expected, place):
    tolerance = 1e4 * np.finfo(expected.dtype).eps
    assert array.device == place
    np.testing.assert_allclose(values(array), expected, tolerance, tolerance, strict=True)


def by_columns(host, place):
    """With no help from CuPy."""
    return np.swapaxes(tn.array(host.mT, device="pinned"), -1, -2).to(place)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3, 4), (4, 5)),
        ((4,), (4,)),
        ((4,), (2, 4, 5)),
        ((3, 1), (1,)),
        ((2, 3, 3, 4), (2, 3, 4, 5)),
        ((2, 1, 3, 4), (3, 4, 5)),
        ((2, 1, 2, 3, 4), (4, 5)),
        ((3, 0), (0, 5)),
        ((0, 3, 4), (4, 5)),
    ],
)
def test_matmul_agrees_with_numpy(left, right, dtype, gpu):
    a, b = random(left, dtype), random(right, dtype)
    with slow_stream(gpu):
        operands = tn.array(a, device=gpu), tn.array(b, device=gpu)
    assert_close(tn.linalg.matmul(*operands), np.asarray(a @ b), gpu)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    ("left", "right"),
    [((5, 5), (5,)), ((5, 5), (5, 3)), ((2, 1, 5, 5), (3, 5, 2)), ((5, 5), (5, 0)), ((0, 0), (0,))],
)
def test_solve_agrees_with_numpy(left, right, dtype, gpu):
    a, b = random(left, dtype), random(right, dtype)
    solution = tn.linalg.solve(tn.array(a, device=gpu), tn.array(b, device=gpu))
    assert_close(solution, np.linalg.solve(a, b), gpu)


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", [(5, 5), (2, 3, 4, 4), (0, 0)])
def test_cholesky_agrees_with_numpy_and_reads_one_triangle(shape, dtype, upper, place):
    a = positive(shape, dtype)
    triangle = np.triu(a) + np.tril(a + 99, -1) if upper else np.tril(a) + np.triu(a + 99, 1)
    factors = tn.linalg.cholesky(tn.array(triangle, device=place), upper=upper)
    assert_close(factors, np.linalg.cholesky(a, upper=upper), place.replace("pinned", "cpu"))


def test_matrices_in_column_order_need_no_conversion(gpu):
    a, b = positive((2, 4, 4), "c16"), random((4, 3), "c16")
    left, right = by_columns(a, gpu), by_columns(b, gpu)
    assert_close(tn.linalg.matmul(left, right), a @ b, gpu)
    assert_close(tn.linalg.solve(left, right), np.linalg.solve(a, b), gpu)
    assert_close(tn.linalg.cholesky(left), np.linalg.cholesky(a), gpu)


@pytest.mark.parametrize("view", [np.s_[1:5, 2:6], np.s_[::2, ::2], np.s_[3::-1, :4]])
def test_strided_and_mixed_operands_agree_with_numpy(view, gpu, cupy):
    a, b = random((8, 8)), np.arange(8).reshape(4, 2)
    left, right = tn.array(a, device=gpu)[view], tn.array(b, device=gpu)
    assert_close(tn.linalg.matmul(left, left), a[view] @ a[view], gpu)
    assert_close(tn.linalg.solve(left, right), np.linalg.solve(a[view], b), gpu)
    assert values(tn.linalg.matmul(right[:2], right[2:])).tolist() == (b[:2] @ b[2:]).tolist()


def test_bad_matrix_is_named_and_its_scratch_is_freed(place):
    stack = tn.array([np.eye(3), np.zeros((3, 3))], device=place)
    before = ledger(place)
    with pytest.raises(np.linalg.LinAlgError, match=r"Singular matrix at \(1,\)") as singular:
        tn.linalg.solve(stack, stack)
    with pytest.raises(np.linalg.LinAlgError, match=r"not positive definite at \(1,\)"):
        tn.linalg.cholesky(stack)
    assert (ledger(place), bool(singular.traceback)) == (before, True)


@pytest.mark.parametrize("function", [tn.linalg.matmul, tn.linalg.solve])
def test_scratch_comes_from_the_budget(function, gpu):
    a = tn.array(positive((50, 50)), device=gpu)
    with tn.budget("1GiB", device=gpu) as budget:
        function(a, a)
    assert budget.peak > 2 * a.nbytes
    with tn.budget(a.nbytes, device=gpu), pytest.raises(tn.OutOfMemory):
        function(a, a)


@pytest.mark.simulator
def test_cublas_never_falls_back_on_a_workspace_of_its_own():
    a, before = tn.ones((2, 4, 4), device="cuda:0"), count("default workspace")
    assert values(tn.linalg.matmul(a, a)).max() == 4
    assert count("default workspace") == before


def test_other_decompositions_stay_where_the_matrix_is(place, request):
    if place.startswith("cuda"):
        request.getfixturevalue("cupy")
    a, where = positive((4, 4)), place.replace("pinned", "cpu")
    array = tn.array(a, device=place)
    assert_close(tn.linalg.inv(array), np.linalg.inv(a), where)
    assert_close(tn.linalg.eigh(array).eigenvalues, np.linalg.eigvalsh(a), where)
    assert_close(
        tn.linalg.svd(array, compute_uv=False, hermitian=True), np.linalg.svdvals(a), where
    )
    assert_close(tn.linalg.matmul(*tn.linalg.qr(array)), a, where)
    assert_close(tn.linalg.lstsq(array, array)[0], np.eye(4), where)
    with pytest.raises(np.linalg.LinAlgError):
        tn.linalg.inv(tn.zeros((2, 2), device=place))


def one_on_each(make):
    arrays = []
    for number, device in enumerate(reversed(tn.cuda.devices())):
        with slow_stream(device):
            arrays.append(tn.array(make(number), device=device))
    return arrays


@pytest.mark.parametrize("dtype", ["i1", "u4", "i8", "f2", "f4", "c16"])
def test_all_reduce_leaves_the_sum_in_every_array(dtype, gpu):
    arrays = one_on_each(lambda number: np.arange(6, dtype=dtype).reshape(2, 3) + number)
    expected = sum(np.arange(6).reshape(2, 3) + number for number in range(len(arrays)))
    assert [id(each) for each in tn.cuda.all_reduce(iter(arrays))] == list(map(id, arrays))
    assert all(np.array_equal(values(array), expected) for array in arrays)


def test_broadcast_copies_the_root_to_every_array(gpu):
    for root in range(len(tn.cuda.devices())):
        arrays = one_on_each(lambda number: np.array([f"from {number}"] * 3))
        tn.cuda.broadcast(arrays, root)
        assert {word for array in arrays for word in values(array)} == {f"from {root}"}


@pytest.mark.simulator
@pytest.mark.parametrize(
    ("second", "words"),
    [
        (lambda: tn.ones((2, 2), device="cuda:0"), "one Array for each GPU"),
        (lambda: tn.ones((2, 3), device="cuda:1"), "must be alike"),
        (lambda: tn.ones((2, 2), "f4", device="cuda:1"), "must be alike"),
        (lambda: by_columns(np.ones((2, 2)), "cuda:1"), "in the same order"),
        (lambda: tn.ones((2, 2)), "not one on cpu"),
        (lambda: np.ones((2, 2)), "not a ndarray"),
    ],
)
def test_collective_refuses_arrays_that_do_not_match(second, words):
    with pytest.raises(tn.TenureError, match=words):
        tn.cuda.all_reduce([tn.ones((2, 2), device="cuda:0"), second()])


def test_collective_refuses_a_bad_root_type_or_list(gpu):
    arrays = [tn.ones(2, "i2", device=gpu)]
    with pytest.raises(ValueError, match="root must be"):
        tn.cuda.broadcast(arrays, 1)
    with pytest.raises(TypeError, match="cannot sum int16"):
        tn.cuda.all_reduce(arrays)
    with pytest.raises(ValueError, match="one Array for each GPU"):
        tn.cuda.all_reduce([])


def test_factoring_works_under_a_budget_that_spills(gpu):
    """cuSOLVER's scratch must stay on the device."""
    a, factor = positive((5, 5)), np.zeros((5, 5))
    with tn.budget(0, device=gpu, spill="pinned"):
        array = tn.array(a, device=gpu)
        assert_close(tn.linalg.solve(array, array), np.eye(5), gpu)
        assert_close(tn.linalg.cholesky(array), np.linalg.cholesky(a), gpu)
        job = tn.tiled.cholesky(tn.tiled.wrap(a, 3), tn.tiled.wrap(factor, 3))
        job.plan(max_tiles=3, device=gpu).run()
    np.testing.assert_allclose(factor, np.linalg.cholesky(a))
