"""Runs a cell's pytest with `--leaks`, and reads the verdicts.

The wheel of tenure-release carries the plugin's source, and a cell gets a copy. So the plugin has
the pipeline's own version however that was installed, and no index is asked for it.
"""

import dataclasses
import re
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from tenure_release.environments.venvs import Environment
from tenure_release.errors import BadInput
from tenure_release.evidence.records import read_record
from tenure_release.evidence.results import LeakCheck, LeakVerdict
from tenure_release.matrix.cells.suite import site_packages
from tenure_release.matrix.pythons import Python
from tenure_release.matrix.under_test import BuildUnderTest
from tenure_release.output.console import counted
from tenure_release.settings.matrix import PLAIN, Cell

_PACKAGE = "tenure_leaks"
_IN_WHEEL = Path(__file__).parent / "inside" / _PACKAGE
_IN_CHECKOUT = Path(__file__, "../../../../../../src/leaks", _PACKAGE).resolve()  # if editable
_MAX_LEAKS_SHOWN = 3
_MAX_REASONS = 20
_MEMRAY_ADVICE = "run `pip install memray`", "add memray to the tests' requirements"  # in a cell


@dataclass(frozen=True)
class _Report:
    MAX_MIB = 256
    tests: tuple[LeakVerdict, ...]
    missing_counters: tuple[str, ...] = ()
    stale: tuple[str, ...] = ()


class Gate:
    """Gives a cell's pytest the plugin, if the policy wants that and the plugin can run there."""

    def __init__(
        self, cell: Cell, build: BuildUnderTest, python: Python, environment: Environment
    ) -> None:
        wanted = build.project.policy.tests.leaks
        # Other modes, such as a sanitizer's, keep memory of their own that would look like a leak.
        self._wanted = cell.mode.name == PLAIN and (bool(cell.wheel) if wanted is None else wanted)
        self._obstacle = _obstacle(build, python, environment) if self._wanted else ""
        self._folder = environment.path.parent
        self.arguments: list[str] = []
        self.variables: dict[str, str] = {}
        if self._wanted and not self._obstacle:
            copy = site_packages(environment) / _PACKAGE
            if not copy.exists():  # the project may have asked for a version of its own
                source = _IN_WHEEL if _IN_WHEEL.is_dir() else _IN_CHECKOUT
                shutil.copytree(source, copy, ignore=shutil.ignore_patterns("__pycache__"))
            self.variables["PYTEST_PLUGINS"] = f"{_PACKAGE}.plugin"
            self.arguments += ["--leaks", "--leaks-report={reports}/leaks.json"]
            self.arguments += [f"--leaks-known={build.known_leaks}"] if build.known_leaks else []

    def read(self, runs: Sequence[Path]) -> LeakCheck | None:
        """Join the verdicts in the report folder of each run of pytest."""
        if not self._wanted:
            return None
        if not runs or self._obstacle:
            return LeakCheck(self._obstacle if runs else "the test command does not run pytest")
        try:
            reports = [read_record(folder / "leaks.json", _Report) for folder in runs]
        except BadInput:
            return LeakCheck("pytest left no report of leaks")
        tests = [test for report in reports for test in report.tests]
        reasons = Counter(test.reason for test in tests if test.verdict == "not checked")
        return LeakCheck(
            clean=sum(test.verdict == "clean" for test in tests),
            leaks=tuple(self._shorten(test) for test in tests if test.verdict in ("leak", "known")),
            unchecked=reasons.total(),
            reasons=dict(reasons.most_common(_MAX_REASONS)),
            missing_counters=reports[0].missing_counters,
            stale=tuple(entry for report in reports for entry in report.stale),
        )

    def _shorten(self, test: LeakVerdict) -> LeakVerdict:
        """Drop the cell's temporary folders from paths, so that all cells name a place alike."""
        folder = "|".join(re.escape(str(each)) for each in (self._folder.resolve(), self._folder))
        prefix = re.compile(rf"(?:{folder})[/\\](?:project|run|environment\S*?site-packages)[/\\]")
        lines = (prefix.sub("", each).replace(*_MEMRAY_ADVICE) for each in test.where)
        return dataclasses.replace(test, where=tuple(lines))


def _obstacle(build: BuildUnderTest, python: Python, environment: Environment) -> str:
    if python.pypy_abi or python.numbers < (3, 9):
        return "tenure-leaks needs CPython 3.9 or later"
    if Version(environment.versions().get("pytest", "7")) < Version("7"):
        return "tenure-leaks needs pytest 7 or later"
    if (named := build.project.policy.tests.known_leaks) and not build.known_leaks:
        return f"the sdist lacks {named}, which lists the known leaks, and no checkout has it"
    return ""


def describe(check: LeakCheck) -> str:
    """Say how many tests have a new leak, and name a test for each of the first places."""
    lines = [f"a new leak in {counted(len(check.new), 'test')}"]
    places = {test.where: test for test in reversed(check.new)}
    for test in list(reversed(places.values()))[:_MAX_LEAKS_SHOWN]:
        lines += [f"  | {test.id}: {test.reason}", *(f"  |   {each}" for each in test.where)]
    return "\n".join(lines)
