"""SciPy, scikit-learn, xarray, scikit-image and Zarr take Arrays, and give the same results."""

import numpy as np
import pytest
import xarray as xr
import zarr
from scipy import linalg, ndimage
from skimage import color, exposure, feature, filters, measure, morphology, transform
from sklearn.svm import SVC

import tenure as tn
from ecosystem.programs.array_calls import IN_BOTH_MODES, check
from support.examples import WITH_SCIPY, check_examples
from support.library import run_python


def labelled(d):
    return xr.DataArray(d.X, {"row": np.arange(40), "column": list("abcd")})


def points(*indices):
    return xr.DataArray(list(indices), dims="point")


def assigned(target, key, value):
    target[key] = value
    return target


XARRAY = {
    "arithmetic": lambda d: np.sin(labelled(d)) + labelled(d).T,
    "skipping NaN": lambda d: labelled(d).where(labelled(d) > 0).mean("row"),
    "rolling": lambda d: labelled(d).rolling(row=3).mean(),
    "groupby": lambda d: labelled(d).groupby(labelled(d).row % 3).sum(),
    "concat": lambda d: xr.concat([labelled(d), labelled(d).as_numpy()], "new").astype("f"),
    "pointwise indexing": lambda d: labelled(d).isel(row=points(1, 2), column=points(0, 3)),
    "outer assignment": lambda d: assigned(labelled(d), ([0, 1], [0, 1]), 7),
}

CONVERTING = {
    **IN_BOTH_MODES,
    "scipy.linalg": lambda d: linalg.svdvals(d.X),
    "SVC": lambda d: SVC().fit(d.X, d.y).predict(d.X),
    "skimage.color": lambda d: color.rgb2lab(d.rgb),
    "skimage.exposure": lambda d: exposure.equalize_hist(d.image),
    "skimage.feature": lambda d: feature.canny(d.image),
    "skimage.filters": lambda d: (filters.sobel(d.image), filters.threshold_otsu(d.image)),
    "skimage.measure": lambda d: measure.label(d.image > 0.6),
    "skimage.morphology": lambda d: morphology.opening(d.image > 0.3),
    "skimage.transform": lambda d: transform.rotate(transform.resize(d.image, (8, 8)), 30),
    "Zarr from data": lambda d: zarr.create_array({}, data=d.X, chunks=(7, 3))[:],
    "Zarr assignment": lambda d: assigned(zarr.zeros((40, 4), chunks=(7, 3)), ..., d.X)[:],
    "Zarr index": lambda d: zarr.array(np.eye(2)).oindex[d.y, :],
}


@pytest.mark.parametrize("name", CONVERTING)
def test_array_gives_what_an_ndarray_gives(name):
    check(CONVERTING[name])


@pytest.mark.parametrize("name", XARRAY)
def test_xarray_computes_with_arrays(name):
    check(lambda d: XARRAY[name](d).data, tn.Array)


def test_array_api_modes_take_and_return_arrays():
    program = f"import runpy; runpy.run_module({check.__module__!r}, run_name='__main__')"
    assert run_python(program, SCIPY_ARRAY_API="1").splitlines() == list(IN_BOTH_MODES)


def test_output_that_scipy_takes_for_a_dtype_is_refused_and_not_left_unwritten():
    with pytest.raises(ValueError, match=r"a\.numpy\(\) as an output"):
        ndimage.label(np.ones(3), output=tn.zeros(3, "i4"))


@pytest.mark.parametrize("page", WITH_SCIPY)
def test_examples_run(page, tmp_path):
    check_examples(page, tmp_path)
