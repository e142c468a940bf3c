"""What the reviewer's machine cannot check is "not checked", and never a verdict on a candidate."""

import contextlib
import itertools
import os
import shutil
import sys

import packaging.tags
import pytest

from support.release import OTHER_MACHINE, add_cell, edit, read_json, release
from tenure_release.audit import inputs
from tenure_release.build.container import ContainerBuilder
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.evidence.records import read_record, write_record
from tenure_release.matrix import Request, run_matrix
from tenure_release.matrix.fixtures import ModeSetup, SharedFixtures
from tenure_release.system import process
from tenure_release.verify import Report, VerifyOptions, verify

REBUILD = "that the sdist rebuilds every wheel to the same bytes"
MATRIX = "the tests on this machine"
NO_INDEX = {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": 1, "PIP_FIND_LINKS": ""}


def assert_not_checked(run, claim, cause):
    run.assert_refused(2, cause)
    assert run.stdout.startswith("tenure-demo 1.0 rc1 was not checked in full"), run.stdout
    assert "Failed:" not in run.stdout
    assert f"- {claim}: " in run.stdout.partition("Not checked:")[2]


def leave_free(monkeypatch, count):
    usage = shutil.disk_usage(".")._replace(free=count)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)


def built_sdist(root):
    release("build", "cpu", cwd=root).assert_ok()
    return root / "dist/tenure_demo-1.0.tar.gz"


def test_voter_with_an_engine_and_no_registry_verifies(containers, candidate, keys):
    containers.fail("pull fails")
    report = verify(candidate, keys, VerifyOptions(rebuild=True)).report
    assert (REBUILD in report.checked, report.failed) == (True, [])


def test_failed_pull_leaves_the_rebuild_unchecked_and_the_rest_checked(
    containers, candidate, keys, tmp_path
):
    containers.fail("pull fails")
    options = ("--keys", keys, "--engine=cibuildwheel", "--report", tmp_path / "report.json")
    run = release("verify", candidate, *options)
    assert_not_checked(run, REBUILD, "cannot pull")
    report = read_json(tmp_path / "report.json")
    assert (report["failed"], report["incomplete"]) == ([], True)
    assert f"{MATRIX}, in the quick profile" in report["checked"]


def test_failed_download_of_the_toolchain_is_not_checked(candidate, keys, tmp_path):
    run = release("verify", candidate, "--keys", keys, TENURE_RELEASE_CACHE=tmp_path, **NO_INDEX)
    for claim in REBUILD, MATRIX:
        assert_not_checked(run, claim, "cannot download the toolchain")


def test_container_that_fails_where_the_host_does_not_is_blamed(
    containers, candidate, keys, monkeypatch
):
    def fail(*arguments):
        raise CheckFailed("the image lacks a library")

    containers.give_image()
    monkeypatch.setattr(ContainerBuilder, "build", fail)
    result = verify(candidate, keys, VerifyOptions(rebuild=True))
    assert result.report.failed == []
    with pytest.raises(BadInput, match="fails on podman, though not on the host"):
        result.require_pass()


def test_disk_that_fills_in_the_audit_is_not_checked(candidate, keys, tmp_path, monkeypatch):
    (tmp_path / "native").symlink_to("/dev/full")  # where the audit copies each native file
    monkeypatch.setattr(inputs, "scratch", lambda: contextlib.nullcontext(tmp_path))
    result = verify(candidate, keys, VerifyOptions())
    assert result.report.failed == []
    with pytest.raises(BadInput, match="No space left"):
        result.require_pass()


def test_machine_on_which_no_cell_can_run_lists_the_tests(candidate, keys, monkeypatch):
    monkeypatch.setattr(SharedFixtures, "mode_setup", lambda *_: ModeSetup(missing="no such tool"))
    result = verify(candidate, keys, VerifyOptions(profile="quick"))
    checked, not_checked = result.report.describe().split("Not checked:")
    assert (result.failure, MATRIX in checked) == (None, False)
    assert "no such tool" in not_checked


@pytest.mark.parametrize(
    "platform",
    ["macosx_14_0_arm64", "win_amd64", f"manylinux_2_28_{OTHER_MACHINE}", "musllinux_1_2_x86_64"],
)
def test_another_kind_of_machine_checks_what_it_can(candidate, keys, monkeypatch, platform):
    monkeypatch.setattr(packaging.tags, "platform_tags", lambda: [platform])
    result = verify(candidate, keys, VerifyOptions(rebuild=True, profile="quick"))
    checked, not_checked = result.report.describe().split("Not checked:")
    assert (result.failure, result.report.verdict) == (None, "verifies")
    assert "the audit of 2 wheels" in checked
    assert (REBUILD in checked, MATRIX in checked) == (False, False)
    assert "that needs the kind of machine that built the candidate" in not_checked
    assert "none of them can run here" in not_checked


def test_report_from_before_incomplete_checks_still_opens(tmp_path):
    write_record(tmp_path / "report.json", Report("demo rc1", "0" * 64, "key", ["all"], [], []))
    edit(tmp_path / "report.json", ',\n  "incomplete": false', "")
    assert read_record(tmp_path / "report.json", Report).describe().startswith("demo rc1 verifies.")


@pytest.mark.parametrize(
    "script",
    [
        "echo 'ld: final link failed: No space left on device'; echo 'ninja: stopped' >&2; exit 1",
        "echo 'error: unable to write: NoSpaceLeft'; exit 1",
        "echo 'cc: fatal error: Killed signal terminated program cc1' >&2; exit 1",
    ],
)
def test_words_blame_the_machine_only_if_a_measurement_agrees(script, monkeypatch):
    leave_free(monkeypatch, 2**40)
    monkeypatch.setattr(process, "_memory_kills", lambda: 0)
    with pytest.raises(CheckFailed):
        process.run(["sh", "-c", script], to="build")
    leave_free(monkeypatch, 2**24)
    monkeypatch.setattr(process, "_memory_kills", itertools.count().__next__)
    with pytest.raises(BadInput, match=r"too full|runs out of memory"):
        process.attempt(["sh", "-c", script])


def test_killed_command_is_no_finding():
    with pytest.raises(BadInput, match="runs out of memory"):
        process.run(["sh", "-c", "kill -KILL $$"], to="build")


def test_program_that_asks_for_impossible_memory_is_a_finding(monkeypatch):
    leave_free(monkeypatch, 2**40)
    with pytest.raises(CheckFailed, match="Cannot allocate memory"):
        process.run([sys.executable, "-c", "import mmap; mmap.mmap(-1, 2**62)"], to="probe")


def test_silent_failure_is_no_finding_on_a_disk_that_it_may_have_filled(monkeypatch):
    leave_free(monkeypatch, 2**40)
    with pytest.raises(CheckFailed):
        process.run(["false"], to="build")
    leave_free(monkeypatch, 12 * 2**20)
    with pytest.raises(BadInput, match=r"the disk is too full: .* 12.0 MiB free\ncannot build"):
        process.run(["false"], to="build")


def test_signature_is_not_called_bad_for_a_full_disk(candidate, keys, tmp_path, monkeypatch):
    gpg = tmp_path / "bin/gpg"
    gpg.parent.mkdir()
    gpg.write_text(f'#!/bin/sh\ncase $* in *--verify*) exit 2;; esac\n{shutil.which("gpg")} "$@"\n')
    gpg.chmod(0o755)
    monkeypatch.setenv("PATH", str(gpg.parent), prepend=os.pathsep)
    leave_free(monkeypatch, 0)
    with pytest.raises(BadInput, match="the disk is too full"):
        verify(candidate, keys, VerifyOptions())


def test_simulator_whose_headers_cannot_be_downloaded_fails_no_cell(demo):
    complaint = "error: cannot download the headers\\nCheck the network."
    (demo / "checks/simulator.py").write_text(f"import sys\nsys.exit('{complaint}')")
    release("build", cwd=demo).assert_ok()
    run = release("matrix", "--cell=gpu-simulated", cwd=demo)
    run.assert_refused(2, "cannot download the headers")
    assert not list(demo.glob("dist/evidence/*.matrix.json"))


def test_cell_that_says_the_disk_is_full_fails_unless_it_is(demo, monkeypatch):
    add_cell(demo, "full", "def test_it(): open('/dev/full', 'wb', 0).write(b'x')")
    sdist, request = built_sdist(demo), Request("quick", cells=("full",))
    leave_free(monkeypatch, 2**40)
    assert run_matrix(sdist, request).run.count("failed") == 1
    leave_free(monkeypatch, 2**30)
    with pytest.raises(BadInput, match="the disk is too full"):
        run_matrix(sdist, request)


def test_killed_cell_is_no_finding_and_hides_no_earlier_failure(demo):
    add_cell(demo, "failing", "def test_it(): assert False")
    add_cell(demo, "killed", "import os\ndef test_it(): os.kill(os.getpid(), 9)")
    built_sdist(demo)
    release("matrix", "--cell=killed", cwd=demo).assert_refused(2, "killed within its caps")
    run = release("matrix", "--cell=failing", "--cell=killed", "--jobs=1", cwd=demo)
    run.assert_refused(1, "failing: pytest exited", "stopped early: killed was killed")
