"""Runs one test again and again, and drops what pytest keeps from each run.

pytest has no public way to run a test twice, so this module uses its internals.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import shutil
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
from _pytest.outcomes import TEST_OUTCOME
from _pytest.runner import call_and_report

from .._engine import find_objects
from . import hypothesis

_MAX_REASON = 200


class CannotRepeat(Exception):
    """The test did not pass this time."""


class Repeater:
    def __init__(self, item: Any) -> None:
        self.id: str = item.nodeid
        self.failed_subtests: list[pytest.TestReport] = []
        self._item = item
        self._lists = {name: list(each) for name, each in vars(item).items() if type(each) is list}
        self._doctest_globals = dict(item.dtest.globs) if hasattr(item, "dtest") else None
        self._finalizers: list[list[Callable[[], object]]] = []

    def run_first(self) -> dict[str, Any]:
        """Run the test, and return the objects that it used, by name."""
        used: dict[str, Any] = {}
        self._run(lambda: used.update(self._find_used_objects()))
        return used

    def run(self) -> None:
        """Set up, call and tear down. Fixtures of a wider scope than the test stay as they are."""
        lengths = [len(each) for each in self._finalizers]
        self._run(lambda: None)
        for finalizers, length in zip(self._finalizers, lengths):
            finalizers[length:] = [each for each in finalizers[length:] if not _is_pytests(each)]

    def leave_for(self, following: pytest.Item | None) -> None:
        """Tear down the fixtures that the next test does not share."""
        # The user's own run has reported any error in them.
        with contextlib.suppress(*TEST_OUTCOME), warnings.catch_warnings(record=True):
            self._item.session._setupstate.teardown_exact(following)

    def _run(self, after_call: Callable[[], None]) -> None:
        item = self._item
        self._renew()
        with warnings.catch_warnings(record=True), hypothesis.one_run_of(item):
            reports = [call_and_report(item, "setup", log=False)]
            if reports[0].passed:
                reports.append(call_and_report(item, "call", log=False))
                after_call()
            folder = getattr(item, "funcargs", {}).get("tmp_path")
            reports.append(call_and_report(item, "teardown", log=False, nextitem=item.parent))
        if not self._finalizers:
            self._finalizers = self._find_finalizers()
        self._forget()
        if folder:
            self._remove(folder)
        for report in [*self.failed_subtests, *reports]:
            if not report.passed:
                raise CannotRepeat(_describe(report))

    def _remove(self, tmp_path: Any) -> None:
        """Have the next run get the same path, so that nothing that remembers paths will grow."""
        factory = self._item.config._tmp_path_factory
        # A fixture of the user's may have taken the name, and a test may have stayed in there.
        is_pytests = getattr(tmp_path, "parent", None) == factory.getbasetemp()
        if is_pytests and not Path.cwd().is_relative_to(tmp_path):
            shutil.rmtree(tmp_path, ignore_errors=True)
            getattr(factory, "_next_number", {}).clear()

    def _renew(self) -> None:
        item = self._item
        if getattr(item, "_request", True) is False:
            item._initrequest()
        if self._doctest_globals is not None:
            item.dtest.globs = dict(self._doctest_globals)

    def _forget(self) -> None:
        item = self._item
        if hasattr(item, "_request"):
            item._request, item.funcargs = False, None
        if isinstance(item, pytest.Function) and item.cls:
            vars(item).pop("_instance", None)  # each run has its own `self`
            item._obj = None
        for name, values in self._lists.items():  # captured output, properties and added marks
            if type(current := getattr(item, name, None)) is list:
                current[:] = values

    def _find_finalizers(self) -> list[list[Callable[[], object]]]:
        """Return the lists to which pytest adds a callback each time that a fixture is used."""
        fixtures = getattr(getattr(self._item, "_request", None), "_fixture_defs", {}).values()
        of_nodes = [finalizers for finalizers, _ in self._item.session._setupstate.stack.values()]
        return [*of_nodes, *(getattr(each, "_finalizers", []) for each in fixtures)]

    def _find_used_objects(self) -> dict[str, Any]:
        item = self._item
        parameters = getattr(getattr(item, "callspec", None), "params", {})
        values = [(f"the parameter {name}", each) for name, each in parameters.items()]
        for name, each in getattr(item, "funcargs", {}).items():
            if not str(type(each).__module__).startswith("_pytest."):
                values.append((f"the fixture {name}", each))
        function = getattr(item, "function", None)
        if function and (instance := getattr(item, "instance", None)) is not None:
            values += _attributes_named_by(inspect.unwrap(function), instance)
        return find_objects(function and inspect.unwrap(function), values)


def _attributes_named_by(method: Any, instance: object) -> Iterator[tuple[str, object]]:
    for name in getattr(getattr(method, "__code__", None), "co_names", ()):
        value = inspect.getattr_static(instance, name, None)
        if getattr(value, "__globals__", {}).get("__unittest") is None:  # not `self.assertEqual`
            yield f"self.{name}", value


def _is_pytests(finalizer: Callable[[], object]) -> bool:
    """Whether it only tells a fixture to finish. The first run left one that does the same."""
    function = finalizer.func if isinstance(finalizer, functools.partial) else finalizer
    return getattr(function, "__module__", None) == "_pytest.fixtures"


def _describe(report: Any) -> str:
    if report.skipped:
        return "it was skipped when repeated"
    crash = getattr(report.longrepr, "reprcrash", None)
    lines = (crash.message if crash else report.longreprtext).strip().splitlines() or [""]
    part = "it" if report.when == "call" else f"its {report.when}"
    return f"{part} failed when repeated: {lines[0][:_MAX_REASON]}"
