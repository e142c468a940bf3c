"""With real gpg, twine and pypiserver, on loopback."""

import json
import os
import shutil
import threading

import pytest

from support.release import edit, one, read_json, release
from tenure_release.candidate.manifest import record_folder
from tenure_release.errors import BadInput
from tenure_release.files import digest
from tenure_release.indexes import checked_upload_url, shows
from tenure_release.rehearsal.index import loopback_index
from tenure_release.rehearsal.vote import write_thread
from tenure_release.settings.policy import VoteRules
from tenure_release.settings.roster import load_roster

WAIVE = ("--waive", "gpu=no GPU was at hand")


@pytest.fixture
def index(tmp_path):
    """The server's address, and the folder that it serves."""
    with loopback_index(tmp_path / "index") as server:
        yield server.index, tmp_path / "index/packages"


def hold_vote(candidate, voters=2, hours=72):
    thread = candidate.parent / "vote.mbox"
    roster = load_roster(candidate / "voters.toml")[:voters]
    write_thread(thread, record_folder(candidate) / "vote.eml", roster, VoteRules(hours=hours))
    return thread


def publish(root, candidate, thread, url, *options):
    arguments = (candidate, "--thread", thread, "--repository-url", url, *options)
    return release("publish", *arguments, cwd=root, TWINE_USERNAME="test", TWINE_PASSWORD="hush")


def test_voted_bytes_are_uploaded_plugins_first_with_the_waiver_on_record(built, candidate, index):
    url, packages = index
    thread, pipe = hold_vote(candidate).read_bytes(), built / "pipe"
    os.mkfifo(pipe)  # as from `--thread <(zcat ...)`, which can be read only once
    threading.Thread(target=pipe.write_bytes, args=[thread], daemon=True).start()
    publish(built, candidate, pipe, url, *WAIVE).assert_ok()
    assert (record_folder(candidate) / "counted.mbox").read_bytes() == thread
    uploads = read_json(record_folder(candidate) / "uploads.json")["uploads"]
    order = [one(candidate, name).name for name in ("*gpu*.whl", "*demo-*.whl", "*.tar.gz")]
    assert [upload["file"] for upload in uploads] == order
    assert [upload["waiver"] for upload in uploads] == ["no GPU was at hand", None, None]
    assert {file.name: digest(file) for file in packages.iterdir()} == {
        name: digest(candidate / name) for name in order
    }
    assert read_json(record_folder(candidate) / "tally.json")["outcome"] == "passed"


def test_upload_that_stopped_goes_on_in_a_second_run(built, candidate, index):
    url, packages = index
    thread = hold_vote(candidate)
    obstacle = packages / one(candidate, "*.tar.gz").name
    obstacle.touch()
    run = publish(built, candidate, thread, url, *WAIVE)
    run.assert_refused(1, f"twine cannot upload {obstacle.name}", "may already have")
    assert "hush" not in run.stderr
    obstacle.unlink()
    run = publish(built, candidate, thread, url.rstrip("/"), *WAIVE).assert_ok()
    assert run.stderr.count("uploaded before") == 2
    assert digest(obstacle) == digest(candidate / obstacle.name)


@pytest.mark.parametrize("vote", [{"voters": 1}, {"hours": 24}], ids=["quorum", "time"])
def test_vote_that_has_not_passed_uploads_nothing(built, candidate, index, vote):
    run = publish(built, candidate, hold_vote(candidate, **vote), index[0], *WAIVE)
    run.assert_refused(1, "has not passed")
    assert not list(index[1].iterdir())


def test_vote_on_other_bytes_uploads_nothing(built, candidate, index):
    edit(record_folder(candidate) / "vote.eml", digest(candidate / "manifest.json"), "0" * 64)
    run = publish(built, candidate, hold_vote(candidate), index[0], *WAIVE)
    run.assert_refused(2, digest(candidate / "manifest.json"))
    assert not list(index[1].iterdir())


def test_endless_thread_is_refused_by_its_own_name(built, candidate, index):
    run = publish(built, candidate, "/dev/zero", index[0], *WAIVE)
    run.assert_refused(2, "/dev/zero is larger than 128 MiB")


def test_changed_candidate_uploads_nothing(built, candidate, index):
    edit(candidate / "policy.toml", "quorum = 2", "quorum = 1")
    run = publish(built, candidate, hold_vote(candidate, voters=1), index[0], *WAIVE)
    run.assert_refused(1, "policy.toml has changed")
    assert not list(index[1].iterdir())


def test_gpu_wheel_with_only_simulated_evidence_needs_a_waiver(built, candidate, index):
    arguments = (built, candidate, hold_vote(candidate), index[0])
    publish(*arguments).assert_refused(1, "no real GPU has tested gpu", "--waive gpu=REASON")
    publish(*arguments, "--waive", "gpu=").assert_refused(2, "no reason")
    publish(*arguments, "--waive", "gpus=why").assert_refused(2, "Did you mean 'gpu'?")
    assert not list(index[1].iterdir())


def test_there_is_no_default_index(tmp_path):
    release("publish", tmp_path, "--thread", "x").assert_refused(2, "--repository-url")


@pytest.mark.parametrize(
    "url",
    ["", "pypi", "http://example.org/", "https://me:hush@example.org/", "https://[", "ftp://x"],
)
def test_unsafe_address_is_refused_without_showing_a_secret(url):
    with pytest.raises(BadInput) as caught:
        checked_upload_url(url)
    assert "hush" not in str(caught.value)


def test_tally_command_exits_0_only_for_a_pass(candidate):
    thread = hold_vote(candidate)
    usual = ("tally", thread, "--voters", candidate / "voters.toml", "--json")
    policy = ("--policy", candidate / "policy.toml")
    runs = [release(*usual, *policy), release(*usual), release(*usual, *policy, "--now=2001-01-01")]
    outcomes = [(run.status, json.loads(run.stdout)["outcome"]) for run in runs]
    assert outcomes == [(0, "passed"), (1, "open"), (1, "open")]


@pytest.fixture(scope="module")
def rehearsed(tmp_path_factory, fresh_demo):
    root = shutil.copytree(fresh_demo, tmp_path_factory.mktemp("rehearsal") / "a demo")
    (root / "dist/rehearsal/0.9-rc1").mkdir(parents=True)
    return root, release("rehearse", cwd=root).assert_ok()


def test_rehearsal_says_what_was_simulated_and_ends_with_the_table(rehearsed):
    root, run = rehearsed
    header, _, cpu, gpu, _ = run.stdout.strip().splitlines()
    assert header.split() == ["variant", "file", "size", "tag", "audit", "matrix"]
    assert cpu.split()[-3:] == ["manylinux_2_28_x86_64", "passed", "passed"]
    assert gpu.endswith("passed (simulated GPU), not run (real GPU)")
    assert "REHEARSAL vote" in run.stderr
    assert "ran on the stand-in (simulated driver" in run.stderr
    left = sorted(path.name for path in (root / "dist/rehearsal").iterdir())
    assert left == ["1.0-rc1", "1.0-rc1.record", "KEYS"]


def test_rehearsal_candidate_goes_to_no_other_index(rehearsed, index):
    folder = rehearsed[0] / "dist/rehearsal"
    candidate, thread = folder / "1.0-rc1", folder / "1.0-rc1.record/rehearsal-vote.mbox"
    own = read_json(candidate / "manifest.json")["rehearsal"]
    assert not shows(index[0], own["token"])  # so a later server on its port would not do
    for url in (index[0], own["index"]):  # its own address too, now that its server has gone
        run = publish(folder, candidate, thread, url, "--keys", folder / "KEYS", *WAIVE)
        run.assert_refused(1, "is a rehearsal")
    assert not list(index[1].iterdir())
