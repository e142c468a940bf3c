"""`assert_no_leaks` against psleak, pytest-memray and tracemalloc, on the same planted code.

Each tool has one setting for all rows. Its check returns "leak", "clean" or "skipped", and the
seconds that it took, with its warm-up and its report but without imports.
"""

import collections
import contextlib
import functools
import gc
import importlib.util
import os
import statistics
import sys
import tempfile
import time
import tracemalloc
import unittest
from pathlib import Path

from benchmarks.harness.measure import in_fresh_process
from benchmarks.harness.report import Target, print_table
from benchmarks.planted import LEAKS, NOT_LEAKS, SCARCE
from tenure.testing import LeakError, assert_no_leaks

# pytest-memray and tracemalloc have no defaults, so these are chosen in their favour: the warm-up
# fills every cache, and the smallest leak comes to more than the limit.
WARMUP, CALLS = 10_000, 10_000
SCARCE_WARMUP, SCARCE_CALLS = 100, 300
LIMIT = 4096

_MEMRAY_TEST = """
import gc, pytest
from benchmarks.leak_finders import make, repeat

@pytest.fixture
def fn():
    fn = make({row!r})
    repeat(fn, {warmup})
    return fn

@pytest.mark.limit_leaks("{limit} B")
def test_row(fn):
    repeat(fn, {calls})
    gc.collect()
"""


def make(row):
    return (LEAKS | NOT_LEAKS)[row]()


def repeat(fn, times):
    for _ in range(times):
        fn()


def loops(row):
    return (SCARCE_WARMUP, SCARCE_CALLS) if row in SCARCE else (WARMUP, CALLS)


def timed(check, alarm):
    finding, start = "clean", time.perf_counter()
    try:
        check()
    except alarm:
        finding = "leak"
    except unittest.SkipTest:
        finding = "skipped"
    return finding, time.perf_counter() - start


def with_tenure(row):
    """Its defaults."""
    return timed(functools.partial(assert_no_leaks, make(row)), LeakError)


def with_psleak(row):
    """Its defaults, in the environment that its README asks for. It counts references only to the
    arguments that it is given, and only from Python 3.12. It reports cyclic garbage by design."""
    import psleak

    fn, case = make(row), psleak.MemoryLeakTestCase()
    call = (fn.func, *fn.args) if isinstance(fn, functools.partial) else (fn,)
    with contextlib.redirect_stdout(sys.stderr):
        return timed(lambda: case.execute(*call), psleak.Error)


class _Outcome:
    """A pytest plugin. pytest-memray judges after the body, so pytest's own durations omit that."""

    result = "error", None

    def pytest_runtest_logstart(self):
        self.start = time.perf_counter()

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            alarm = any("memray" in title for title, _ in report.sections)
            findings = {"passed": "clean", "skipped": "skipped", "failed": "error"}
            finding = "leak" if alarm else findings[report.outcome]
            self.result = finding, time.perf_counter() - self.start
            if finding == "error":
                print(report.longrepr, file=sys.__stderr__)


def with_memray(row):
    """`limit_leaks` around a loop, as its manual advises, with LIMIT for each call stack. It tracks
    only the test's body, so a fixture does the warm-up. No `filter_fn` excuses a known cache."""
    import pytest

    (warmup, calls), outcome = loops(row), _Outcome()
    options = ["--disable-plugin-autoload", "-p", "pytest_memray.plugin", "-p", "no:terminal"]
    options += [f"--config-file={os.devnull}", "-p", "no:cacheprovider"]  # nox's TMPDIR is in ours
    with tempfile.TemporaryDirectory() as folder:
        test = Path(folder, "test_row.py")
        test.write_text(_MEMRAY_TEST.format(row=row, warmup=warmup, calls=calls, limit=LIMIT))
        pytest.main([str(test), "--memray", "--hide-memray-summary", *options], [outcome])
    return outcome.result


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
    "psleak": ("psleak", with_psleak, {"PYTHONMALLOC": "malloc", "PYTHONUNBUFFERED": "1"}),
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
