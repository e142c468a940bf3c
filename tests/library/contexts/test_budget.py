import asyncio
import contextlib

import numpy as np
import pytest

import tenure as tn
from support.library import MiB, here, ledger
from tenure._util.sizes import format_size, parse_size


def test_limit_is_exact_and_a_failed_allocation_loses_nothing(place):
    with tn.budget(1000, device=place) as budget:
        held = [tn.empty(600, "u1", device=place), tn.empty(400, "u1", device=place)]
        before = tn.stats(place)
        with pytest.raises(tn.OutOfMemory):
            tn.empty(1, "u1", device=place)
        assert tn.stats(place) == before
        held.clear()
        tn.empty(1000, "u1", device=place)
    assert budget.peak == 1000


@pytest.mark.parametrize("make", [tn.ones, tn.zeros, lambda n, **where: tn.full(n, 2.5, **where)])
def test_filled_array_is_charged_only_its_own_bytes(make, place):
    with tn.budget(8000, device=place) as budget:
        make(1000, device=place)
    assert budget.peak == 8000


def test_error_names_the_budget_and_its_figures(place):
    with tn.budget("4MiB", device=place):
        held = tn.empty(3 * MiB, "u1", device=place)
        with pytest.raises(MemoryError) as caught:
            tn.empty(held.size // 2, "u1", device=place)
    assert str(caught.value).splitlines()[0] == (
        f"cannot allocate 1.5 MiB on {place}: the budget of 4 MiB ({here(-5)}) has 3 MiB live."
    )


@pytest.mark.parametrize(("outer", "inner", "named"), [(100, 200, 200), (100, 9000, 100)])
def test_innermost_exceeded_budget_is_the_one_named(outer, inner, named, place):
    with (
        tn.budget(outer, device=place),
        tn.budget(inner, device=place),
        pytest.raises(tn.OutOfMemory, match=f"budget of {named} B"),
    ):
        tn.empty(100, device=place)


def test_only_what_is_allocated_inside_counts(place):
    outside = tn.empty(1000, device=place)
    with tn.budget(80, device=place) as budget:
        outside.dispose()
        inside = tn.empty(10, device=place)
    tn.empty(1000, device=place)
    assert budget.peak == inside.nbytes


def test_small_array_that_replaces_another_is_charged_afresh():
    with tn.budget("1GiB") as outer:
        np.empty(10)
        np.empty(20)
        with tn.budget(1000) as inner:
            np.empty(20)
    assert (outer.peak, inner.peak) == (160, 160)


def test_budget_limits_only_its_own_place(gpu):
    with tn.budget(8) as host, tn.budget(8000, device=gpu) as device:
        tn.empty(1000, device=gpu)
        np.empty(1)
    assert (host.peak, device.peak) == (8, 8000)


@pytest.mark.parametrize("make", [np.empty, np.zeros, lambda n: np.fromiter(iter(range(n)), float)])
def test_numpys_own_error_gets_one_note(make):
    with pytest.raises(MemoryError) as caught, tn.scope(), tn.budget("1KiB"), tn.scope():
        make(1000)
    (note,) = caught.value.__notes__
    assert f"the budget of 1 KiB ({here(-3)})" in note


@pytest.mark.unguarded
def test_error_lists_the_largest_holders():
    with tn.budget("4MiB"):
        held = [np.empty(MiB // 2, "u1") for _ in range(2)]
        held.append(tn.empty(2 * MiB, "u1"))
        held.append(np.empty(100, "u1"))
        with pytest.raises(tn.OutOfMemory) as caught:
            tn.empty(MiB, "u1")
    assert str(caught.value).splitlines()[1:] == [
        f"  2 MiB  {here(-5)}",
        f"  1 MiB  {here(-7)}",
        "  100 B  other lines, and small arrays",
        'Raise the limit, or pass spill="/some/folder".',
    ]


def wrapped_by_a_library(column):
    try:
        np.empty(10_000)
    except MemoryError as error:
        raise RuntimeError from error


@pytest.mark.parametrize(
    "fail",
    [
        # Its buffer fails with a bare MemoryError. Older NumPy crashes, under any allocator.
        *[lambda column: column.sort()] * (np.lib.NumpyVersion(np.__version__) >= "2.4.0"),
        lambda column: asyncio.run(asyncio.to_thread(np.empty, 10_000)),
        wrapped_by_a_library,
    ],
)
def test_allocation_failure_is_explained_however_it_arrives(fail):
    column = np.ones((10_000, 2))[:, 0]
    with pytest.raises((MemoryError, RuntimeError)) as caught, tn.budget(1000):
        fail(column)
    assert "budget of 1000 B" in (caught.value.__cause__ or caught.value).__notes__[0]


def test_old_allocation_failure_is_not_blamed_for_another_memory_error():
    def fail_twice():
        with contextlib.suppress(MemoryError):
            np.empty(1000)
        bytearray(2**50)

    with pytest.raises(MemoryError) as in_context, tn.budget(8):
        fail_twice()
    with pytest.raises(MemoryError) as in_operation:
        np.apply_along_axis(lambda row: bytearray(2**50), 0, tn.ones(2))
    assert not hasattr(in_context.value, "__notes__")
    assert type(in_operation.value) is MemoryError


def test_note_survives_a_clean_up_that_uses_tenure():
    def fail():
        try:
            np.empty(1000)
        finally:
            with tn.scope():
                tn.ones(1)

    with pytest.raises(MemoryError) as caught, tn.budget(100):
        fail()
    assert "budget of 100 B" in caught.value.__notes__[0]


def test_resize_is_charged_where_the_array_was_made():
    with tn.budget(1000) as first:
        array = np.empty(1, "u1")
        with tn.budget(10) as later:
            array.resize(500, refcheck=False)
    assert (first.peak, later.peak) == (500, 0)


def test_resize_is_charged_only_for_its_growth():
    with tn.budget(1000) as budget:
        array = np.empty(600, "u1")
        array[:] = 7
        array.resize(1000, refcheck=False)
        with pytest.raises(MemoryError):
            array.resize(1001, refcheck=False)
    assert (budget.peak, array[599]) == (1000, 7)


def test_array_can_grow_once_its_budget_has_ended():
    live, blocks = ledger()
    with tn.budget(100) as budget:
        array = np.empty(10)
    array.resize(1000, refcheck=False)
    assert (ledger(), budget.peak) == ((live + 8000, blocks + 1), 80)


@pytest.mark.unguarded
def test_freed_memory_is_cached_reused_and_trimmed(place):
    tn.trim()
    tn.empty(4 * MiB, "u1", device=place)
    cached = tn.stats(place).cached
    assert cached >= 4 * MiB
    again = tn.empty(4 * MiB, "u1", device=place)
    assert tn.stats(place).cached == cached - 4 * MiB
    again.dispose()
    tn.trim()
    assert tn.stats(place).cached <= cached - 4 * MiB
    assert tn.stats(place).peak >= 4 * MiB


@pytest.mark.parametrize(
    ("size", "count"),
    [
        (0, 0),
        (np.int32(7), 7),
        ("12", 12),
        ("12 B", 12),
        ("512MiB", 512 * MiB),
        ("2 GB", 2 * 10**9),
        (" 1.5gib ", 1536 * MiB),
        ("4.35 kB", 4350),
    ],
)
def test_size_is_parsed_exactly(size, count):
    assert parse_size(size) == count


@pytest.mark.parametrize(
    "size", [-1, 2**63, "8EiB", "-1MiB", "1 MiBs", "5M", "1,5GB", "1.5", "", 1.5, True, None]
)
def test_bad_size_is_rejected_and_quoted(size):
    with pytest.raises(tn.TenureError, match="size") as caught:
        tn.budget(size)
    assert repr(size) in str(caught.value)


def test_size_is_formatted_in_binary_units():
    sizes = [0, 1023, 1024, 1536 * MiB, 2**64 - 1]
    assert list(map(format_size, sizes)) == ["0 B", "1023 B", "1 KiB", "1.5 GiB", "16 EiB"]
