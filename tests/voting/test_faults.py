"""Uploads that are killed, or meet an index that fails."""

import base64
import os
import re
import shutil
import subprocess

import pytest

from support.indexes import CREDENTIALS, PASSWORD, USER
from support.release import COMMAND
from support.voting import WAIVE, publish, publish_arguments, voted
from tenure_release.candidate.manifest import record_folder


@pytest.mark.parametrize("files", [1, 2, 3])
def test_upload_killed_after_any_file_finishes_on_a_second_run(candidate, index, files):
    def kill_before_the_answer(request):
        answer = request.forward()
        if request.is_upload and index.uploads == files:
            first.kill()
            first.wait()
        return answer

    index.meddle = kill_before_the_answer
    command = [*COMMAND, *publish_arguments(candidate, index.url, *WAIVE)]
    first = subprocess.Popen(
        command, env=os.environ | CREDENTIALS | {"TMPDIR": index.packages.parent}
    )
    assert (first.wait(), len(index.held())) == (-9, files)

    index.mend()
    if files == 2:  # as on another machine
        (record_folder(candidate) / "uploads.json").unlink()
    run = publish(candidate, index.url).assert_ok()
    assert (index.held(), index.uploads) == (voted(candidate), 3)
    assert run.stdout.count("was there") == files


def test_lasting_5xx_stops_it_and_a_second_run_finishes(candidate, index):
    index.meddle = lambda request: (
        (503, b"") if request.is_upload and index.held() else request.forward()
    )
    run = publish(candidate, index.url, *WAIVE, "--patience=1s")
    run.assert_refused(1, "it answers 503", "trying again", "Run this again")
    assert len(index.held()) == 1
    index.mend()
    publish(candidate, index.url).assert_ok()
    assert index.held() == voted(candidate)


def test_passing_faults_are_waited_out_in_one_run(candidate, index):
    def lose_the_answer(request):
        request.forward()
        return 502, b""

    faults = {
        "upload": [lambda _: (429, b""), lambda _: None, lose_the_answer],
        "simple": [lambda _: (500, b""), lambda _: None],
        "packages": [lambda _: (404, b""), lambda _: (503, b"")],
    }

    def meddle(request):
        left = faults.get(request.path.split("/")[1] or "upload")
        return left.pop(0)(request) if left else request.forward()

    index.meddle = meddle
    publish(candidate, index.url, *WAIVE).assert_ok()
    assert (index.held(), any(faults.values())) == (voted(candidate), False)


def test_index_that_serves_other_bytes_is_found_out(candidate, index):
    def corrupt(request):
        status, body = request.forward()
        return status, body + b"\0" * request.path.endswith(".tar.gz")

    index.meddle = corrupt
    publish(candidate, index.url, *WAIVE).assert_refused(1, "other bytes as tenure_demo-1.0.tar.gz")


def test_private_index_without_hashes_is_compared_by_download(candidate, index):
    def private(request):
        if "Authorization" not in request.headers:
            return 401, b""
        status, body = request.forward()
        return status, re.sub(rb"#sha256=\w+", b"", body) if "simple" in request.path else body

    index.meddle = private
    for name in voted(candidate):
        shutil.copy(candidate / name, index.packages)
    assert publish(candidate, index.url, *WAIVE).assert_ok().stdout.count("was there") == 3
    (index.packages / name).write_text("theirs")
    publish(candidate, index.url).assert_refused(1, f"{name} is there with other bytes")


def test_index_that_sends_pip_elsewhere_is_not_followed(candidate, index):
    def fall_back(request):
        if not request.path.startswith("/simple/tenure"):
            return request.forward()
        followed.append("localhost" in request.headers["Host"])
        request.location = index.url.replace("127.0.0.1", "localhost") + request.path[1:]
        return 303, b""

    index.meddle, followed = fall_back, []
    assert publish(candidate, index.url, *WAIVE, "--dry-run").assert_ok().stdout.count("would") == 3
    assert followed == [False, False]


def test_wrong_or_missing_credentials_say_so_at_once(candidate, index):
    run = publish(candidate, index.url, *WAIVE, TWINE_PASSWORD="wrong")
    run.assert_refused(2, "refuses the credentials", "TWINE_PASSWORD")
    assert (index.uploads, index.held()) == (1, {})
    keyring = {"PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring"}
    run = publish(candidate, index.url, TWINE_USERNAME="", TWINE_PASSWORD="", **keyring)
    run.assert_refused(2, "credentials", "TWINE_PASSWORD")


def test_secret_that_the_index_repeats_is_not_shown(candidate, index):
    def repeat(request):
        request.reason = f"No use for {PASSWORD} in {request.headers['Authorization']}"
        return (400, b"") if request.is_upload else request.forward()

    index.meddle = repeat
    run = publish(candidate, index.url, *WAIVE)
    run.assert_refused(1, "400 No use for *** in Basic ***")
    shown = run.stdout + run.stderr
    shown += "".join(file.read_text() for file in record_folder(candidate).iterdir())
    assert PASSWORD not in shown
    assert base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode() not in shown
