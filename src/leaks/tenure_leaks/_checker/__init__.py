"""The second pytest process, which repeats the tests that passed and sends back their verdicts."""

from __future__ import annotations

import collections
import os
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import pytest

from .._messages import CLEAN, LEAK, NOT_CHECKED, OPT_OUT, Message, Orders, Result
from .repeats import Repeater
from .verdicts import Judge

# The user's process has done what these options ask for, and nothing here may undo or redo it.
_OPTIONS: dict[str, object] = {
    "leaks": False,
    "leaks_accept": False,
    "usepdb": False,
    "trace": False,
    "xmlpath": None,
    "pastebin": None,
    "cacheclear": False,
    "log_file": os.devnull,
    "log_cli_level": None,
    "maxfail": 0,
    "continue_on_collection_errors": True,
    "numprocesses": 0,  # pytest-xdist
    "dist": "no",
    "tx": [],
    "htmlpath": None,  # pytest-html
    "report_log": None,  # pytest-reportlog
    "json_report": False,  # pytest-json-report
    "allure_report_dir": None,  # allure-pytest
    "memray": False,  # pytest-memray
    "benchmark_disable": True,  # pytest-benchmark
}

# Plugins store what these hooks tell them, which would look like a leak.
_REPORTING_HOOKS = "pytest_runtest_logreport", "pytest_exception_interact"


def become_checker(config: pytest.Config, folder: str) -> None:
    orders = Orders.read(Path(folder))
    for name, value in orders.restore.items():  # for the processes that the tests start
        os.environ.pop(name, None)
        os.environ.update({} if value is None else {name: value})
    options = vars(config.option)
    options.update({name: value for name, value in _OPTIONS.items() if name in options})
    options["basetemp"] = str(Path(folder, "tmp"))
    if options.get("hypothesis_seed", "") is None:
        options["hypothesis_seed"] = "0"  # so that each repeat has the same examples
    config.pluginmanager.register(_Checker(config, Path(folder), orders))


class _Checker:
    def __init__(self, config: pytest.Config, folder: Path, orders: Orders) -> None:
        self._tests, self._folder, self._parent = set(orders.tests), folder, os.getppid()
        self._judge = Judge(
            config.getoption("leaks_seconds"), set(orders.known), self._send_for_now
        )
        # Two tests can have one id, if their files are outside pytest's root folder.
        self._left: collections.Counter[str] = collections.Counter()
        self._worst: dict[str, Result] = {}
        self._cases: dict[str, int] = {}

    @pytest.hookimpl(hookwrapper=True)
    def pytest_pycollect_makeitem(self) -> Generator[None, Any, None]:
        """Count each function's sets of parameters, before any is deselected."""
        outcome = yield
        if outcome.excinfo is None and isinstance(items := outcome.get_result(), list):
            self._cases.update({item.nodeid: len(items) for item in items})

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        for name in _REPORTING_HOOKS:
            hook = getattr(session.config.hook, name)
            for each in hook.get_hookimpls():
                hook._remove_plugin(each.plugin)
        # Registered last, this comes before the plugins that run a test in their own way.
        session.config.pluginmanager.register(_Protocol(self._check))
        items = [item for item in session.items if item.nodeid in self._tests]
        self._left.update(item.nodeid for item in items)
        for test in sorted(self._tests.difference(self._left)):
            reason = "a second run of pytest collected no test with this id"
            Message(Result(test, NOT_CHECKED, reason), final=True).send(self._folder)
        for item, following in zip(items, [*items[1:], None]):
            if self._judge.has_leaked_too_much or os.getppid() != self._parent:
                break
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        return True

    def _check(self, item: pytest.Item, repeater: Repeater) -> None:
        if mark := item.get_closest_marker(OPT_OUT):
            reasons = map(str, (*mark.args, *mark.kwargs.values()))
            result = Result(item.nodeid, NOT_CHECKED, ": ".join([f"marked {OPT_OUT}", *reasons]))
        else:
            self._send_for_now(Result(item.nodeid, NOT_CHECKED))
            result = self._judge.examine(repeater)
        result = result._replace(cases=self._cases.get(result.id, 1))
        self._left[result.id] -= 1
        if result.verdict != CLEAN:
            self._worst[result.id] = result
        if result.verdict == LEAK or not self._left[result.id]:
            Message(self._worst.get(result.id, result), final=True).send(self._folder)

    def _send_for_now(self, result: Result) -> None:
        Message(result, final=False).send(self._folder)


class _Protocol:
    """Checks each test in place of running it. Other plugins' wrappers still surround it."""

    def __init__(self, check: Callable[[pytest.Item, Repeater], None]) -> None:
        self._check = check
        self._repeater: Repeater | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        self._repeater = Repeater(item)
        self._check(item, self._repeater)
        self._repeater.leave_for(nextitem)
        return True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Only subtests are reported during a repeat."""
        if report.failed and self._repeater:
            self._repeater.failed_subtests.append(report)

    @pytest.hookimpl(tryfirst=True, optionalhook=True)
    def pytest_timeout_set_timer(self) -> bool:
        """Keep pytest-timeout from applying the limit of one run to all the repeats."""
        return True
