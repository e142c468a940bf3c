"""Whichever call to the driver or a library fails, nothing leaks and everything still works."""

import contextlib
import gc
import itertools

import numpy as np
import pytest

import tenure as tn
from support.gpu import RawStream, count, driver, fail_next, fail_nth
from support.library import MiB, broken_invariant, ledger, run_python, values

pytestmark = pytest.mark.simulator

PLACES = ("cpu", "pinned", "cuda:0", "cuda:1")
MATRIX = np.eye(3) * 4
INJECTED = "CUDA_ERROR_NOT_SUPPORTED|status 801"  # how an error reports the code 801


def copies():
    with tn.cuda.Stream("cuda:0"):
        array = tn.array(MATRIX, device="cuda:0")
    return array.to("cuda:1").to("pinned").to("cuda:0")


def algebra():
    a = tn.array([MATRIX, MATRIX], device="cuda:0")
    root = tn.linalg.cholesky(a)
    return tn.linalg.solve(a, tn.linalg.matmul(tn.linalg.matmul(root, root), a))


def collectives():
    arrays = [tn.array(MATRIX / 2, device=device) for device in PLACES[2:]]
    return tn.cuda.broadcast(tn.cuda.all_reduce(arrays))[1]


def contexts():
    with tn.Workspace(device="cuda:0"), tn.budget(100, device="cuda:0", spill="pinned"):
        tn.ones(1, device="cuda:0").__dlpack__()
        with tn.cuda.Stream("cuda:0"):
            return tn.array(tn.array(MATRIX, device="cuda:0")).keep()


def usage_when_idle():
    tn.cuda.synchronize()
    tn.trim()
    return [*map(ledger, PLACES), *map(count, ["allocations", "pinned", "events"])]


@pytest.mark.parametrize("operation", [copies, algebra, collectives, contexts])
def test_every_call_can_fail(operation):
    values(operation())  # creates the handles that are cached for good
    gc.collect()
    before, failures = usage_when_idle(), 0
    for n in itertools.count(1):
        start = driver().tenure_simulator_calls()
        fail_nth(n)
        try:
            np.testing.assert_allclose(values(operation()) - MATRIX, 0, atol=1e-9)
        except tn.TenureError:
            failures += 1
        finally:
            fail_nth(0)
        calls = driver().tenure_simulator_calls() - start
        assert usage_when_idle() == before, f"after call {n} failed"
        if calls < n:
            break
    assert failures > n // 4  # the others are retried, or are part of a free
    assert [broken_invariant(place) for place in PLACES] == [None] * 4


def factor_in_tiles(array):
    a, out = (tn.tiled.wrap(np.eye(2)) for _ in range(2))
    tn.tiled.cholesky(a, out).plan(max_tiles=1, device=array.device).run()


@pytest.mark.parametrize(
    ("call", "operation"),
    [
        ("cuStreamSynchronize", lambda a: a.to("cpu")),
        ("cuEventRecord", lambda a: a.to("pinned")),
        ("cusolverDnXgetrs", lambda a: tn.linalg.solve(a, a)),
        ("cuLaunchKernel", tn.linalg.cholesky),
        ("cuLaunchKernel", factor_in_tiles),
    ],
)
def test_failure_leaves_no_work_on_freed_host_memory(call, operation):
    array = tn.array(MATRIX, device="cuda:0")
    tn.cuda.synchronize()
    fail_next(call, 801)
    with pytest.raises(tn.TenureError, match=INJECTED):
        operation(array)
    assert count("pending") == 0


def test_free_that_cannot_order_its_streams_waits_instead():
    array = tn.ones(3, device="cuda:0")
    with tn.cuda.Stream("cuda:0"):
        copy = tn.array(array)
    fail_next("cuStreamWaitEvent", 801)
    array.dispose()
    assert (count("pending"), values(copy).sum()) == (0, 3)


def test_guarded_pinned_memory_is_left_alone_after_any_failure():
    code = """
        import contextlib, ctypes
        simulator = ctypes.CDLL("libcuda.so.1")
        tn.ones(1, device="pinned")
        for n in range(1, 25):
            simulator.tenure_simulator_fail_nth(n, 801)
            with contextlib.suppress(tn.TenureError):
                array = tn.ones(9, device="pinned")
                tn.cuda.synchronize()
                assert np.sum(array) == 9
            array = None
            simulator.tenure_simulator_fail_nth(0, 0)
            print(simulator.tenure_simulator_count(b"pending"), end="")
    """
    assert run_python(code, TENURE_GUARD="1") == "0" * 24


@pytest.mark.parametrize("code", [700, 716, 719])
@pytest.mark.parametrize("call", ["cuCtxSynchronize", "cuStreamSynchronize", "cuMemAlloc_v2"])
def test_dead_cuda_context_is_device_lost_and_other_gpus_go_on(call, code):
    output = run_python(f"""
        import ctypes
        array, other = tn.array(np.eye(2), device="cuda:0"), tn.ones(1, device="cuda:1")
        ctypes.CDLL("libcuda.so.1").tenure_simulator_fail(b"{call}", {code})
        def everything():
            tn.empty(2**22, device="cuda:0"), array.to("cpu"), tn.cuda.synchronize()
        cached = lambda: tn.empty(3, device="cuda:0")
        for use in everything, cached, lambda: tn.linalg.solve(array, array):
            try:
                use()
            except tn.DeviceLost:
                print("lost", end=" ")
        array.dispose()
        tn.trim()
        print(tn.stats("cuda:0").live, tn.full(1, 2.0, device="cuda:1").to("cpu"), other.to("cpu"))
    """)
    assert output == "lost lost lost 0 Array([2.]) Array([1.])\n"


@pytest.mark.parametrize("call", ["cublasGemmEx", "cusolverDnXpotrf"])
def test_library_call_in_a_dead_cuda_context_is_device_lost_and_leaves_no_cycle(call):
    output = run_python(f"""
        import ctypes, gc, weakref
        def caller():
            variable, array = set(), tn.array(np.eye(2), device="cuda:0")
            ctypes.CDLL("libcuda.so.1").tenure_simulator_fail(b"{call}", 700)
            try:
                tn.linalg.cholesky(tn.linalg.matmul(array, array))
            except tn.DeviceLost:
                return weakref.ref(variable)
        gc.disable()
        print(caller()())
    """)
    assert output == "None\n"


def test_pinned_memory_that_runs_out_is_out_of_memory():
    before = usage_when_idle()
    with contextlib.ExitStack() as stack:
        with pytest.raises(tn.OutOfMemory, match="600 MiB on pinned: the driver can pin no more"):
            tn.empty(600 * MiB, "u1", device="pinned")
        stack.enter_context(tn.budget(0, device="cuda:0", spill="pinned"))
        with pytest.raises(tn.OutOfMemory, match="600 MiB on pinned"):
            tn.empty(600 * MiB, "u1", device="cuda:0")
    assert usage_when_idle() == before


def test_cache_is_released_when_a_library_has_no_memory():
    array = tn.array(MATRIX, device="cuda:0")
    tn.empty(100 * MiB, "u1", device="cuda:0")
    fail_next("cublasGemmEx", 3)
    assert values(tn.linalg.matmul(array, array)).max() == 16
    assert tn.stats("cuda:0").cached < 100 * MiB


@pytest.fixture
def hidden_capture():
    """Inside it, every wait for cuda:0 fails, for a reason that Tenure cannot see."""

    @contextlib.contextmanager
    def capturing():
        stream = RawStream(0)
        stream.begin_capture()
        try:
            yield
        finally:
            with pytest.raises(AssertionError, match="901"):
                stream.end_capture()

    return capturing()


def test_block_is_held_back_until_a_wait_succeeds(hidden_capture):
    consumer, seen, before = RawStream(0), np.zeros(1000), usage_when_idle()
    with tn.Workspace(device="cuda:0"):
        array = tn.full(1000, 7.0, device="cuda:0")
        array.__dlpack__(stream=consumer.ptr)
        consumer.copy(seen.ctypes.data, array._data.address, seen.nbytes)
        with hidden_capture:
            array.dispose()
            assert (values(tn.full(1000, 8.0, device="cuda:0")) == 8).all()
    consumer.synchronize()
    assert ((seen == 7).all(), usage_when_idle()) == (True, before)


@pytest.mark.unguarded
@pytest.mark.parametrize("spill", [None, "pinned"])
def test_region_is_held_back_until_a_wait_succeeds(spill, hidden_capture):
    before = usage_when_idle()
    with tn.budget(0 if spill else "1GiB", device="cuda:0", spill=spill):
        array = tn.ones(3 * MiB, "u1", device="cuda:0")
    with hidden_capture:
        array.dispose()
        tn.trim()
    assert usage_when_idle() == before  # this raises if the fill wrote to freed memory


@pytest.mark.unguarded
@pytest.mark.parametrize(
    ("call", "to"), [("cuStreamSynchronize", "cpu"), ("cuEventRecord", "pinned")]
)
def test_host_memory_is_held_back_until_a_wait_succeeds(call, to, hidden_capture):
    array, before = tn.ones(1000, device="cuda:0"), (usage_when_idle(), ledger(to))[1]
    with hidden_capture:
        fail_next(call, 801)
        with pytest.raises(tn.TenureError, match=INJECTED):
            array.to(to)
        gc.collect()
        assert (count("pending"), ledger(to)) == (1, (before[0] + 8000, before[1] + 1))
    tn.cuda.synchronize()
    assert ledger(to) == before
