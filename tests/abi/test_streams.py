"""The simulated driver runs work as late as the rules allow, and no later."""

import threading

import pytest

from abi.machine import (
    LEGACY,
    PER_THREAD,
    POISON,
    allocate,
    copy,
    count,
    cu,
    ok,
    on,
    outcome,
    pinned,
    put,
    python,
    record,
    stream,
)

pytestmark = [pytest.mark.simulator, pytest.mark.usefixtures("gpus")]


def test_synchronising_runs_only_what_it_needs():
    first, second, seen = stream(), stream(), pinned(3)
    put(seen[0:], 1, second)
    put(seen[1:], 2, first)
    event = record(first)
    put(seen[2:], 3, first)
    assert list(seen) == [POISON] * 3
    ok(cu.cuEventSynchronize(event))
    assert list(seen) == [POISON, 2, POISON]
    ok(cu.cuStreamSynchronize(first))
    assert list(seen) == [POISON, 2, 3]
    ok(cu.cuCtxSynchronize())
    assert list(seen) == [1, 2, 3]


def test_synchronising_a_context_leaves_the_other_alone():
    seen = pinned(1)
    with on(1):
        put(seen, 1, 0)
    ok(cu.cuCtxSynchronize())
    assert seen[0] == POISON


@pytest.mark.parametrize("device", [0, 1])
@pytest.mark.parametrize(("waits", "expected"), [(True, 7), (False, POISON)])
def test_missing_wait_gives_wrong_data(device, waits, expected):
    reader, seen = stream(), pinned(1)
    with on(device):
        writer, data = stream(), allocate(1)
        put(data, 7, writer)
        written = record(writer)
    if waits:
        ok(cu.cuStreamWaitEvent(reader, written, 0))
    seen[0] = 0
    copy(seen, data, reader)
    ok(cu.cuStreamSynchronize(reader))
    assert seen[0] == expected


def test_the_seed_decides_the_order_across_streams():
    race = """
        streams, winners = [stream() for _ in range(3)], pinned(32)
        for lap in range(32):
            for number, each in enumerate(streams):
                put(winners[lap:], number, each)
            ok(cu.cuCtxSynchronize())
        print(*winners)
    """
    first, again, other = (python(race, TENURE_SIM_SEED=seed).stdout for seed in "112")
    assert set(first.split()) == set(other.split()) == {"0", "1", "2"}
    assert first == again != other


def test_random_order_keeps_every_rule():
    """A value is handed down a chain with each kind of link, among other work."""
    free, blocking, noise = stream(), stream(blocking=True), stream()
    for _ in range(200):
        cells = pinned(7)
        put(cells, 9, free)
        copy(cells[1:], cells, free)
        ok(cu.cuStreamWaitEvent(blocking, record(free), 0))
        for step, where in enumerate([blocking, 0, PER_THREAD, LEGACY], start=1):
            put(cells[6:], 9, noise)
            copy(cells[step + 1 :], cells[step:], where)
        ok(cu.cuCtxSynchronize())
        assert list(cells) == [9] * 7


@pytest.mark.parametrize(
    ("earlier", "later", "ordered"),
    [
        ("zero", "legacy", True),
        ("legacy", "blocking", True),
        ("blocking", "zero", True),
        ("per-thread", "legacy", True),
        ("zero", "per-thread", True),
        ("blocking", "per-thread", False),
        ("legacy", "non-blocking", False),
        ("non-blocking", "legacy", False),
    ],
)
def test_only_the_legacy_stream_orders_implicitly(earlier, later, ordered):
    streams = {"zero": 0, "legacy": LEGACY, "per-thread": PER_THREAD}
    streams |= {"blocking": stream(blocking=True), "non-blocking": stream()}
    seen = pinned(1)
    put(seen, 1, streams[earlier])
    ok(cu.cuEventSynchronize(record(streams[later])))
    assert seen[0] == (1 if ordered else POISON)


def test_each_thread_has_its_own_per_thread_stream():
    seen = pinned(2)

    def other():
        with on(0):
            put(seen[1:], 2, PER_THREAD)

    thread = threading.Thread(target=other)
    thread.start()
    thread.join()
    put(seen, 1, PER_THREAD)
    ok(cu.cuStreamSynchronize(PER_THREAD))
    assert list(seen) == [1, POISON]
    ok(cu.cuCtxSynchronize())
    assert list(seen) == [1, 2]


def test_wait_keeps_the_record_that_it_saw():
    first, second, waiter, seen = stream(), stream(), stream(), pinned(2)
    put(seen, 1, first)
    event = record(first)
    ok(cu.cuStreamWaitEvent(waiter, event, 0))
    put(seen[1:], 2, second)
    ok(cu.cuEventRecord(event, second))
    ok(cu.cuStreamSynchronize(waiter))
    assert list(seen) == [1, POISON]
    ok(cu.cuEventSynchronize(event))
    assert list(seen) == [1, 2]


def test_work_outlives_its_stream_and_its_event():
    doomed, waiter, seen = stream(), stream(), pinned(1)
    put(seen, 1, doomed)
    event = record(doomed)
    ok(cu.cuStreamWaitEvent(waiter, event, 0))
    ok(cu.cuEventDestroy(event))
    ok(cu.cuStreamDestroy(doomed))
    assert seen[0] == POISON
    ok(cu.cuStreamSynchronize(waiter))
    assert seen[0] == 1


def test_event_is_recorded_only_in_its_own_context():
    event = ok(cu.cuEventCreate(0))
    with on(1):
        assert outcome(cu.cuEventRecord(event, stream())) == "INVALID_HANDLE"
        assert outcome(cu.cuEventRecord(event, 0)) == "INVALID_HANDLE"


@pytest.mark.parametrize("of_event", [True, False])
def test_query_is_not_ready_at_first_and_polling_ends(of_event):
    where, seen = stream(), pinned(1)
    put(seen, 1, where)
    query, handle = (cu.cuEventQuery, record(where)) if of_event else (cu.cuStreamQuery, where)
    answers = [outcome(query(handle)) for _ in range(500)]
    assert (answers[0], answers[-1], seen[0]) == ("NOT_READY", "SUCCESS", 1)


def test_full_queue_runs_its_oldest_work():
    where, seen = stream(), pinned(4098)
    for index in range(4098):
        put(seen[index:], 1, where)
    assert (count("pending"), list(seen[:3])) == (4096, [1, 1, POISON])


def test_waits_count_only_calls_that_blocked():
    where, event, data, before = stream(), ok(cu.cuEventCreate(0)), allocate(1), count("waits")
    waits = {
        cu.cuStreamSynchronize: [where],
        cu.cuEventSynchronize: [event],
        cu.cuCtxSynchronize: [],
    }
    for wait, arguments in waits.items():
        put(data, 1, where)
        ok(cu.cuEventRecord(event, where))
        ok(wait(*arguments))
        ok(wait(*arguments))
    assert count("waits") == before + 3
