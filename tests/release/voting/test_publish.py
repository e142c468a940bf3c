"""What publish refuses, and what it leaves on the index and in the record."""

import contextlib
import mailbox
import os
import shutil
import threading

import pytest

import tenure_release.publish
from support.release import edit, one, read_json, release
from support.release.indexes import PASSWORD, devpi
from support.release.voting import WAIVE, hold_vote, publish, voted
from tenure_release.candidate.manifest import record_folder
from tenure_release.environments.venvs import Environment
from tenure_release.errors import BadInput
from tenure_release.network.urls import checked_upload_url
from tenure_release.publish.index import find_index


def test_voted_bytes_go_up_with_all_on_record(built, candidate, index):
    thread, pipe, record = (
        hold_vote(candidate).read_bytes(),
        built / "pipe",
        record_folder(candidate),
    )
    os.mkfifo(pipe)  # as from `--thread <(zcat ...)`, which can be read only once
    threading.Thread(target=pipe.write_bytes, args=[thread], daemon=True).start()
    run = publish(candidate, index.url, *WAIVE, thread=pipe).assert_ok()
    assert index.held() == voted(candidate)
    assert "git tag v1.0 'v1.0-rc1^{}'" in run.stdout

    order = [one(candidate, name).name for name in ("*demo-*.whl", "*gpu*.whl", "*.tar.gz")]
    receipts = read_json(record / "uploads.json")["receipts"]
    events = [(event, file) for event in ("uploaded", "compared") for file in order]
    assert [(each["event"], each["file"]) for each in receipts] == events
    assert (record / "counted.mbox").read_bytes() == thread
    assert read_json(record / "tally.json")["outcome"] == "passed"
    assert read_json(record / "waivers.json")["waivers"][0]["reason"] == "no GPU was at hand"
    assert "The vote has passed" in (record / "result.md").read_text()


def test_first_release_leaves_no_plugin_without_its_base(candidate, index):
    index.meddle = lambda request: (
        (403, b"That name is someone else's.")
        if request.is_upload and b'filename="tenure_demo-' in request.body
        else request.forward()
    )
    publish(candidate, index.url, *WAIVE).assert_refused(2)
    assert index.held() == {}


def test_later_release_sends_plugins_before_the_wheel_that_names_them(candidate, index):
    (index.packages / "tenure_demo-0.9.tar.gz").write_text("the last release")
    run = publish(candidate, index.url, *WAIVE).assert_ok()
    receipts = read_json(record_folder(candidate) / "uploads.json")["receipts"]
    assert receipts[0]["file"] == one(candidate, "*gpu*.whl").name
    assert "Created 1 project: tenure-demo-gpu\n" in run.stdout


def test_dry_run_lists_the_projects_that_it_would_create(candidate, index):
    run = publish(candidate, index.url, *WAIVE, "--dry-run").assert_ok()
    assert "Would create 2 projects: tenure-demo, tenure-demo-gpu\n" in run.stdout
    for name in ("tenure_demo", "tenure_demo_gpu"):
        (index.packages / f"{name}-0.9.tar.gz").write_text("the last release")
    assert "create" not in publish(candidate, index.url, *WAIVE, "--dry-run").assert_ok().stdout


def test_trusted_publishing_of_several_new_projects_is_refused_at_the_start(candidate, index):
    job = {"TWINE_PASSWORD": "", "ACTIONS_ID_TOKEN_REQUEST_URL": index.url}
    run = publish(candidate, f"{index.url}legacy/", *WAIVE, **job)
    run.assert_refused(2, "can create only one project", "tenure-demo, tenure-demo-gpu")
    assert not index.uploads


def test_upload_address_like_that_of_pypi_needs_no_last_slash(candidate, index):
    def as_pypi(request):
        if request.is_upload and request.path != "/legacy/":
            return 404, b""
        request.path = request.path.removesuffix("legacy/")
        return request.forward()

    index.meddle = as_pypi
    publish(candidate, f"{index.url}legacy", *WAIVE).assert_ok()
    assert index.held() == voted(candidate)


def test_dry_run_sends_and_records_nothing(candidate, index):
    run = publish(candidate, index.url, *WAIVE, "--dry-run").assert_ok()
    assert (run.stdout.count("would upload"), index.uploads) == (3, 0)
    assert {file.stem for file in record_folder(candidate).iterdir()} == {"vote"}


def test_callers_later_remark_is_shown_before_the_upload(candidate, index):
    thread = hold_vote(candidate)
    with contextlib.closing(mailbox.mbox(thread)) as box:
        remark = box[1]
        remark.replace_header("From", box[0]["From"])
        remark.replace_header("Message-ID", "<remark@rehearsal.example>")
        remark.set_payload("The changelog has a typo.\n")
        box.add(remark)
    run = publish(candidate, index.url, *WAIVE, "--dry-run", thread=thread).assert_ok()
    assert "The changelog has a typo." in run.stderr


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("tenure_demo-1.0.tar.gz", "other bytes"),
        ("tenure_demo-1.0.0-py3-none-any.whl", "not in the vote"),
    ],
)
def test_other_bytes_on_the_index_stop_it_before_any_upload(candidate, index, name, cause):
    for each in (name, "tenure_demo-0.9.tar.gz"):
        (index.packages / each).write_text("theirs")
    run = publish(candidate, index.url, *WAIVE)
    run.assert_refused(1, name, cause)
    assert ("0.9" in run.stderr, index.uploads) == (False, 0)


@pytest.mark.parametrize("vote", [{"voters": 1}, {"hours": 24}], ids=["quorum", "time"])
def test_vote_that_has_not_passed_uploads_nothing(candidate, index, vote):
    run = publish(candidate, index.url, *WAIVE, thread=hold_vote(candidate, **vote))
    run.assert_refused(1, "has not passed")
    assert not index.uploads


def test_changed_candidate_uploads_nothing(candidate, index):
    edit(candidate / "policy.toml", "quorum = 2", "quorum = 1")
    run = publish(candidate, index.url, *WAIVE, thread=hold_vote(candidate, voters=1))
    run.assert_refused(1, "policy.toml has changed")
    assert not index.uploads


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


def test_pages_of_an_index_laid_out_as_pypi_are_known_without_asking():
    assert (
        find_index("https://upload.index.invalid/legacy/", None).url
        == "https://index.invalid/simple/"
    )


def test_devpi_gets_the_same_bytes_and_pip_installs_them(candidate, tmp_path):
    with devpi(tmp_path / "devpi") as url:
        wrong = publish(candidate, url, *WAIVE, TWINE_PASSWORD=f"not-{PASSWORD}")
        wrong.assert_refused(2, "refuses the credentials")
        first = publish(candidate, url).assert_ok().stdout
        assert (first.count("uploaded, compared"), "Created 2 projects" in first) == (3, True)
        assert publish(candidate, url).assert_ok().stdout.count("was there, compared") == 3
        environment = Environment.create(tmp_path / "environment")
        options = ("--index-url", f"{url}+simple/", "--report", tmp_path / "pip.json")
        environment.install(*options, "tenure-demo-gpu", to="install")
    installed = read_json(tmp_path / "pip.json")["install"]
    hashes = {each["download_info"]["archive_info"]["hashes"]["sha256"] for each in installed}
    assert hashes == {sha256 for name, sha256 in voted(candidate).items() if name.endswith(".whl")}


def test_publication_tells_a_program_which_files_were_missing(candidate, keys, index):
    waivers = {"gpu": "no GPU was at hand"}
    order = tenure_release.publish.PublishRequest(
        candidate, keys, hold_vote(candidate), index.url, waivers=waivers, dry_run=True
    )
    shutil.copy(candidate / "tenure_demo-1.0.tar.gz", index.packages)
    result = tenure_release.publish.publish(order)
    assert (len(result.files), len(result.missing)) == (3, 2)
