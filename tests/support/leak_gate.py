"""Runs `pytest --leaks` on a project of its own."""

import dataclasses
import json
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

# A free-threaded Python makes the constants in code immortal.
CONSTANTS_CAN_LEAK = not sysconfig.get_config_var("Py_GIL_DISABLED")

names_leaked_types = pytest.mark.not_in("free-threaded", because="it lays its heap out otherwise")

SUITES = Path(__file__).parents[1] / "leaks/suites"


@dataclasses.dataclass
class Run:
    status: int
    output: str
    report: dict

    def __getitem__(self, name):
        """Return the report's entry for a test, or for the first of its parameters."""
        return next(each for each in self.report["tests"] if name_of(each["id"]) == name)

    @property
    def verdicts(self):
        return {name_of(each["id"]): each["verdict"] for each in self.report["tests"]}


def name_of(test):
    return re.split(r"::|\.", test.partition("[")[0])[-1]


def run_leaks(folder, *options, python=None, **variables):
    """Without `python`, use this environment's, with no other plugin."""
    report = folder / "report.json"
    report.unlink(missing_ok=True)
    # Or pytest would take the settings of a folder above: nox's temporary folder is in Tenure's.
    (folder / "pytest.ini").touch()
    alone = {} if python else {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    plugin = [] if python else ["-p", "tenure_leaks.plugin"]
    command = [python or sys.executable, "-m", "pytest", *plugin, "--leaks", "--strict-markers"]
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONHASHSEED"}
    done = subprocess.run(
        [*command, f"--leaks-report={report}", *options],
        cwd=folder,
        env=inherited | alone | {"COLUMNS": "80"} | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    return Run(done.returncode, done.stdout, report.exists() and json.loads(report.read_text()))


def run_suite(suite, folder, *options, python=None):
    (folder / f"test_{suite}.py").write_text((SUITES / f"{suite}.py").read_text())
    return run_leaks(folder, "--doctest-modules", f"test_{suite}.py", *options, python=python)


def expected_verdicts(suite):
    """In these suites, a test's name gives its verdict."""
    source = (SUITES / f"{suite}.py").read_text()
    found = re.findall(r"def ((?:test_)?(clean|leak|unchecked)_\w+)", source)
    verdicts = {name: verdict.replace("unchecked", "not checked") for name, verdict in found}
    if not CONSTANTS_CAN_LEAK and "test_leak_of_a_constant" in verdicts:
        verdicts["test_leak_of_a_constant"] = "clean"
    return verdicts
