"""Decides whether a run of the tests was a pass."""

import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from tenure_release.evidence.results import Status
from tenure_release.matrix.run import Case
from tenure_release.output.console import counted

_MAX_MESSAGE_CHARS = 2000
_UNITTEST = re.compile(r"^Ran (\d+) tests? in .*\n\nOK(?: \(skipped=(\d+))?", re.MULTILINE)


def read_reports(folders: Sequence[Path]) -> tuple[Case, ...] | None:
    """Return the tests of every run of pytest, or None if one of the runs left no report."""
    try:
        reports = [ElementTree.parse(folder / "junit.xml") for folder in folders]
        return tuple(_case(each) for report in reports for each in report.iter("testcase"))
    except (OSError, ValueError, ElementTree.ParseError):
        return None


def _case(element: ElementTree.Element) -> Case:
    identity = element.get("classname", ""), element.get("name", ""), float(element.get("time", 0))
    for outcome in "failure", "error", "skipped":
        if (found := element.find(outcome)) is not None:
            said = "\n".join(re.findall(r"^E {1,7}(.*)", found.text or "", re.MULTILINE))
            return Case(*identity, outcome, (said or found.get("message", ""))[:_MAX_MESSAGE_CHARS])
    return Case(*identity, "passed")


def judge(
    exited_ok: bool, output: str, cases: Sequence[Case] | None, *, skips: bool = False
) -> tuple[Status, str]:
    """A cell passes only if pytest says so, and every test that it selected ran and passed.

    With `skips`, a test may also be skipped, or fail as expected.
    """
    if cases is None:
        return "failed", "it left no report"
    cases = [case for case in cases if case.name]  # an interrupted test has no name
    if failures := sum(case.outcome in ("failure", "error") for case in cases):
        return "failed", f"{failures} of {len(cases)} tests failed"
    skipped = sum(case.outcome == "skipped" for case in cases)
    if skipped and not skips:
        return "failed", f"{skipped} of {len(cases)} tests were skipped"
    counts = re.search(r"collected (\d+) items?(?: / (\d+) deselected)?", output)
    if counts and len(cases) < (selected := int(counts[1]) - int(counts[2] or 0)):
        return "failed", f"it stopped after {len(cases)} of {selected} tests"
    if not cases:
        return "failed", "no test was selected"
    if not exited_ok:
        return "failed", f"{counted(len(cases), 'test')} passed before that"
    return _tally(len(cases), skipped)


def judge_command(exited_ok: bool, output: str) -> tuple[Status, str]:
    """Judge a command that ran no pytest by its exit status. unittest's counts are read too."""
    if not exited_ok:
        return "failed", ""
    runs = _UNITTEST.findall(output)
    if not runs:
        return "passed", "the command succeeded"
    return _tally(*(sum(int(run[at] or 0) for run in runs) for at in (0, 1)))


def _tally(tests: int, skipped: int) -> tuple[Status, str]:
    if skipped >= tests:
        return "not run", "every test was skipped" if tests else "the command found no test"
    return "passed", counted(tests - skipped, "test") + (f", {skipped} skipped" if skipped else "")
