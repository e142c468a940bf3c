import contextvars
import copy
import gc
import threading

import numpy as np
import pytest

import tenure as tn
from support.library import MiB, address, here, ledger, reserve, values


def step():
    x = np.ones(MiB // 8)
    return float(np.sum(np.maximum(x * 2 + np.sqrt(x), 0) * (x > 0)))


def test_arrays_are_revoked_at_the_end_of_a_cycle(place):
    workspace, before = tn.Workspace(device=place), ledger(place)
    for _ in range(3):
        with workspace:
            array = tn.ones(100, device=place)
            assert tn.locate(array).workspace is workspace
            assert (workspace.stats().live, workspace.stats().blocks) == (800, 1)
        assert (array.disposed, ledger(place)) == (True, before)


@pytest.mark.unguarded
def test_learnt_workspace_keeps_its_size_and_its_addresses():
    workspace, seen = tn.Workspace(), set()
    for _ in range(5):
        with workspace:
            assert step() == 3 * MiB // 8
            first = address(np.empty(MiB // 8))
        seen.add((reserve(workspace), first))
    ((reserved, _),) = seen
    assert workspace.stats().peak <= reserved <= 1.25 * workspace.stats().peak


@pytest.mark.unguarded
@pytest.mark.parametrize("size", [1000, 50_000, 3 * MiB])
def test_workspace_learns_the_peak_and_not_the_total(size, place):
    workspace = tn.Workspace(device=place)
    with workspace:
        for _ in range(50):
            tn.empty(size, "u1", device=place)
    assert workspace.stats().peak == size
    assert reserve(workspace) <= 1.25 * size + 256


@pytest.mark.parametrize("first", ["empty", "failed"])
def test_workspace_does_not_learn_from_an_empty_or_failed_cycle(first):
    workspace = tn.Workspace(overflow="fail")
    try:
        with workspace:
            if first == "failed":
                raise KeyError(np.ones(1))
    except KeyError:
        pass
    with workspace:
        np.empty(1000)
    with workspace, pytest.raises(MemoryError):
        np.empty(2000)


def test_plain_and_kept_arrays_survive_later_cycles_and_close():
    before, workspace = ledger(), tn.Workspace("1MiB")
    with workspace:
        plain, kept, exported = np.full(999, 1.0), tn.full(999, 2.0).keep(), tn.ones(999).numpy()
    for _ in range(3):
        with workspace:
            [np.full(999, -1.0) for _ in range(200)]
    workspace.close()
    tn.trim()
    assert (plain.sum(), np.sum(kept), exported.sum()) == (999, 1998, 999)
    assert tn.locate(kept).workspace is workspace
    del plain, kept, exported
    assert (ledger(), reserve(workspace)) == (before, 0)


def test_innermost_workspace_serves_through_other_contexts():
    outer, inner = tn.Workspace(), tn.Workspace()
    with outer, tn.scope(), tn.budget("1MiB") as budget:
        with inner, tn.scope():
            assert tn.locate(np.empty(10)).workspace is inner
        assert tn.locate(np.empty(20)).workspace is outer
    assert budget.peak == 160


def test_workspace_serves_only_its_own_device(gpu):
    host, device = tn.Workspace(), tn.Workspace(device=gpu)
    with host, device:
        assert tn.locate(tn.ones(5)).workspace is host
        assert tn.locate(tn.ones(5, device=gpu)).workspace is device


def test_reserve_does_not_count_against_a_budget(place):
    with tn.budget(800, device=place) as budget, tn.Workspace("8MiB", device=place):
        held = tn.empty(100, device=place)
        with pytest.raises(tn.OutOfMemory, match="budget of 800 B"):
            tn.empty(1, device=place)
    assert (budget.peak, held.disposed) == (800, True)


@pytest.mark.parametrize(("overflow", "grows"), [("grow", True), ("pool", False)])
def test_overflow_grows_or_goes_to_the_pool(overflow, grows, place):
    workspace = tn.Workspace("1MiB", device=place, overflow=overflow)
    with workspace:
        first = tn.full(MiB, 1, "u1", device=place)
        second = tn.full(MiB, 2, "u1", device=place)
        assert tn.locate(first).workspace is workspace
        assert tn.locate(second).workspace is (workspace if grows else None)
        assert (values(first).max(), values(second).min()) == (1, 2)
    assert second.disposed


def test_overflow_that_fails_names_the_workspace_and_its_holders(place):
    with tn.Workspace("1MiB", device=place, overflow="fail") as workspace:
        held = tn.empty(MiB // 4 * 3, "u1", device=place)
        before = workspace.stats()
        with pytest.raises(tn.OutOfMemory) as caught:
            tn.empty(MiB // 2, "u1", device=place)
        assert workspace.stats() == before
        held.dispose()
        tn.empty(MiB, "u1", device=place)
    cause, holder, _ = str(caught.value).splitlines()
    assert cause == (
        f"cannot allocate 512 KiB on {place}: the workspace of 1 MiB ({here(-10)}) has 768 KiB "
        "live, and no gap that large."
    )
    assert holder == f"  768 KiB  {here(-12)}"


@pytest.mark.parametrize("cycles", [1, 2, 5])
def test_array_stays_valid_for_the_given_number_of_cycles(cycles, place):
    workspace, arrays = tn.Workspace(device=place, cycles=cycles, overflow="fail"), []
    for cycle in range(12):
        with workspace:
            arrays.append(tn.full(1024, cycle, device=place))
            valid = [int(values(array)[0]) for array in arrays if not array.disposed]
            assert valid == list(range(cycle + 1))[-cycles:]
    workspace.close()
    assert all(array.disposed for array in arrays)


@pytest.mark.parametrize("cycles", [1, 3])
def test_cycles_without_arrays_count_too(cycles):
    workspace, arrays = tn.Workspace("1MiB", cycles=cycles), {}
    for cycle in range(20):
        with workspace:
            if cycle in (2, 3, 9, 14):
                arrays[cycle] = tn.ones(1)
        valid = [made for made, array in arrays.items() if not array.disposed]
        assert valid == [made for made in arrays if cycle + 1 - made < cycles]


def test_workspace_can_be_entered_again_after_a_wrong_exit():
    workspace = tn.Workspace("1MiB")
    with pytest.raises(tn.TenureError, match="was left, but is not open"):
        workspace.__exit__(None, None, None)
    with workspace:
        pass
    contextvars.copy_context().run(workspace.__enter__)
    with pytest.raises(tn.TenureError, match=f"workspace at {here(-6)} was left out of order"):
        workspace.__exit__(None, None, None)
    with workspace:
        assert tn.locate(np.ones(1)).workspace is workspace


def test_shallow_copy_shares_the_memory_and_the_cycle():
    workspace = tn.Workspace("1MiB")
    with copy.copy(workspace):
        array = np.empty(100)
        with pytest.raises(tn.TenureError, match="while it is open"), workspace:
            pass
    assert workspace.stats().live == array.nbytes


def test_large_array_is_half_a_page_from_where_its_inputs_would_start():
    with tn.Workspace():
        assert 1024 < np.empty(MiB, "u1").ctypes.data % 4096 < 3072


def test_array_can_be_kept_in_a_later_cycle():
    workspace = tn.Workspace(cycles=2)
    with tn.scope():
        with workspace:
            array = tn.ones(1)
        with workspace:
            array.keep()
        workspace.close()
        assert not array.disposed
    assert array.disposed


def test_zeros_are_zeros_in_recycled_memory():
    workspace = tn.Workspace()
    for size in 100, 100, 5 * MiB, 5 * MiB:
        with workspace:
            np.full(size, 255, "u1")
            assert not np.zeros(size, "u1").any()


@pytest.mark.unguarded
def test_trim_leaves_the_reserve_and_close_returns_it(place):
    workspace = tn.Workspace("8MiB", device=place)
    tn.trim()
    assert reserve(workspace) == 8 * MiB
    workspace.close()
    workspace.close()
    assert reserve(workspace) == 0


def test_open_workspace_cannot_be_entered_or_closed():
    def enter_elsewhere():
        with pytest.raises(tn.TenureError, match="while it is open") as caught, workspace:
            pass
        errors.append(caught)

    workspace, errors = tn.Workspace(), []
    with workspace:
        array = tn.ones(1)
        enter_elsewhere()
        thread = threading.Thread(target=enter_elsewhere)
        thread.start()
        thread.join()
        with pytest.raises(tn.TenureError, match="cannot be closed"):
            workspace.close()
        assert (len(errors), array.disposed) == (2, False)
    workspace.close()
    with pytest.raises(tn.TenureError, match="is closed"), workspace:
        pass


def test_task_that_outlives_a_cycle_stays_out_of_the_next():
    workspace = tn.Workspace()
    with workspace:
        np.empty(10)
        task = contextvars.copy_context()
    with workspace:
        late, plain = task.run(tn.ones, 10), task.run(np.empty, 10)
    assert (late.disposed, tn.locate(late).workspace, tn.locate(plain).workspace) == (
        False,
        None,
        None,
    )


def test_collected_workspace_leaves_its_arrays_valid():
    with tn.Workspace():
        plain = np.arange(100_000)
    gc.collect()
    assert (plain.sum(), tn.locate(plain).place) == (4_999_950_000, "cpu")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"size": -1}, ValueError, "at least 0"),
        ({"size": 2**63}, ValueError, "under 8 EiB"),
        ({"size": 2**60}, MemoryError, "1 EiB"),
        ({"size": "12 MeB"}, ValueError, "cannot read '12 MeB'"),
        ({"device": "gpu"}, ValueError, "unknown device 'gpu'"),
        ({"overflow": "spill"}, ValueError, "not 'spill'"),
        ({"cycles": 0}, ValueError, "cycles must be from 1"),
        ({"cycles": 10**6 + 1}, ValueError, "cycles must be from 1"),
        ({"cycles": 1.5}, TypeError, "whole number"),
        ({"dir": "a", "path": "b"}, ValueError, "not both"),
        ({"dir": ""}, ValueError, "dir must be a path"),
        ({"dir": 0}, TypeError, "dir must be a path"),
        ({"path": 3}, TypeError, "path must be a path"),
    ],
)
def test_bad_argument_is_named_and_changes_nothing(arguments, error, message):
    before = ledger(), ledger("file")
    with pytest.raises(error, match=message) as caught:
        tn.Workspace(**arguments)
    assert isinstance(caught.value, tn.TenureError)
    assert (ledger(), ledger("file")) == before


def test_task_that_outlives_a_cycle_does_not_reuse_its_freed_memory():
    with tn.Workspace() as workspace:
        held, task = [np.empty(10)], contextvars.copy_context()
    held.clear()
    assert tn.locate(task.run(np.empty, 10)).workspace is not workspace


def test_result_that_lasts_into_the_next_cycle_is_learnt_too():
    workspace = tn.Workspace(overflow="fail")
    for cycle in range(6):
        with workspace:
            result = np.full(100_000, cycle) * 2
    with workspace, pytest.raises(MemoryError):
        np.empty(10 * result.size)


@pytest.mark.unguarded
def test_array_is_resized_in_place_in_a_full_workspace():
    with tn.Workspace("1MiB", overflow="fail"):
        array = np.empty(MiB // 4 * 3, "u1")
        array[:] = 7
        array.resize(MiB, refcheck=False)
        array.resize(MiB // 4, refcheck=False)
        assert (np.empty(MiB // 4 * 3, "u1").size, address(array) % 64) == (MiB // 4 * 3, 0)
    assert array.min() == 7


@pytest.mark.unguarded
def test_full_workspace_finds_the_one_gap_that_fits():
    sizes = [65536 + 128] + [65536] * 20
    with tn.Workspace(sum(sizes) + 64 * len(sizes), overflow="fail"):
        pairs = [[np.empty(size, "u1"), np.empty(64, "u1")] for size in sizes]
        for pair in pairs:
            del pair[0]
        assert np.empty(sizes[0], "u1").size == sizes[0]
