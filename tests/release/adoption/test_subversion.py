"""The guide's svn commands, on a repository whose settings work against them."""

import shutil
import subprocess

import pytest

from support.release import ROOT, release
from support.release.guide import Guide, svn_repository

V1 = ROOT / "tests/release/unit/released/v1"
KEYS = V1 / "project/release/KEYS"


@pytest.fixture
def svn(tmp_path):
    shutil.copytree(V1 / "1.0-rc1", tmp_path / "dist/rc/1.0-rc1")
    return svn_repository(tmp_path / "svn")


def checkout(url, folder):
    subprocess.check_call(["svn", "checkout", "--quiet", url, folder])
    return folder


def test_candidate_verifies_in_a_checkout_when_staged_and_when_promoted(tmp_path, svn):
    guide = Guide(project="demo", version="1.0", svn=svn)
    guide.run("svn import", tmp_path).assert_ok()
    staged = checkout(f"{svn}/dev/demo/1.0-rc1", tmp_path / "staged")
    release("verify", staged, "--keys", KEYS, "--quick").assert_ok()

    guide.run("svn move", tmp_path).assert_ok()
    released = checkout(f"{svn}/release/demo/1.0", tmp_path / "released")
    release("verify", released, "--keys", KEYS, "--quick").assert_ok()
    assert subprocess.check_output(["svn", "list", f"{svn}/dev/demo"]) == b""


@pytest.mark.parametrize(
    ("only", "status", "fault"),
    [("--no-ignore", 2, "svn import --no-auto-props"), ("--no-auto-props", 1, ".whl is missing")],
)
def test_import_needs_both_of_the_guides_options(tmp_path, svn, only, status, fault):
    command = ["svn", "import", "--quiet", only, "-m", "Stage", "dist/rc/1.0-rc1", f"{svn}/rc1"]
    subprocess.check_call(command, cwd=tmp_path)
    staged = checkout(f"{svn}/rc1", tmp_path / "staged")
    release("verify", staged, "--keys", KEYS, "--quick").assert_refused(status, fault)
