"""Runs the benchmarks, prints their tables, and exits with 1 if a target was missed."""

import argparse
import collections
import importlib
import os
import platform
import sys
import time
from pathlib import Path

import numpy as np

import tenure as tn
from benchmarks.harness.report import print_table, write_json

# Each part's module, imported only to run it: some need a rival, or tenure-release.
PARTS = {
    "temporaries": "temporaries",
    "fusion": "fusion",
    "overhead": "overhead",
    "threads": "threads",
    "footprint": "footprint",
    "array_memory": "array_memory",
    "growth": "growth",
    "linalg": "linalg",
    "tiles": "tiles",
    "vectors": "vectors",
    "tracing": "tracing",
    "jobs": "jobs.limit",
    "reports": "jobs.reports",
    "containers": "jobs.containers",
    "leaks": "leaks.on_planted",
    "published": "leaks.on_published",
    "suites": "leaks.on_suites",
    "builds": "pipeline.builds",
    "votes": "pipeline.votes",
    "wheels": "pipeline.many_wheels",
    "gpu": "gpu",
}


def main():
    parser = argparse.ArgumentParser(prog="nox -s bench --", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--rounds", type=int, default=5, help="fresh processes for each contender")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the targets there")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}: choose from {', '.join(PARTS)}")
    if arguments.rounds < 3:
        parser.error("noise cannot be told from fewer than 3 rounds")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"there is no folder {arguments.json.parent} for --json")

    cores = len(os.sched_getaffinity(0))
    print(f"tenure {tn.__version__}, NumPy {np.__version__}, ", end="")
    print(f"Python {platform.python_version()}, {cores} cores, {arguments.rounds} rounds")
    targets = []
    for name in arguments.parts or PARTS:
        start = time.monotonic()
        own = importlib.import_module(f"benchmarks.{PARTS[name]}").run(arguments.rounds)
        title = f"Targets of the part {name}, which took {time.monotonic() - start:.0f} s"
        print_table(title, ["Target", "Measured", "Verdict"], [each.row() for each in own])
        targets += own
        if arguments.json:
            write_json(arguments.json, targets)
    verdicts = collections.Counter(each.row()[-1] for each in targets)
    print("\nIn all:", ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()))
    return int(any(target.met is False for target in targets))


sys.exit(main())
