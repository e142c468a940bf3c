"""Two witnesses to a leak: Tenure's ledger, and counters that Tenure does not keep.

Guard mode and ASan are there to see a stray access, which one pass shows. Their own records keep
the outside counters moving for thousands of calls, so those are read in the other cells.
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

DRIVERS_HANDLES = ("allocations", "pinned", "streams", "events", "cublas", "cusolver", "nccl")


def ledgers(place):
    tn.cuda.synchronize()  # a copy in flight holds its pinned memory
    return {each: ledger(each) for each in ("cpu", "file", "pinned", place)}


def watches(place):
    """The simulated driver counts its handles, of which a real one says nothing."""
    kinds = DRIVERS_HANDLES if place != "cpu" and gpu.is_simulated() else ()
    return {f"the driver's {kind}": functools.partial(gpu.count, kind) for kind in kinds}


@contextlib.contextmanager
def leaving_nothing(place, folder=None):
    """Stricter than tenure.testing, which allows a cache: not one byte may stay on the ledger."""
    before = ledgers(place)
    yield
    after = ledgers(place)
    assert after == before, f"the ledger (bytes, blocks) went from {before} to {after}"
    assert [each for each in ("cpu", place) if broken_invariant(each)] == []
    assert not (folder and list(folder.iterdir())), "a file was left behind"


def callers_variable(operation):
    """An error that is left in a cycle holds every frame that it was raised under."""
    variable = set()
    operation()
    return weakref.ref(variable)


def assert_steady(operation, place="cpu", folder=None):
    gc.disable()
    try:
        with leaving_nothing(place, folder):
            operation()
            assert callers_variable(operation)() is None, "a cycle holds the caller's variables"
    finally:
        gc.enable()
    with leaving_nothing(place, folder):
        if GUARDED:
            for _ in range(20):
                operation()
        else:
            assert_no_leaks(operation, watch=watches(place))


def assert_survives_failures(operation, place="cpu", folder=None):
    """Returns the number of steps that were failed."""
    with leaving_nothing(place, folder):
        return sweep_once(operation) if GUARDED else sweep_failures(operation, watch=watches(place))


def sweep_once(operation):
    never = 2**62
    with tn.budget(never):
        operation()
        steps = _attempt(operation, never, lasting=False)
        for step, lasting in itertools.product(range(1, steps + 1), (False, True)):
            _attempt(operation, step, lasting=lasting)
    gc.collect()
    assert steps
    return steps
