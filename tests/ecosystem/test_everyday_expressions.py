"""Everyday code gives an Array the answer that it gives an ndarray, or an error. The few calls that
can do neither are the ones that the manual lists."""

import contextlib
import csv
import importlib
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import tenure as tn

MANUAL = (Path(__file__).parents[2] / "docs/library/arrays.md").read_text()

NAMES = "array base64 collections copy hashlib io json math pickle random statistics struct"
MODULES = {name: importlib.import_module(name) for name in NAMES.split()}
MODULES |= {"np": np, "pd": pd, "sparse": importlib.import_module("scipy.sparse")}

# `m` is a matrix, `v` a vector, `n` holds integers and `u` bytes, and `s` has no dimensions.
SAME = """
m.T @ m | m.sum(axis=0) | m.mean() | m.std(ddof=1) | m.reshape(-1, 2) | m.astype(int) | m.ravel()
m.max(1) - m.min(1) | v.argsort() | v.cumsum() | v.round(1) | v.clip(0.3, 0.6) | v.dot(v)
m.tolist() | v.item(0) | m.flatten().size | m.copy().fill(0) | (m > 0.5).any() | mask.nonzero()
m[mask] | m[n, 0] | m[:, None].squeeze() | m.flags.c_contiguous | m.strides | m[1:].base is m
list(m.flat) | m.view("i8") | m.tobytes() | v.real | m.diagonal() | m == None | v[v.argmax()]
np.arange(4)[mask] | np.arange(4)[n] | np.arange(4) * v | np.float64(2) * v | [1, 2, 3, 4] + v
np.array([v, v]) | np.array([s, s]) | np.vstack([v, v]) | np.where(mask, v, 0) | np.unique(n)
np.bincount(n) | np.histogram(v) | np.percentile(m, 50) | np.linalg.norm(m) | np.cov(m)
np.einsum("ij,i", m, v) | np.fft.rfft(v) | np.polyfit(v, v, 1) | np.interp(0.5, v, v)
np.meshgrid(v, n) | np.pad(v, 1) | np.tile(v, 2) | np.isin(n, [1]) | np.allclose(v, v)
np.astype(v, "f4") | np.zeros(n + 1) | np.full(4, v) | np.linspace(v, 1, 2) | np.isscalar(s)
np.delete(np.arange(4), mask) | np.take(np.arange(4), n) | np.ix_(mask, n) | np.r_[v, v]
np.c_[v, n] | np.array2string(v) | list(np.ndenumerate(m)) | np.vectorize(abs)(v)
np.ma.array(v, mask=mask).sum() | np.ma.masked_less(v, 0.5).count() | np.ma.mean(m, 0)
np.ma.array(np.ones(4), mask=[1, 0, 0, 0]) + v | np.ma.filled(v) | np.ma.concatenate([v, v])
np.rec.fromarrays([v, n]) | np.polynomial.Polynomial(v)(2)
np.lib.stride_tricks.sliding_window_view(v, 2) | written(np.save, m) | written(np.savetxt, m)
rng.choice(v, 2) | rng.permutation(m) | rng.normal(v)
len(m) | list(v) | tuple(n) | set(n) | sorted(v) | list(reversed(v)) | sum(m) | max(v) | all(mask)
dict(zip(n, v)) | float(s) | int(n[1]) | f"{s:.2f}" | "%.1f" % s
bytes(n) | bytes(u) | bytes(m.T) | bytearray(u) | int.from_bytes(n) | 1 in n | divmod(v, 2)
math.fsum(v) | math.sqrt(s) | statistics.mean(v) | collections.Counter(n)
random.Random(0).sample(list(n), 2)
copy.copy(m) | copy.deepcopy(m) | pickle.loads(pickle.dumps(m)) | json.dumps(m.tolist())
struct.pack("4d", *v) | array.array("d", v) | hashlib.sha256(m.tobytes()).hexdigest()
pd.Series(v) | pd.Series(v, index=n) | pd.DataFrame({"v": v, "n": n}) | pd.DataFrame(m)
pd.DataFrame(v) | pd.Index(n) | pd.Categorical(n) | pd.cut(v, 2).codes | pd.isna(v)
df.assign(v=v) | df.iloc[n] | df.loc[n] | df.take(n) | df[0] + v | v + df[0] | m * df
df[0].isin(v) | df[0].where(mask) | df[0].dot(v) | df.T @ v | df.reindex(n) | df[0] == v
df.drop(n) | df.where(m > 0.5) | pd.to_datetime(n) | (df[0] > 0.5) & mask
ax.hist(m)[:2] | ax.hist(v)[:2] | len(ax.boxplot(m)["boxes"]) | len(ax.violinplot(m)["bodies"])
[each.get_xydata() for each in ax.plot(v, m)] | ax.scatter(v, v, c=v).get_offsets()
ax.imshow(m).get_array() | ax.bar(n, v).datavalues | ax.contour(m).levels | len(ax.eventplot(m))
ax.errorbar(v, v, v)[0].get_xydata() | ax.pcolormesh(m).get_array()
len(ax.stackplot(range(3), m))
sparse.csr_array(m).toarray() | sparse.eye_array(4) @ v | v @ sparse.eye_array(4)
sparse.csr_array(np.eye(4))[mask].toarray()
df[mask] | df.loc[mask] | df[0][mask] | df[0].loc[mask] | df.loc[mask, 0] | df.index[mask]
df.iloc[mask] | df[0].iloc[mask] | df.iloc[mask, 0] | df.iloc[:, mask[:3]] | df.assign(m=mask)
put(df.loc, (mask, 0)) | put(df.iloc, mask) | put(df[0].copy(), mask) | df[0].mask(mask)
pd.Series(mask) | pd.DataFrame(mask) | pd.Index(mask) | pd.isna(mask) | df[0] * mask
pd.crosstab(n, mask) | pd.get_dummies(n) | (pd.Series(mask), mask.fill(0))
(pd.DataFrame(m), m.fill(0)) | (pd.DataFrame({0: v}), v.fill(0))
(df.assign(v=v), v.fill(0)) | (ax.plot(v)[0], v.fill(0))[0].get_ydata()
"""
MAY_RAISE = """
memoryview(v) | b"".join([u]) | hashlib.sha256(m).hexdigest() | base64.b64encode(u)
struct.unpack("4d", v) | np.frombuffer(v) | io.BytesIO().write(v) | v.ctypes.shape[0]
np.testing.assert_equal(v, v) | df * m | df.groupby(n).size() | df.set_index(n) | pd.unique(n)
pd.factorize(n) | df.mask(m > 0.5, m) | put(df, mask) | put(df, m > 0.5)
"""
# Each with the text that lists it in the manual.
DIFFERENT = {
    "isinstance(v, np.ndarray)": "isinstance(a, np.ndarray)",
    **dict.fromkeys(["str(m)", "str(s)", 'f"{v}"', "as_csv(m)"], "str(a)"),
    "bytearray(n)": "bytearray(a)",
    "rng.shuffle(m) or m": "rng.shuffle(a)",
    "(pd.Series(v), v.fill(0))": "pd.Series(a)",
    "(pd.Index(n), n.fill(0))": "pd.Index(a)",
    "df[0].map(lambda _: s)": "series.map(f)",
}


def listed(text):
    return [each for line in text.strip().splitlines() for each in line.split(" | ")]


def written(write, value):
    write(file := io.BytesIO(), value)
    return file.getvalue()


def as_csv(rows):
    csv.writer(file := io.StringIO()).writerows([rows[0], rows])
    return file.getvalue()


def put(target, key):
    target[key] = 0
    return getattr(target, "obj", target)


def comparable(value):
    if isinstance(value, list | tuple):
        return [comparable(each) for each in value]
    if isinstance(value, pd.DataFrame | pd.Series):
        return value.to_csv(), str(value.dtypes)
    if isinstance(value, tn.Array | np.ndarray | memoryview):
        value = np.asanyarray(value)
        return type(value), value.dtype, value.shape, value.tolist()
    return repr(value)


def evaluate(code, make):
    rng = np.random.default_rng(0)
    matrix = rng.random((4, 3))
    arrays = {"m": matrix, "v": matrix[:, 0], "s": 1.5, "n": [1, 0, 1, 2]}
    arrays |= {"u": np.uint8([1, 2]), "mask": [True, False, True, False]}
    names = {name: make(value) for name, value in arrays.items()}
    names |= {"rng": rng, "df": pd.DataFrame(matrix.copy())}
    names |= {"ax": Figure().subplots()} if "ax." in code.replace("max.", "") else {}
    return comparable(
        eval(code, MODULES | names | {"put": put, "written": written, "as_csv": as_csv})
    )


@pytest.mark.parametrize("code", listed(SAME))
def test_answer_is_numpys(code):
    assert evaluate(code, tn.array) == evaluate(code, np.array)


@pytest.mark.parametrize("code", listed(MAY_RAISE))
def test_answer_is_numpys_or_an_error(code):
    expected = evaluate(code, np.array)
    with contextlib.suppress(AttributeError, TypeError, ValueError):
        assert evaluate(code, tn.array) == expected


@pytest.mark.filterwarnings("ignore:you are shuffling a 'Array'")
@pytest.mark.parametrize("code", DIFFERENT)
def test_manual_lists_each_different_answer(code):
    assert evaluate(code, tn.array) != evaluate(code, np.array)
    assert f"`{DIFFERENT[code]}`" in MANUAL.partition("another answer")[2]
