import numpy as np
import pytest

import tenure as tn
from support.library import python, run_python
from tenure._backends.blas import blas


def unaligned(matrix):
    moved = np.empty(matrix.nbytes + 1, "u1")[1:].view(matrix.dtype).reshape(matrix.shape)
    moved[...] = matrix
    return moved


LAYOUTS = {
    "c": lambda m: m,
    "fortran": np.asfortranarray,
    "strided": lambda m: np.repeat(m, 2, axis=-1)[..., ::2],
    "reversed": lambda m: m[::-1].copy()[::-1],
    "swapped": lambda m: m.astype(m.dtype.newbyteorder()),
    "unaligned": unaligned,
    "handle": tn.array,
}


def sample(shape, dtype="d"):
    rng = np.random.default_rng([len(shape), *shape])
    parts = rng.uniform(-4, 4, shape) + 1j * rng.uniform(-4, 4, shape)
    return (parts if np.dtype(dtype).kind == "c" else parts.real).astype(dtype)


def regular(shape, dtype="d"):
    return (sample(shape, dtype) + 40 * np.eye(shape[-1])).astype(dtype)


def assert_as_numpy(name, a, b):
    originals = np.array(a), np.array(b)
    result, expected = getattr(tn.linalg, name)(a, b), getattr(np.linalg, name)(*originals)
    assert isinstance(result, tn.Array if expected.ndim else np.generic)
    tolerance = 1e-4 if expected.dtype.char in "fF" else 1e-12
    np.testing.assert_allclose(np.asarray(result), expected, tolerance, tolerance, strict=True)
    for operand, original in zip((a, b), originals, strict=True):
        np.testing.assert_array_equal(np.asarray(operand), original)


@pytest.mark.parametrize("dtype", "fdFD")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_type_and_layout_agrees_with_numpy(layout, dtype):
    a, b = sample((5, 7), dtype), sample((7, 3), dtype)
    assert_as_numpy("matmul", LAYOUTS[layout](a), b)
    assert_as_numpy("matmul", a, LAYOUTS[layout](b))
    assert_as_numpy("solve", LAYOUTS[layout](regular((7, 7), dtype)), LAYOUTS[layout](b))


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((4,), (4,)),
        ((4,), (4, 3)),
        ((3, 4), (4,)),
        ((4, 1), (1, 4)),
        ((2, 1, 3, 4), (5, 4, 2)),
        ((4,), (2, 4, 3)),
        ((3, 0), (0, 2)),
        ((0, 3, 4), (4, 2)),
        ((150, 130), (130, 170)),
    ],
)
def test_matmul_shapes_are_numpys(a, b):
    assert_as_numpy("matmul", sample(a), sample(b))


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((4, 4), (4,)),
        ((1, 1), (1, 3)),
        ((3, 4, 4), (4,)),
        ((2, 1, 4, 4), (3, 4, 2)),
        ((0, 0), (0,)),
        ((4, 4), (4, 0)),
        ((150, 150), (150, 150)),
    ],
)
def test_solve_shapes_are_numpys(a, b):
    assert_as_numpy("solve", regular(a), sample(b))


@pytest.mark.parametrize(("a", "b"), ["ll", "bf", "fd", "fF", "Fd"])
def test_mixed_types_promote_as_in_numpy(a, b):
    assert_as_numpy("matmul", sample((3, 3), a), sample((3, 2), b))
    assert_as_numpy("solve", regular((3, 3), a), sample((3, 2), b))


def test_nan_spreads_and_old_contents_do_not():
    tn.full((2, 2), np.nan)  # leaves NaN where the product will go
    assert_as_numpy("matmul", [[1.0, 2], [np.nan, 0]], np.eye(2))


@pytest.mark.parametrize(
    ("name", "a", "b", "error", "message"),
    [
        ("matmul", np.ones((2, 3)), np.ones((2, 3)), ValueError, r"\(2, 3\) and \(2, 3\)"),
        ("matmul", 2.0, np.ones(3), ValueError, "cannot multiply"),
        ("matmul", np.ones((2, 3, 3)), np.ones((4, 3, 3)), ValueError, "do not broadcast"),
        ("solve", np.ones((2, 2)), np.ones(2), np.linalg.LinAlgError, "Singular"),
        ("solve", [np.eye(2), np.ones((2, 2))], np.ones(2), np.linalg.LinAlgError, r"at \(1,\)"),
        ("solve", np.ones((2, 2)), np.ones((2, 0)), np.linalg.LinAlgError, "Singular"),
        ("solve", np.ones((2, 3)), np.ones(2), np.linalg.LinAlgError, "square"),
        ("solve", np.eye(2), np.ones(3), ValueError, "cannot solve"),
        ("solve", np.eye(2, dtype="e"), np.ones(2), TypeError, "float16"),
    ],
)
def test_bad_operands_are_named(name, a, b, error, message):
    with pytest.raises(error, match=message) as caught:
        getattr(tn.linalg, name)(a, b)
    assert isinstance(caught.value, tn.TenureError)


def test_matmul_allocates_only_its_result():
    a = sample((50, 50))
    with tn.budget("1MiB") as budget:
        tn.linalg.matmul(a, a.T)
    assert budget.peak == a.nbytes


def test_solves_scratch_is_on_the_ledger():
    a, b = regular((50, 50)), sample((50,))
    with tn.budget("1MiB") as budget:
        tn.linalg.solve(a, b)
    assert budget.peak == a.nbytes + 2 * b.nbytes  # the factors, the pivots and the result
    with tn.budget(a.nbytes), pytest.raises(tn.OutOfMemory):
        tn.linalg.solve(a, b)


def test_native_routines_check_what_they_are_given():
    square = np.eye(2)
    with pytest.raises(ValueError, match="do not match"):
        blas().gemm(square, square, np.empty((1, 2)))
    with pytest.raises(ValueError, match="do not match"):
        blas().gesv(square.T, square.T, np.empty(1, np.int64))


def test_bundled_openblas_loads_on_first_use(monkeypatch):
    monkeypatch.delenv("TENURE_BLAS", raising=False)
    output = run_python("""
        def loaded():
            return "tenure.libs/libscipy_openblas" in open("/proc/self/maps").read()
        print(loaded())
        tn.linalg.matmul(np.eye(2), np.eye(2))
        print(loaded())
    """)
    assert output.split() == ["False", "True"]


def test_blas_that_is_not_installed_is_named_and_never_replaced():
    run = python("tn.linalg.matmul([[1.0]], [[1.0]])", TENURE_BLAS="Blis")
    assert "TENURE_BLAS='blis' names no installed BLAS (installed: openblas" in run.stderr
