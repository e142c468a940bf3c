"""Without ci/matrix.toml, each wheel that can be installed here runs the project's own tests."""

import shutil
from dataclasses import replace

import pytest

from support.release import ROOT, commit, edit, one, release
from support.release.wheelhouse import PACKAGE, SOURCE, wheelhouse, write_files
from tenure_release.candidate.requirements import has_matrix_result
from tenure_release.errors import BadInput
from tenure_release.evidence.results import MatrixEvidence, load_evidence
from tenure_release.matrix import NothingTested, Request, run_matrix
from tenure_release.settings.project import load_project

pytestmark = pytest.mark.slow

FOREIGN = ("cp311-abi3-win_arm64", "cp27-cp27mu-any")
IMPORT = 'python -c "import thing"'


@pytest.fixture(autouse=True)
def pinned_pytest(monkeypatch):
    monkeypatch.setenv("PIP_CONSTRAINT", str(ROOT / "ci/constraints.txt"))


def settings(*lines):
    return {"pyproject.toml": "\n".join(["[tool.cibuildwheel]", *lines, ""])}


def result(folder, pattern="*-py3-none-any.whl"):
    (cell,) = load_evidence(one(folder, pattern), MatrixEvidence).cells
    return cell


SUITE = """
import os, pathlib, subprocess, sys, pytest, thing

def test_wheel_is_imported_though_the_source_comes_first_on_the_path():
    root = pathlib.Path(__file__).parents[1]
    assert (sys.path[0], thing.ORIGIN) == (str(root), "wheel")
    check = "import thing; assert thing.ORIGIN == 'wheel'"
    subprocess.run([sys.executable, "-c", check], cwd=root, check=True)

def test_settings_took_effect():
    import iniconfig, six, webencodings
    assert os.environ["GREETING"] == "hello" and pathlib.Path("data/made.txt").exists()

def test_elsewhere():
    pytest.skip("for another system")
"""
INNER = "from .. import ORIGIN\ndef test_it(): assert ORIGIN == 'wheel'"


def test_wheel_is_tested_as_its_cibuildwheel_settings_say(tmp_path):
    source = settings(
        "test-command = ['pytest --help', 'pytest {project}/tests', 'pytest {package}/thing']",
        "test-requires = 'pytest'",
        "test-extras = 'more'",
        "test-groups = ['checks']",
        "test-sources = ['data']",
        "test-environment = { GREETING = 'hello' }",
        "before-test = 'mkdir data && echo > {project}/data/made.txt'",
        "[dependency-groups]",
        "checks = ['six']",
    )
    source |= {"tests/__init__.py": "", "tests/test_it.py": SUITE}
    source |= {"thing/tests/__init__.py": "", "thing/tests/test_inner.py": INNER}
    source |= {"release/policy.toml": "[tests]\nleaks = false"}
    extra = "Provides-Extra: more\nRequires-Dist: webencodings; extra == 'more'\n"
    wheelhouse(tmp_path, source, ("py3-none-any", *FOREIGN), metadata=extra)
    run = release("matrix", "--dist", tmp_path, cwd=tmp_path).assert_ok()
    assert "The release profile: 1 passed, 0 failed, 2 not run." in run.stdout
    cell = result(tmp_path)
    assert (cell.detail, cell.skipped, cell.leaks) == ("3 tests, 1 skipped", 1, None)
    evidence = [load_evidence(each, MatrixEvidence) for each in sorted(tmp_path.glob("*.whl"))]
    assert [each.tested_on for each in evidence] == [(), (), (cell.machine,)]
    assert "is for Windows arm64" in result(tmp_path, "*win*.whl").detail
    assert "no Python for cp27-cp27mu" in result(tmp_path, "*cp27*.whl").detail


LEAKY = PACKAGE["thing/__init__.py"] + (
    "import ctypes\ndef leak(): ctypes.pythonapi.Py_IncRef(ctypes.py_object(bytearray(100)))\n"
)
LEAK_TESTS = "import thing\ndef test_sound(): assert thing.ORIGIN\ndef test_leaky(): thing.leak()"


def test_new_leak_fails_its_cell_until_the_project_lists_it_as_known(tmp_path, monkeypatch):
    """The project has no settings at all, and its sdist has no tests."""
    other = write_files(tmp_path / "other", {"pytest.ini": "[pytest]\naddopts = --not-for-this"})
    monkeypatch.setenv("TMPDIR", str(other))  # so the cells are inside another project
    dist = tmp_path / "dist"
    sdist = wheelhouse(dist, {}, package={"thing/__init__.py": LEAKY})
    checkout = write_files(tmp_path / "git", SOURCE | {"tests/test_it.py": LEAK_TESTS})
    commit(checkout)
    run = release("matrix", "--dist", dist, cwd=checkout)
    run.assert_refused(1, "a new leak in 1 test", "test_it.py::test_leaky", "known-leaks")
    assert "/cells/" not in str(result(dist).leaks)
    project = load_project(checkout, sdist)
    assert not has_matrix_result(project, project.policy, dist)

    write_files(checkout, {"release/policy.toml": '[tests]\nknown-leaks = "release/leaks.txt"'})
    shutil.copy(dist / "matrix/release/new-leaks.txt", checkout / "release/leaks.txt")
    release("matrix", "--dist", dist, cwd=checkout).assert_ok()
    cell = result(dist)
    assert (cell.source, cell.leaks.summary) == ("checkout", "1 with a known leak, 1 clean")
    assert (
        "Known</span>: tests/test_it.py::test_leaky"
        in (dist / "matrix/release/index.html").read_text()
    )

    claimed = (load_evidence(one(dist, "*.whl"), MatrixEvidence),)
    with pytest.raises(NothingTested, match="no checkout was given"):
        run_matrix(sdist, Request("quick", claimed=claimed)).require_pass()


def test_voter_repeats_the_variables_in_the_evidence_and_not_their_own(tmp_path, monkeypatch):
    sdist = wheelhouse(tmp_path, {})
    monkeypatch.setenv("CIBW_TEST_COMMAND", IMPORT)
    first = run_matrix(sdist, Request("quick")).run
    assert first.gaps() == ["py3-none-any: leaks not checked: the test command does not run pytest"]
    monkeypatch.setenv("CIBW_TEST_COMMAND", "false")
    (cell,) = run_matrix(sdist, Request("quick", claimed=first.evidence)).run.cells
    assert (cell.status, cell.command) == ("passed", IMPORT)


def test_program_that_only_a_voter_lacks_is_no_verdict(tmp_path):
    (tool := tmp_path / "checker").write_text(f"#!/bin/sh\n{IMPORT}\n")
    tool.chmod(0o755)
    sdist = wheelhouse(tmp_path / "dist", settings(f"test-command = '{tool}'"))
    claimed = run_matrix(sdist, Request("quick")).run.evidence
    tool.unlink()
    with pytest.raises(BadInput, match="checker, which this machine lacks"):
        run_matrix(sdist, Request("quick", claimed=claimed))
    assert result(sdist.parent).status == "passed"


@pytest.mark.parametrize(
    ("lines", "status", "detail"),
    [
        ([], "not run", "no test command, and no tests were found"),
        (["test-skip = '*'"], "not run", "settings skip this wheel"),
        (["test-command = 'true'"], "not run", "never imported the installed wheel"),
        ([f"test-command = '{IMPORT} && pip uninstall -y thing'"], "not run", "replaced the wheel"),
        (["test-command = 'true'", "before-test = 'exit 3'"], "not run", "before-test exited"),
        ([f"test-command = '{IMPORT} && echo broken && exit 3'"], "failed", "status 3\n  | broken"),
        (["test-command = 'false'"], "failed", "ran: false\nIf that is not how to test this wheel"),
    ],
)
def test_only_a_test_of_the_wheel_is_a_pass(tmp_path, lines, status, detail):
    wheelhouse(tmp_path, settings(*lines))
    release("matrix", "--dist", tmp_path, cwd=tmp_path).assert_refused(1, detail)
    assert result(tmp_path).status == status


def test_results_of_another_machine_are_kept_and_can_be_merged(tmp_path):
    here, there = tmp_path / "here", tmp_path / "there"
    wheelhouse(here, {}, FOREIGN)
    shutil.copytree(here, there, ignore=shutil.ignore_patterns("*cp27*"))
    for folder in here, there:
        release("matrix", "--dist", folder, cwd=folder).assert_refused(1, "that is no pass")
    edit(there / "matrix/release/run.json", '"not run"', '"passed"')
    reports = here / "matrix/release", there / "matrix/release"
    release("matrix", "--dist", here, "--merge", *reports, cwd=here).assert_ok()
    release("matrix", "--dist", here, cwd=here)
    assert result(here, "*win*.whl").status == "passed"
    listed = release("matrix", "--dist", here, "--list", cwd=here).assert_ok()
    assert sorted(listed.stdout.split()) == sorted(FOREIGN)


def test_voter_gets_the_versions_with_which_the_tests_passed(tmp_path):
    source = settings(f"test-command = '{IMPORT}'", "test-requires = 'six'")
    wheelhouse(tmp_path, source, ("py3-none-any",))
    sdist = one(tmp_path, "*.tar.gz")
    (evidence,) = run_matrix(sdist, Request("release")).run.evidence
    (cell,) = evidence.cells
    assert cell.packages["six"] != "1.15.0"
    older = replace(cell, packages=cell.packages | {"six": "1.15.0", "--no-index\n#": "1"})
    again = run_matrix(sdist, Request("release", claimed=(replace(evidence, cells=(older,)),)))
    assert again.run.cells[0].packages["six"] == "1.15.0"
