"""The options of `pytest --leaks`, its report and its exit status."""

import subprocess
import sys

import pytest

from support.leak_gate import run_leaks

pytestmark = pytest.mark.slow

TESTS = """
import ctypes

def keep(value):
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))

def test_clean():
    print(file=open("runs", "a"))

def test_old():
    keep(ctypes.c_int)

def test_new():
    keep(ctypes.c_char)
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "test_it.py").write_text(TESTS)
    return tmp_path


def test_clean_suite_passes_after_a_few_repeats(project):
    run = run_leaks(project, "-v", "-k", "clean")
    entry = {"id": "test_it.py::test_clean", "verdict": "clean", "reason": "", "where": []}
    assert run.report == {"schema": 1, "tests": [entry], "missing_counters": [], "stale": []}
    assert run.status == 0
    assert "test_it.py::test_clean CLEAN [100%]" in run.output
    assert "leaks: no new leak, 1 clean" in run.output
    assert 4 <= len((project / "runs").read_text()) <= 6


def test_only_a_new_leak_fails_and_accepting_it_updates_the_file(project):
    known = project / "known.txt"
    known.write_text("test_it.py::test_clean\n# reported\ntest_it.py::test_old\n")
    run = run_leaks(project, "--leaks-known=known.txt")
    assert run.verdicts == {"test_clean": "clean", "test_old": "known", "test_new": "leak"}
    assert (run.status, run.report["stale"]) == (1, ["test_it.py::test_clean"])
    assert "\n.kL " in run.output
    assert "no longer leak. --leaks-accept removes them:\n    test_it.py::test_clean" in run.output

    assert run_leaks(project, "--leaks-known=known.txt", "--leaks-accept").status == 0
    lines = known.read_text().splitlines()
    assert lines[1:] == ["# reported", "test_it.py::test_old", "test_it.py::test_new"]
    run = run_leaks(project, "--leaks-known=known.txt")
    assert (run.status, run.report["stale"]) == (0, [])
    assert "leaks: no new leak, 1 clean, 2 known" in run.output


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--leaks-seconds=nan", "expected a positive number of seconds, not 'nan'"),
        ("--leaks-accept", "--leaks-accept needs --leaks, and --leaks-known FILE"),
        ("--leaks-known=none.txt", "none.txt does not exist. To create it, add --leaks-accept."),
        ("--leaks-report=.", "is a folder"),
        ("--leaks-report=test_it.py/report.json", "cannot write the results of --leaks"),
    ],
)
def test_bad_option_is_a_usage_error(option, message, project):
    run = run_leaks(project, option, "-k", "clean")
    assert run.status == pytest.ExitCode.USAGE_ERROR
    assert message in run.output


def test_run_that_stops_early_checks_nothing(project):
    (project / "test_later.py").write_text("def test_fails(): assert False")
    run = run_leaks(project, "-x")
    assert set(run.verdicts.values()) == {"not checked"}
    assert run["test_old"]["reason"] == "pytest stopped early"


def test_checker_that_cannot_start_shows_why_and_passes_no_test(project):
    (project / "conftest.py").write_text("import os; os.mkdir('only once')")
    run = run_leaks(project)
    assert (run.status, set(run.verdicts.values())) == (0, {"not checked"})
    assert "FileExistsError" in run.output
    assert "leaks: no test was checked, 3 not checked" in run.output


def test_users_files_and_conftests_changes_are_made_once(project):
    (project / "conftest.py").write_text(
        "import os\nos.environ['DEPTH'] = os.environ.get('DEPTH', '') + '+'\nos.chdir('..')"
    )
    (project / "test_it.py").write_text(
        "import logging, os\n"
        "def test_it(tmp_path):\n"
        "    assert os.environ['DEPTH'] == '+'\n"
        "    logging.error('logged')\n"
        "    (tmp_path / 'kept').touch()\n"
    )
    files = f"--log-file={project}/log", f"--basetemp={project}/base", f"--debug={project}/debug"
    run = run_leaks(project, *files, "--", project)
    assert (project / "debug").read_text().count("finish pytest_runtest_logreport") == 3
    assert "tenure_leaks._checker" not in (project / "debug").read_text()
    assert run.verdicts == {"test_it": "clean"}
    assert (project / "log").read_text().count("logged") == 1
    assert (project / "base/test_it0/kept").exists()


def test_system_without_glibc_or_proc_uses_the_other_counters_and_says_so(project):
    """This simulates such a system, by hiding them from the plugin."""
    (project / "conftest.py").write_text(
        "import sys, types\n"
        "from tenure_leaks._engine import counters\n"
        "def missing(*args): raise FileNotFoundError\n"
        "counters._LIBC, counters._open = None, missing\n"
        "counters._entry_counter = lambda folder: None\n"
    )
    run = run_leaks(project)
    assert run.verdicts == {"test_clean": "clean", "test_old": "leak", "test_new": "leak"}
    missing = ["bytes from malloc", "bytes of mappings", "descriptors"]
    assert run.report["missing_counters"] == missing
    assert f"On this system, --leaks cannot count {' or '.join(missing)}." in run.output


def test_plugin_imports_little_in_projects_that_do_not_use_it():
    code = (
        "import sys, tenure_leaks.plugin; print(*sorted(n for n in sys.modules if 'tenure' in n))"
    )
    found = subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()
    loaded = [name for name in found if "editable" not in name]
    assert loaded == ["tenure_leaks", "tenure_leaks._messages", "tenure_leaks.plugin"]


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [("pass", "keep(ctypes.c_int)", "leak"), ("os.mkdir('only once')", "pass", "not checked")],
)
def test_id_of_two_tests_is_clean_only_if_both_are(first, second, verdict, tmp_path):
    """pytest names an installed package's tests by their paths within the package."""
    for package, body in ("one", first), ("two", second):
        (folder := tmp_path / "installed" / package).mkdir(parents=True)
        (folder / "__init__.py").touch()
        (folder / "test_it.py").write_text(f"{TESTS}\nimport os\ndef test_twin(): {body}")
    (tmp_path / "empty").mkdir()
    options = "-k", "twin", "--pyargs", "one", "two"
    run = run_leaks(tmp_path / "empty", *options, PYTHONPATH=str(tmp_path / "installed"))
    assert "2 passed" in run.output
    assert [each["verdict"] for each in run.report["tests"]] == [verdict]


@pytest.mark.parametrize(
    ("selection", "is_kept"),
    [("-k=not 1", True), ("test_it.py::test_it[0]", True), ("test_it.py", False)],
)
def test_entry_for_all_parameters_is_removed_only_if_all_ran(selection, is_kept, tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import pytest\n@pytest.mark.parametrize('n', [0, 1])\ndef test_it(n): pass"
    )
    (known := tmp_path / "known.txt").write_text("test_it.py::test_it\n")
    run = run_leaks(tmp_path, "--leaks-known=known.txt", "--leaks-accept", selection)
    assert run.verdicts == {"test_it": "clean"}
    assert ("test_it.py::test_it" in known.read_text()) == is_kept
