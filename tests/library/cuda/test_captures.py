"""While another library captures a CUDA graph, Tenure does nothing that would invalidate it."""

import contextlib
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tenure as tn
from support.gpu import (
    BLOCKING,
    GLOBAL,
    RELAXED,
    RawStream,
    capturing,
    count,
    cupy_allocating_elsewhere,
    ordinal_of,
)
from support.library import MiB, ledger, values


@pytest.fixture(params=[RELAXED, GLOBAL], ids=["relaxed", "global"])
def mode(request):
    return request.param


@pytest.fixture(params=["blocking", "tenure's", "cupy's", "pytorch's"])
def capture(request, mode, gpu, cupy, monkeypatch):
    """A context manager that captures on each kind of stream that Tenure can see."""
    ordinal = ordinal_of(gpu)
    if request.param == "blocking":
        yield capturing(RawStream(ordinal, flags=BLOCKING), mode)
    elif request.param == "tenure's":
        stream = tn.cuda.Stream(gpu)
        yield capturing(RawStream(ordinal, stream.__cuda_stream__()[1]), mode)
    elif request.param == "cupy's":
        with cupy.cuda.Stream(non_blocking=True) as stream:
            yield capturing(stream, mode)
    else:
        stream = RawStream(ordinal)

        def current_stream(device):
            return types.SimpleNamespace(cuda_stream=stream.ptr if device == ordinal else 0)

        torch = types.SimpleNamespace(is_initialized=lambda: True, current_stream=current_stream)
        monkeypatch.setitem(sys.modules, "torch.cuda", torch)
        yield capturing(stream, mode)


@pytest.mark.parametrize("then", [tn.cuda.synchronize, tn.trim, None])
def test_free_of_an_export_is_deferred(then, capture, gpu):
    before, exports = ledger(gpu), [tn.ones(100, device=gpu).__dlpack__()]
    with capture, tn.unmanaged():
        exports.clear()
        assert ledger(gpu) == (before[0] + 800, before[1] + 1)
    made = then() if then else tn.empty(0, device=gpu)
    assert ledger(gpu) == (before[0], before[1] + (made is not None))


@pytest.mark.parametrize("device", [None, "pinned"])
def test_memory_goes_back_to_the_driver_afterwards(device, capture, gpu):
    workspaces = [tn.Workspace("4MiB", device=device or gpu)]
    tn.ones(3 * MiB, "u1", device=device or gpu)
    with capture:
        workspaces.clear()
        tn.trim()
    assert values(tn.ones(3, device=gpu)).sum() == 3


@pytest.mark.simulator
@pytest.mark.unguarded
def test_region_that_was_deferred_is_not_lost(capture, gpu):
    tn.trim()
    before = count("allocations")
    tn.empty(3 * MiB, "u1", device=gpu)
    with capture:
        tn.trim()
        assert count("allocations") == before + 1
    tn.trim()
    assert count("allocations") == before


@pytest.mark.unguarded
def test_new_memory_and_copies_in_flight_are_no_matter(capture, gpu):
    tn.trim()
    pinned = tn.ones(100, device=gpu).to("pinned")
    with capture:
        made = [tn.empty(3 * MiB, "u1", device=each) for each in (gpu, "pinned")]
        assert (np.sum(pinned), [each.device for each in made]) == (100, [gpu, "pinned"])


def test_synchronize_is_refused(capture):
    with capture, pytest.raises(tn.TenureError, match="before the graph's capture, or after"):
        tn.cuda.synchronize()


def test_free_that_would_order_a_capturing_stream_is_deferred(mode, gpu):
    before, stream = ledger(gpu), tn.cuda.Stream(gpu)
    arrays = [tn.ones(100, device=gpu)]
    with stream:
        arrays.append(tn.array(arrays[0]))
        values(arrays[0])
    values(arrays[1])
    with capturing(RawStream(ordinal_of(gpu), stream.__cuda_stream__()[1]), mode):
        arrays.clear()
    tn.cuda.synchronize()
    assert ledger(gpu) == before


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize(
    "work",
    [
        lambda a: a + a,
        lambda a: a.to("cpu"),
        lambda a: tn.ones(3, device=a.device),
        lambda a: tn.linalg.matmul(a, a),
        lambda a: tn.cuda.all_reduce([a]),
    ],
)
def test_work_that_would_touch_the_capture_is_refused(work, own, gpu, cupy):
    """The default stream orders with every blocking one."""
    array, stream = tn.ones((2, 2), device=gpu), tn.cuda.Stream(gpu)
    raw = RawStream(ordinal_of(gpu), stream.__cuda_stream__()[1] if own else None, BLOCKING)
    with stream if own else contextlib.nullcontext():
        work(array)
        with capturing(raw), pytest.raises(tn.TenureError, match="before the graph's capture"):
            work(array)
        assert values(array).sum() == 4


def test_capture_by_another_thread_is_seen_if_its_stream_has_arrays(mode, gpu, cupy):
    before, exports = ledger(gpu), [tn.ones(100, device=gpu).__dlpack__()]
    with tn.scope(), cupy.cuda.Stream(non_blocking=True) as stream:
        arrays = [cupy.empty(100)]
        with capturing(stream, mode), ThreadPoolExecutor(1) as pool:
            pool.submit(exports.clear).result()
            arrays.clear()  # the stream's last, whose pool then closes
    tn.cuda.synchronize()
    assert ledger(gpu) == before


def test_cupy_keeps_its_own_allocator_for_a_graphs_temporaries(gpu, cupy):
    with (
        cupy_allocating_elsewhere(cupy) as asked,
        tn.budget(MiB, device=gpu) as budget,
        cupy.cuda.Stream(non_blocking=True) as stream,
    ):
        with capturing(stream):
            cupy.empty(1, "u1")
        cupy.empty(2, "u1")
    assert (asked, budget.peak) == ([1], 2)
