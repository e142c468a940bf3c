"""Whichever allocation, copy or file write fails: the error is clear, nothing leaks, nothing that
was there is changed, and a result that does come is right."""

import contextlib
import math
import pickle

import numpy as np
import pytest

import tenure as tn
from support.leak_checks import assert_survives_failures
from support.library import MiB, values
from support.operations import FUSED, fusing_small_arrays, word_vectors

# One variant is enough: the CUDA plugins share all the code that cleans up after a failure.
pytestmark = [pytest.mark.thorough("cu12"), pytest.mark.usefixtures("unflushed")]

MATRIX = np.eye(3) * 4
ROOT = (np.eye(3) * 2).tobytes()
DOUBLED = (np.eye(3) * 7.5 + 0.5).tobytes()
PATTERN = bytes(range(256)) * 40


def assert_holds(array, expected):
    """Allocates nothing on the host, so that a failure cannot hide a wrong result."""
    found = array if isinstance(array, np.ndarray) else values(array)
    assert found.tobytes() == expected, "the result is wrong"


def is_close(found, expected):
    """Compare two buffers of float64. cuSOLVER may round differently, and give -0.0 for 0."""
    pairs = zip(memoryview(found).cast("d"), memoryview(expected).cast("d"), strict=True)
    return all(math.isclose(*pair, abs_tol=1e-12) for pair in pairs)


def creation(place):
    with tn.scope():
        assert_holds(tn.zeros(100, "u1", device=place), bytes(100))
        assert_holds(tn.full(20_000, 7, "u1", device=place), b"\7" * 20_000)
        tn.empty(3 * MiB, "u1", device=place)


def copies(place):
    array = tn.array(tn.array(MATRIX).to(place), device=place)
    assert_holds(pickle.loads(pickle.dumps(array)), MATRIX.tobytes())


def cycles(place, **options):
    workspace = tn.Workspace(device=place, cycles=2, **options)
    for size in 100, 50_000:
        with workspace:
            kept = tn.full(size, 7, "u1", device=place).keep()
    workspace.close()
    assert_holds(kept, b"\7" * size)


def budgets(place):
    with tn.budget("1MiB", device=place), tn.budget("1KiB", device=place) as inner:
        tn.empty(1000, "u1", device=place)
    assert inner.peak == 1000


def resizing(context):
    with context:
        array = np.frombuffer(PATTERN, "u1").copy()
        try:
            for size in 20_000, 2 * MiB, len(PATTERN):
                array.resize(size, refcheck=False)
        finally:
            assert_holds(array[: len(PATTERN)], PATTERN)


def algebra(place="cpu"):
    a = tn.array([MATRIX, MATRIX], device=place)
    root = tn.linalg.cholesky(a)
    solution = tn.linalg.solve(a, tn.linalg.matmul(tn.linalg.matmul(root, root), a))
    assert is_close(values(solution).tobytes(), 2 * MATRIX.tobytes()), "the result is wrong"


def decompositions():
    a = tn.array(MATRIX)
    assert_holds(tn.linalg.inv(a), (np.eye(3) / 4).tobytes())
    tn.linalg.qr(a), tn.linalg.eigh(a), tn.linalg.svd(a), tn.linalg.lstsq(a, a)


def operators():
    with tn.scope(strict=True):
        a = tn.array(MATRIX)
        assert_holds(np.from_dlpack(np.concatenate([(a + a) / 2, a])), 2 * MATRIX.tobytes())


def array_api():
    with tn.scope(strict=True):
        xp = tn.ones(1).__array_namespace__()
        a = xp.astype(xp.eye(3, dtype=xp.int8), xp.float64)
        scaled = a * (xp.sum(xp.sort(a, descending=True)) + 1)
        assert_holds(xp.reshape(scaled, (9,), copy=True), MATRIX.tobytes())


def methods():
    with tn.scope(strict=True):
        a = tn.array(MATRIX).T.astype("f4").clip(0, 2).repeat(2, axis=0)[::2].flat.copy()
        assert_holds(a.take(range(9)).astype(float).reshape(3, 3), ROOT)


def reused_temporaries():
    a = tn.full(2**18, 7, "u1")
    try:
        assert_holds(20 - (a * 2 + 1), b"\5" * a.size)
    finally:
        assert_holds(a, b"\7" * a.size)


def fused():
    a, kept = tn.array([MATRIX] * 20), []
    with fusing_small_arrays():
        total, largest, _, doubled = FUSED(a, kept)
    assert total == 20 * (3 * 64 + 6 * 0.25)
    assert_holds(doubled[0], DOUBLED)
    assert largest.item(0) == kept[0].item(0) == 9


def installed(folder):
    try:
        tn.install(budget="1GiB", spill=folder)
        assert_holds(tn.array(MATRIX), MATRIX.tobytes())
    finally:
        tn.uninstall()


def named_file(folder):
    try:
        cycles("cpu", size="9MiB", path=folder / "file")  # more than is reserved in one step
    finally:
        with contextlib.suppress(FileNotFoundError):
            (folder / "file").unlink()


def tiles(folder, device="cpu"):
    path, a = folder / "out.npy", tn.tiled.wrap(MATRIX, 2)
    try:
        job = tn.tiled.cholesky(a, out=tn.tiled.create(path, a.shape, tile=2))
        job.plan(max_tiles=3, device=device).run()
    except BaseException:
        assert not path.exists()
        raise
    found = path.read_bytes()
    path.unlink()
    assert is_close(found[-len(ROOT) :], ROOT)


def streams(gpu):
    with tn.cuda.Stream(gpu):
        array = tn.array(MATRIX, device=gpu)
    assert_holds(array.to("pinned").to(gpu), MATRIX.tobytes())


def spill_to_pinned(gpu):
    with tn.budget(0, device=gpu, spill="pinned"):
        streams(gpu)


def collectives(gpu):
    arrays = [tn.array(MATRIX, device=each) for each in tn.cuda.devices()]
    assert_holds(
        tn.cuda.broadcast(tn.cuda.all_reduce(arrays))[-1], (MATRIX * len(arrays)).tobytes()
    )


def in_cupy(gpu):
    import cupy

    cupy.empty(300), cupy.cuda.alloc_pinned_memory(300)
    assert_holds(tn.array(MATRIX, device=gpu) * 1, MATRIX.tobytes())


ON_THE_HOST = {
    "algebra": algebra,
    "array API": array_api,
    "decompositions": decompositions,
    "fuse": fused,
    "operators": operators,
    "methods": methods,
    "reused temporaries": reused_temporaries,
    "resize": lambda: resizing(tn.scope()),
    "resize in a workspace": lambda: resizing(tn.Workspace()),
}

IN_FILES = {
    "workspace": lambda folder: cycles("cpu", dir=folder),
    "named file": named_file,
    "resize in a workspace": lambda folder: resizing(tn.Workspace(dir=folder)),
    "spill": lambda folder: resizing(tn.budget("16KiB", spill=folder)),
    "install": installed,
    "tiles": tiles,
}


@pytest.mark.parametrize("operation", [creation, copies, cycles, budgets])
def test_every_step_can_fail(operation, place):
    assert assert_survives_failures(lambda: operation(place), place) > 1


@pytest.mark.parametrize("name", ON_THE_HOST)
def test_every_step_on_the_host_can_fail(name):
    assert assert_survives_failures(ON_THE_HOST[name]) > 3


@pytest.mark.parametrize("name", IN_FILES)
def test_every_step_in_a_file_can_fail(name, tmp_path):
    assert assert_survives_failures(lambda: IN_FILES[name](tmp_path), folder=tmp_path) > 3


@pytest.mark.parametrize(
    "operation",
    [
        streams,
        spill_to_pinned,
        collectives,
        in_cupy,
        pytest.param(algebra, marks=pytest.mark.thorough),
    ],
)
def test_every_step_on_a_gpu_can_fail(operation, gpu, cupy):
    assert assert_survives_failures(lambda: operation(gpu), gpu) > 3


@pytest.mark.thorough
def test_every_step_of_tiles_on_a_gpu_can_fail(gpu, tmp_path):
    assert assert_survives_failures(lambda: tiles(tmp_path, gpu), gpu, tmp_path) > 10


@pytest.mark.thorough
def test_every_step_of_loading_vectors_can_fail(tmp_path):
    assert assert_survives_failures(lambda: word_vectors(tmp_path), folder=tmp_path) > 5
