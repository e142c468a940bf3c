"""tn.linalg beside NumPy's: speed, alone and in turns, and memory that the ledger does not see."""

import os
import statistics
import time
import timeit
from pathlib import Path

import numpy as np

import tenure as tn
from benchmarks.harness.measure import in_fresh_process, seconds
from benchmarks.harness.report import Target, at_least, at_most, print_table
from support.proc import status

NAMES = ["matmul", "solve", "cholesky", "inv", "lstsq", "qr", "eigh", "svd"]
SIDE, SIDE_FOR_MEMORY = 1000, 2500
SETTLE = 0.15  # seconds, after which any idle thread has stopped spinning
SHORT_TIMEOUT = "4"  # as OPENBLAS_THREAD_TIMEOUT, it makes NumPy's idle threads sleep at once


def call(module, name, shape):
    rng = np.random.default_rng(0)
    a, b = rng.random(shape), rng.random(shape)
    if name in ("cholesky", "eigh"):
        a = a + a.mT + 2 * shape[-1] * np.eye(shape[-1])
    return lambda: getattr(module, name)(*[a, b][: 1 + (name in ("matmul", "solve", "lstsq"))])


def times(name, shape):
    """Seconds for two calls: both NumPy's, both Tenure's, and one of each."""
    theirs, ours = (call(module, name, shape) for module in (np.linalg, tn.linalg))
    theirs(), ours()  # loading OpenBLAS would leave a small matrix very few repeats
    repeats = max(int(0.3 / max(seconds(theirs), seconds(ours))), 1)

    def pairs(first, second):
        time.sleep(SETTLE)
        first(), second()
        return timeit.timeit(lambda: (first(), second()), number=repeats) / repeats

    return pairs(theirs, theirs), pairs(ours, ours), pairs(theirs, ours)


def unseen(library, name):
    """The growth of resident memory, over the input, in a workspace whose pages are all resident
    already. The first call lets OpenBLAS touch its own buffers, which it keeps."""
    step = call({"numpy": np.linalg, "tenure": tn.linalg}[library], name, (SIDE_FOR_MEMORY,) * 2)
    step()
    size = 8 * SIDE_FOR_MEMORY**2
    with tn.Workspace(9 * size, overflow="fail"):
        np.ones(9 * size - 2**20, np.uint8)
        Path("/proc/self/clear_refs").write_text("5")  # the peak starts again
        before = status("VmRSS")
        step()
        return (status("VmHWM") - before) / size


def speeds(name, shape, rounds, **variables):
    """Speed over NumPy's: of Tenure alone, and of the two in turns."""
    runs = [
        in_fresh_process(times, name, shape, all_cores=True, **variables) for _ in range(rounds)
    ]
    alone = statistics.median(theirs / ours for theirs, ours, _ in runs)
    return alone, statistics.median(theirs / mixed for theirs, _, mixed in runs)


def speeds_with_both_timeouts(name, rounds):
    """Alone and in turns with the default timeout, and then in turns with the short one."""
    alone, in_turns = speeds(name, (SIDE, SIDE), rounds)
    short = speeds(name, (SIDE, SIDE), rounds, OPENBLAS_THREAD_TIMEOUT=SHORT_TIMEOUT)
    return alone, in_turns, short[1]


def run(rounds):
    os.environ.pop("OPENBLAS_THREAD_TIMEOUT", None)  # so that workers start with the default
    found = {name: speeds_with_both_timeouts(name, rounds) for name in NAMES}
    hidden = {
        name: [in_fresh_process(unseen, each, name, all_cores=True) for each in ("numpy", "tenure")]
        for name in NAMES
    }
    print_table(
        f"Linear algebra on {len(os.sched_getaffinity(0))} cores",
        [
            "Function",
            "Speed over NumPy's",
            "In turns",
            f"In turns, timeout {SHORT_TIMEOUT}",
            "Unseen, NumPy",
            "Unseen, Tenure",
        ],
        [[name, *(f"{each:.2f}" for each in (*found[name], *hidden[name]))] for name in NAMES],
    )
    small = {
        shape: speeds("solve", shape, rounds)[0] for shape in [(20000, 4, 4), (200, 200), (4, 4)]
    }
    print_table(
        "Small matrices",
        ["solve", "Speed over NumPy's"],
        [[str(k), f"{v:.2f}"] for k, v in small.items()],
    )
    slowest = [min(each[column] for each in found.values()) for column in range(3)]
    ways = "alone", "in turns", f"in turns with OPENBLAS_THREAD_TIMEOUT={SHORT_TIMEOUT}"
    return [
        at_most("Linalg memory off the ledger", max(ours for _, ours in hidden.values()), 0.1, "x"),
        at_least("One 4 x 4 solve's speed over NumPy's", small[4, 4], 0.8),
        *(
            Target(
                f"Linalg's speed over NumPy's, {how}: at least 0.95", f"{least:.2f}", least >= 0.95
            )
            for how, least in zip(ways, slowest, strict=True)
        ),
    ]
