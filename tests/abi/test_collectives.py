"""The simulated NCCL, against NumPy."""

import numpy as np
import pytest

from abi.machine import (
    Companion,
    allocate,
    count,
    cu,
    download,
    ok,
    on,
    pinned,
    put,
    simulator,
    stream,
    upload,
)

pytestmark = [pytest.mark.simulator, pytest.mark.usefixtures("gpus")]

TYPES = ["i1", "u1", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]  # in NCCL's order
BYTE, SUM = TYPES.index("u1"), 0
INTERNAL_ERROR, INVALID_ARGUMENT, INVALID_USAGE = 3, 4, 5


@pytest.fixture
def nccl():
    return Companion("nccl")


@pytest.fixture
def ranks(nccl):
    """A communicator and a stream for each device."""
    handles = np.zeros(2, np.int64)
    assert nccl.ncclCommInitAll(handles, 2, np.arange(2, dtype=np.int32)) == 0
    yield list(zip(handles, on_each(stream, [False] * 2), strict=True))
    assert count("nccl") == 2
    assert [nccl.ncclCommDestroy(handle) for handle in handles] == [0, 0]


def on_each(make, values):
    made = []
    for device, value in enumerate(values):
        with on(device):
            made.append(make(value))
    return made


def grouped(nccl, name, ranks, buffers, counts, code=BYTE, last=SUM):
    assert nccl.ncclGroupStart() == 0
    for rank, data, items in zip(ranks, buffers, counts, strict=True):
        getattr(nccl, name)(data, data, items, code, last, *rank)
    return nccl.ncclGroupEnd()


@pytest.mark.parametrize("dtype", TYPES)
def test_all_reduce_sums(nccl, ranks, dtype):
    terms = np.array([[1, -2, 100], [5, 7, 100]]).astype(dtype)
    buffers = on_each(upload, terms)
    assert grouped(nccl, "ncclAllReduce", ranks, buffers, [3, 3], TYPES.index(dtype)) == 0
    for data, (_, where) in zip(buffers, ranks, strict=True):
        np.testing.assert_array_equal(download(data, terms[0], where), terms[0] + terms[1])


@pytest.mark.parametrize("root", [0, 1])
def test_broadcast_copies_the_root(nccl, ranks, root):
    values = np.array([[1, 2], [3, 4]], np.uint8)
    buffers = on_each(upload, values)
    assert grouped(nccl, "ncclBroadcast", ranks, buffers, [2, 2], last=root) == 0
    for data, (_, where) in zip(buffers, ranks, strict=True):
        np.testing.assert_array_equal(download(data, values[0], where), values[root])


def test_collective_runs_when_every_stream_has_reached_it(nccl, ranks):
    seen, (first, second) = pinned(2), (where for _, where in ranks)
    seen[:] = 1
    put(seen[1:], 10, second)
    assert grouped(nccl, "ncclAllReduce", ranks, [seen, seen[1:]], [1, 1]) == 0
    put(seen[1:], 99, second)
    assert list(seen) == [1, 1]
    ok(cu.cuStreamSynchronize(first))
    assert list(seen) == [11, 11]


def test_one_rank_needs_no_group(nccl):
    handle, seen = np.zeros(1, np.int64), pinned(2)
    seen[:] = 4, 0
    assert nccl.ncclCommInitAll(handle, 1, 0) == 0
    assert nccl.ncclAllReduce(seen, seen[1:], 1, BYTE, SUM, handle[0], 0) == 0
    assert nccl.ncclCommDestroy(handle[0]) == 0
    ok(cu.cuStreamSynchronize(0))
    assert list(seen) == [4, 4]
    assert nccl.ncclAllReduce(seen, seen, 1, BYTE, SUM, handle[0], 0) == INVALID_ARGUMENT


def test_what_would_hang_or_fault_fails_loudly(nccl, ranks, capfd):
    buffers = on_each(allocate, [2, 2])
    crossed = [(ranks[0][0], ranks[1][1]), (ranks[1][0], ranks[0][1])]

    def assert_refused(status, expected, reason):
        assert (status, count("pending")) == (expected, 0)
        assert reason in capfd.readouterr().err

    alone = nccl.ncclAllReduce(buffers[0], buffers[0], 2, BYTE, SUM, *ranks[0])
    assert_refused(alone, INVALID_USAGE, "lacks a rank")
    assert_refused(grouped(nccl, "ncclAllReduce", ranks, buffers, [2, 1]), INVALID_USAGE, "differ")
    for arguments, reason in [
        ((ranks, buffers[::-1], [2, 2]), "a buffer"),
        ((ranks, buffers, [3, 3]), "a buffer"),
        ((crossed, buffers, [2, 2]), "a stream"),
        ((ranks, buffers, [2, 2], BYTE, SUM + 1), "ncclSum"),
    ]:
        assert_refused(grouped(nccl, "ncclAllReduce", *arguments), INVALID_ARGUMENT, reason)
    twice = nccl.ncclCommInitAll(np.zeros(2, np.int64), 2, np.zeros(2, np.int32))
    assert_refused(twice, INVALID_USAGE, "one device")


@pytest.mark.parametrize("nth", [2, 3, 4])
def test_failure_in_a_group_drops_all_of_it(nccl, ranks, nth):
    call = (nccl, "ncclAllReduce", ranks, on_each(allocate, [1, 1]), [1, 1])
    simulator().tenure_simulator_fail_nth(nth, 999)
    assert (grouped(*call), count("pending")) == (INTERNAL_ERROR, 0)
    assert (grouped(*call), count("pending")) == (0, 1)
