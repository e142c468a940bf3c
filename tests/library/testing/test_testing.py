"""tenure.testing: its messages, its verdicts, and the state that it must restore.

tests/memory/leaks/test_leak_checks.py has the leaks that it must find.
"""

import collections
import contextlib
import ctypes
import errno
import functools
import gc
import itertools
import logging
import os
import re
import threading
import tracemalloc
import types
import warnings
import weakref

import numpy as np
import pytest

import tenure as tn
from benchmarks.planted import LEAKS
from support.leak_gate import CONSTANTS_CAN_LEAK, names_leaked_types
from support.library import here, run_python
from support.malloc import c
from tenure.testing import LeakError, assert_no_leaks, sweep_failures


def leak_of(fn, **options):
    with pytest.raises(LeakError) as caught:
        assert_no_leaks(fn, **{"warmup": 0} | options)
    return caught.value


@pytest.mark.parametrize("make", [np.ones, tn.ones, lambda size: bytearray(8 * size)])
def test_failure_gives_bytes_per_call_and_the_line(make):
    kept = []
    error = leak_of(lambda: kept.append(make(1000)))
    assert isinstance(error, AssertionError)
    assert 8000 <= error.bytes_per_call < 8600
    assert f"leaks {error.bytes_per_call:,.0f} bytes per call" in str(error)
    assert f"Allocated at {here(-4 if make in (np.ones, tn.ones) else -7)}\n" in str(error)


@names_leaked_types
def test_failure_names_the_type_of_an_object_that_nothing_refers_to():
    error = leak_of(lambda: ctypes.pythonapi.Py_IncRef(ctypes.py_object("a".ljust(20))))
    assert "Leaked objects: str\n" in str(error)


def test_leak_in_c_has_its_size_and_its_line():
    malloc = ctypes.CDLL(None).malloc
    error = leak_of(lambda: malloc(1000))
    assert 1000 <= error.bytes_per_call < 1040
    assert f" at {here(-2)}\n" in str(error)


@pytest.mark.thorough
def test_cache_is_not_blamed_for_a_leak_behind_it():
    error = leak_of(LEAKS["malloc of 8 bytes, behind a cache"](), warmup=5000)
    assert error.bytes_per_call < 40
    assert "Leaked objects" not in str(error)
    assert str(error).count("planted.py:") == 2  # the function, and the line that calls malloc


@pytest.mark.parametrize("entry_size", [10, 400, 1000])
@pytest.mark.parametrize("leaked", ["malloc", "object"])
def test_only_the_leak_is_blamed_beside_a_cache_of_any_entry_size(leaked, entry_size):
    recent = collections.deque((bytes(entry_size) for _ in range(500)), maxlen=500)
    kept, malloc = [], ctypes.CDLL(None).malloc

    def leak():
        recent.append(bytes(entry_size))
        kept.append(bytes(1000)) if leaked == "object" else malloc(1000)

    leaking_line, error = here(-2), leak_of(leak, warmup=600)
    assert 1000 <= error.bytes_per_call < 1100
    assert re.findall(r" at (\S+:\d+)$", str(error), re.MULTILINE) == [leaking_line]


def test_cache_is_not_blamed_for_a_rare_leak_of_objects_beside_it():
    recent = collections.deque((bytes(900) for _ in range(500)), maxlen=500)
    kept, calls = [], itertools.count()

    def leak():
        recent.append(bytes(900))
        if next(calls) % 50 == 0:
            kept.append(bytes(1000))

    leaking_line, error = here(-2), leak_of(leak, warmup=600)
    assert re.findall(r" at (\S+:\d+)$", str(error), re.MULTILINE) == [leaking_line]


def test_garbage_does_not_pile_up_while_a_leak_is_located():
    kept, uncollected, most = [], weakref.WeakSet(), np.zeros(1, int)

    class Cycle:
        def __init__(self):
            self.me = self

    def leak():
        uncollected.add(Cycle())
        most[0] = max(most[0], len(uncollected))
        kept.append(bytes(100))

    leak_of(leak, calls=20, warmup=600)
    assert most[0] <= 100


def test_locating_a_leak_does_not_take_it_far_past_its_limit():
    opened = []

    def leak():
        opened.append((os.open(os.devnull, os.O_RDONLY), bytes(1000)))

    try:
        error = leak_of(leak, calls=4, warmup=150)
    finally:
        for descriptor, _ in opened:
            os.close(descriptor)
    assert "too large to continue" not in str(error)
    counted = int(re.search(r"after (\d+) calls", str(error))[1])
    assert len(opened) < max(counted, 256) + 50  # a whole second warm-up would add 150


def test_leak_is_not_hidden_by_a_store_that_empties():
    malloc, store = ctypes.CDLL(None).malloc, [bytearray(1000) for _ in range(2000)]
    error = leak_of(lambda: (malloc(64), store and store.pop()), warmup=5000)
    assert 64 <= error.bytes_per_call < 100


def test_oscillating_counter_settles_early_and_hides_no_leak():
    calls, readings = [0], itertools.count()

    def count():
        calls[0] += 1

    assert_no_leaks(count, watch={"it": lambda: next(readings) % 3 * 50})
    assert calls[0] < 2000
    watch = {"it": lambda: next(readings) % 3 * 50 + calls[0] // 100}
    assert "leaks it" in str(leak_of(count, watch=watch, warmup=50_000))


@pytest.mark.parametrize("when", [150, 300, 600, 1000])
def test_leak_is_not_hidden_by_one_large_drop(when):
    calls = [0]

    def count():
        calls[0] += 1

    watch = {"it": lambda: calls[0] - 10**6 * (calls[0] > when)}
    assert "leaks it" in str(leak_of(count, watch=watch, warmup=400))


def test_leak_is_not_hidden_while_something_else_shrinks():
    calls = [0]

    def count():
        calls[0] += 1

    watch = {"it": lambda: calls[0] - 1000 * (min(calls[0], 2500) // 150)}
    assert "leaks it" in str(leak_of(count, watch=watch))


def test_leak_is_not_hidden_by_threads_that_end():
    turns, leak, threads = itertools.count(), LEAKS["malloc of 8 bytes"](), []
    for _ in range(12):
        event = threading.Event()
        thread = threading.Thread(target=lambda e, _: e.wait(), args=(event, bytes(5000)))
        thread.start()
        threads.append((event, thread))

    def leak_and_end_a_thread():
        leak()
        if next(turns) % 120 == 0 and threads:
            event, thread = threads.pop()
            event.set()
            thread.join()

    assert "bytes from malloc" in str(leak_of(leak_and_end_a_thread))


def test_counter_that_never_stops_falling_is_a_warning():
    calls = [0]

    def count():
        calls[0] += 1

    with pytest.warns(RuntimeWarning, match="the count of tickets kept falling"):
        assert_no_leaks(count, watch={"tickets": lambda: -calls[0]}, warmup=0)


@contextlib.contextmanager
def fragmented_heap(size):
    """Leave free chunks of `size` only in glibc's thread cache, and many of the next size up."""
    exact, larger = (ctypes.c_void_p * 20_000)(), (ctypes.c_void_p * 4000)()
    for chunks, each in (exact, size), (larger, size + 16):
        for at in range(len(chunks)):
            chunks[at] = c.malloc(each)
    for hole in itertools.chain(larger[::2], exact[-7:]):
        c.free(hole)
    try:
        yield
    finally:
        for chunk in itertools.chain(larger[1::2], exact[:-7]):
            c.free(chunk)


@pytest.mark.parametrize("size", [24, 72, 120, 504, 1000])
def test_rare_leak_is_not_hidden_by_a_fragmented_heap(size):
    malloc, turns = ctypes.CDLL(None).malloc, itertools.count(1)
    with fragmented_heap(size):
        error = leak_of(lambda: next(turns) % 100 or malloc(size))
    assert "bytes from malloc" in str(error)


def test_leaks_of_two_kinds_are_added_up():
    malloc, kept = ctypes.CDLL(None).malloc, []
    error = leak_of(lambda: (kept.append(bytes(200)), malloc(200)), warmup=3000)  # for less noise
    assert 430 < error.bytes_per_call < 500, error


def test_container_with_spare_capacity_is_named():
    owner = types.SimpleNamespace(queue=[None] * 10**6)
    owner.queue.append(None)
    assert "items in owner.queue" in str(leak_of(lambda: owner.queue.append(None)))


def test_numpys_own_miscount_of_a_dtype_is_no_leak():
    x, dtype = np.ones(3), np.dtype(float)
    assert_no_leaks(lambda: x + np.zeros(3, dtype))


@pytest.mark.slow
@pytest.mark.parametrize("size", [300, 512, 1024, 1500, 2048, 2500, 3000, 4096, 5000])
def test_cache_that_is_emptied_when_full_is_no_leak(size):
    cache, keys = {}, itertools.count()
    assert_no_leaks(
        lambda: cache.clear() if len(cache) == size else cache.setdefault(next(keys), [])
    )


@pytest.mark.slow
@pytest.mark.parametrize(("size", "hits"), [(5000, 2), (1024, 10), (128, 100)])
def test_cache_that_seldom_misses_is_no_leak(size, hits):
    cached, turns = functools.lru_cache(size)(lambda key: [key]), itertools.count()
    assert_no_leaks(lambda: cached(next(turns) // hits))


@pytest.mark.slow
def test_large_garbage_is_collected_in_time():
    class Node:
        alive = most = 0

        def __init__(self):
            self.cycle, self.data = self, b"x" * 2**23
            Node.alive += 1
            Node.most = max(Node.most, Node.alive)

        def __del__(self):
            Node.alive -= 1

    assert_no_leaks(Node, calls=25, warmup=0)
    assert Node.most <= 32


def test_garbage_in_a_weak_table_is_no_leak():
    """The table is as large as the garbage ever was, which must not grow with the batches."""
    table = weakref.WeakSet()

    class Node:
        most = 0

        def __init__(self):
            self.cycle = self
            table.add(self)
            Node.most = max(Node.most, len(table))

    assert_no_leaks(Node, watch={"table capacity": lambda: Node.most}, warmup=400)
    assert Node.most == 100


def test_leaked_reference_is_named():
    weights = np.ones(3)
    error = leak_of(lambda: ctypes.pythonapi.Py_IncRef(ctypes.py_object(weights)))
    assert ("references to weights" in str(error), error.bytes_per_call) == (True, 0)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("the type ctypes.c_int", lambda: type(ctypes.c_int())),
        *[("the constant 'a literal'", lambda: "a literal")] * CONSTANTS_CAN_LEAK,
        ("errno.errorcode", lambda: errno.errorcode),
    ],
)
def test_leaked_reference_to_a_type_or_a_constant_is_named(name, value):
    error = leak_of(lambda: ctypes.pythonapi.Py_IncRef(ctypes.py_object(value())))
    assert f"leaks references to {name}." in str(error)


def test_steady_leak_is_reported_soon_after_the_warm_up():
    malloc = ctypes.CDLL(None).malloc
    assert "after 16,786 calls" in str(leak_of(lambda: malloc(8), warmup=12_000))


@pytest.mark.slow
def test_cache_that_fills_for_the_whole_warm_up_is_no_leak():
    cached, turns = functools.lru_cache(12_000)(lambda key: [key]), itertools.count()
    assert_no_leaks(lambda: cached(next(turns)))


def test_large_leak_is_stopped_early():
    kept = []
    error = leak_of(lambda: kept.append(tn.empty(2**23)), warmup=5000)
    assert (len(kept) < 40, "fill it beforehand" in str(error)) == (True, True)


def test_calls_sets_how_rare_a_leak_is_found():
    turns, kept = itertools.count(1), []

    def rarely():
        if next(turns) % 1000 == 0:
            kept.append(bytes(100))

    assert_no_leaks(rarely)
    assert leak_of(rarely, calls=1000).bytes_per_call < 1


def test_own_counter_is_watched():
    handles = np.zeros(1, int)
    error = leak_of(lambda: np.add(handles, 2, out=handles), watch={"handles": lambda: handles[0]})
    assert str(error).splitlines()[2].split() == ["handles", "2"]


def test_works_in_a_plain_interpreter():
    code = """
        import ctypes, sys
        print("tenure.testing" in sys.modules)
        malloc = ctypes.CDLL(None).malloc
        tn.testing.assert_no_leaks(lambda: tn.ones(100) * 2)
        try:
            tn.testing.assert_no_leaks(lambda: malloc(8))
        except tn.testing.LeakError:
            print("found", {"pytest", "psutil"} & set(sys.modules))
    """
    assert run_python(code, PYTHONMALLOC=None) == "False\nfound set()\n"


def test_pytests_own_records_are_no_leak(caplog, recwarn):
    def noisy():
        logging.getLogger("noisy").error("again")
        warnings.warn("again", stacklevel=1)

    warnings.simplefilter("always")
    assert_no_leaks(noisy)
    logging.getLogger("noisy").error("afterwards")
    assert (caplog.messages, len(recwarn)) == (["again", "afterwards"], 1)


@pytest.mark.parametrize("on", [False, True])
def test_collector_and_tracing_are_left_as_they_were(on):
    kept = []
    try:
        tracemalloc.start() if on else gc.disable()
        leak_of(lambda: kept.append([]))
        assert (gc.isenabled(), tracemalloc.is_tracing()) == (on, on)
    finally:
        tracemalloc.stop()
        gc.enable()


def test_functions_own_error_is_passed_on():
    turns = itertools.count()
    with pytest.raises(ZeroDivisionError):
        assert_no_leaks(lambda: 1 / (next(turns) - 50))
    assert gc.isenabled()


def generator():
    yield


async def coroutine():
    pass


@pytest.mark.parametrize("check", [assert_no_leaks, sweep_failures])
@pytest.mark.parametrize(
    "fn",
    [None, generator, coroutine, lambda: coroutine(), lambda: generator()],  # noqa: PLW0108
)
def test_function_whose_body_never_runs_is_rejected(check, fn):
    with pytest.raises(TypeError, match=r"function itself|does not run its body"):
        check(fn)


@pytest.mark.parametrize(
    "options",
    [
        {"calls": 0},
        {"calls": 1.5},
        {"warmup": -1},
        {"watch": len},
        {"watch": {"x": 3}},
        {"watch": {"x": str}},
    ],
)
def test_bad_option_is_named(options):
    with pytest.raises(tn.TenureError, match=next(iter(options))):
        assert_no_leaks(int, **options)


@pytest.mark.slow
def test_sweep_fails_each_allocation_alone_and_with_all_later_ones():
    outcomes = set()

    def three_arrays():
        failed = ""
        for name in "abc":
            try:
                np.empty(10)
            except MemoryError:
                failed += name
        outcomes.add(failed)

    assert sweep_failures(three_arrays) >= 3
    assert outcomes >= {"", "a", "b", "c", "abc", "bc"}


@pytest.mark.slow
def test_sweep_fails_files_as_a_full_disk(tmp_path):
    codes = set()

    def spill():
        try:
            with tn.budget(0, spill=tmp_path):
                tn.ones(10)
        except OSError as error:
            codes.add(error.errno)

    sweep_failures(spill)
    assert errno.ENOSPC in codes


@pytest.mark.slow
def test_sweep_fails_copies(gpu):
    array, errors = tn.ones(3, device=gpu), set()

    def copy():
        try:
            array.to("cpu")
        except tn.TenureError as error:
            errors.add(str(error))

    sweep_failures(copy)
    assert f"cannot copy on {gpu}: sweep_failures chose it to fail." in errors


@pytest.mark.slow
def test_sweep_finds_a_leak_on_one_error_path():
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p

    def careless():
        np.empty(10)
        scratch = ctypes.c_void_p(libc.malloc(64))
        np.empty(10)
        libc.free(scratch)

    with pytest.raises(LeakError, match=r"(?s)careless .* from malloc.*step \d+ failed"):
        sweep_failures(careless)
    assert np.sum(tn.ones(3)) == 3  # nothing fails any more


@pytest.mark.parametrize("chained", [False, True])
def test_sweep_accepts_only_an_error_caused_by_the_failure(chained):
    def translate():
        try:
            np.empty(10)
        except MemoryError as error:
            raise RuntimeError("out of memory") from (error if chained else None)

    if chained:
        assert sweep_failures(translate) > 0
    else:
        with pytest.raises(AssertionError, match="led to RuntimeError: out of memory"):
            sweep_failures(translate)


def test_sweep_reports_a_bug_in_the_error_handler(tmp_path):
    def faulty():
        try:
            np.empty(10)
        except MemoryError:
            (tmp_path / "missing").read_text()

    with pytest.raises(AssertionError, match="led to FileNotFoundError"):
        sweep_failures(faulty)


@pytest.mark.slow
def test_sweep_fails_with_no_steps_or_too_many():
    with pytest.raises(AssertionError, match="no allocation"):
        sweep_failures(int)
    with pytest.raises(ValueError, match="the limit is 5,000"):
        sweep_failures(lambda: all(np.empty(1).size for _ in range(5001)))
