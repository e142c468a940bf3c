"""The page and the JUnit file, from a run with every kind of cell."""

import dataclasses
import re
from xml.etree import ElementTree

from support.release import read_json
from tenure_release.evidence.results import CellResult, LeakCheck, MatrixEvidence
from tenure_release.matrix.junit import junit
from tenure_release.matrix.page import page
from tenure_release.matrix.run import Case, Run

HOSTILE = '<script>"&\x1b[2J'

CELLS = (
    CellResult("a", "real", "passed", "1 tests", "a", memory=((0.2, 30), (0.4, 90)), peak_mib=90),
    CellResult(
        "a-asan", "real", "failed", f"crashed\n{HOSTILE}", "a", "asan", rebuilt=True, repeat=HOSTILE
    ),
    CellResult("b", "simulated", "not run", HOSTILE, "b", python="3.14", dependencies="oldest"),
)
RUN = Run(
    HOSTILE,
    "1.0",
    "quick",
    (MatrixEvidence(HOSTILE, "0", "1", ("0",), CELLS, "quick"),),
    {"a": (Case("tests.it", HOSTILE, 0.5, "passed"),)},
    missing=("c",),
)


def test_page_has_a_link_and_a_card_for_each_cell_and_needs_nothing_else():
    text = page(RUN)
    assert sorted(re.findall(r'href="([^"]*)"', text)) == ["#a", "#a-asan", "#b"]
    assert re.findall(r'<(?:section|li) id="([^"]*)"', text) == ["a-asan", "a", "b"]
    assert (text.count("<polyline"), "rebuilt from the sdist" in text) == (1, True)
    assert not re.search(r"<script|\x1b|src=|url\(", text)


def test_junit_has_a_verdict_for_a_cell_that_left_no_test():
    suites = ElementTree.fromstring(junit(RUN))
    counts = {
        suite.get("name"): [int(suite.get(key)) for key in ("tests", "failures", "skipped")]
        for suite in suites
    }
    assert counts == {"a": [2, 0, 0], "a-asan": [1, 1, 0], "b": [1, 0, 1], "c": [1, 0, 1]}


def test_run_leaves_its_reports(built):
    folder = built / "dist/matrix/release"
    assert [cell for cell, cases in read_json(folder / "run.json")["cases"].items() if cases]
    assert len(list(ElementTree.parse(folder / "junit.xml").iter("testsuite"))) == 3
    assert "2 passed, 0 failed, 1 not run" in (folder / "index.html").read_text()
    assert "3 passed" in (folder / "logs/cpu.log").read_text()


def test_unchecked_leaks_are_listed_before_the_many_cells_that_did_not_run():
    unchecked = dataclasses.replace(CELLS[0], leaks=LeakCheck("no pytest"))
    evidence = dataclasses.replace(RUN.evidence[0], cells=(CELLS[2], unchecked))
    assert [gap[0] for gap in dataclasses.replace(RUN, evidence=(evidence,)).gaps()] == ["a", "b"]


def test_emulated_pass_with_a_real_gpu_is_no_real_pass():
    emulated = dataclasses.replace(CELLS[0], emulated=True)
    evidence = dataclasses.replace(RUN.evidence[0], cells=(emulated,))
    assert (evidence.passed, evidence.passed_on("real")) == (True, False)


def test_wheel_that_no_cell_chose_is_reported_once_and_a_tested_one_has_only_its_own_cells():
    others = [CellResult(name, "real", "not run", "another", passed_over=True) for name in "xy"]
    tested = MatrixEvidence("a-1-py3-none-one.whl", "0", "1", (), (*others, CELLS[0]))
    untested = MatrixEvidence("a-1-py3-none-two.whl", "0", "1", (), tuple(others))
    assert list(dataclasses.replace(RUN, evidence=(tested, untested)).labelled()) == ["a", "x"]
