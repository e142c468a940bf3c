"""`rc` is killed at each step around the tag, and then run again."""

import os
import signal
import subprocess
import sys

import pytest

from support.release import git, one, release
from tenure_release.system.files import digest
from tenure_release.verify import VerifyOptions, verify

# The command, which signals itself just before or after a step. The wheels are built already.
DOOMED = """
import os, pathlib, sys
from tenure_release import cli
from tenure_release.pipeline import candidates
from tenure_release.system import process

step, when, number, *arguments = sys.argv[1:]
owner, name, text = {
    "tag": (process, "attempt", "--annotate"),
    "call": (pathlib.Path, "write_bytes", ".record"),
    "move": (pathlib.Path, "rename", "1.0-rc2"),
}[step]
real = getattr(owner, name)

def doomed(*given, **options):
    if text in str(given) and when == "before":
        os.kill(os.getpid(), int(number))
    result = real(*given, **options)
    if text in str(given):
        os.kill(os.getpid(), int(number))
    return result

setattr(owner, name, doomed)
for slow in "build_wheels", "require_audit", "deliver", "find_reproducible":
    setattr(candidates, slow, lambda *given, **options: ())
sys.exit(cli.main(arguments))
"""
RC = ("rc", "--base-url", "https://example.org/", "--number")


@pytest.fixture
def stop(built, manager, tmp_path):
    def run(step, when, number=signal.SIGKILL):
        command = [sys.executable, "-c", DOOMED, step, when, str(int(number)), *RC, "2"]
        variables = os.environ | {"GNUPGHOME": str(manager[0].home), "TMPDIR": str(tmp_path)}
        done = subprocess.run(command, cwd=built, env=variables, capture_output=True, check=False)
        assert done.returncode == (-9 if number == signal.SIGKILL else 130), done.stderr

    return run


@pytest.fixture
def rc(built, manager):
    return lambda number: release(*RC, number, cwd=built, GNUPGHOME=manager[0].home)


def assert_whole(root):
    parent = root / "dist/rc"
    names = {"1.0-rc1", "1.0-rc1.record", "1.0-rc2", "1.0-rc2.record"}
    assert {path.name for path in parent.iterdir()} == names
    verify(parent / "1.0-rc2", root / "release/KEYS", VerifyOptions()).require_pass()
    sha256 = digest(parent / "1.0-rc2/manifest.json")
    assert sha256 in git(root, "cat-file", "tag", "v1.0-rc2")
    assert sha256 in (parent / "1.0-rc2.record/vote.md").read_text()
    assert (parent / "1.0-rc2.record/vote.eml").stat().st_size


@pytest.mark.parametrize(
    "moment",
    [
        ("tag", "before"),
        ("tag", "after"),
        ("tag", "after", signal.SIGTERM),
        ("call", "after"),
        ("move", "before"),
    ],
    ids=str,
)
def test_same_command_succeeds_after_a_kill(built, stop, rc, moment):
    stop(*moment)
    assert "Push the tag v1.0-rc2" in rc(2).assert_ok().stdout
    assert_whole(built)


def test_candidate_that_is_in_place_keeps_its_tag_and_its_call(built, stop):
    stop("move", "after", signal.SIGTERM)
    assert_whole(built)


def test_tagged_candidate_is_not_passed_off_as_a_later_commit(built, stop, rc):
    stop("tag", "after")
    one(built, "dist/rc/.partial-*").rename(built / "dist/rc/.partial-0f3a")  # as 0.1.0 named it
    git(built, "commit", "--allow-empty", "-m", "Later")
    rc(2).assert_refused(2, "finished", "Use --number 3")
    assert_whole(built)


def test_hidden_candidate_that_has_changed_is_not_put_in_place(built, stop, rc):
    stop("tag", "after")
    one(built, "dist/rc/.partial-*/*.tar.gz").write_text("changed")
    rc(2).assert_refused(2, "tar.gz has changed", "Use --number 3")
    assert not (built / "dist/rc/1.0-rc2").exists()
