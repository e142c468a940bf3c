"""What went wrong for users of similar tools. Each test names the report, by GitHub repository and
number. The others are in test_disk.py, test_fork.py and test_stress.py."""

import gc
import random
import threading
from pathlib import Path

import numpy as np
import pytest

import tenure as tn
from support.gpu import RawStream, ordinal_of
from support.leak_checks import ledger_unchanged
from support.library import (
    MiB,
    here,
    ledger,
    measures_resident_memory,
    resident,
    run_python,
    values,
)

CONTEXTS = {"scope": tn.scope, "workspace": tn.Workspace}


@pytest.fixture(params=CONTEXTS)
def context(request):
    return CONTEXTS[request.param]()


@pytest.mark.parametrize(
    "fail",
    [lambda a: a + tn.ones(3), np.linalg.inv, lambda a: a * 2, bool, lambda a: a.no_such_thing],
    ids=["operator", "numpy function", "out of memory", "bool", "own frame"],
)
def test_kept_exception_does_not_keep_a_scopes_arrays(fail, context):
    """pytorch/pytorch 27600"""
    with tn.budget(MiB):
        with pytest.raises((ValueError, MemoryError, AttributeError)) as caught, context:
            fail(tn.ones(100_000))
        assert tn.ones(100_000).nbytes == 800_000
    assert caught.value.__traceback__


@pytest.mark.parametrize("kind", CONTEXTS)
def test_kept_traceback_and_cycle_do_not_keep_a_scopes_arrays(kind, place):
    """pytorch/pytorch 27600, on every place"""

    def step():
        cycle = [tn.ones(100_000, device=place)]
        cycle.append(cycle)
        tn.ones(100_000, device=place)

    context = tn.Workspace(device=place) if kind == "workspace" else tn.scope()
    with ledger_unchanged(place), tn.budget(MiB, device=place):
        with pytest.raises(tn.OutOfMemory) as caught, context:
            step()
        tn.cuda.synchronize()
        assert tn.ones(100_000, device=place).nbytes == 800_000
    assert caught.value.__traceback__


@pytest.mark.parametrize("plain", [False, True])
def test_dead_cycles_are_collected_before_a_budget_fails(plain, place):
    """pytorch/pytorch 50185"""
    gc.disable()
    try:
        with tn.budget(3 * 8000, device=place) as budget:
            for _ in range(100):
                on_host = plain and place == "cpu"
                cycle = [np.empty(1000) if on_host else tn.empty(1000, device=place)]
                cycle.append(cycle)
        assert not gc.isenabled()
    finally:
        gc.enable()
    assert budget.peak == 3 * 8000


class Producer:
    """Offers one capsule, however often it is asked."""

    def __init__(self, array):
        self.capsule, device = array.__dlpack__(), array.__dlpack_device__()
        self.__dlpack_device__ = lambda: device

    def __dlpack__(self, **options):
        return self.capsule


EXPORTS = {
    "slice": lambda array: array.numpy()[:],
    "memoryview": lambda array: memoryview(array.numpy()),
    "buffer": lambda array: np.ndarray(array.shape, array.dtype, buffer=array.numpy()),
    "capsule": Producer,
    "dlpack": np.from_dlpack,
    "as_strided": lambda array: np.lib.stride_tricks.as_strided(array.numpy()),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_view_keeps_its_values_after_scope_exit(export, context):
    """numpy/numpy 9537, 21640 and 23305"""
    before = ledger()
    with context:
        array = tn.full(10_000, 7.0)
        escaped = EXPORTS[export](array)
    tn.trim()
    with context if isinstance(context, tn.Workspace) else tn.scope():
        others = [tn.full(10_000, -1.0) for _ in range(100)]
    assert array.disposed
    assert ((np.from_dlpack if export == "capsule" else np.asarray)(escaped) == 7).all()
    del escaped, others
    assert ledger() == before


@pytest.mark.parametrize("export", ["capsule", "view"])
@pytest.mark.parametrize("kind", CONTEXTS)
def test_export_keeps_its_values_on_every_place(kind, export, place):
    workspace = tn.Workspace(device=place)
    context = (lambda: workspace) if kind == "workspace" else tn.scope
    with ledger_unchanged(place):
        with context():
            array = tn.full(10_000, 7.0, device=place)
            escaped = Producer(array) if export == "capsule" else view_of(array)
        tn.trim()
        with context():
            others = [tn.full(10_000, -1.0, device=place) for _ in range(100)]
        assert (array.disposed, others[0].disposed) == (True, True)
        assert (values(tn.from_dlpack(escaped) if export == "capsule" else escaped()) == 7).all()
        del escaped


def view_of(array):
    """A function that copies NumPy's or CuPy's own view of it back."""
    if not array.device.startswith("cuda"):
        view = array.numpy()[1:]
        return lambda: tn.array(view)
    view, size, ordinal = array.cupy()[1:], array.nbytes - 8, ordinal_of(array.device)

    def copy():
        tn.cuda.synchronize()
        host, stream = np.empty(size // 8), RawStream(ordinal)
        stream.copy(host.ctypes.data, view.data.ptr, size)
        stream.synchronize()
        return tn.array(host)

    return copy


def test_export_of_a_file_keeps_its_values(in_a_file, tmp_path):
    with in_a_file(tmp_path):
        with tn.scope():
            escaped = tn.full(10_000, 7.0).numpy()[1:]
        tn.trim()
        others = [np.full(10_000, -1.0) for _ in range(100)]
    del others
    assert ((escaped == 7).all(), tn.locate(escaped).place) == (True, "file")


@pytest.mark.parametrize("times", [0, 1, 2])
def test_capsule_is_released_exactly_once(times, context):
    """cupy/cupy 3611"""
    live, blocks = ledger()
    with context:
        producer = Producer(tn.ones(1000))
    views = [np.from_dlpack(producer)] if times else []
    if times == 2:
        with pytest.raises((ValueError, BufferError), match=r"(?i)capsule"):
            np.from_dlpack(producer)
    assert ledger() == (live + 8000, blocks + 1)
    del producer
    assert [view.sum() for view in views] == [1000] * len(views)
    assert ledger() == (live + 8000 * len(views), blocks + len(views))
    del views
    assert ledger() == (live, blocks)


def test_export_is_released_by_a_python_thread(context):
    """numpy/numpy 22507"""
    before = ledger()
    with context:
        held = [Producer(tn.ones(1000)), np.ones(1000)]
    thread = threading.Thread(target=held.clear)
    thread.start()
    thread.join()
    assert ledger() == before


def test_export_is_released_by_a_thread_that_python_never_saw():
    """numpy/numpy 22507. DLPack's deleter is the whole body of a native thread."""
    output = run_python("""
        import ctypes as c
        with tn.Workspace():
            capsule = tn.ones(1000).__dlpack__()
        c.pythonapi.PyCapsule_GetPointer.restype = c.c_void_p
        tensor = c.pythonapi.PyCapsule_GetPointer(c.py_object(capsule), b"dltensor")
        used = b"used_dltensor"
        c.pythonapi.PyCapsule_SetName(c.py_object(capsule), used)
        deleter = c.c_void_p.from_address(tensor + 56)  # after a DLTensor and its manager
        print(tn.stats().live)
        libc, thread = c.CDLL(None), c.c_ulong()
        assert libc.pthread_create(c.byref(thread), None, deleter, c.c_void_p(tensor)) == 0
        assert libc.pthread_join(thread, None) == 0
        print(tn.stats().live)
    """)
    assert output == "8000\n0\n"


def test_arrays_alive_at_shutdown_do_not_crash_it(place, tmp_path):
    """numpy/numpy 22507"""
    output = run_python(f"""
        import threading
        def churn():
            while True:
                with tn.Workspace(device="{place}"):
                    tn.ones(1000, device="{place}")
                tn.trim()
        tn.scope().__enter__()
        tn.budget("1GiB").__enter__()
        held = [tn.ones(1000, device="{place}"), np.ones(1000), tn.ones(9).__dlpack__()]
        tn.Workspace(dir={str(tmp_path)!r}).__enter__()
        held += [held, np.ones(1000), tn.ones(9).__dlpack__()]
        threading.Thread(target=churn, daemon=True).start()
        print("done")
    """)
    assert output == "done\n"


@pytest.mark.parametrize(
    "limit",
    [lambda: tn.budget("1GiB"), lambda: tn.Workspace("1GiB", overflow="fail")],
    ids=["budget", "workspace"],
)
def test_empty_heap_serves_its_whole_limit_after_any_history(limit):
    """cupy/cupy 7678 and rapidsai/rmm 1957"""
    rng = random.Random(0)
    with limit():
        for size in 512 * MiB, 768 * MiB:
            assert tn.empty(size, "u1").nbytes == size
        held = [np.empty(int(2 ** rng.uniform(0, 22)), "u1") for _ in range(500)]
        rng.shuffle(held)
        held.clear()
        whole = tn.empty(1024 * MiB, "u1")
        with pytest.raises(tn.OutOfMemory):
            tn.empty(1, "u1")
        whole.dispose()


@pytest.mark.unguarded
@measures_resident_memory
def test_resident_memory_returns_after_many_middling_arrays():
    """dask/distributed 5971. The arrays that stay would pin a heap that shrinks only at its end."""
    tn.trim()
    start = resident()
    with tn.scope():
        arrays = [(np.ones(160 * 1024, np.uint8), np.ones(1)) for _ in range(7000)]
    assert resident() - start > 1000 * MiB
    survivors = [small for _, small in arrays]
    del arrays
    assert resident() - start < 300 * MiB
    tn.trim()
    assert (resident() - start < 10 * MiB, np.sum(survivors)) == (True, 7000)


def test_state_from_a_finished_step_names_both_lines_and_suggests_keep(context):
    """apache/mxnet 14498"""
    state = {}
    with context:
        state.setdefault("momentum", tn.zeros(3) + 1)
    with pytest.raises(tn.DisposedError, match=r"keep\(\)") as caught:
        state["momentum"] *= 0.9
    assert f"made at {here(-3)} and freed at {here(-4)}" in str(caught.value)


def test_vectors_larger_than_the_budget_load_and_are_located(tmp_path):
    """deeplearning4j/deeplearning4j 8746"""
    vectors = np.random.default_rng(0).random((10_000, 300), np.float32)
    np.save(tmp_path / "vectors.npy", vectors)
    with tn.budget(vectors.nbytes // 4, spill=tmp_path) as budget:
        loaded = np.load(tmp_path / "vectors.npy")
    where = tn.locate(loaded)
    assert (where.place, Path(where.path).parent) == ("file", tmp_path)
    assert budget.peak <= vectors.nbytes // 4
    assert np.array_equal(loaded, vectors)
