"""Unchanged SciPy, scikit-learn and pandas code gives the same results inside Tenure's contexts,
and what it returns outlives them."""

import gc
import io

import numpy as np
import pandas as pd
import pytest
import threadpoolctl
from scipy import integrate, interpolate, linalg, ndimage, optimize, signal, sparse, spatial, stats
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import tenure as tn
from support.library import MiB, broken_invariant


def data():
    features = np.random.default_rng(0).normal(size=(2000, 20))
    return features, features[:, 0] + features[:, 1] ** 2 > 1


def table():
    features, labels = data()
    frame = pd.DataFrame(features[:, :3], columns=list("abc")).assign(label=labels)
    days = pd.date_range("2020-01-01", periods=len(frame), freq="h")
    return frame.assign(key=[f"k{n % 37}" for n in range(len(frame))], when=days)


# Each job does its work, and returns a function that uses what it made.


def kept(*results):
    return lambda: results


def factorised():
    matrix = sparse.diags_array([-1.0, 4.0, -1.0], offsets=[-1, 0, 1], shape=(5000, 5000))
    factors = sparse.linalg.splu((matrix @ matrix.T).tocsc())
    return lambda: [factors.solve(np.ones(5000))]


def tree_and_spline():
    tree = spatial.KDTree(data()[0][:, :3])
    spline = interpolate.CubicSpline(np.arange(2000), data()[0])
    return lambda: [*tree.query(np.eye(3), k=4), spline([0.5, 77.7])]


def fitted(*steps):
    model = make_pipeline(StandardScaler(), *steps).fit(*data())
    return lambda: [model.predict(data()[0]), model.score(*data())]


JOBS = {
    "scipy.linalg": lambda: kept(linalg.svdvals(data()[0]), linalg.expm(data()[0][:20])),
    "scipy.signal": lambda: kept(signal.fftconvolve(data()[0], np.ones((9, 3)))),
    "scipy.ndimage": lambda: kept(*ndimage.label(ndimage.gaussian_filter(data()[0], 2) > 0)),
    "scipy.optimize": lambda: kept(optimize.minimize(optimize.rosen, np.zeros(5)).x),
    "scipy.integrate": lambda: kept(integrate.solve_ivp(lambda t, y: -y, (0, 9), [1, 2]).y),
    "scipy.stats": lambda: kept(stats.spearmanr(data()[0]).statistic),
    "scipy.sparse": factorised,
    "scipy.spatial": tree_and_spline,
    "logistic regression": lambda: fitted(PCA(10), LogisticRegression()),
    "k-means": lambda: fitted(KMeans(4, random_state=0)),
    "support vectors": lambda: fitted(SVC()),
    "threaded forest": lambda: fitted(RandomForestClassifier(10, random_state=0, n_jobs=2)),
    "boosting": lambda: fitted(HistGradientBoostingClassifier(max_iter=10, random_state=0)),
    "groupby": lambda: kept(table().groupby(["key", "label"])[["a", "b"]].agg(["mean", "max"])),
    "merge": lambda: kept(table().merge(table()[:200], on="key").sort_values("a_x", kind="stable")),
    "time series": lambda: kept(table().resample("D", on="when")[["c"]].sum().rolling(7).std()),
    "csv": lambda: kept(pd.read_csv(io.StringIO(table().to_csv()), dtype={"key": "category"})),
}

CONTEXTS = {
    "workspace": lambda folder: tn.Workspace(),
    "file workspace": lambda folder: tn.Workspace(dir=folder),
}


def assert_same(results, expected):
    """To rounding, since a vector loop may sum in another order when its alignment differs."""
    for result, wanted in zip(results, expected, strict=True):
        if isinstance(wanted, pd.DataFrame):
            pd.testing.assert_frame_equal(result, wanted, check_exact=True)
        else:
            np.testing.assert_allclose(result, wanted, rtol=1e-12, atol=1e-14, strict=True)


@pytest.mark.parametrize("context", CONTEXTS)
@pytest.mark.parametrize("job", JOBS)
def test_results_are_the_same_and_outlive_the_workspace(job, context, tmp_path):
    expected, workspace, uses = JOBS[job]()(), CONTEXTS[context](tmp_path), []
    for _ in range(2):
        with workspace:
            uses.append(JOBS[job]())
    assert workspace.stats().live > 0 or job == "scipy.sparse"  # SuperLU copies all that it keeps
    assert workspace.stats().peak > 0
    with workspace:  # writes over whatever was freed
        [np.full(size, 255, "u1") for size in (MiB, 2**16, 2**12, 2**8, 2**4) for _ in range(20)]
    workspace.close()
    gc.collect()
    tn.trim()
    for use in uses:
        assert_same(use(), expected)
    assert broken_invariant("cpu") is None


def test_threadpoolctl_sees_and_limits_the_bundled_openblas():
    tn.linalg.inv(np.eye(2))
    with threadpoolctl.threadpool_limits(1):
        ours = [
            each for each in threadpoolctl.threadpool_info() if "tenure.libs" in each["filepath"]
        ]
    assert [(each["internal_api"], each["num_threads"]) for each in ours] == [("openblas", 1)]
