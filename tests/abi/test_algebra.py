"""The simulated cuBLAS and cuSOLVER, against NumPy."""

import numpy as np
import pytest

from abi.machine import (
    POISON,
    Companion,
    allocate,
    count,
    cu,
    download,
    major,
    ok,
    on,
    outcome,
    pinned,
    stream,
    upload,
)

pytestmark = [pytest.mark.simulator, pytest.mark.usefixtures("gpus")]

# The data type, the compute type and the letter that cuBLAS has for each.
TYPES = {"f4": (0, 68, "S"), "f8": (1, 70, "D"), "c8": (4, 68, "C"), "c16": (5, 70, "Z")}
OPERATIONS = [lambda a: a, lambda a: a.T, lambda a: a.conj().T]
SCRIBBLE = 0xFF
WORKSPACE = 16 << 10

each_type = pytest.mark.parametrize("dtype", TYPES)
each_operation = pytest.mark.parametrize("op", [0, 1, 2])


@pytest.fixture
def blas():
    library = Companion("cublas")
    return library, library.create("cublasCreate_v2")


@pytest.fixture
def solver():
    library = Companion("cusolver")
    return library, library.create("cusolverDnCreate")


def random(dtype, *shape):
    real, imaginary = np.random.default_rng(shape).normal(size=(2, *shape))
    return (real + 1j * imaginary if dtype.startswith("c") else real).astype(dtype)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2000 * np.finfo(actual.dtype).eps)


def gemm(blas, **changes):
    """A valid 2 x 2 product but for `changes`. Returns the status."""
    one = np.ones(1)
    given = {"op_a": 0, "op_b": 0, "m": 2, "n": 2, "k": 2, "alpha": one}
    given |= {"a": allocate(32), "type_a": 1, "lda": 2, "b": allocate(32), "type_b": 1, "ldb": 2}
    given |= {"beta": one, "c": allocate(32), "type_c": 1, "ldc": 2, "compute": 70, "algorithm": -1}
    return blas[0].cublasGemmEx(blas[1], *(given | changes).values())


def factor(solver, name, *shape, pivots=(), short=(0, 0), shift=0, on_host=None):
    """Calls bufferSize and then the routine. Returns its status, its info and its two scratches."""
    library, handle = solver
    code, params = shape[2], library.create("cusolverDnCreateParams")
    sizes, info = np.zeros(2, np.int64), pinned(4) if on_host == "info" else allocate(4)
    assert (
        getattr(library, f"{name}_bufferSize")(handle, params, *shape, code, sizes, sizes[1:]) == 0
    )
    like, host = np.zeros(sizes[0], np.uint8), np.zeros(sizes[1], np.uint8)
    device = pinned(like.size) if on_host == "scratch" else allocate(like.size + shift) + shift
    scratch = (device, sizes[0] - short[0], host, sizes[1] - short[1])
    status = getattr(library, name)(handle, params, *shape, *pivots, code, *scratch, info)
    assert library.cusolverDnDestroyParams(params) == 0
    assert (set(download(device, like, stream())), set(host)) == ({POISON}, {0})
    ok(cu.cuCtxSynchronize())
    return status, download(info, np.zeros(1, np.int32))[0], (download(device, like), host)


@each_type
@each_operation
def test_gemm(blas, dtype, op):
    (code, compute, _), other = TYPES[dtype], (op + 1) % 3
    a, b, c = random(dtype, 3, 4), random(dtype, 4, 5), random(dtype, 6, 5)
    alpha, beta = random(dtype, 2, 1)
    stored_a, stored_b, result = OPERATIONS[op](a), OPERATIONS[other](b), upload(c)
    first = {"op_a": op, "a": upload(stored_a), "type_a": code, "lda": len(stored_a)}
    second = {"op_b": other, "b": upload(stored_b), "type_b": code, "ldb": len(stored_b)}
    third = {"c": result, "type_c": code, "ldc": 6, "alpha": alpha, "beta": beta}
    assert gemm(blas, m=3, n=5, k=4, compute=compute, **first, **second, **third) == 0
    c[:3] = alpha * (a @ b) + beta * c[:3]
    alpha[:] = beta[:] = 0  # they were read at the call
    assert_close(download(result, c), c)


@each_type
def test_batched_gemm_broadcasts_and_ignores_an_old_result(blas, dtype):
    (library, handle), (code, compute, _) = blas, TYPES[dtype]
    a, b, c = random(dtype, 3, 4, 2), random(dtype, 4, 5), np.full((3, 5, 2), np.nan, dtype)
    one, zero, result = np.ones(1, dtype), np.zeros(1, dtype), upload(c)
    inputs = (one, upload(a), code, 3, 12, upload(b), code, 4, 0, zero)
    output = (result, code, 3, 15, 2, compute, -1)
    assert library.cublasGemmStridedBatchedEx(handle, 0, 0, 3, 5, 4, *inputs, *output) == 0
    assert_close(download(result, c), np.einsum("ikb,kj->ijb", a, b))


@each_type
@each_operation
@pytest.mark.parametrize("beta", [0, 2])
def test_geam_with_b_as_c(blas, dtype, op, beta):
    geam = getattr(blas[0], f"cublas{TYPES[dtype][2]}geam")
    a, c = random(dtype, 3, 4), random(dtype, 4, 3).T
    stored, result = OPERATIONS[op](a), upload(c if beta else c * np.nan)
    first = (np.ones(1, dtype), upload(stored), len(stored))
    assert geam(blas[1], op, 0, 3, 4, *first, np.full(1, beta, dtype), result, 3, result, 3) == 0
    assert_close(download(result, c), a + beta * c)


def test_geam_does_not_transpose_in_place(blas):
    one, data = np.ones(1), allocate(32)
    assert blas[0].cublasDgeam(blas[1], 1, 0, 2, 2, one, data, 2, one, data, 2, data, 2) == 7


def test_gemm_checks_its_arguments(blas, capfd):
    shared = allocate(64)
    with on(1):
        foreign = allocate(32)
    invalid = [{"lda": 1}, {"ldb": 1}, {"ldc": 1}, {"k": -1}, {"op_a": 3}, {"alpha": shared}]
    invalid += [{"a": foreign}, {"b": np.zeros(4)}, {"c": allocate(31)}, {"a": shared + 4}]
    invalid += [{"a": shared, "c": shared + 8}]
    unsupported = [{"type_a": 0}, {"compute": 68}, {"algorithm": 99}]
    assert gemm(blas, c=pinned(32)) == 0
    assert [gemm(blas, **change) for change in invalid] == [7] * len(invalid)
    assert [gemm(blas, **change) for change in unsupported] == [15] * len(unsupported)
    assert capfd.readouterr().err.count("cublasGemmEx: ") == len(invalid + unsupported)


@pytest.mark.parametrize(
    ("name", "prefix", "suffix"), [("cublas", "cublas", "_v2"), ("cusolver", "cusolverDn", "")]
)
def test_handle_is_bound_to_its_context(name, prefix, suffix):
    library = Companion(name)
    handle = library.create(f"{prefix}Create{suffix}")
    set_stream = getattr(library, f"{prefix}SetStream{suffix}")
    with on(1):
        foreign = stream()
        assert set_stream(handle, 0) != 0
    assert set_stream(handle, foreign) != 0
    assert (set_stream(handle, stream()), count(name)) == (0, 1)
    assert getattr(library, f"{prefix}Destroy{suffix}")(handle) == 0
    assert (set_stream(handle, 0), count(name)) == (1, 0)


def test_workspace_is_used_late_and_until_the_stream_is_set(blas):
    (library, handle), where, workspace = blas, stream(), pinned(WORKSPACE)
    uses = count("default workspace")
    assert library.cublasSetStream_v2(handle, where) == 0
    assert library.cublasSetWorkspace_v2(handle, workspace, WORKSPACE) == gemm(blas) == 0
    ok(cu.cuStreamSynchronize(0))
    assert set(workspace) == {POISON}
    ok(cu.cuStreamSynchronize(where))
    assert (set(workspace), count("default workspace")) == ({SCRIBBLE}, uses)
    workspace[:] = 0
    assert library.cublasSetStream_v2(handle, where) == gemm(blas) == 0
    ok(cu.cuStreamSynchronize(where))
    assert (set(workspace), count("default workspace")) == ({0}, uses + 1)


def test_workspace_is_checked(blas):
    (library, handle), workspace = blas, allocate(WORKSPACE)
    assert library.cublasSetWorkspace_v2(handle, workspace + 128, 256) == 7
    assert library.cublasSetWorkspace_v2(handle, workspace, WORKSPACE + 1) == 7
    assert (library.cublasSetWorkspace_v2(handle, workspace, 256), gemm(blas)) == (0, 3)
    assert library.cublasSetWorkspace_v2(handle, workspace, WORKSPACE) == gemm(blas) == 0
    ok(cu.cuMemFree(workspace))
    assert outcome(cu.cuCtxSynchronize()) == "ILLEGAL_ADDRESS"


@each_type
@each_operation
def test_lu_solves(solver, dtype, op):
    (library, handle), code = solver, TYPES[dtype][0]
    a, b = random(dtype, 6, 6), random(dtype, 6, 2)
    a[0, 0] = 0  # so that it needs pivoting
    lu, pivots, x, info = upload(a), allocate(48), upload(b), allocate(4)
    assert factor(solver, "cusolverDnXgetrf", 6, 6, code, lu, 6, pivots=[pivots])[:2] == (0, 0)
    assert library.cusolverDnXgetrs(handle, 0, op, 6, 2, code, lu, 6, pivots, code, x, 6, info) == 0
    assert_close(download(x, b), np.linalg.solve(OPERATIONS[op](a), b))
    assert download(info, np.ones(1, np.int32))[0] == 0


@each_type
@pytest.mark.parametrize("upper", [False, True])
def test_cholesky_leaves_the_other_triangle_alone(solver, dtype, upper):
    root = random(dtype, 5, 5)
    a = root @ root.conj().T + np.eye(5, dtype=dtype)
    ours = np.tri(5, dtype=bool).T if upper else np.tri(5, dtype=bool)
    data = upload(np.where(ours, a, 99))
    assert factor(solver, "cusolverDnXpotrf", upper, 5, TYPES[dtype][0], data, 5)[:2] == (0, 0)
    assert_close(download(data, a), np.where(ours, np.linalg.cholesky(a, upper=upper), 99))


@pytest.mark.parametrize("name", ["cusolverDnXgetrf", "cusolverDnXpotrf"])
def test_factoring_gives_info_and_checks_and_spoils_its_scratch(solver, name):
    first, pivots = (3, [allocate(24)]) if "getrf" in name else (0, [])
    singular = (first, 3, 1, upload(np.diag([1.0, 0, 1])), 3)
    misplaced = [{"shift": 128}, {"on_host": "info"}, {"on_host": "scratch"}]
    for wrong in [{"short": (1, 0)}, {"short": (0, 1)}, *misplaced]:
        assert factor(solver, name, *singular, pivots=pivots, **wrong)[0] == 3
    status, info, scratches = factor(solver, name, *singular, pivots=pivots)
    assert (status, info, [set(each) for each in scratches]) == (0, 2, [{SCRIBBLE}] * 2)


def test_getrs_checks_its_arguments_and_late_its_pivots(solver):
    library, handle = solver
    a, unset, b, info = (allocate(32) for _ in range(4))

    def getrs(lda=2, pivots=unset, type_b=1, ldb=2, info=info):
        return library.cusolverDnXgetrs(handle, 0, 0, 2, 2, 1, a, lda, pivots, type_b, b, ldb, info)

    wrong = [{"lda": 1}, {"ldb": 1}, {"type_b": 0}, {"pivots": np.ones(2)}, {"info": np.ones(1)}]
    assert [getrs(**change) for change in wrong] == [3] * len(wrong)
    assert (getrs(), outcome(cu.cuCtxSynchronize())) == (0, "ILLEGAL_ADDRESS")


@pytest.mark.parametrize("override", ["", "9"])
def test_versions(monkeypatch, override):
    monkeypatch.setenv("TENURE_SIM_LIBRARY_MAJOR", override)
    found = np.zeros(3, np.int32)
    assert Companion("cublas").cublasGetProperty(0, found) == 0
    assert Companion("cusolver").cusolverGetProperty(0, found[1:]) == 0
    assert Companion("nccl").ncclGetVersion(found[2:]) == 0
    found[2] //= 10000
    assert list(found) == ([9] * 3 if override else [major(), major() - 1, 2])
