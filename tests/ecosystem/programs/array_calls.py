"""Calls of other libraries, which must give for Arrays what they give for ndarrays.

As a program, this checks the array API modes, which SciPy fixes when it is imported.
"""

import contextlib
import pickle
import warnings
from types import SimpleNamespace

import numpy as np
import sklearn
from scipy import cluster, fft, integrate, interpolate, ndimage, signal, special, stats
from scipy.spatial.transform import Rotation
from sklearn import metrics
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_predict, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tenure as tn


def inputs(convert):
    random = np.random.default_rng(0)
    table = random.normal(size=(40, 4))
    arrays = {
        "X": table,
        "y": (table[:, 0] + table[:, 1] > 0).astype(int),
        "u": table @ [1, 2, 3, 4],
        "v": random.normal(size=40),
        "steps": np.arange(40.0),
        "image": random.random((24, 24)),
        "rgb": random.random((8, 8, 3)),
    }
    return SimpleNamespace(**{name: convert(each) for name, each in arrays.items()})


def as_list(result):
    return list(result) if isinstance(result, tuple | list) else [result]


def check(call, kind=None):
    """Compare inside a scope and outside. `kind` is the class that every result must have."""
    expected = as_list(call(inputs(np.array)))
    for context in contextlib.nullcontext(), tn.scope():
        with context:
            for found, wanted in zip(as_list(call(inputs(tn.array))), expected, strict=True):
                assert kind in (None, type(found)), type(found)
                np.testing.assert_allclose(np.asarray(found), wanted, 1e-6, 1e-9, strict=True)


def pickled(value):
    return pickle.loads(pickle.dumps(value))


def classifier():
    return make_pipeline(StandardScaler(), PCA(2, svd_solver="full"), LogisticRegression())


IN_BOTH_MODES = {
    "rfft2": lambda d: fft.rfft2(d.X),
    "logsumexp": lambda d: special.logsumexp(d.X),
    "erf": lambda d: special.erf(d.v),
    "zscore": lambda d: stats.zscore(d.X),
    "ttest_ind": lambda d: stats.ttest_ind(d.u, d.v),
    "pearsonr": lambda d: stats.pearsonr(d.u, d.v).confidence_interval(),
    "mode": lambda d: stats.mode(d.y),
    "quantile": lambda d: stats.quantile(d.v, 0.3),
    "linkage": lambda d: cluster.hierarchy.linkage(d.X),
    "fftconvolve": lambda d: signal.fftconvolve(d.u, d.v),
    "gaussian_filter": lambda d: ndimage.gaussian_filter(d.image, 1),
    "tanhsinh": lambda d: integrate.tanhsinh(lambda x: x**2, d.v[:2], d.u[:2]).integral,
    "pickled spline": lambda d: pickled(interpolate.make_interp_spline(d.steps, d.v))(d.u),
    "rotation": lambda d: Rotation.from_quat(d.X).as_matrix(),
    "pipeline": lambda d: pickled(classifier().fit(d.X, d.y)).predict_proba(d.X),
    "ridge": lambda d: Ridge(solver="svd").fit(d.X, d.u).coef_,
    "naive Bayes": lambda d: GaussianNB().fit(d.X, d.y).predict(d.X),
    "roc_curve": lambda d: metrics.roc_curve(d.y, d.u),
    "rbf_kernel": lambda d: metrics.pairwise.rbf_kernel(d.X),
    "split": lambda d: train_test_split(d.X, d.y, random_state=0),
    "cross-validation": lambda d: cross_val_predict(LinearDiscriminantAnalysis(), d.X, d.y, cv=2),
}

if __name__ == "__main__":
    warnings.simplefilter("error")
    # StandardScaler divides by zero on purpose, and silences that only for NumPy's namespace.
    warnings.filterwarnings("ignore", "invalid value", module="sklearn.utils.extmath")
    sklearn.set_config(array_api_dispatch=True)
    for name, each in IN_BOTH_MODES.items():
        print(name, flush=True)
        check(each, tn.Array)
