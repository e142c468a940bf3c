"""The user's own pytest process: has the tests that passed checked, and reports the verdicts."""

from __future__ import annotations

import collections
import json
import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from .._messages import KNOWN, LEAK, NOT_CHECKED, Launch, Result
from . import summary
from .known import KnownLeaks
from .supervisor import Job, check_tests

REPORT_SCHEMA = 1


class Gate:
    def __init__(self, config: pytest.Config, launch: Launch) -> None:
        self._config, self._launch = config, launch
        self._report_path = _path(config, "leaks_report")
        self._accept: bool = config.getoption("leaks_accept")
        if self._report_path and self._report_path.is_dir():
            raise pytest.UsageError(f"--leaks-report: {self._report_path} is a folder")
        self._known = KnownLeaks(_path(config, "leaks_known"), may_be_new=self._accept)
        self._seconds: collections.defaultdict[str, float] = collections.defaultdict(float)
        self._called: set[str] = set()
        self._obstacles: dict[str, str] = {}  # why a test cannot be checked
        self._results: dict[str, Result] = {}
        self._stale: list[str] = []
        self._notes: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        test = report.nodeid
        in_groups = self._config.getoption("dist", None) == "loadgroup"
        if in_groups and test.rfind("@") > test.rfind("]"):
            test = test.rpartition("@")[0]  # pytest-xdist added the name of its group
        self._seconds[test] += report.duration
        is_subtest = hasattr(report, "context")
        if report.failed:
            self._obstacles[test] = "the test failed"
        elif report.skipped and not is_subtest:
            xfailed = hasattr(report, "wasxfail")
            reason = "the test failed, as expected" if xfailed else "the test was skipped"
            self._obstacles.setdefault(test, reason)
        elif report.passed and report.when == "call":
            self._called.add(test)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Generator[None, Any, None]:
        outcome = yield
        passed = {
            test: seconds
            for test, seconds in self._seconds.items()
            if test in self._called and test not in self._obstacles
        }
        for test in self._seconds:
            reason = "pytest stopped early" if test in passed else "the test did not run"
            self._results[test] = Result(test, NOT_CHECKED, self._obstacles.get(test, reason))
        if passed and outcome.excinfo is None:
            try:
                self._check(passed)
            except KeyboardInterrupt as error:
                if not hasattr(outcome, "force_exception"):  # pluggy before 1.1
                    raise
                outcome.force_exception(error)

    def _check(self, tests: dict[str, float]) -> None:
        progress = summary.Progress(self._config, len(tests))

        def record(result: Result) -> None:
            if result.verdict == LEAK and (self._accept or result.id in self._known):
                result = result._replace(verdict=KNOWN)
            self._results[result.id] = result
            progress.show(result)

        self._notes += check_tests(Job(self._config, self._launch, self._known, record), tests)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        results = list(self._results.values())
        self._stale = self._known.find_stale(results)
        if session.exitstatus == pytest.ExitCode.OK and any(r.verdict == LEAK for r in results):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        try:
            if self._report_path:
                _write(self._report_path, json.dumps(self._report(), indent=1) + "\n")
            if self._accept and self._known.path:
                _write(self._known.path, self._known.updated(results))
                self._stale = []
                self._notes.append(f"Updated {self._known.path}.")
        except OSError as error:
            self._notes.append(f"ERROR: cannot write the results of --leaks: {error}")
            session.exitstatus = pytest.ExitCode.USAGE_ERROR

    def _report(self) -> dict[str, object]:
        fields = "id", "verdict", "reason", "where"
        return {
            "schema": REPORT_SCHEMA,
            "tests": [{name: getattr(r, name) for name in fields} for r in self._results.values()],
            "missing_counters": summary.missing_counters(),
            "stale": self._stale,
        }

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._results or self._notes:
            summary.write(terminalreporter, list(self._results.values()), self._stale, self._notes)


def _path(config: pytest.Config, option: str) -> Path | None:
    """Make the path absolute now, since a test may change the working folder."""
    name = config.getoption(option)
    return config.invocation_params.dir / Path(name).expanduser() if name else None


def _write(path: Path, text: str) -> None:
    """Replace a file whole, or not at all."""
    if path.exists() and not path.is_file():  # such as /dev/stdout
        path.write_text(text, "utf-8")
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_text(text, "utf-8", "backslashreplace")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
