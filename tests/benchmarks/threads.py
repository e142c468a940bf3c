"""How allocation scales from one thread to two, on a free-threaded Python."""

import contextlib
import os
import random
import statistics
import sys
import sysconfig
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import tenure as tn
from benchmarks.harness.measure import in_fresh_process
from benchmarks.harness.report import Target, at_least, print_table

SIZES = {"1 KiB": 2**7, "1 MiB": 2**17}  # in items
CONTENDERS = {
    "Stock": (np, contextlib.nullcontext),
    "Plain, in a scope": (np, tn.scope),
    "Arrays, in a scope": (tn, tn.scope),
}
TURNS = 12
TURN_SECONDS = 0.02
LIVE = 20


def one_at_a_time(module, items, steps):
    empty = module.empty
    for _ in range(steps):
        empty(items)


def twenty_at_once(module, items, steps):
    empty = module.empty
    for _ in range(steps):
        [empty(items) for _ in range(LIVE)]


def arithmetic(module, items, steps):
    a, b = module.ones(items), module.ones(items)
    for _ in range(steps):
        a * b + a * 2.0


def a_scope_for_each_step(module, items, steps, context):
    a, b = module.ones(items), module.ones(items)
    for _ in range(steps):
        with context():
            a * b + a * 2.0


def random_sizes(module, items, steps):
    """Twenty live arrays of half the size to all of it, so that a size seldom comes again soon."""
    empty, uniform, live = module.empty, random.Random(0).random, [None] * LIVE
    for step in range(steps):
        live[step % LIVE] = empty(int(items * (1 + uniform()) / 2))


WORK = {
    "One at a time": one_at_a_time,
    "Twenty at once": twenty_at_once,
    "Arithmetic": arithmetic,
    "A scope for each step": a_scope_for_each_step,
    "Random sizes": random_sizes,
}


def rate(pool, threads, work, contender, items, steps):
    """Steps per second in all the threads together. Each has a core and a scope of its own."""
    (module, context), ready = CONTENDERS[contender], threading.Barrier(threads)
    more = [context] if work is a_scope_for_each_step else []

    def run_on(core):
        os.sched_setaffinity(0, [core])
        with context():
            ready.wait()
            start = time.perf_counter()
            work(module, items, steps, *more)
            return start, time.perf_counter()

    starts, ends = zip(*pool.map(run_on, sorted(os.sched_getaffinity(0))[:threads]), strict=True)
    return threads * steps / (max(ends) - min(starts))


def measure():
    """For each size, work and contender: one thread's rate, and two threads' rate over it."""
    assert not sys._is_gil_enabled()
    results = {}
    with ThreadPoolExecutor(2) as pool:
        for size, items in SIZES.items():
            for name, work in WORK.items():
                for contender in CONTENDERS:
                    case = work, contender, items
                    steps = max(20, int(TURN_SECONDS * rate(pool, 1, *case, 50)))
                    rate(pool, 2, *case, steps)  # so that one thread meets the same warm caches
                    turns = [[rate(pool, n, *case, steps) for n in (1, 2)] for _ in range(TURNS)]
                    results[f"{size}/{name}/{contender}"] = (
                        statistics.median(one for one, _ in turns),
                        statistics.median(two / one for one, two in turns),
                    )
    return results


def run(rounds):
    is_free_threaded = sysconfig.get_config_var("Py_GIL_DISABLED")
    python = sys.executable if is_free_threaded else os.environ.get("FREE_THREADED_PYTHON")
    if not python or len(os.sched_getaffinity(0)) < 2:
        return [Target("Two threads over one", "needs a free-threaded Python and two cores", None)]
    results = [in_fresh_process(measure, all_cores=True, python=python) for _ in range(rounds)]
    rows, targets = [], []
    for size in SIZES:
        for name in WORK:
            keys = [f"{size}/{name}/{contender}" for contender in CONTENDERS]
            medians = np.median([[each[key] for key in keys] for each in results], axis=0)
            cells = [f"{scaling:.2f} ({1e6 / one:.3g} µs)" for one, scaling in medians]
            rows.append([f"{name}, {size}", *cells])
            stock, *own = medians[:, 1]
            promise = f"Two threads over one, {name.lower()}, {size}"
            if WORK[name] is not random_sizes:  # shown, but with no target
                targets.append(at_least(promise, min(own), round(min(1.6, 0.95 * stock), 2)))
    title = "Two threads' rate over one's (and one thread's time for a step)"
    print_table(title, ["Work", *CONTENDERS], rows)
    return targets
