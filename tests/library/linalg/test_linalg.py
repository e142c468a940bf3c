import contextlib
import os

import numpy as np
import pytest

import tenure as tn
from support.library import python, run_python
from support.tiles import sample
from tenure._backends.blas.table import call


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


def regular(shape, dtype="d"):
    return (sample(shape, dtype) + 40 * np.eye(shape[-1])).astype(dtype)


def definite(shape, dtype="d"):
    matrices = regular(shape, dtype)
    return matrices + matrices.conj().mT


def parts(result):
    return list(result) if isinstance(result, tuple) else [result]


def assert_as_numpy(name, *operands, **options):
    """Singular vectors and eigenvectors are compared up to their signs."""
    originals = [np.array(each) for each in operands]
    try:
        expected = getattr(np.linalg, name)(*originals, **options)
    except np.linalg.LinAlgError:
        with pytest.raises(np.linalg.LinAlgError):
            getattr(tn.linalg, name)(*operands, **options)
        return
    result = getattr(tn.linalg, name)(*operands, **options)
    assert getattr(result, "_fields", None) == getattr(expected, "_fields", None)
    size = abs if name in ("eigh", "svd") else np.asarray
    for found, wanted in zip(parts(result), parts(expected), strict=True):
        assert isinstance(found, tn.Array if wanted.ndim else np.generic)
        tolerance = 1e-4 if wanted.dtype.char in "fF" else 1e-10
        np.testing.assert_allclose(
            size(np.asarray(found)), size(wanted), tolerance, tolerance, strict=True
        )
    for operand, original in zip(operands, originals, strict=True):
        np.testing.assert_array_equal(np.asarray(operand), original)


@pytest.mark.parametrize("dtype", "fdFD")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_type_and_layout_agrees_with_numpy(layout, dtype):
    a, b = sample((5, 7), dtype), sample((7, 3), dtype)
    assert_as_numpy("matmul", LAYOUTS[layout](a), b)
    assert_as_numpy("matmul", a, LAYOUTS[layout](b))
    assert_as_numpy("solve", LAYOUTS[layout](regular((7, 7), dtype)), LAYOUTS[layout](b))
    assert_as_numpy("lstsq", LAYOUTS[layout](b), LAYOUTS[layout](a.T))
    for name in "inv", "cholesky", "eigh", "qr", "svd":
        assert_as_numpy(name, LAYOUTS[layout](definite((6, 6), dtype)))


@pytest.mark.parametrize("dtype", "fDl")
@pytest.mark.parametrize(
    "shape", [(1, 1), (7, 3), (3, 7), (2, 3, 4, 5), (40, 3), (0, 3), (3, 0), (0, 2, 2)]
)
def test_qr_and_svd_have_numpys_modes(shape, dtype):
    a = sample(shape, dtype)
    for mode in "reduced", "complete", "r", "raw":
        assert_as_numpy("qr", a, mode=mode)
    for options in {"full_matrices": False}, {"compute_uv": False}:
        assert_as_numpy("svd", a, **options)
    # Any orthonormal basis can complete the full vectors.
    (u, s, vh), p = map(np.asarray, tn.linalg.svd(a)), min(shape[-2:])
    wanted = np.linalg.svd(a)
    assert [(x.shape, x.dtype) for x in (u, s, vh)] == [(x.shape, x.dtype) for x in wanted]
    np.testing.assert_allclose((u[..., :p] * s[..., None, :]) @ vh[..., :p, :], a, atol=1e-4)
    for side in u, vh:
        np.testing.assert_allclose(side @ side.conj().mT - np.eye(side.shape[-1]), 0, atol=1e-5)


@pytest.mark.parametrize("dtype", "fD")
@pytest.mark.parametrize("shape", [(1, 1), (30, 30), (2, 3, 4, 4), (0, 0), (0, 2, 2)])
def test_only_the_named_triangle_is_read(shape, dtype):
    a = regular(shape, dtype) * np.array(2, dtype) + np.array(90 * np.eye(shape[-1]), dtype)
    assert_as_numpy("inv", a)
    for upper in False, True:
        assert_as_numpy("cholesky", a, upper=upper)
        assert_as_numpy("eigh", sample(shape, dtype), UPLO="Lu"[upper])
        assert_as_numpy("svd", sample(shape, dtype), hermitian=True, compute_uv=upper)


@pytest.mark.parametrize("dtype", "dD")
def test_vectors_rebuild_their_matrix(dtype):
    a = sample((2, 9, 9), dtype)
    a += a.conj().mT
    for hermitian in False, True:
        u, s, vh = tn.linalg.svd(a, hermitian=hermitian)
        np.testing.assert_allclose((u * s[:, None]) @ vh, a, atol=1e-12)
    values, vectors = tn.linalg.eigh(a)
    np.testing.assert_allclose(a @ vectors, vectors * values[:, None], atol=1e-12)


@pytest.mark.parametrize("dtype", "fD")
@pytest.mark.parametrize("sides", [(), (0,), (3,)])
@pytest.mark.parametrize("shape", [(7, 3), (3, 7), (4, 4), (60, 30), (0, 3), (0, 0)])
def test_lstsq_agrees_at_any_rank(shape, sides, dtype):
    a, b = sample(shape, dtype), sample((shape[0], *sides), dtype)
    for options in {}, {"rcond": 0.5}, {"rcond": -1}:
        assert_as_numpy("lstsq", a, b, **options)
    assert_as_numpy("lstsq", np.hstack([a, a]), b, rcond=1e-10)


def assert_nan_stays(name, *operands, **options):
    """MKL spreads a NaN further than OpenBLAS does, or refuses it."""
    with contextlib.suppress(np.linalg.LinAlgError):
        result = getattr(tn.linalg, name)(*operands, **options)
        expected = getattr(np.linalg, name)(*operands, **options)
        for found, wanted in zip(parts(result), parts(expected), strict=True):
            assert np.isnan(np.asarray(found))[np.isnan(wanted)].all()


@pytest.mark.parametrize("dtype", "fD")
@pytest.mark.parametrize("item", [0, np.nan, np.inf])
def test_singular_and_non_finite_matrices_fail_or_spread_as_in_numpy(item, dtype):
    a = np.diag([item, 4, 9]).astype(dtype)
    check = assert_nan_stays if item and os.environ.get("TENURE_BLAS") == "mkl" else assert_as_numpy
    with np.errstate(all="ignore"):
        check("solve", a, np.ones(3, dtype))
        if item != np.inf:  # on which NumPy's versions disagree
            check("svd", a, compute_uv=False)
        check("lstsq", np.eye(3), a)
        for name in "inv", "cholesky", "qr", "eigh":
            check(name, a)


def test_infinity_on_which_numpy_never_returns(capfd):
    a = np.eye(3) + 1
    a[0, 0] = np.inf
    assert all(np.isnan(each.numpy()).all() for each in tn.linalg.svd(a))
    with pytest.raises(np.linalg.LinAlgError, match="did not converge"):
        tn.linalg.lstsq(a, a)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("dtype", "fdFD")
def test_products_with_own_transpose_and_with_parts_of_matrices(dtype):
    a = sample((2, 70, 40), dtype)
    for left, right in (a, a.mT), (a.mT, a), (a[0, :9], a[0, :5].T), (a[0, :1, :3], a[1, :3, 5:9]):
        assert_as_numpy("matmul", left, right)
    assert_as_numpy("matmul", a[0].T, a[1, :, 3])


@pytest.mark.parametrize("shape", [(2, 30, 50, 50), (2, 70, 50, 50), (7, 20, 50, 50)])
def test_large_stack_is_solved_in_batches_and_its_fault_is_placed(shape):
    a, b = regular(shape), sample((50,))
    with tn.budget(2**20 + a.nbytes // 25):
        tn.linalg.solve(a, b)
    assert_as_numpy("solve", a, b)
    a[-1, -3] = 0
    with pytest.raises(np.linalg.LinAlgError, match=rf"at \({shape[0] - 1}, {shape[1] - 3}\)"):
        tn.linalg.inv(a)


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
        ((4, 4), (3, 4, 2)),
        ((0, 4, 4), (4, 2)),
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
        ("solve", np.eye(2), np.ones(2, "e"), TypeError, "float16"),
        ("solve", np.eye(2), np.array(["a", "b"], "T"), TypeError, "StringDType"),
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


def test_svds_scratch_is_on_the_ledger_and_goes_with_the_call():
    a = sample((100, 100))
    with tn.budget("1MiB") as budget:
        result = tn.linalg.svd(a)
    assert budget.peak > 6 * a.nbytes  # the copy, U, Vh, and LAPACK's three
    with tn.budget(4 * a.nbytes), pytest.raises(tn.OutOfMemory):
        tn.linalg.svd(a)
    assert result.S.shape == (100,)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("inv", [np.ones((2, 3))], "square"),
        ("qr", [np.ones(3)], "needs matrices"),
        ("qr", [np.eye(2), "full"], "mode"),
        ("eigh", [np.eye(2), "X"], "UPLO"),
        ("svd", [np.eye(2, dtype="g")], "cannot work in"),
        ("lstsq", [np.eye(2), np.ones(3)], "cannot fit"),
        ("lstsq", [np.eye(2), np.ones(2), "warn"], "rcond"),
    ],
)
def test_bad_arguments_are_named(name, arguments, message):
    with pytest.raises(tn.TenureError, match=message):
        getattr(tn.linalg, name)(*arguments)


SQUARE = np.eye(2).T


@pytest.mark.parametrize(
    "arguments",
    [
        ("gemm", SQUARE, SQUARE, np.empty((1, 2))),
        ("gemm", SQUARE, SQUARE, np.empty((2, 2))),
        ("gemm", np.ones((3, 2, 2)), SQUARE, np.empty((2, 2, 2)).mT),
        ("gesv", SQUARE, SQUARE.astype("D")),
        ("gesv", SQUARE.astype("f"), SQUARE.astype("f")),
        ("gesdd_values", SQUARE, np.empty((1, 1))),
        ("potrf", np.empty(2)),
    ],
)
def test_native_routines_check_what_they_are_given(arguments):
    with pytest.raises(ValueError, match="do not match"):
        call(*arguments)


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
