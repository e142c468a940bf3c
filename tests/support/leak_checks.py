"""Two independent checks for a leak: Tenure's ledger, and counters that Tenure does not keep.

Guard mode and ASan look for invalid accesses, which one call reveals. Their bookkeeping keeps the
outside counters growing for thousands of calls, so only the other cells read those counters.
"""

import contextlib
import functools
import gc
import itertools
import weakref

import tenure as tn
from support import gpu
from support.library import broken_invariant, ledger
from tenure._core import GUARDED
from tenure.testing import assert_no_leaks, sweep_failures
from tenure.testing._sweep import _attempt

DRIVER_OBJECTS = ("allocations", "pinned", "streams", "events", "cublas", "cusolver", "nccl")


def ledgers(place):
    tn.cuda.synchronize()  # a pending copy holds its pinned memory
    return {each: ledger(each) for each in ("cpu", "file", "pinned", place)}


def driver_counters(place):
    """Return the simulated driver's counters of live objects. A real driver has none."""
    kinds = DRIVER_OBJECTS if place != "cpu" and gpu.is_simulated() else ()
    return {f"the driver's {kind}": functools.partial(gpu.count, kind) for kind in kinds}


@contextlib.contextmanager
def ledger_unchanged(place, folder=None):
    """Fail if one byte stays on the ledger. This is stricter than tenure.testing, which allows
    a cache."""
    before = ledgers(place)
    yield
    after = ledgers(place)
    assert after == before, f"the ledger (bytes, blocks) went from {before} to {after}"
    assert [each for each in ("cpu", place) if broken_invariant(each)] == []
    assert not (folder and list(folder.iterdir())), "a file was left behind"


def weak_local_of_caller(operation):
    """Call `operation`, and return a weak reference to a local variable of this frame.

    The variable stays alive if an error, and so its traceback, was left in a reference cycle.
    """
    variable = set()
    operation()
    return weakref.ref(variable)


def assert_leak_free(operation, place="cpu", folder=None):
    gc.disable()
    try:
        with ledger_unchanged(place, folder):
            operation()
            assert weak_local_of_caller(operation)() is None, "a cycle holds the caller's variables"
    finally:
        gc.enable()
    with ledger_unchanged(place, folder):
        if GUARDED:
            for _ in range(20):
                operation()
        else:
            assert_no_leaks(operation, watch=driver_counters(place))


def assert_survives_failures(operation, place="cpu", folder=None):
    """Make each step of `operation` fail in turn, and return the number of steps."""
    with ledger_unchanged(place, folder):
        if GUARDED:
            return sweep_without_counters(operation)
        return sweep_failures(operation, watch=driver_counters(place))


def sweep_without_counters(operation):
    never = 2**62
    with tn.budget(never):
        operation()
        steps = _attempt(operation, never, lasting=False)
        for step, lasting in itertools.product(range(1, steps + 1), (False, True)):
            _attempt(operation, step, lasting=lasting)
    gc.collect()
    assert steps
    return steps
