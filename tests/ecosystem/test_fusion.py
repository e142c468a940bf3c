"""`tn.fuse` with other libraries' functions."""

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage, special

import tenure as tn

IMAGE = np.random.default_rng(0).random((300, 300))


@pytest.mark.parametrize(
    ("function", "explanation"),
    [
        (lambda a: special.erf(a * 2) + 1, "fused multiply, erf, add"),
        (lambda a: ndimage.gaussian_filter(a * 2 + 1, 1) * 3, "fused multiply, add"),
        (lambda a: pd.DataFrame(a * 2).iloc[a[0] > 0.5].to_numpy(), "uses pandas"),
    ],
)
def test_other_librarys_function_gives_the_same(function, explanation):
    assert np.array_equal(tn.fuse(function)(IMAGE), function(IMAGE))
    assert explanation in tn.fuse(function).explain(IMAGE)


@pytest.mark.parametrize("eighth", range(8))
def test_scipys_errstate_applies_to_every_item(eighth):
    values = np.ones(2**20)
    values[eighth * 2**17] = -1
    with special.errstate(all="raise"), pytest.raises(special.SpecialFunctionError):
        tn.fuse(lambda a: special.gammaln(a) + 1, threads=4)(values)
