"""psleak and pytest-memray, each used as its manual advises.

A check returns "leak", "clean" or "skipped", and the seconds that it took. This module imports
neither Tenure nor NumPy, so that it can check any release of NumPy.
"""

import contextlib
import functools
import os
import sys
import tempfile
import time
import unittest
from pathlib import Path

import pytest

PSLEAK_VARIABLES = {"PYTHONMALLOC": "malloc", "PYTHONUNBUFFERED": "1"}
LIMIT = 4096  # bytes

_MEMRAY_TEST = f"""
import gc, pytest

@pytest.mark.limit_leaks("{LIMIT} B")
def test_row(warm_loop):
    warm_loop()
    gc.collect()
"""


def repeat(fn, times):
    for _ in range(times):
        fn()


def timed(check, alarm):
    finding, start = "clean", time.perf_counter()
    try:
        check()
    except alarm:
        finding = "leak"
    except unittest.SkipTest:
        finding = "skipped"
    return finding, time.perf_counter() - start


def with_psleak(fn, *, cycles_are_leaks=True):
    """Its defaults, which need PSLEAK_VARIABLES. It counts references only to the arguments that
    it is given, and only from Python 3.12. It reports cyclic garbage unless told not to."""
    import psleak

    case = psleak.MemoryLeakTestCase()
    options = {} if cycles_are_leaks else {"checkers": psleak.Checkers.exclude("gcgarbage")}
    call = (fn.func, *fn.args) if isinstance(fn, functools.partial) else (fn,)
    with contextlib.redirect_stdout(sys.stderr):
        return timed(lambda: case.execute(*call, **options), psleak.Error)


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


def with_memray(fn, warmup, calls):
    """`limit_leaks` around a loop, with LIMIT for each call stack. It tracks only the test's body,
    so a fixture does the warm-up. No `filter_fn` excuses a known cache."""

    class Fixtures:
        @pytest.fixture
        def warm_loop(self):
            repeat(fn, warmup)
            return functools.partial(repeat, fn, calls)

    outcome = _Outcome()
    options = ["--disable-plugin-autoload", "-p", "pytest_memray.plugin", "-p", "no:terminal"]
    options += [f"--config-file={os.devnull}", "-p", "no:cacheprovider"]  # nox's TMPDIR is in ours
    with tempfile.TemporaryDirectory() as folder:
        test = Path(folder, "test_row.py")
        test.write_text(_MEMRAY_TEST)
        arguments = [str(test), "--memray", "--hide-memray-summary", *options]
        pytest.main(arguments, [outcome, Fixtures()])
    return outcome.result
