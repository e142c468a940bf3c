"""A mode that a voter's machine cannot run must say so. If its script crashed, the cell would fail,
and that would count against the candidate."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

CI = Path(__file__).parents[2] / "ci"
MODES = tomllib.loads((CI / "matrix.toml").read_text())["mode"]

PRETEND = """
import platform, runpy, sys
_, machine, libc, *sys.argv = sys.argv
platform.machine, platform.libc_ver = lambda: machine, lambda: (libc, "")
if machine == "AMD64":
    sys.modules["fcntl"] = None  # which Windows lacks
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.mark.parametrize("system", [("AMD64", ""), ("arm64", ""), ("ppc64le", "glibc")])
def test_every_mode_is_not_run_on_a_system_that_has_no_wheel(system, tmp_path):
    for mode in (name for name in MODES if "prepare" in MODES[name]):
        command = [sys.executable, "-c", PRETEND, *system, CI / "modes.py", mode, tmp_path / mode]
        answer = subprocess.run(command, env={"PATH": ""}, stdout=subprocess.PIPE, check=True)
        assert "needs Linux with glibc" in json.loads(answer.stdout)["missing"]
