"""A fused reduction is as accurate as NumPy's, whatever the number of threads."""

import itertools
import math
import random

import numpy as np
import pytest

import tenure as tn
from tenure._fusion import reductions

NAMES = ["sum", "mean", "min", "max", "any", "all"]


def reduced(array, name, **options):
    doubled = np.where(True, array, array)
    if name == "sum":
        return doubled.sum(**options)
    return FUNCTIONS[name](doubled, **options)


FUNCTIONS = {name: getattr(np, name) for name in NAMES}


@pytest.mark.usefixtures("in_miniature")
@pytest.mark.parametrize("name", NAMES)
def test_every_dtype_axis_and_layout_gives_numpys_result(name, monkeypatch):
    """The values are small integers, so that any order of summing gives the same."""
    rng, fused = random.Random(name), tn.fuse(reduced, threads=3)
    for dtype, shape in itertools.product("?bBiLefdgFD", [(333,), (3, 300), (70, 3), (5, 1, 4, 9)]):
        monkeypatch.setattr(reductions, "MAX_ACCUMULATOR_BYTES", rng.choice([16, 200, 10**5]))
        array = np.random.default_rng(0).integers(rng.randrange(2), 4, shape).astype(dtype)
        array = array.transpose(rng.sample(range(len(shape)), len(shape)))
        axes = tuple(rng.sample(range(len(shape)), rng.randint(1, len(shape))))
        options = {"axis": rng.choice([None, -1, 0, axes]), "keepdims": rng.random() < 0.3}
        found, expected = fused(array, name, **options), reduced(array, name, **options)
        assert type(found) is type(expected)
        np.testing.assert_array_equal(found, expected, f"{dtype} {shape} {options}", strict=True)
        assert f"{name} over" in fused.explain(array, name, **options)


@pytest.mark.usefixtures("in_miniature")
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf])
def test_nan_and_infinities_are_kept(name, odd):
    for array in np.full(500, odd), np.where(np.arange(500) == 333, odd, 1.0):
        np.testing.assert_equal(tn.fuse(reduced, threads=2)(array, name), reduced(array, name))


@pytest.mark.parametrize(("shape", "axis"), [((2**20,), None), ((2, 2**19), 1), ((2**18, 4), 0)])
@pytest.mark.parametrize("values", ["random", "constant"])
def test_sum_is_as_accurate_as_numpys_and_the_same_on_any_threads(shape, axis, values):
    array = (
        np.random.default_rng(0).random(shape, "f4")
        if values == "random"
        else np.full(shape, 0.1, "f4")
    )
    exact = array.sum(axis, float)
    first, *others = (tn.fuse(reduced, threads=n)(array, "sum", axis=axis) for n in (1, 2, 7))
    assert all(each.tobytes() == first.tobytes() for each in others)
    allowed = max(np.max(abs(array.sum(axis) / exact - 1)), 2 * np.finfo("f4").eps)
    assert np.max(abs(first / exact - 1)) <= allowed


def test_float16_is_summed_without_losing_the_small_items():
    mean = tn.fuse(lambda a: (a + 0).mean())(np.ones(2**17, "f2"))
    assert (type(mean), mean) == (np.float16, 1)


def test_sum_warns_of_overflow():
    with pytest.warns(RuntimeWarning, match="overflow encountered in reduce"):
        assert tn.fuse(lambda a: (a + 0).sum())(np.full(2**17, 1e306)) == math.inf


@pytest.mark.parametrize("options", [{"axis": 3}, {"axis": (0, 0)}, {"axis": 0.5}, {"size": 1}])
def test_bad_argument_gives_numpys_error(options):
    array = np.ones(2**17)
    with pytest.raises((TypeError, ValueError)) as plain:
        reduced(array, "sum", **options)
    with pytest.raises(plain.type):
        tn.fuse(reduced)(array, "sum", **options)


def test_other_arguments_are_left_to_numpy():
    @tn.fuse
    def function(a):
        return (a + 1).sum(initial=5, where=a > 0), (a + 0.5).sum(dtype=int), np.add.reduce(a * 2)

    assert function(np.ones(2**17)) == (2**18 + 5, 2**17, 2**18)
