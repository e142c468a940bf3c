"""The pytest plugin, in a project of its own."""

import re
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

TESTS = """
import unittest
import numpy as np, pytest, tenure as tn
kept = []

@pytest.mark.leak_free
@pytest.mark.parametrize("size", [100])
def test_clean(size, tmp_path, capsys):
    assert np.sum(tn.ones(size)) == size

@pytest.mark.leak_free(warmup=0)
def test_leaks():
    kept.append(np.ones(1000))

@pytest.mark.leak_free
def test_fails_by_itself():
    assert "its own" == "failure"

@pytest.mark.peak_memory("1MiB")
@pytest.mark.leak_free
def test_fits():
    np.empty(2**20, "u1")

@pytest.mark.peak_memory(limit="1MiB")
def test_too_large():
    np.empty(2**20, "u1"), tn.empty(2**19, "u1")

@pytest.mark.leak_free
def test_recorders(caplog, recwarn, monkeypatch):
    import logging, warnings
    with caplog.at_level(logging.INFO):
        logging.getLogger("it").info("once")
    warnings.warn("once")
    monkeypatch.setenv("SOME", "thing")
    assert (caplog.messages, len(recwarn)) == (["once"], 1)

@pytest.mark.leak_free(call=3)
def test_misspelt():
    pass

@pytest.mark.peak_memory
def test_no_limit():
    pass

@pytest.mark.peak_memory("1 apple")
def test_bad_limit():
    pass

@pytest.mark.leak_free
async def test_coroutine():
    pass

@pytest.mark.leak_free(warmup=0)
class TestCase(unittest.TestCase):
    def test_clean_method(self):
        self.assertTrue(np.ones(1))
    def test_leaking_method(self):
        kept.append([])
"""

FAILURES = {
    "test_leaks": r"test_leaks \(.*\) leaks 8,\d+ bytes per call.*test_it.py:13",
    "test_fails_by_itself": "'its own' == 'failure'",
    "test_too_large": "peaked at 1.5 MiB, which is 512 KiB over its limit of 1 MiB",
    "test_no_limit": "the mark peak_memory: missing a required argument: 'limit'",
    "test_misspelt": "the mark leak_free: got an unexpected keyword argument 'call'",
    "test_bad_limit": "cannot read '1 apple' as a size",
    "test_coroutine": "leak_free needs a plain test function",
    "test_leaking_method": r"test_leaking_method \(.*\) leaks",
}


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "test_it.py").write_text(TESTS)
    command = [sys.executable, "-m", "pytest", "--strict-markers", "-rA", "--tb=short"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stdout


def test_clean_tests_pass(output):
    passed = re.findall(r"^PASSED .*::(\w+)", output, re.MULTILINE)
    assert passed == ["test_clean", "test_fits", "test_recorders", "test_clean_method"]


@pytest.mark.parametrize("name", FAILURES)
def test_failure_says_why(name, output):
    section = re.search(rf"(?s)_ [\w.]*{name} _+\n(.*?)\n(___|===)", output)[1]
    assert re.search(FAILURES[name], section, re.DOTALL), section


def test_plugin_costs_other_projects_no_import_of_numpy():
    code = "import sys, _tenure_pytest; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-P", "-c", code]) == b"False\n"
