"""Every public operation and its error path, as a function that leaves nothing behind."""

import contextlib
import contextvars
import io
import pickle
import threading
import warnings

import numpy as np

import tenure as tn
from support.gpu import Producer
from tenure._fusion import elementwise, kernel


def fails(error, function, *args, **kwargs):
    # Not pytest.raises, whose cycles would hold the arrays.
    try:
        function(*args, **kwargs)
    except error:
        return
    raise AssertionError(f"{function} did not raise {error}")


def scopes(place):
    with tn.scope():
        with tn.scope():
            kept = tn.ones(300, device=place).keep()
            tn.ones(300, device=place).detach()
            revoked = tn.ones(300, device=place)
        kept.dispose()
    fails(tn.DisposedError, revoked.to, "cpu")


def outlived_contexts(place):
    """A task nests enough scopes to unlink the ended ones, and then leaves one out of order."""

    def task():
        first = tn.scope().__enter__()
        with contextlib.ExitStack() as nested:
            for _ in range(6):
                nested.enter_context(tn.scope())
            tn.ones(30, device=place)
            fails(tn.TenureError, first.__exit__, None, None, None)

    with tn.scope():
        with tn.budget("1MiB", device=place), tn.unmanaged():
            context = contextvars.copy_context()
        context.run(task)


def raise_in_scope(place):
    with contextlib.suppress(KeyError), tn.scope():
        raise KeyError(tn.ones(300, device=place))


def budgets(place):
    with tn.budget("1MiB", device=place), tn.budget("8KiB", device=place):
        held = tn.empty(1000, device=place)
        fails(tn.OutOfMemory, tn.empty, held.shape, device=place)


def numpy_over_budget():
    fails(MemoryError, within, tn.budget(100), np.ones, 1000)


def plain_numpy():
    with tn.scope():
        grown = np.zeros(10)
        grown.resize(5000, refcheck=False)
        np.fromiter(iter(range(300)), float)
        np.sort(grown * 2 + 1)


def cycles(place):
    workspace = tn.Workspace(device=place, cycles=2, overflow="fail")
    for _ in range(3):
        with workspace:
            kept = tn.ones(300, device=place).keep()
    with workspace:
        fails(tn.OutOfMemory, tn.empty, 100 * kept.size, device=place)


def reentry(place):
    with tn.Workspace(device=place) as workspace:
        fails(tn.TenureError, workspace.__enter__)


def escape():
    fails(tn.EscapeError, within, tn.scope(strict=True), lambda: tn.ones(300).numpy())


def installed():
    tn.install(budget="1MiB")
    thread = threading.Thread(target=np.ones, args=[300])
    thread.start()
    thread.join()
    tn.uninstall()


def carried():
    with tn.budget("1MiB"), tn.scope():
        tn.carry(tn.ones)(300)
        with tn.unmanaged():
            tn.ones(300)


def within(context, function, *arguments):
    with context:
        return function(*arguments)


def named_file(folder):
    within(tn.Workspace(path=folder / "file"), np.ones, 300)
    fails(FileExistsError, tn.Workspace, path=folder / "file")
    (folder / "file").unlink()


def decompositions(place):
    a = tn.array(np.eye(4) + 1, device=place)
    tn.linalg.inv(a), tn.linalg.qr(a), tn.linalg.eigh(a), tn.linalg.svd(a), tn.linalg.lstsq(a, a)


def tiles_in_arrays(device):
    a, b = (tn.tiled.wrap(each, 2) for each in (np.eye(3), np.zeros((3, 3))))
    tn.tiled.cholesky(a, out=b).plan(max_tiles=3, device=device).run()


def tiles_that_fail():
    a, b = (tn.tiled.wrap(each, 2) for each in np.zeros((2, 3, 3)))
    fails(MemoryError, tn.tiled.matmul(a, a, out=b).plan, 1)
    fails(ValueError, tn.tiled.cholesky(a, out=b).plan(999).run)


def tiles_in_files(folder):
    """The tiles are large enough to be read and written by a background thread."""
    path, a = folder / "out.npy", tn.tiled.wrap(np.ones((128, 65)), (128, 64))
    try:
        tn.tiled.map(abs, a, tn.tiled.create(path, a.shape, tile=a.tile)).plan("1MiB").run()
        fails(FileExistsError, tn.tiled.create, path, a.shape)
        written = tn.tiled.open(path, a.tile)
        fails(ValueError, tn.tiled.map(len, written, out=a).plan("1MiB").run)
    finally:
        path.unlink(missing_ok=True)


def word_vectors(folder):
    try:
        (folder / "words").write_bytes(b"a 1 0\nb 1 1\n")
        for _ in "made", "mapped":
            vectors = tn.vectors.load(folder / "words", cache=folder)
        assert vectors.most_similar("a")[0][0] == "b"
        assert vectors.index("b") == 1
        fails(KeyError, vectors.index, "c")
        for each in vectors, vectors.copy():
            assert "b" in pickle.loads(pickle.dumps(each))
        (folder / "words").write_bytes(b"a 1 0\nb 1\n")
        fails(ValueError, tn.vectors.load, folder / "words", cache=folder)
    finally:
        for path in folder.iterdir():
            path.unlink()


def traced(folder):
    with tn.trace() as trace:
        escape()
    trace.to_dict()
    trace.save(folder / "report.json")
    (folder / "report.json").unlink()
    fails(ValueError, trace.save, folder / "report")


def array_api(place):
    xp = tn.ones(1).__array_namespace__()
    a = xp.asarray(xp.eye(8, device=place), copy=True)
    xp.zeros_like(a), xp.from_dlpack(a, device="cpu"), xp.__array_namespace_info__().dtypes()
    host = xp.astype(xp.asarray(a, device="cpu"), xp.float32)
    xp.linalg.eig(host / (xp.sum(host) + 1)[()]), xp.fft.rfft(xp.sort(host, descending=True))
    fails(ValueError, xp.asarray, a, dtype=xp.int8, copy=False)
    fails(ValueError, xp.add, host, xp.arange(3))
    fails(ValueError, a.__array_namespace__, api_version="1")


def _to_fuse(a, kept):
    b = np.where(a > 0, a * 2, 0.5)
    kept.append(b.astype("f4") + 1)
    return (b * b).sum(), (b + 1).max(axis=0), b[::2], np.asarray(b)


FUSED = tn.fuse(_to_fuse, threads=2)


@contextlib.contextmanager
def fusing_small_arrays():
    """Also on several threads, so that a scenario can be repeated quickly."""
    before = elementwise.MIN_ITEMS, kernel.STRIP_ITEMS, kernel.WORK_PER_THREAD
    elementwise.MIN_ITEMS, kernel.STRIP_ITEMS, kernel.WORK_PER_THREAD = 2, 64, 100
    try:
        yield
    finally:
        elementwise.MIN_ITEMS, kernel.STRIP_ITEMS, kernel.WORK_PER_THREAD = before


def fused():
    with fusing_small_arrays():
        tn.fuse(_to_fuse, threads=2)(np.ones((20, 10)), [])
        FUSED.explain(tn.ones((20, 10)), [])


def fused_and_failing():
    with fusing_small_arrays(), np.errstate(all="raise"):
        fails(FloatingPointError, FUSED, np.full((20, 10), 1e308), [])
        fails(ValueError, tn.fuse(lambda a: (a + 1) ** -a, threads=2), np.ones(200, int))


def config():
    with contextlib.redirect_stdout(io.StringIO()):
        tn.show_config()


def methods():
    with tn.scope():
        a = tn.ones((10, 30))
        a.T.reshape(-1).astype("f4").cumsum().sort(), a.sum(0, out=a[0]), a.nonzero(), a.tolist()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # NumPy 2.5's
            a.real, a.flat, a.dtype = 2, [1, 2], "i8"
        a[1:].base, a.flat[3:9], next(a.flat), a.flags.owndata, a.view(np.ndarray), a.to_numpy()
        a.setflags(write=False)
        fails(ValueError, a.fill, 0)
        fails(AttributeError, getattr, a, "ctypes")
    fails(tn.DisposedError, a.sum)


def reused_temporaries():
    a = tn.ones(2**15)
    -(1 - a * 2) + a, (a * 2) * 1j
    with np.errstate(divide="raise"):
        fails(FloatingPointError, lambda: a * 2 / 0)


ANYWHERE = {
    "empty": lambda place: tn.empty((10, 30), device=place),
    "zeros": lambda place: tn.zeros(300, "S3", device=place),
    "full": lambda place: tn.full((100, 3), [1, 2, 3], device=place),
    "array": lambda place: tn.array(tn.array([1, 2], device=place), float),
    "to": lambda place: tn.ones(300).to(place).to("cpu"),
    "tolist": lambda place: tn.ones(30).to_device(place).tolist(),
    "flags": lambda place: tn.ones(30, device=place).flags.c_contiguous,
    "pickle": lambda place: pickle.loads(pickle.dumps(tn.ones(30, device=place))),
    "array API": array_api,
    "stats": tn.stats,
    "pickled stats": lambda place: pickle.loads(pickle.dumps(tn.stats(place))),
    "trim": lambda place: (tn.empty(300, device=place).dispose(), tn.trim()),
    "scopes": scopes,
    "outlived contexts": outlived_contexts,
    "raise in a scope": raise_in_scope,
    "budgets": budgets,
    "workspace": cycles,
    "closed workspace": lambda place: tn.Workspace("1MiB", device=place).close(),
    "scoped": lambda place: tn.scoped(lambda: [tn.ones(30, device=place) for _ in "ab"][:1])(),
    "workspace stats": lambda place: tn.Workspace("1MiB", device=place).stats(),
    "re-entry": reentry,
    "locate": lambda place: tn.locate(tn.ones(30, device=place)),
    "more than the place has": lambda place: fails(tn.OutOfMemory, tn.empty, 2**50, device=place),
    "object dtype": lambda place: fails(ValueError, tn.array, [None], device=place),
    "bad shape": lambda place: fails(ValueError, tn.zeros, -1, device=place),
    "bad fill": lambda place: fails(ValueError, tn.full, 3, [1, 2], device=place),
}

ON_THE_HOST = {
    "operators": lambda: -(tn.ones(300) * 2 + np.ones(300))[::2],
    "functions": lambda: np.concatenate(np.split(tn.ones(300), 3)),
    "methods": methods,
    "reused temporaries": reused_temporaries,
    "export": lambda: memoryview(tn.ones(300).numpy()[5:]),
    "escape": escape,
    "dlpack": lambda: (tn.from_dlpack(tn.ones(300)), tn.ones(300).__dlpack__()),
    "install": installed,
    "carry": carried,
    "bad workspace": lambda: fails(MemoryError, tn.Workspace, 2**60),
    "plain numpy": plain_numpy,
    "numpy over budget": numpy_over_budget,
    "mismatched operands": lambda: fails(ValueError, np.add, tn.ones(3), tn.ones(4)),
    "matmul": lambda: tn.linalg.matmul(tn.ones((2, 8, 8)), np.ones((8, 16), "f")[:, ::2]),
    "matmul mismatch": lambda: fails(ValueError, tn.linalg.matmul, tn.ones(3), tn.ones(4)),
    "solve": lambda: tn.linalg.solve(tn.array(np.eye(8)), tn.ones(8)),
    "solve singular": lambda: fails(ValueError, tn.linalg.solve, tn.ones((8, 8)), tn.ones(8)),
    "cholesky": lambda: tn.linalg.cholesky(tn.array(np.eye(8))),
    "cholesky indefinite": lambda: fails(ValueError, tn.linalg.cholesky, tn.zeros((8, 8))),
    "decompositions": lambda: decompositions("cpu"),
    "inv singular": lambda: fails(ValueError, tn.linalg.inv, tn.ones((4, 4))),
    "svd of NaN": lambda: fails(ValueError, tn.linalg.svd, tn.full((4, 4), np.nan)),
    "tiles": lambda: tiles_in_arrays("cpu"),
    "tiles that fail": tiles_that_fail,
    "bad dlpack": lambda: fails(TypeError, tn.from_dlpack, [1]),
    "bad size": lambda: fails(ValueError, tn.install, budget="3 apples"),
    "bad function": lambda: (fails(TypeError, tn.carry, 3), fails(TypeError, tn.scoped, 3)),
    "bad place": lambda: fails(ValueError, tn.stats, "gpu"),
    "fuse": fused,
    "fuse that fails": fused_and_failing,
    "show_config": config,
}

IN_FILES = {
    "workspace": lambda folder: tn.locate(within(tn.Workspace(dir=folder), np.ones, 300)),
    "named file": named_file,
    "spill": lambda folder: within(tn.budget(100, spill=folder), plain_numpy),
    "tiles": tiles_in_files,
    "trace": traced,
    "word vectors": word_vectors,
    "missing folder": lambda folder: fails(OSError, tn.budget, 1, spill=folder / "missing"),
    "full disk": lambda folder: fails(OSError, tn.Workspace, 2**46, dir=folder),
}


def across_streams(gpu):
    with tn.cuda.Stream(gpu) as stream:
        array = tn.array(np.ones(300), device=gpu)
    array.to("pinned").to(gpu)
    stream.synchronize()


def algebra(gpu):
    a = tn.array(np.eye(8), device=gpu)
    tn.linalg.solve(tn.linalg.cholesky(a), tn.linalg.matmul(a, a))
    fails(ValueError, tn.linalg.cholesky, tn.zeros((8, 8), device=gpu))


def collectives(gpu):
    tn.cuda.broadcast(tn.cuda.all_reduce(tn.ones(9, device=each) for each in tn.cuda.devices()))


def in_cupy(gpu):
    import cupy

    with tn.scope(), cupy.cuda.Stream(non_blocking=True):
        (tn.ones(300, device=gpu)[1:] * 2).T.sum(axis=0).cupy()
        cupy.empty(300), cupy.cuda.alloc_pinned_memory(300)


ON_A_GPU = {
    "queries": lambda gpu: (tn.cuda.devices(), tn.cuda.synchronize()),
    "streams": across_streams,
    "spill": lambda gpu: within(tn.budget(0, device=gpu, spill="pinned"), across_streams, gpu),
    "dlpack": lambda gpu: tn.from_dlpack(Producer(tn.ones(300, device=gpu))),
    "algebra": algebra,
    "decompositions": decompositions,
    "tiles": tiles_in_arrays,
    "collectives": collectives,
    "mixed devices": lambda gpu: fails(TypeError, np.add, tn.ones(3), tn.ones(3, device=gpu)),
    "bad stream": lambda gpu: fails(ValueError, tn.cuda.Stream, "pinned"),
    "bad collective": lambda gpu: fails(tn.TenureError, tn.cuda.all_reduce, [tn.ones(3)]),
    "cupy": in_cupy,
}
