"""The verdicts of `pytest --leaks` on the suites in suites/, each of which runs once."""

import functools

import pytest

from support.leak_gate import CONSTANTS_CAN_LEAK, expected_verdicts, run_leaks, run_suite

pytestmark = pytest.mark.slow

OPTIONS = {
    "planted": (),
    "pytests_features": ("--leaks-seconds=5",),
    "unrepeatable": ("--leaks-seconds=0.5", "--junitxml=outcomes.xml"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("project")


@pytest.fixture(scope="module")
def run(folder):
    return functools.cache(lambda suite: run_suite(suite, folder, *OPTIONS[suite]))


@pytest.mark.parametrize("suite", OPTIONS)
def test_each_test_gets_the_verdict_in_its_name(suite, run):
    assert run(suite).verdicts == expected_verdicts(suite), run(suite).output


@pytest.mark.parametrize(
    ("name", "what"),
    [
        ("of_malloc", "bytes from malloc"),
        ("of_an_object", "1 Python object"),
        ("of_a_mapping", "bytes of mappings"),
        ("of_a_descriptor", "1 descriptor"),
        ("of_a_thread", "1 thread"),
        ("of_a_type", "1 reference to the type ctypes.c_int"),
        ("of_the_same_type", "1 reference to the type ctypes.c_int"),
        *[("of_a_constant", "1 reference to the constant 'a literal'")] * CONSTANTS_CAN_LEAK,
        ("of_a_modules_constant", "1 reference to settings.EMPTY"),
        ("of_a_parameter", "1 reference to the parameter value"),
        ("of_a_module_fixture", "1 reference to the fixture database"),
        ("of_a_shared_fixture", "1 reference to the fixture shared"),
        ("of_a_class_attribute", "1 reference to self.limit"),
        ("into_spare_capacity", "1 item in spare"),
    ],
)
def test_reason_says_what_leaks(name, what, run):
    assert what in run("planted")[f"test_leak_{name}"]["reason"]


def test_leak_fails_the_run_and_no_test(run):
    planted = run("planted")
    assert planted.status == 1
    assert f"= {len(planted.verdicts)} passed in" in planted.output


def test_tests_that_leak_at_one_place_are_one_finding(run):
    findings = [each for each in run("planted").output.split("\n\n") if "_of_a_type:" in each]
    assert len(findings) == 1
    assert "LEAK in 2 tests" in findings[0]
    assert "test_leak_of_the_same_type" in findings[0]


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("failure", "the test failed"),
        ("skip", "the test was skipped"),
        ("expected_failure", "the test failed, as expected"),
        ("by_its_mark", "marked no_leak_check: it sends mail"),
        ("spoils_a_fixture", "it failed when repeated: assert [1, 1] == [1]"),
        ("crash", "it crashed when repeated: Segmentation fault"),
        ("exit", "it ended the process when repeated, with status 7"),
        ("hang", "a repeat hung, or needs more than the 0.5 s of --leaks-seconds"),
        ("slow", "its repeats need more than the 0.5 s of --leaks-seconds"),
        ("changing_id", "a second run of pytest collected no test with this id"),
    ],
)
def test_reason_says_why_a_test_was_not_checked(name, why, run):
    assert run("unrepeatable")[f"test_unchecked_{name}"]["reason"] == why
    assert why in run("unrepeatable").output


def test_repeats_change_no_outcome(run, folder):
    assert "1 failed, 9 passed, 1 skipped, 1 xfailed" in run("unrepeatable").output
    assert 'errors="0" failures="1" skipped="2" tests="12"' in (folder / "outcomes.xml").read_text()


def test_ledger_is_read_when_tenure_is_loaded(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import ctypes, tenure as tn\n"
        "def test_clean(): tn.ones(1000)\n"
        "def test_leak(): ctypes.pythonapi.Py_IncRef(ctypes.py_object(tn.ones(1000)))\n"
    )
    run = run_leaks(tmp_path, "--leaks-seconds=2")
    assert run.verdicts == {"test_clean": "clean", "test_leak": "leak"}
    assert "8,000 bytes of Tenure's arrays on cpu" in run["test_leak"]["reason"]


def test_many_leaks_do_not_use_up_the_descriptors(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import os, pytest, resource\n"
        "resource.setrlimit(resource.RLIMIT_NOFILE, (400, 400))\n"
        "@pytest.mark.parametrize('each', range(8))\n"
        "def test_leak(each): [os.dup(0) for _ in range(4)]\n"
    )
    assert [each["verdict"] for each in run_leaks(tmp_path).report["tests"]] == ["leak"] * 8


def test_large_leak_is_found_in_few_runs(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import ctypes\n"
        "def test_leak():\n"
        "    print(file=open('runs', 'a'))\n"
        "    ctypes.CDLL(None).malloc(2**29)\n"
    )
    assert run_leaks(tmp_path).verdicts == {"test_leak": "leak"}
    assert len((tmp_path / "runs").read_text()) < 13  # as many as a small one needs


def test_tracemallocs_own_leak_is_not_blamed_on_the_test(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "from tracemalloc import start, stop\n"
        "kept = []\n"
        "def test_traced(): start(); bytearray(100); stop()\n"
        "def test_leaking(): test_traced(); kept.append(object())\n"
    )
    verdicts = run_leaks(tmp_path).verdicts
    assert verdicts["test_traced"] != "leak"
    assert verdicts["test_leaking"] == "leak"
