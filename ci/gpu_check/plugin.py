"""A pytest plugin that runs one part of one file, and writes down each event as it happens.

pytest's own JUnit report is written at the end, so a run that is killed leaves none.
"""

import json
from pathlib import Path

import pytest

_MAX_MESSAGE = 1000


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--events", type=Path, help="the file to add lines of JSON to")
    parser.addoption("--only-file", type=Path, help="collect no other test file")
    parser.addoption("--part", default="0/1", help="I/N: every Nth test, from the Ith")


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_Recorder(config.getoption("--events")))


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    only = config.getoption("--only-file")
    return True if only and not only.absolute().is_relative_to(collection_path) else None


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    first, step = map(int, config.getoption("--part").split("/"))
    items[:] = items[first::step]


class _Recorder:
    def __init__(self, events: Path) -> None:
        self._events = events
        self._reports: list[pytest.TestReport] = []

    def _write(self, **event: object) -> None:
        with self._events.open("a", encoding="utf-8") as file:
            file.write(json.dumps(event) + "\n")

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._write(selected=[item.nodeid for item in session.items])

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._write(started=nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        reports, self._reports = self._reports, []
        outcome, message = "passed", ""
        if bad := next((each for each in reports if not each.passed), None):
            outcome = "skipped" if bad.skipped else "failure" if bad.when == "call" else "error"
            crash = getattr(bad.longrepr, "reprcrash", None)
            message = (crash.message if crash else bad.longreprtext)[:_MAX_MESSAGE]
            message = message.encode(errors="backslashreplace").decode()  # no lone surrogates
        seconds = round(sum(each.duration for each in reports), 3)
        self._write(ended=nodeid, seconds=seconds, outcome=outcome, message=message)
