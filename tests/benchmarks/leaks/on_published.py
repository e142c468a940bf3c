"""`pytest --leaks` against psleak and pytest-memray, on leaks that other projects have published.

Each tool checks the leaking release and the fixed one, once, with one setting for all rows.
"""

import collections
import importlib

from benchmarks.harness.measure import in_fresh_process
from benchmarks.harness.report import Target, print_table
from benchmarks.leaks import rivals
from support.published import releases
from support.published.corpus import KNOWN_BEFORE, LEAKS
from support.published.runs import reproducer

# For pytest-memray. The smallest leak of memory, 8 bytes a call, then comes to twice the limit.
WARMUP = CALLS = 1000

OURS = "pytest --leaks"


def with_psleak(module, test):
    return rivals.with_psleak(_load(module, test), cycles_are_leaks=False)


def with_memray(module, test):
    return rivals.with_memray(_load(module, test), WARMUP, CALLS)


def _load(module, test):
    return getattr(importlib.import_module(module), test)


def verdicts(leak, version):
    (ours,) = reproducer(leak, version).check_for_leaks()[0].values()
    path = {"PYTHONPATH": str(releases.wheel(leak.package, version))}
    test = leak.module, leak.test
    return {
        OURS: ours["verdict"],
        "psleak": in_fresh_process(with_psleak, *test, **path, **rivals.PSLEAK_VARIABLES)[0],
        "pytest-memray": in_fresh_process(with_memray, *test, **path)[0],
    }


def run(_rounds):
    rows, caught, alarms = [], collections.defaultdict(set), collections.Counter()
    for leak in LEAKS:
        before = verdicts(leak, leak.leaking)
        after = verdicts(leak, leak.fixed) if leak.fixed else dict.fromkeys(before, "clean")
        cells = []
        for tool, verdict in before.items():
            caught[tool] |= {leak} if verdict == "leak" else set()
            alarms[tool] += after[tool] == "leak"
            cell = {"leak": "caught", "clean": "missed"}.get(verdict, verdict)
            more = {"leak": ", false alarm", "clean": ""}.get(after[tool], f", then {after[tool]}")
            cells.append(cell + more)
        names = f"{leak.package} {leak.leaking}", leak.fixed or "none", leak.summary, leak.source
        rows.append([*names, *cells])
    fixes = sum(bool(leak.fixed) for leak in LEAKS)
    rows.append(
        ["Caught", "", "", "", *(f"{len(caught[each])} of {len(LEAKS)}" for each in before)]
    )
    rows.append(["False alarms", "", "", "", *(f"{alarms[each]} of {fixes}" for each in before)])
    print_table("Published leaks", ["Release", "Fixed in", "Leak", "Source", *before], rows)
    known = len(caught[OURS] & set(KNOWN_BEFORE))
    return [
        Target(
            f"{OURS} catches the leaks that it was designed for",
            f"{known} of {len(KNOWN_BEFORE)}",
            known == len(KNOWN_BEFORE),
        ),
        Target(f"{OURS} passes the fixed releases", f"{alarms[OURS]} alarms", not alarms[OURS]),
    ]
