"""What the simulated driver forbids while a stream captures a graph."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from abi.machine import LEGACY, POISON, allocate, cu, ok, on, outcome, pinned, put, record, stream

pytestmark = [pytest.mark.simulator, pytest.mark.usefixtures("gpus")]

GLOBAL, THREAD_LOCAL, RELAXED = map(cu.CUstreamCaptureMode, range(3))
FINE = "SUCCESS", "SUCCESS"


def during(captured, mode, call):
    """The outcomes of the call, and of the capture."""
    ok(cu.cuStreamBeginCapture(captured, mode))
    try:
        answer = outcome(call())
    finally:
        end = outcome(cu.cuStreamEndCapture(captured))
    return answer, end


def spoiled(error):
    return error, "STREAM_CAPTURE_INVALIDATED"


@pytest.mark.parametrize("mode", [GLOBAL, THREAD_LOCAL, RELAXED])
def test_wait_for_its_context_or_its_stream_spoils_a_capture(mode):
    captured = stream()
    for wait in cu.cuCtxSynchronize, lambda: cu.cuStreamSynchronize(captured):
        assert during(captured, mode, wait) == spoiled("STREAM_CAPTURE_UNSUPPORTED")


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize("own", [GLOBAL, THREAD_LOCAL, RELAXED])
@pytest.mark.parametrize("mode", [GLOBAL, THREAD_LOCAL, RELAXED])
def test_modes_decide_on_an_unsafe_call(mode, own, apart):
    def unsafe():
        with on(0):
            before = ok(cu.cuThreadExchangeStreamCaptureMode(own))
            answer = cu.cuMemAlloc(1)
            ok(cu.cuThreadExchangeStreamCaptureMode(before))
        return answer

    with ThreadPoolExecutor(1) as pool:
        found = during(stream(), mode, lambda: pool.submit(unsafe).result() if apart else unsafe())
    forbidden = mode == own == GLOBAL if apart else RELAXED not in (mode, own)
    assert found == (spoiled("STREAM_CAPTURE_UNSUPPORTED") if forbidden else FINE)


def test_legacy_stream_tells_of_a_blocking_capture_and_must_not_be_used():
    address, error = allocate(1), "STREAM_CAPTURE_IMPLICIT"

    def use():
        return cu.cuMemsetD8Async(address, 0, 1, LEGACY)

    assert during(stream(), RELAXED, use) == FINE
    assert during(stream(blocking=True), RELAXED, use) == spoiled(error)
    asked = during(stream(blocking=True), RELAXED, lambda: cu.cuStreamIsCapturing(LEGACY))
    assert asked == (error, "SUCCESS")


def test_no_wait_crosses_the_edge_of_a_capture():
    captured, outside = stream(), record(stream())
    found = during(captured, RELAXED, lambda: cu.cuStreamWaitEvent(captured, outside, 0))
    assert found == spoiled("STREAM_CAPTURE_ISOLATION")
    found = during(captured, RELAXED, lambda: cu.cuEventQuery(record(captured)))
    assert found == spoiled("CAPTURED_EVENT")


def test_captured_work_does_not_run():
    captured, seen = stream(), pinned(1)
    ok(cu.cuStreamBeginCapture(captured, RELAXED))
    put(seen, 1, captured)
    ok(cu.cuStreamEndCapture(captured))
    ok(cu.cuCtxSynchronize())
    assert seen[0] == POISON
