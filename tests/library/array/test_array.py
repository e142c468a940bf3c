import operator
import warnings
from collections import UserList, deque

import numpy as np
import pytest

import tenure as tn
from support.library import ledger

EXPRESSIONS = [
    lambda a: a * 2 + 1,
    lambda a: 1 / (a + 1),
    lambda a: np.ones(3) - a,
    lambda a: a @ np.transpose(a),
    lambda a: a > 2,
    lambda a: a[1],
    lambda a: a[a > 2],
    lambda a: a[:, np.argsort(-a[0])],
    np.sqrt,
    np.add.accumulate,
    lambda a: np.sum(a, axis=0, where=a > 1),
    lambda a: np.block([[a], [a]]),
    lambda a: np.concatenate(deque([a, a])),
    lambda a: np.concatenate(UserList([a, a])),
    lambda a: np.linalg.svd(a).S,
    lambda a: np.split(a, 2)[1],
    lambda a: divmod(a, 4)[1],
    lambda a: np.zeros(2, like=a),
    lambda a: next(iter(a)),
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_result_is_numpys_in_a_handle_of_the_current_scope(expression):
    plain = np.arange(6.0).reshape(2, 3)
    array = tn.array(plain)
    with tn.scope():
        result = expression(array)
        np.testing.assert_array_equal(result.numpy(), expression(plain), strict=True)
    assert (result.disposed, array.disposed) == (True, False)


BINARY = "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor"


@pytest.mark.parametrize("name", f"{BINARY} lt le eq ne gt ge".split())
def test_binary_operator_is_numpys_from_either_side(name):
    apply = getattr(operator, f"__{name}__")
    a, b = np.array([[1, 6], [3, 4]]), np.array([[2, 6], [1, 5]])
    for left, right in (tn.array(a), b), (a.tolist(), tn.array(b)), (a, tn.array(b)):
        np.testing.assert_array_equal(apply(left, right).numpy(), apply(a, b), strict=True)


@pytest.mark.parametrize("name", BINARY.split())
def test_in_place_operator_is_numpys(name):
    apply = getattr(operator, f"__i{name}__")
    plain = np.array([[1, 6], [3, 4]], float if name == "truediv" else int)
    array, other = tn.array(plain), np.array([[2, 6], [1, 5]])
    assert apply(array, tn.array(other)) is array
    np.testing.assert_array_equal(array.numpy(), apply(plain, other))


def test_operators_follow_ndarray_where_it_differs_from_the_ufunc():
    square, records = tn.array([[1.0, 2], [3, 4]]), tn.zeros(2, "i1,f8")
    with pytest.raises(ValueError, match="matrix multiplication"):
        square @= np.ones(2)
    with warnings.catch_warnings(action="ignore", category=PendingDeprecationWarning):
        assert (square * np.matrix(np.eye(2))).tolist() == [[1, 2], [3, 4]]
    assert list(records == records) == [True, True]
    assert (3 in square, 5 in square) == (True, False)
    assert ("abc"[tn.array(1)], f"{tn.array(0.5):.2f}") == ("b", "0.50")


def test_argument_that_holds_no_array_is_passed_as_it_is():
    seen = []
    np.apply_along_axis(lambda row, into: into.append(row.sum()) or 0, 1, tn.ones((2, 3)), seen)
    assert seen == [3, 3]


def test_scalar_results_are_scalars():
    array = tn.array([1.5, 2.5])
    assert (type(array[0]), np.sum(array), len(array)) == (np.float64, 4.0, 2)
    single = tn.array(2.5)
    assert (float(single), int(single), complex(single), bool(single)) == (2.5, 2, 2.5, True)
    with pytest.raises(TypeError, match="no length"):
        iter(single)


def test_in_place_and_out_return_what_they_were_given():
    array = same = tn.ones(3)
    plain = np.empty(3)
    array += 1
    assert array is same
    assert np.multiply(array, 2, out=array) is same
    assert np.cumsum(array, out=plain) is plain
    quotient, remainder = np.divmod(plain, 5, out=(None, array))
    assert remainder is same
    assert (list(quotient), list(remainder)) == ([0, 1, 2], [4, 3, 2])


def test_views_and_exports_share_memory():
    array = tn.zeros(4)
    before = ledger()
    view, export = array[1:], np.asarray(array)
    view[0] = 5
    assert (export[1], ledger()) == (5, before)
    assert not np.shares_memory(np.array(array), export)


def test_export_cannot_reshape_the_handle():
    array = tn.zeros(4)
    export = array.numpy()
    export.resize((2, 2))
    assert (export.shape, array.shape) == ((2, 2), (4,))


def test_results_outside_any_context_are_on_the_ledger():
    array = tn.ones(100)
    live = tn.stats().live
    result, plain = array + 1, np.ones(100)
    assert tn.stats().live == live + result.nbytes
    assert np._core.multiarray.get_handler_name(plain) == "default_allocator"


def test_disposing_a_handle_leaves_its_views():
    before = ledger()
    array = tn.array([1, 2, 3])
    view = array[1:]
    array.dispose()
    array.dispose()
    assert list(view) == [2, 3]
    view.dispose()
    assert ledger() == before


@pytest.mark.parametrize(
    "use",
    [tn.Array.numpy, tn.Array.keep, tn.Array.detach, tn.array, np.asarray, np.sum, abs, len, bool],
)
def test_disposed_handle_raises(use):
    array = tn.ones(1)
    array.dispose()
    with pytest.raises(tn.DisposedError):
        use(array)


def test_repr_shows_the_values_or_the_fate():
    array = tn.array([1, 2], "i2")
    assert repr(array) == "Array([1, 2], dtype=int16)"
    array.dispose()
    assert "freed at" in repr(array)


def test_out_given_by_position_is_returned_as_it_was_given():
    array, plain = tn.zeros(2), np.zeros(2)
    assert np.dot(tn.ones((2, 2)), tn.ones(2), array) is array
    assert np.clip(array, 0, 1, plain) is plain
    assert np.atleast_1d(array) is not array


@pytest.mark.parametrize(
    "divide",
    [
        lambda a: a / 0,
        lambda a: 1 / (a - 1),
        lambda a: np.divide(a, [0]),
        lambda a: a.__itruediv__(0),
    ],
)
def test_numpys_warning_names_the_users_line(divide):
    with pytest.warns(RuntimeWarning, match="divide by zero") as caught:
        divide(tn.ones(1))
    assert (caught[0].filename, caught[0].lineno) == (__file__, divide.__code__.co_firstlineno)
