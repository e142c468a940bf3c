"""`tenure-leaks` as other projects install it: `nox -s leaks_installs`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.leak_gate import expected_verdicts, run_leaks, run_suite

ROOT = Path(__file__).parents[2]
PLUGINS = (
    "anyio==4.16.0",
    "hypothesis==6.179.0",
    "pytest-asyncio==1.5.0",
    "pytest-cov==7.1.0",
    "pytest-mock==3.17.0",
    "pytest-rerunfailures==16.7",
    "pytest-timeout==2.4.0",
    "pytest-xdist==3.9.0",
)


def pip(python, *arguments):
    command = [python, "-m", "pip", "--disable-pip-version-check", *arguments]
    return subprocess.check_output(command, text=True)


def environment(folder, *packages):
    python = os.environ.get("LEAKS_PYTHON", sys.executable)
    subprocess.run([python, "-m", "venv", folder], check=True)
    pip(folder / "bin/python", "install", "--quiet", *packages)
    return folder / "bin/python"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip(sys.executable, "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, ROOT / "src/leaks")
    return next(folder.glob("*.whl"))


def assert_verdicts(suite, folder, python, *options):
    run = run_suite(suite, folder, *options, python=python)
    assert run.verdicts == expected_verdicts(suite), run.output


def test_last_commit_installs_from_git_and_needs_only_pytest(tmp_path):
    python = environment(tmp_path / "venv", f"git+{ROOT.as_uri()}#subdirectory=src/leaks")
    assert "\nRequires: pytest\n" in pip(python, "show", "tenure-leaks")
    assert_verdicts("planted", tmp_path, python)


def test_wheel_runs_with_the_oldest_pytest_and_numpy_1(tmp_path, wheel):
    python = environment(tmp_path / "venv", wheel, "pytest==7.0.0", "numpy==1.26.4")
    assert_verdicts("planted", tmp_path, python)
    assert_verdicts("pytests_features", tmp_path, python)
    assert_verdicts("unrepeatable", tmp_path, python, "--leaks-seconds=0.5")
    (tmp_path / "test_numpy.py").write_text(
        "import ctypes, numpy as np\n"
        "def test_clean(): np.sort(np.arange(9, dtype=np.int32) * 2)\n"
        "def test_leak(): ctypes.pythonapi.Py_IncRef(ctypes.py_object(np.int32(7).dtype))\n"
    )
    run = run_leaks(tmp_path, "test_numpy.py", python=python)
    assert run.verdicts == {"test_clean": "clean", "test_leak": "leak"}
    assert run["test_leak"]["reason"] == "each run leaks 1 reference to the dtype int32"


def test_tests_of_other_plugins_are_checked(tmp_path, wheel):
    python = environment(tmp_path / "venv", wheel, *PLUGINS)
    assert_verdicts("other_plugins", tmp_path, python)
    assert_verdicts("other_plugins", tmp_path, python, "-n2", "--dist=loadgroup", "--cov=.")
