"""`pytest --leaks` on other projects' own test suites, unchanged.

Each round runs a suite as it is and then with `--leaks`. The tests that are said to leak then run
under a witness that shares no code with the gate, and under the gate on a release with the fix.
"""

import shlex
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness.report import Target, at_least, at_most, print_table
from support.published import releases
from support.published.runs import Pytest

MAX_TIME_RATIO = 6
MIN_SHARE_CHECKED = 0.95
NOT_PASSED = "the test failed", "the test was skipped"  # the reasons that the gate then gives
CONTROLS = 30  # clean tests that the witness also runs, to show that it tells them apart


class Suite(NamedTuple):
    package: str
    version: str
    fixed: str | None = None  # a release that has none of this one's leaks
    tests: str = "tests"  # in the sdist
    tools: tuple[str, ...] = ()
    options: tuple[str, ...] = ()


_MULTIDICT = Suite(
    "multidict",
    "6.7.0",
    "6.9.1",
    tools=("objgraph==3.6.2", "pytest-codspeed==4.0.0", "pytest-cov==7.0.0"),
)
SUITES = [
    Suite("ujson", "5.11.0", "6.1.0"),
    _MULTIDICT,
    # Coverage and five slow scripts take most of its plain time, which flatters the ratio.
    _MULTIDICT._replace(options=("--no-cov", "-m", "not leaks")),
    Suite("markupsafe", "3.0.4"),
    Suite("simplejson", "3.20.2", "4.3.0", tests="simplejson/tests"),
    Suite("msgpack", "1.1.2", "1.2.4", tests="test"),
    Suite("aiocsv", "1.4.0", "1.4.2", tools=("aiofiles==25.1.0", "pytest-asyncio==1.3.0")),
]


def measure(suite, rounds):
    """Return the suite's row of the table, and its targets."""
    python = releases.environment(suite.package, suite.version, suite.tools)
    folder = releases.suite(suite.package, suite.version, suite.tests)
    pytest = Pytest(python, folder, (*suite.options, Path(suite.tests).name))
    pytest.run()  # which compiles the modules
    plain, gated, reports = [], [], []
    for _ in range(rounds):
        plain.append(pytest.run())
        report, timing = pytest.check_for_leaks()
        gated.append(timing)
        reports.append(report)
    wall, cpu = (
        statistics.median(ours[at] / theirs[at] for ours, theirs in zip(gated, plain, strict=True))
        for at in range(2)
    )

    seen = {test: {each[test]["verdict"] for each in reports} for test in report}
    unsteady = [test for test, verdicts in seen.items() if len(verdicts) > 1]
    passing = [test for test in seen if not report[test]["reason"].startswith(NOT_PASSED)]
    checked = [test for test, verdicts in seen.items() if "not checked" not in verdicts]
    leaking = [test for test, verdicts in seen.items() if "leak" in verdicts]
    clean = [test for test, verdicts in seen.items() if verdicts == {"clean"}]
    controls = clean[:: len(clean) // CONTROLS + 1]

    grown = pytest._replace(arguments=(*suite.options, *leaking, *controls)).witness()
    unconfirmed = [test for test in leaking if not grown.get(test)]
    missed = [test for test in controls if grown.get(test)]
    remaining = leaking
    if leaking and suite.fixed:
        fixed = releases.wheel(suite.package, suite.fixed)
        after = Pytest(python, folder, (*suite.options, *leaking), (fixed,)).check_for_leaks()[0]
        remaining = [test for test in leaking if after[test]["verdict"] != "clean"]
        _list("not clean in the fixed release", remaining, lambda test: after[test]["reason"])
    _list("not checked", {*passing} - {*checked}, lambda test: report[test]["reason"])
    _list("unsteady", unsteady, lambda test: {each[test]["reason"] for each in reports})
    _list("not confirmed", unconfirmed, lambda test: report[test]["reason"])
    _list("leaks only for the witness", missed, grown.get)

    name = shlex.join([suite.package, suite.version, *suite.options])
    row = [
        name,
        f"{len(passing):,} of {len(seen):,}",
        f"{len(checked):,}",
        f"{statistics.median(each.wall for each in plain):.1f} s",
        f"{wall:.1f}",
        f"{cpu:.1f}",
        *(str(len(leaking) - len(each)) for each in ([], unconfirmed, remaining)),
        str(len(unsteady)),
        f"{len(missed)} of {len(grown.keys() & controls)}",
    ]
    return row, [
        at_most(f"{name}: time with --leaks, over the plain time", wall, MAX_TIME_RATIO),
        at_least(
            f"{name}: share of passing tests checked",
            len(checked) / len(passing),
            MIN_SHARE_CHECKED,
        ),
        _none(f"{name}: the witness confirms every leak", unconfirmed),
        _none(f"{name}: the fixed release is clean", remaining),
        _none(f"{name}: {rounds} runs give the same verdicts", unsteady),
    ]


def _list(title, tests, explain):
    for test in sorted(tests):
        print(f"{title}: {test:.120}: {explain(test)}", file=sys.stderr)


def _none(promise, exceptions):
    return Target(promise, f"{len(exceptions)} exceptions", not exceptions)


def run(rounds):
    rows, targets = zip(*(measure(suite, rounds) for suite in SUITES), strict=True)
    header = ["Suite", "Tests that pass", "Checked", "Plain time", "Time ratio", "CPU ratio"]
    header += [
        "Leaking",
        "Confirmed",
        "Clean once fixed",
        "Varied",
        "Clean, but not to the witness",
    ]
    print_table("pytest --leaks on whole suites", header, list(rows))
    return [target for each in targets for target in each]
