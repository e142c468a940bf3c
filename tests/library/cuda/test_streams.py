"""Work on a GPU runs late, and on several streams at once. Each test fails without one wait."""

import asyncio
import gc

import numpy as np
import pytest

import tenure as tn
from support.gpu import count, slow_stream
from support.library import MiB, ledger, values

SIZE = 100_000


def filled(mark, gpu):
    return tn.full(SIZE, mark, "u1", device=gpu)


def marks(array):
    return set(values(array).tolist())


def test_array_is_read_after_another_stream_has_written_it(gpu):
    with slow_stream(gpu):
        array = filled(7, gpu)
    with tn.cuda.Stream(gpu):
        assert marks(array) == {7}


def test_array_is_written_after_other_streams_have_read_it(gpu):
    array, reader, writer = filled(7, gpu), slow_stream(gpu), tn.cuda.Stream(gpu)
    others = [filled(1, device) for device in tn.cuda.devices() if device != gpu]
    with reader:
        copy = tn.array(array)
    with writer:
        tn.cuda.all_reduce([array, *others])
        assert marks(array) == {7 + len(others)}
    assert marks(copy) == {7}


@pytest.mark.parametrize("context", [tn.scope, tn.Workspace])
def test_freed_block_that_a_slow_stream_still_reads_is_intact(context, gpu):
    """cupy/cupy 8068"""
    with context(device=gpu) if context is tn.Workspace else context():
        array = filled(7, gpu)
        with slow_stream(gpu):
            copy = tn.array(array)
        array.dispose()
        assert marks(filled(9, gpu)) == {9}
        with tn.cuda.Stream(gpu):
            assert marks(filled(8, gpu)) == {8}
        assert marks(copy) == {7}


def test_workspace_passes_from_a_slow_stream_to_another(gpu):
    workspace, slow = tn.Workspace(device=gpu), slow_stream(gpu)
    with slow, workspace:
        filled(1, gpu)
    with tn.cuda.Stream(gpu), workspace:
        array = filled(2, gpu)
        assert marks(array) == {2}
        slow.synchronize()
        assert marks(array) == {2}


@pytest.mark.parametrize("spill", [None, "pinned"])
def test_memory_goes_back_to_the_driver_only_after_its_work(spill, gpu):
    with tn.budget(0 if spill else "1GiB", device=gpu, spill=spill), slow_stream(gpu) as slow:
        tn.ones(3 * MiB, "u1", device=gpu)
    tn.trim()
    slow.synchronize()
    assert marks(filled(1, gpu)) == {1}


def test_host_array_may_change_once_it_is_on_its_way(gpu):
    host = np.full(9 * MiB + 1, 7, "u1")
    with slow_stream(gpu):
        first = tn.array(host, device=gpu)
        host[:] = 8
        second = tn.array(host, device=gpu)
    assert (values(first).max(), values(second).min()) == (7, 8)


def test_staging_is_bounded_and_goes_back(gpu):
    tn.trim()
    before, host, most = ledger("pinned"), np.arange(MiB), 0
    with slow_stream(gpu) as stream:
        arrays = []
        for turn in range(15):
            arrays.append(tn.array(host + turn, device=gpu))
            most = max(most, tn.stats("pinned").live - before[0])
    assert all(np.array_equal(values(each), host + turn) for turn, each in enumerate(arrays))
    stream.synchronize()
    assert (most <= 68 * MiB, ledger("pinned")) == (True, before)


def test_host_reads_pinned_memory_after_the_copy_into_it(gpu):
    with slow_stream(gpu):
        pinned = filled(7, gpu).to("pinned")
    assert (pinned.device, set(pinned.numpy().tolist())) == ("pinned", {7})


def test_host_writes_pinned_memory_after_the_copy_out_of_it(gpu):
    pinned = filled(7, "pinned")
    with slow_stream(gpu):
        array = pinned.to(gpu)
    pinned[:] = 8
    assert marks(array) == {7}


def test_pinned_memory_with_a_numpy_view_is_copied_at_once(gpu):
    pinned = filled(7, "pinned")
    view = pinned.numpy()
    with slow_stream(gpu):
        array = pinned.to(gpu)
    view[:] = 8
    assert marks(array) == {7}


def test_pinned_memory_is_not_reused_under_a_copy(gpu):
    with slow_stream(gpu):
        array = filled(7, "pinned").to(gpu)
    others = [filled(8, "pinned") for _ in range(4)]
    assert (marks(array), marks(others[0])) == ({7}, {8})


def test_copy_through_pinned_memory_keeps_its_order_across_streams(gpu):
    with slow_stream(gpu):
        pinned = filled(7, gpu).to("pinned")
    with tn.cuda.Stream(gpu):
        assert marks(pinned.to(gpu)) == {7}


def test_pinned_budget_waits_for_copies_before_it_fails(gpu):
    with tn.budget(SIZE, device="pinned"), slow_stream(gpu):
        arrays = [filled(mark, "pinned").to(gpu) for mark in range(20)]
    assert [marks(array) for array in arrays] == [{mark} for mark in range(20)]


def test_trim_returns_pinned_memory_that_copies_held(gpu):
    tn.trim()
    before = tn.stats("pinned")
    with slow_stream(gpu):
        array = tn.array(np.ones(MiB), device=gpu)
    tn.trim()
    after = tn.stats("pinned")
    assert (after.live, after.cached, marks(array)) == (before.live, before.cached, {1})


@pytest.mark.parametrize("strided", [lambda a: a.T, lambda a: a[1:], lambda a: a[::-2, 1]])
def test_view_of_pinned_memory_is_pinned_and_can_be_copied(strided, gpu):
    host = np.arange(12).reshape(4, 3)
    pinned = tn.array(host, device="pinned")
    view = np.transpose(pinned) if strided(host).shape == (3, 4) else strided(pinned)
    assert (view.device, (view + 1).device, tn.locate(view.numpy()).place) == (
        "pinned",
        "cpu",
        "pinned",
    )
    assert np.array_equal(values(view.to(gpu)), strided(host))
    assert np.array_equal(view.to(gpu).to("pinned"), strided(host))


def test_copy_between_gpus_follows_its_source_and_outlives_it(gpu):
    for other in tn.cuda.devices():
        with slow_stream(gpu):
            array = filled(7, gpu)
            with slow_stream(other):
                copy = tn.array(array, device=other)
            array.dispose()
            assert marks(filled(8, gpu)) == {8}
        assert (copy.device, marks(copy)) == (other, {7})


def test_spilled_array_stays_on_its_device(gpu):
    before = ledger("pinned")
    with tn.budget(SIZE, device=gpu, spill="pinned") as budget:
        fits, spilled = filled(1, gpu), filled(2, gpu)
        copy = tn.array(spilled)
    assert [tn.locate(each).place for each in (fits, spilled, copy)] == [gpu, "pinned", "pinned"]
    assert (copy.device, marks(copy), budget.peak) == (gpu, {2}, SIZE)
    assert ledger("pinned") == (before[0] + 2 * SIZE, before[1] + 2)


def test_tasks_have_their_own_streams(gpu):
    async def task(mark):
        with tn.cuda.Stream(gpu) as stream:
            await asyncio.sleep(0)
            pinned = filled(mark, gpu).to("pinned")
            await asyncio.sleep(0)
        return stream.__cuda_stream__()[1], marks(pinned), stream

    async def main():
        return await asyncio.gather(task(1), task(2))

    first, second = asyncio.run(main())
    assert (first[0] != second[0], first[1], second[1]) == (True, {1}, {2})


@pytest.mark.parametrize("device", ["cpu", "pinned"])
def test_stream_belongs_to_a_gpu(device, gpu):
    assert tn.cuda.Stream(gpu).device == gpu
    with pytest.raises(ValueError, match=f"not to '{device}'"):
        tn.cuda.Stream(device)


@pytest.mark.simulator
class TestOnTheSimulator:
    @pytest.fixture(autouse=True)
    def idle(self):
        gc.collect()
        tn.trim()
        tn.cuda.synchronize()

    @pytest.mark.unguarded
    def test_host_does_not_wait_for_copies_fills_products_or_frees(self):
        waits = count("waits")
        with tn.cuda.Stream("cuda:0"):
            array = tn.array(np.eye(100), device="cuda:0")
        product = tn.linalg.matmul(array, tn.ones((100, 100), device="pinned").to("cuda:0"))
        array.dispose()
        product.to("cuda:1").to("pinned")
        assert (count("waits"), count("pending") > 0) == (waits, True)

    @pytest.mark.parametrize("whole_device", [False, True])
    def test_synchronize_leaves_nothing_queued(self, whole_device):
        with tn.cuda.Stream("cuda:1") as stream:
            filled(1, "cuda:1")
        (tn.cuda if whole_device else stream).synchronize()
        assert count("pending") == 0

    @pytest.mark.unguarded
    def test_streams_reuse_their_own_memory_at_once_and_stay_apart(self):
        streams = [tn.cuda.Stream("cuda:0") for _ in range(2)]
        for _ in range(10):
            for stream in streams:
                with stream:
                    tn.ones(3 * MiB, "u1", device="cuda:0")
        assert (count("pending"), tn.stats("cuda:0").cached) == (20, 8 * MiB)
        streams[0].synchronize()
        assert count("pending") == 10

    def test_short_lived_streams_are_recycled(self):
        tn.cuda.Stream("cuda:0")
        streams = count("streams")
        for _ in range(50):
            with tn.cuda.Stream("cuda:0"):
                filled(1, "cuda:0")
        assert count("streams") == streams

    def test_one_streams_cache_gives_way_to_another(self):
        for _ in range(2):
            with tn.cuda.Stream("cuda:0"), tn.cuda.Stream("cuda:0"):
                tn.empty(200 * MiB, "u1", device="cuda:0")
            assert tn.empty(200 * MiB, "u1", device="cuda:0").size == 200 * MiB
