import copy
import pickle

import numpy as np
import pytest

import tenure as tn
from support.library import MiB, ledger, values

DTYPES = ["?", "i1", "f2", "f4", ">i4", "f8", "c16", "G", "M8[s]", "S3", "U5", "i1,f8"]


def assert_same(array, expected, place):
    assert (array.device, array.nbytes, array.ndim) == (place, expected.nbytes, expected.ndim)
    np.testing.assert_array_equal(values(array), expected, strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["zeros", "ones"])
def test_filled_array_is_as_numpys(name, dtype, place):
    tn.full(4096, 255, "u1", device=place)  # leaves used memory in the cache
    made = getattr(tn, name)((7, 5), dtype, device=place)
    assert_same(made, getattr(np, name)((7, 5), dtype), place)


@pytest.mark.parametrize(
    "value", [True, -7, 0.1, 1 - 2j, "text", [1, 2, 3], [[[5]]], np.float16(3), memoryview(b"abc")]
)
@pytest.mark.parametrize("shape", [3, (0, 3), (257, 3), [2, 3]])
def test_full_is_as_numpys(shape, value, place):
    assert_same(tn.full(shape, value, device=place), np.full(shape, value), place)


@pytest.mark.parametrize(("shape", "dtype"), [((), None), (2, "3f4"), (2, str), (np.int8(2), int)])
def test_shape_and_dtype_are_normalized_as_in_numpy(shape, dtype, place):
    assert_same(tn.zeros(shape, dtype, device=place), np.zeros(shape, dtype), place)


def test_fill_reaches_past_one_grid_of_threads(place):
    assert (values(tn.full(MiB + 77, 513, "u2", device=place)) == 513).all()


def test_large_zeros_are_zero_in_recycled_memory(place):
    tn.full(5 * MiB + 3, 9, "u1", device=place)
    assert not values(tn.zeros(5 * MiB + 1, "u1", device=place)).any()


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.array(2.5),
        lambda: np.arange(12).reshape(3, 4).T,
        lambda: np.arange(12.0)[::-3],
        lambda: np.array(["2030-01-01"], "M8[D]"),
        lambda: np.empty((0, 2)),
    ],
)
def test_array_always_copies(make, place):
    source = make()
    array = tn.array(source, device=place)
    source[...] = 0
    assert_same(array, make(), place)


def test_array_of_an_array_is_a_copy_in_the_same_place(place):
    original = tn.array([1, 2], device=place)
    live = tn.stats(place).live
    same, cast = tn.array(original), tn.array(original, "f4")
    assert tn.stats(place).live == live + 16 + 8
    assert_same(same, np.array([1, 2]), place)
    assert_same(cast, np.array([1, 2], "f4"), place)


def test_to_the_same_place_is_a_new_handle_and_no_copy(place):
    original = tn.ones(5, device=place)
    before = ledger(place)
    moved = original.to(place)
    original.dispose()
    assert ledger(place) == before
    assert_same(moved, np.ones(5), place)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda a: pickle.loads(pickle.dumps(a))]
)
def test_copy_belongs_to_the_scope_that_makes_it(clone, place):
    original = tn.full(3, 4, device=place)
    with tn.scope():
        cloned = clone(original)
        assert_same(cloned, np.full(3, 4), place)
    assert (cloned.disposed, original.disposed) == (True, False)


def test_pickle_names_no_private_module():
    assert b"tenure._" not in pickle.dumps(tn.ones(1))


@pytest.mark.parametrize(
    ("shape", "dtype", "error", "message"),
    [
        (-1, None, ValueError, "negative"),
        ((2**40, 2**40), None, ValueError, "8 EiB"),
        ((0, 2**70), None, ValueError, "8 EiB"),
        ((1,) * 65, None, ValueError, "64 dimensions"),
        (2.5, None, TypeError, "whole number"),
        ("3", None, TypeError, "whole number"),
        (3, object, ValueError, "dtype object"),
        (3, "T", ValueError, "StringDType"),
        (2**50, None, MemoryError, "cannot allocate 8 PiB"),
    ],
)
def test_bad_request_is_refused_and_leaves_the_ledger(shape, dtype, error, message, place):
    before = tn.stats(place)
    with pytest.raises(error, match=message) as caught:
        tn.empty(shape, dtype, device=place)
    assert isinstance(caught.value, tn.TenureError)
    assert tn.stats(place) == before


@pytest.mark.parametrize("device", ["gpu", "cuda", "cuda:-1", "cuda:01", "CPU", "", 0])
def test_unknown_device_is_refused_with_the_right_form(device):
    with pytest.raises(tn.TenureError, match='"cuda:0"'):
        tn.zeros(1, device=device)


def test_constructor_points_to_the_functions():
    with pytest.raises(TypeError, match=r"tn\.array"):
        tn.Array([1])
