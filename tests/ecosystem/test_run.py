import json
import subprocess
import sys
from pathlib import Path

import pytest

BUDGET = 24 * 2**20


@pytest.mark.parametrize("name", ["pipeline", "orders", "frames"])
def test_unchanged_program_fits_a_budget_and_its_report_has_the_line(name, tmp_path):
    script = Path(__file__).parent / f"programs/{name}.py"
    options = "--budget", str(BUDGET), "--spill", tmp_path, "--report", tmp_path / "r.json"
    plain, managed = (
        subprocess.run([sys.executable, *before, script], capture_output=True, check=True)
        for before in ([], ["-m", "tenure", "run", *options])
    )
    assert (managed.stdout, managed.stderr) == (plain.stdout, plain.stderr)
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["places"]["cpu"]["peak"] <= BUDGET < report["peaks"]["cpu"]["bytes"] / 2
    assert report["lines"][0]["line"].startswith(str(script))
    assert report["lines"][0]["source"].endswith("# the peak")
