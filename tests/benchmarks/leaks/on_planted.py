"""`assert_no_leaks` against psleak, pytest-memray and tracemalloc, on the same planted code.

Each tool has one setting for all rows. Its check returns "leak", "clean" or "skipped", and the
seconds that it took, with its warm-up and its report but without imports.
"""

import collections
import functools
import gc
import importlib.util
import statistics
import time
import tracemalloc

from benchmarks.harness.measure import in_fresh_process
from benchmarks.harness.report import Target, print_table
from benchmarks.leaks import rivals
from benchmarks.leaks.rivals import LIMIT, repeat, timed
from benchmarks.planted import LEAKS, NOT_LEAKS, SCARCE
from tenure.testing import LeakError, assert_no_leaks

# pytest-memray and tracemalloc have no defaults, so these are chosen in their favour: the warm-up
# fills every cache, and the smallest leak comes to more than the limit.
WARMUP, CALLS = 10_000, 10_000
SCARCE_WARMUP, SCARCE_CALLS = 100, 300


def make(row):
    return (LEAKS | NOT_LEAKS)[row]()


def loops(row):
    return (SCARCE_WARMUP, SCARCE_CALLS) if row in SCARCE else (WARMUP, CALLS)


def with_tenure(row):
    """Its defaults."""
    return timed(functools.partial(assert_no_leaks, make(row)), LeakError)


def with_psleak(row):
    return rivals.with_psleak(make(row))


def with_memray(row):
    return rivals.with_memray(make(row), *loops(row))


def with_tracemalloc(row):
    """Two snapshots, each after a collection, may differ by less than LIMIT in all. The warm-up is
    traced too, or whatever replaced an entry of a cache would count as growth."""
    fn, (warmup, calls) = make(row), loops(row)

    def snapshot_after(times):
        repeat(fn, times)
        gc.collect()
        return tracemalloc.take_snapshot()

    start = time.perf_counter()
    tracemalloc.start()
    before, after = snapshot_after(warmup), snapshot_after(calls)
    tracemalloc.stop()
    lines = after.compare_to(before, "lineno")
    growth = sum(
        line.size_diff for line in lines if line.traceback[0].filename != tracemalloc.__file__
    )
    return "leak" if growth >= LIMIT else "clean", time.perf_counter() - start


OURS = "assert_no_leaks"
TOOLS = {  # each with its module, its check and its environment
    OURS: ("tenure", with_tenure, {}),
    "psleak": ("psleak", with_psleak, rivals.PSLEAK_VARIABLES),
    "pytest-memray": ("pytest_memray", with_memray, {}),
    "tracemalloc": ("tracemalloc", with_tracemalloc, {}),
}


def trial(tool, row):
    """The verdict, and the seconds if there are any."""
    module, check, variables = TOOLS[tool]
    if not importlib.util.find_spec(module):
        return "not installed", None
    try:
        finding, seconds = in_fresh_process(check, row, **variables)
    except RuntimeError:  # the process has printed why
        return "error", None
    if row in LEAKS:
        return {"leak": "right", "clean": "missed"}.get(finding, finding), seconds
    return {"leak": "false alarm", "clean": "right"}.get(finding, finding), seconds


def cell(trials):
    counts = collections.Counter(verdict for verdict, _ in trials)
    words = [
        verdict if count == len(trials) else f"{verdict} {count} of {len(trials)}"
        for verdict, count in counts.most_common()
    ]
    if times := [seconds for _, seconds in trials if seconds is not None]:
        words.append(f"{statistics.median(times) * 1e3:,.0f} ms")
    return ", ".join(words)


def run(rounds):
    rows, right = [], collections.Counter()
    for row in LEAKS | NOT_LEAKS:
        trials = {tool: [trial(tool, row) for _ in range(rounds)] for tool in TOOLS}
        rows.append([row, "yes" if row in LEAKS else "no", *map(cell, trials.values())])
        for tool, each in trials.items():
            right[tool] += all(verdict == "right" for verdict, _ in each)
    scores = {tool: f"{right[tool]} of {len(rows)}" for tool in TOOLS}
    table = [*rows, ["Right in every round", "", *scores.values()]]
    print_table("Leak finders: verdict, and time of the check", ["Code", "Leaks", *TOOLS], table)
    return [Target(f"{OURS} gets every row right", scores[OURS], right[OURS] == len(rows))]
