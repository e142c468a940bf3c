"""What Tenure holds of the system's memory, as the kernel counts it."""

import collections
import contextlib
import ctypes
import os
import re
import resource
import shutil
import tempfile
from pathlib import Path

import numpy as np
import psutil

import tenure as tn
from benchmarks.harness.measure import in_fresh_process
from benchmarks.harness.report import Target, at_most, print_table
from benchmarks.temporaries import SIZES, MiB
from benchmarks.workloads import IRREGULAR, WORKLOADS

PAIRS = 50_000
CYCLES = 5


def resident():
    return psutil.Process().memory_info().rss


def cycle_after_learning(workload, size, keep=False):
    """The reserve over the live peak, and the page faults, once a workspace has learnt its size.
    That takes two cycles if each one's result lives on until the next replaces it."""
    plain = IRREGULAR[workload] if workload in IRREGULAR else WORKLOADS[workload](size)[0]
    workspace, results = tn.Workspace(), collections.deque(maxlen=keep)
    for cycle in range(-1 - keep, CYCLES):
        if cycle == 0:
            faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            os.access("/learnt", os.F_OK)  # a mark for strace
        with workspace:
            results.append(plain())
    os.access("/learnt", os.F_OK)
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults
    stats = workspace.stats()
    return (stats.live + stats.cached) / stats.peak, faults


def system_calls_after_learning(*case):
    """Of any kind, by the whole process."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        in_fresh_process(cycle_after_learning, *case, under=["strace", "-fo", log])
        _, between, _ = re.split(r'.*"/learnt".*\n', log.read_text())
    return len(between.splitlines())


def learnt_workspaces():
    traced, rows, reserves, calls = shutil.which("strace"), [], [], []
    loops = {f"{name}, {size} MiB": (name, size * MiB) for name in WORKLOADS for size in SIZES}
    loops |= {f"{name}, 16 MiB, result kept": (name, 16 * MiB, True) for name in WORKLOADS}
    for name, case in (loops | {name: (name, 0) for name in IRREGULAR}).items():
        reserve, faults = in_fresh_process(cycle_after_learning, *case)
        reserves.append(reserve)
        calls.append(system_calls_after_learning(*case) if traced else "?")
        rows.append([name, f"{reserve:.2f}", str(calls[-1]), str(faults)])
    header = ["Loop", "Reserve over peak", "System calls", "Page faults"]
    print_table(f"A workspace, in the {CYCLES} cycles after it has learnt its size", header, rows)
    promise = "System calls of a workspace that has learnt its size"
    return [
        at_most(promise, sum(calls), 0) if traced else Target(promise, "needs strace", None),
        at_most("Its reserve over the live peak, in the loops", max(reserves[: len(loops)]), 1.25),
        at_most("The same, with irregular sizes", max(reserves[len(loops) :]), 1.25),
    ]


def fragment(managed):
    """The live bytes, and the resident growth with the large arrays freed and with all freed."""
    trim = tn.trim if managed else lambda: ctypes.CDLL(None).malloc_trim(0)
    small, large = [None] * PAIRS, [None] * PAIRS
    trim()
    start = resident()
    with tn.scope() if managed else contextlib.nullcontext():
        for index in range(PAIRS):
            small[index], large[index] = np.ones(1000, np.uint8), np.ones(3000, np.uint8)
    large.clear()
    trim()
    live, with_small = sum(array.nbytes for array in small), resident() - start
    small.clear()
    trim()
    return live, with_small, resident() - start


def fragmentation():
    _, *stock = in_fresh_process(fragment, False)
    live, *own = in_fresh_process(fragment, True)
    rows = [
        [name, f"{some / MiB:.1f} MiB", f"{none / MiB:.1f} MiB"]
        for name, (some, none) in {"glibc, malloc_trim": stock, "Tenure, trim()": own}.items()
    ]
    header = ["Allocator", f"Large ones freed, {live / MiB:.1f} MiB live", "All freed"]
    print_table("Interleaved 1 kB and 3 kB arrays: resident growth", header, rows)
    return [
        at_most("Resident growth over live bytes, large arrays freed", own[0] / live, 1.35),
        at_most("Resident growth, all freed", own[1] / MiB, 5, " MiB"),
    ]


def idle_after(total, size):
    """The cached bytes, and the resident growth, once `total` bytes were freed with no trim."""
    start = resident()
    with tn.scope():
        [np.ones(size, np.uint8) for _ in range(total // size)]
    return tn.stats().cached, resident() - start


def idle_cache():
    rows, worst = [], 0
    for size in 4000, 160 * 1024, 8 * MiB:
        figures = [in_fresh_process(idle_after, total * 1024 * MiB, size) for total in (1, 2)]
        rows.append([f"{size:,} B", *(f"{n / MiB:.0f} MiB" for each in figures for n in each)])
        worst = max(worst, *(growth for _, growth in figures))
    header = ["Arrays of", "1 GiB freed: cached", "resident", "2 GiB freed: cached", "resident"]
    print_table("An idle cache, with no trim()", header, rows)
    return at_most("Resident growth with an idle cache, at worst", worst / MiB, 300, " MiB")


def run(rounds):
    """These figures do not vary, so one round does."""
    return [*learnt_workspaces(), *fragmentation(), idle_cache()]
