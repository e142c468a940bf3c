"""Plain NumPy in a workspace, against hand-written `out=` code and preloaded allocators."""

import contextlib
import ctypes.util
import random
import statistics
import zlib
from pathlib import Path

import numpy as np

import tenure as tn
from benchmarks.harness.measure import seconds, worker
from benchmarks.harness.report import Target, at_most, print_table
from benchmarks.workloads import WORKLOADS

MiB = 2**20
SIZES = {1: 12, 2: 12, 16: 6, 128: 3}  # in MiB, each with its turns in a round
LIBRARIES = {"tcmalloc": "tcmalloc_minimal", "jemalloc": "jemalloc", "mimalloc": "mimalloc"}
PACKAGES = "libtcmalloc-minimal4 libjemalloc2 libmimalloc2.0"


def take_turns(workload, size, contender):
    """Yields a checksum of the result, and then the seconds of a step at each turn."""
    if contender in LIBRARIES and contender not in Path("/proc/self/maps").read_text():
        raise RuntimeError(f"{contender} was not preloaded")
    plain, by_hand = WORKLOADS[workload](size)
    if contender == "stock, warmed":
        np.empty(30 * MiB, np.uint8)  # once glibc has freed one this large, it keeps smaller ones
    workspace = tn.Workspace()

    def in_workspace():
        with workspace:
            return plain()

    step = {"out=": by_hand, "workspace": in_workspace}.get(contender, plain)
    yield zlib.crc32(step())
    steps = 25 if size < 16 * MiB else 1  # the first few find the processor's caches cold
    while True:
        yield statistics.median(seconds(step) for _ in range(steps))


def race(workload, size, contenders, rounds):
    """Each contender's time at each turn. They go in shuffled order, and are compared turn by turn,
    so that a slow spell of the machine favours no one."""
    times, rng = {name: [] for name in contenders}, random.Random(0)
    for _ in range(rounds):
        with contextlib.ExitStack() as stack:
            workers = {
                name: stack.enter_context(
                    worker(take_turns, workload, size * MiB, name, LD_PRELOAD=preload)
                )
                for name, preload in contenders.items()
            }
            if len({ask() for ask in workers.values()}) > 1:
                raise RuntimeError(f"the contenders' results differ in {workload}")
            for _ in range(SIZES[size]):
                for name in rng.sample(list(workers), len(workers)):
                    times[name].append(workers[name]())
    return {name: np.array(each) for name, each in times.items()}


def against_the_best(case, times):
    """Noise would make the workspace the slower in half the turns. It misses at three in four,
    and at 5% in any case, so that a noisy machine cannot excuse it."""
    promise = f"{case}, over the best preloaded allocator: 1, within noise"
    if not set(LIBRARIES) <= set(times):
        return Target(promise, f"needs {PACKAGES}", None)
    best = max(LIBRARIES, key=lambda name: np.median(times["workspace"] / times[name]))
    low, median, high = np.quantile(times["workspace"] / times[best], [0.25, 0.5, 0.75])
    return Target(
        promise,
        f"{median:.2f} ({low:.2f} to {high:.2f}; {best})",
        bool(low <= 1 and median <= 1.05),
    )


def run(rounds):
    found = {name: ctypes.util.find_library(library) for name, library in LIBRARIES.items()}
    rivals = {name: library for name, library in found.items() if library}
    contenders = {"stock, cold": "", "stock, warmed": "", **rivals, "out=": "", "workspace": ""}
    rows, targets = [], []
    for workload in WORKLOADS:
        for size in SIZES:
            case = f"{workload}, {size} MiB"
            times = race(workload, size, contenders, rounds)
            ratios = {name: np.median(each / times["out="]) for name, each in times.items()}
            cells = [f"{ratio:.2f}" for ratio in ratios.values()]
            rows.append([case, f"{np.median(times['out=']) * 1e3:,.1f} ms", *cells])
            targets.append(at_most(f"{case}, over out=", ratios["workspace"], 1.05))
            targets.append(against_the_best(case, times))
    print_table("Time over out= code", ["Loop", "out= takes", *contenders], rows)
    return targets
