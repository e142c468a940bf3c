"""Plants each defect in a copy of the source, builds it, and checks that the matrix rejects it."""

import argparse
import json
import re
import sys
import tempfile
import time
from pathlib import Path

from mutation.defects import DEFECTS
from support.release import copy_checkout, edit
from tenure_release import cli
from tenure_release.system import process

COMMAND = [sys.executable, "-m", "tenure_release"]
REJECTED = "rejected"


def run_matrix(defect, *options):
    """Return the command's result, the cells in its evidence, and their logs."""
    with tempfile.TemporaryDirectory(prefix="tenure-selftest-") as folder:
        root = copy_checkout(Path(folder))
        if defect:
            defect.plant(root)
            edit(root / "ci/matrix.toml", '["--maxfail=3', '["--maxfail=1')
        wheels = defect.build_arguments if defect else ()
        built = process.attempt([*COMMAND, "build", *wheels, "--engine=host"], cwd=root)
        if not built.ok:
            return built, [], ""
        done = process.attempt([*COMMAND, "matrix", *options], cwd=root)
        records = [
            json.loads(path.read_text()) for path in root.glob("dist/evidence/*.matrix.json")
        ]
        logs = "".join(path.read_text() for path in root.glob("dist/matrix/*/logs/*.log"))
    return done, [cell for record in records for cell in record["cells"]], logs


def verdict(defect):
    done, cells, log = run_matrix(defect, "--profile", defect.profile, "--cell", defect.cell)
    if len(cells) != 1:
        return f"NO VERDICT: {done.save(f'selftest {defect.symptom}')}"
    if cells[0]["status"] == "not run":
        return f"NOT RUN: {cells[0]['detail']}"
    if (done.status, cells[0]["status"]) != (1, "failed"):
        return "PASSED THE MATRIX"
    if not re.search(defect.symptom, done.output + log):
        result = process.Result(done.status, done.output, log)
        return f"FAILED FOR ANOTHER REASON: {result.save(f'selftest {defect.symptom}')}"
    return REJECTED


def check(name):
    start, defect = time.monotonic(), DEFECTS[name]
    result = verdict(defect)
    where = f"{defect.profile:<8} {defect.cell:<16}"
    print(f"{name:<33} {where} {time.monotonic() - start:4.0f} s  {result}", flush=True)
    return result == REJECTED


def main():
    parser = argparse.ArgumentParser(prog="nox -s matrix_selftest --", description=__doc__)
    parser.add_argument("words", nargs="*", help="only the defects with one of these in the name")
    words = parser.parse_args().words
    names = [name for name in DEFECTS if any(word in name for word in words or [""])]
    if not names:
        parser.error(f"no defect has that in its name. The defects are: {', '.join(DEFECTS)}")
    cli.stop_on_signals()
    if not words:
        control, _, _ = run_matrix(None)
        print(f"With no defect:\n{control.stdout}", flush=True)
        if not control.ok:
            sys.exit(control.stderr)
    rejected = sum(process.in_parallel(check, names))
    print(f"The matrix rejected {rejected} of {len(names)} defects.")
    return int(rejected < len(names))


sys.exit(main())
