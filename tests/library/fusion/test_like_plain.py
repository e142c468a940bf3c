"""Random functions give the same results, errors, warnings and side effects when they are fused."""

import random
import warnings

import numpy as np
import pytest

import tenure as tn
from tenure._fusion import kernel

pytestmark = pytest.mark.usefixtures("in_miniature")

DTYPES = "?bBhHiIlLefdgFDG"
# What a negative float becomes in these depends on whether NumPy's vector loop or its tail gets it.
UNDEFINED_CASTS = "IL"
SHAPES = [(150,), (3, 300), (40, 3), (5, 4, 7), (6, 6), (2, 1, 9, 2)]
UFUNCS = sorted(
    {each for each in vars(np).values() if type(each) is np.ufunc and not each.signature},
    key=lambda each: each.__name__,
)
OPERATORS = ["+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|", "^"]
NUMBERS = [
    "0",
    "1",
    "2",
    "-1",
    "3",
    "300",
    "2**40",
    "2**63",
    "0.5",
    "2.0",
    "-0.0",
    "1e300",
    "np.inf",
    "np.nan",
    "1j",
    "True",
]
NUMBERS += ["np.float32(2)", "np.int8(3)", "np.uint64(2)", "np.array(1.5)", "np.complex64(2)"]
EXPRESSIONS = [
    *["{a} {op} {b}"] * 8,
    *["{n} {op} {a}", "{a} {compare} {b}", "{n} {compare} {a}", "-{a}", "abs({a})", "~{a}"],
    *["{ufunc}"] * 8,
    *["np.where({a}, {b}, {c})", "np.where({a} > 0, {b}, {c})", "divmod({a}, {b})[1]"],
    *["np.clip({a}, {b}, {c})", "{a}.clip({b})", "{a}.clip(max={b})", "{a}.conj()", "{a}.copy()"],
    *["{a}.astype({dtype})", "{a}.astype({dtype}, copy=False)", "np.add({a}, {b}, dtype={dtype})"],
    *["{a}[::-1]", "{a}[..., :1]", "{a}.real", "{a}.T.T", "np.asarray({a})", "np.cumsum({a}, 0)"],
    *["{a} + captured", "{a} * ({a} > 0).sum()", "{a} + ({a} != 1).max(axis=0)"],
    "{a} if ({a} == 1).any() else {a} + 1",
]
STATEMENTS = [
    *["{a} {op}= {b}"] * 3,
    *["np.add({a}, {b}, out={a})", "{a}[0] = {n}", "{a}[...] = {b}", "{a}.fill(1)"],
    *["captured[...] = 1 + captured", "kept.append({a})", "np.asarray({a})[0] = 1"],
]


def random_array(rng, shape, dtype):
    """Its layout is any that slicing and transposing can give, and it may need broadcasting."""
    if rng.random() < 0.25:
        shape = tuple(rng.choice([1, each]) for each in shape[rng.randrange(len(shape)) :])
    steps = [rng.choice([1, 1, 1, 1, 2, -1]) for _ in shape]
    order = rng.sample(range(len(shape)), len(shape)) if rng.random() < 0.3 else range(len(shape))
    whole = [abs(steps[axis]) * shape[axis] for axis in order]
    numbers = np.random.default_rng(rng.getrandbits(32))
    values = numbers.normal(size=whole) * 5
    if dtype in "FDG":
        values = values + 1j * numbers.normal(size=whole)
    if dtype in "efdgFDG":
        values.flat[::17] = numbers.choice([0, 1, -0.0, np.inf, np.nan], len(values.flat[::17]))
    else:
        values = values.astype(int)
    array = values.astype(dtype).transpose(np.argsort(order))
    return array[tuple(slice(None, None, step) for step in steps)]


def random_source(rng):
    names, lines = ["x", "y", "z"], []
    for _ in range(rng.randint(1, 6)):
        a, b, c, d = (rng.choice(names[-4:]) for _ in range(4))
        b, c = (f"({rng.choice(NUMBERS)})" if rng.random() < 0.3 else each for each in (b, c))
        ufunc = rng.choice(UFUNCS)
        call = f"np.{ufunc.__name__}({', '.join([a, b, d][: ufunc.nin])})"
        fields = {
            "a": a,
            "b": b,
            "c": c,
            "n": f"({rng.choice(NUMBERS)})",
            "op": rng.choice(OPERATORS[:4] if rng.random() < 0.6 else OPERATORS),
            "compare": rng.choice(["<", "<=", "==", "!=", ">=", ">"]),
            "dtype": repr(rng.choice([each for each in DTYPES if each not in UNDEFINED_CASTS])),
            "ufunc": f"{call}[{rng.randrange(ufunc.nout)}]" if ufunc.nout > 1 else call,
        }
        if rng.random() < 0.2:
            lines.append(rng.choice(STATEMENTS).format(**fields))
        else:
            names.append(f"v{len(names)}")
            lines.append(f"{names[-1]} = {rng.choice(EXPRESSIONS).format(**fields)}")
    lines.append(f"return {names[-1]}, {rng.choice(names)}")
    return "def function(x, y, z):\n" + "".join(f"    {line}\n" for line in lines)


def described(array):
    """Which NaN an operation gives is up to the processor, so all NaNs count as one."""
    kind, array = type(array), np.asarray(array)
    parts = np.stack([array.real, array.imag]) if array.dtype.kind == "c" else array
    if parts.dtype.kind == "f":
        is_nan = np.isnan(parts)
        parts = np.stack([is_nan, np.where(is_nan, 0, parts), np.signbit(parts) & ~is_nan])
    steps = [each for each, length in zip(array.strides, array.shape, strict=True) if length > 1]
    return kind, array.dtype, array.shape, np.argsort(steps).tolist(), parts.tolist()


def outcome(seed, decorate):
    rng = random.Random(seed)
    source, shape = random_source(rng), rng.choice(SHAPES)
    dtypes = [rng.choice(DTYPES)] * 4 if rng.random() < 0.5 else rng.choices(DTYPES, k=4)
    *arguments, captured = (random_array(rng, shape, dtype) for dtype in dtypes)
    if rng.random() < 0.2:
        arguments = [
            tn.from_dlpack(each) if each.dtype.char not in "gG" else each for each in arguments
        ]
    space = {"np": np, "captured": captured, "kept": [], "__name__": __name__}
    exec(source, space)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            results = decorate(space["function"])(*arguments)
        except (TypeError, ValueError, OverflowError) as error:
            return source, repr(error)
    length = 12 if "dtype=" in source else None  # NumPy blames "cast" only in a small array
    arrays = [*results, *arguments, captured, *space["kept"]]
    return (
        source,
        [described(each) for each in arrays],
        [[np.shares_memory(each, other) for other in arrays] for each in results],
        sorted({(each.lineno, str(each.message)[:length]) for each in caught}),
    )


@pytest.mark.parametrize("batch", range(4))
def test_random_function_does_the_same_when_fused(batch, monkeypatch):
    runs = []
    real_run = kernel.Kernel.run
    monkeypatch.setattr(kernel.Kernel, "run", lambda *args: runs.append(1) or real_run(*args))
    for number in range(100):
        case = 100 * batch + number
        fused, plain = outcome(case, tn.fuse(threads=3)), outcome(case, lambda each: each)
        assert fused == plain, f"case {case}:\n{plain[0]}"
    assert len(runs) > 50


def test_every_cast_gives_the_same():
    cast = tn.fuse(lambda array, dtype: array.astype(dtype))
    for source in DTYPES:
        array = random_array(random.Random(0), (150,), source)
        for target in DTYPES:
            given = np.arange(150).astype(source) if target in UNDEFINED_CASTS else array
            with warnings.catch_warnings(action="ignore"):
                assert described(cast(given, target)) == described(given.astype(target))


@pytest.mark.parametrize("expression", ["a * (b + 1)", "(a + 1) * (b + 1)", "(1.1 + 2j) * (b + 1)"])
def test_complex_product_rounds_as_it_does_when_numpy_reuses_a_temporary(expression):
    a, b = np.random.default_rng(0).random((2, 2**15, 2)).view(complex)[..., 0]
    source = f"def function(a, b):\n  t = b + 1\n  return {expression}, a * t, t * (a + 1)"
    exec(source, space := {})
    function = space["function"]
    for fused, plain in zip(tn.fuse(function)(a, b), function(a, b), strict=True):
        assert fused.tobytes() == plain.tobytes()


@pytest.mark.parametrize("ufunc", [np.square, np.abs, np.exp])
@pytest.mark.parametrize("dtype", "fdFD")
def test_reversed_rows_round_the_same(ufunc, dtype):
    parts = np.random.default_rng(0).random((2, 8, 600))
    array = (parts[0] + 1j * parts[1] if dtype in "FD" else parts[0]).astype(dtype)[:, ::-1]
    assert (
        tn.fuse(lambda a: ufunc(a + a[0]) + ufunc(a))(array).tobytes()
        == (ufunc(array + array[0]) + ufunc(array)).tobytes()
    )
