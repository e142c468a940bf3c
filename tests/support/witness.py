"""Two witnesses to a leak: Tenure's ledger, and counters that Tenure does not keep."""

import gc
import itertools
import sys

import psutil

import tenure as tn
from support.library import broken_invariant, ledger
from tenure._places import cuda_place

CALLS = 100
ROUNDS = 4

# The least growth in one round that counts. Each is below what a leak on every call would cause,
# and above what taking the reading does.
FLOORS = {
    "malloc bytes": 16 * CALLS,
    "Python objects": CALLS // 2,
    "mapped bytes": 4096 * CALLS // 2,
    "descriptors": 1,
    "threads": 1,
    "device bytes": 1,
}


def outside_counters(place):
    tn.cuda.synchronize()  # queued work takes memory of the driver's
    tn.trim()
    gc.collect()
    # CPython's attribute cache keeps up to 4,096 names that C code made on the fly.
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    process, heap = psutil.Process(), psutil.heap_info()
    gpu = cuda_place(place) if place.startswith("cuda") else None
    free, total, _ = gpu.call("ask", gpu.driver.memory) if gpu else (0, 0, 0)
    return {
        "malloc bytes": heap.heap_used + heap.mmap_used,
        "Python objects": sys.getallocatedblocks(),
        "mapped bytes": process.memory_info().vms,
        "descriptors": process.num_fds(),
        "threads": process.num_threads(),
        "device bytes": total - free,
    }


def ledgers(place):
    tn.cuda.synchronize()  # a copy in flight holds its pinned memory
    return [ledger(each) for each in ("cpu", "file", "pinned", place)]


def assert_steady(operation, place="cpu"):
    """The ledger must return exactly to its start with the collector off. An outside counter is a
    leak if it grows in every round, which a cache that fills up does not."""

    def one_round():
        before = ledgers(place)
        for _ in range(CALLS):
            operation()
        after = ledgers(place)
        assert after == before, f"the ledger (bytes, blocks) went from {before} to {after}"
        return outside_counters(place)

    gc.collect()
    gc.freeze()  # so that each round's collection looks at new objects only
    gc.disable()
    try:
        readings = [one_round() for _ in range(ROUNDS + 1)]
    finally:
        gc.enable()
        gc.unfreeze()
    for name, floor in FLOORS.items():
        growth = [b[name] - a[name] for a, b in itertools.pairwise(readings)]
        assert min(growth) < floor, f"{name} grew by {growth} in rounds of {CALLS} calls"
    assert broken_invariant(place) is None
