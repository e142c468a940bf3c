"""What a voter does works on this system, whichever it is. The candidate is for x86-64 Linux."""

import json
import shutil
import sysconfig
from pathlib import Path

import pytest

from support.release import one, read_json, release
from support.release.calls import hosting
from support.release.wheels import add_member
from tenure_release.system.files import digest

RELEASED = Path(__file__).parents[1] / "unit/released/v1"
# Where the wheels fit, plain `verify` would download a compiler to rebuild them.
DEPTH = ["--quick"] if sysconfig.get_platform() == "linux-x86_64" else []


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The current folder. Its path and the temporary folder's have spaces, and are not ASCII."""
    folder = shutil.copytree(RELEASED, tmp_path / "Zoë Müller")
    (temporary := folder / "temporary files").mkdir()
    monkeypatch.chdir(folder)
    for name in ("TMPDIR", "TEMP", "TMP"):
        monkeypatch.setenv(name, str(temporary))
    keys = (folder / "project/release/KEYS").read_bytes()
    (folder / "KEYS").write_bytes(keys.replace(b"\n", b"\r\n"))  # as git checks it out on Windows
    yield folder
    assert not list(temporary.iterdir())


def test_verify_checks_what_it_can_and_lists_the_rest(home):
    sha256 = digest(home / "1.0-rc1/manifest.json")
    options = ("--keys", "KEYS", "--expect", sha256, "--report", "report.json", "--save", "saved")
    with hosting(home) as url:
        run = release("verify", f"{url}1.0-rc1/", *options, *DEPTH, no_proxy="*").assert_ok()
    assert run.stdout.startswith("tenure-demo 1.0 rc1 verifies.")
    report = read_json(home / "report.json")
    assert (report["manifest_sha256"], report["failed"]) == (sha256, [])
    assert "the audit of 2 wheels" in report["checked"]
    assert "rebuild" in " ".join(report["not_checked"])
    assert digest(home / "saved/manifest.json") == sha256


def test_verify_names_a_changed_file(home):
    add_member(one(home, "1.0-rc1/*gpu*.whl"), "more.py", "")
    run = release("verify", (home / "1.0-rc1").as_uri(), "--keys", "KEYS", *DEPTH)
    run.assert_refused(1, "manylinux_2_28_x86_64.whl has changed")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])  # PowerShell 5 redirects as UTF-16
def test_tally_counts_a_thread_as_this_system_saves_it(home, encoding):
    thread = (home / "1.0-rc1.record/counted.mbox").read_text("utf-8")
    (home / "thread.mbox").write_text(thread, encoding)
    run = release("tally", "thread.mbox", "--candidate", "1.0-rc1", "--json").assert_ok()
    assert [each["voter"] for each in json.loads(run.stdout)["ballots"]] == [
        "rehearsal-1",
        "rehearsal-2",
    ]
    assert b"[RESULT]" in (home / "1.0-rc1.record/result.eml").read_bytes()


def test_audit_expands_a_pattern_and_prints_any_name(home):
    assert release("audit", "1.0-rc1/*.whl").assert_ok().stdout.count(".whl: ") >= 2
    add_member(one(home, "1.0-rc1/*gpu*.whl"), "\u65e5\u672c.py", "")
    run = release("audit", "1.0-rc1/*.whl", PYTHONIOENCODING="cp1252")
    assert run.status == 1
    assert "\\u65e5\\u672c.py" in run.stdout
