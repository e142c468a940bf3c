"""Uploads that are killed, or meet an index that fails."""

import base64
import os
import re
import shutil
import subprocess
import time
from urllib.parse import quote_plus

import pytest

from support.release import COMMAND, release
from support.release.indexes import CREDENTIALS, PASSWORD, USER
from support.release.voting import WAIVE, publish, publish_arguments, voted
from tenure_release.candidate.manifest import record_folder
from tenure_release.errors import BadInput
from tenure_release.verify import download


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


def test_transient_faults_are_waited_out_in_one_run(candidate, index):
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
    run = publish(candidate, index.url, *WAIVE, "--patience=1s")
    run.assert_refused(1, "other bytes as tenure_demo-1.0.tar.gz")
    assert "Yank" not in run.stderr  # the page's hash is ours


def test_index_that_stores_other_bytes_is_the_reason_to_yank(candidate, index):
    def corrupt(request):
        answer = request.forward()
        if request.is_upload and index.uploads == 3:
            (index.packages / "tenure_demo-1.0.tar.gz").write_text("theirs")
        return answer

    index.meddle = corrupt
    publish(candidate, index.url, *WAIVE).assert_refused(1, "serves other bytes", "Yank it")


def briefly_down(suffix):
    """Three times, the same wrong bytes with a true length."""
    left = [(200, b"<html>Back in a moment</html>")] * 3
    return lambda request: (
        left.pop() if left and request.path.endswith(suffix) else request.forward()
    )


def test_proxy_that_is_briefly_down_is_waited_out(candidate, index):
    index.meddle = briefly_down(".tar.gz")
    publish(candidate, index.url, *WAIVE).assert_ok()


def test_proxy_that_is_briefly_down_is_no_verdict_on_a_candidate(keys, hosted):
    hosted.meddle = briefly_down(".tar.gz")
    release("verify", hosted.url, "--keys", keys, "--quick").assert_ok()


def test_page_that_never_shows_its_end_is_read(candidate, index):
    def bare(request):
        status, body = request.forward()
        request.more["Content-Length"] = None
        return status, body.replace(b"</html>", b"")

    index.meddle = bare
    publish(candidate, index.url, *WAIVE, "--patience=0").assert_ok()


def test_plugin_waits_until_its_new_base_is_listed(candidate, index):
    index.meddle = lambda request: (
        (200, b"Please sign in") if request.is_upload and index.uploads == 1 else request.forward()
    )
    publish(candidate, index.url, *WAIVE, "--patience=0").assert_refused(1, "does not list")
    assert index.held() == {}


@pytest.mark.parametrize("echo", ["redirect", "garbage", "page"])
def test_secret_is_not_shown_in_any_error(candidate, index, echo):
    def repeat(request):
        if request.path != ("/simple/tenure-demo/" if echo == "page" else "/"):
            return request.forward()
        if not (sent := request.headers["Authorization"]):
            return 401, b""
        if echo == "redirect":
            request.location = f"/login?password={quote_plus(password)}"
            return 302, b""
        request.wfile.write(f"{password} {sent}\r\n".encode())
        return None

    index.meddle, password = repeat, "qq/&zz"
    run = publish(candidate, index.url, *WAIVE, "--patience=0", TWINE_PASSWORD=password)
    run.assert_refused(1, "=***" if echo == "redirect" else "*** Basic ***")
    assert "qq" not in run.stderr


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
    publish(candidate, index.url, "--patience=0").assert_refused(1, f"other bytes as {name}")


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


PAGE = "<html><head><title>No</title><style>p {}</style></head><body><p>%s</p></body></html>"


@pytest.mark.parametrize(
    ("path", "status", "body", "exit_status"),
    [
        ("/", 400, PAGE % "The name &#39;x&#39; is too similar.", 1),
        ("/", 403, '{"error": "The name \'x\' is too similar."}', 2),
        ("/", 429, "The name 'x' is\n  too similar.", 1),
        ("/simple/tenure-demo/", 403, "The name 'x' is too similar.", 2),
        ("/simple/tenure-demo/", 503, PAGE % "The name 'x' is too similar.", 1),
    ],
)
def test_refusal_shows_the_reason_in_its_body(candidate, index, path, status, body, exit_status):
    index.meddle = lambda request: (
        (status, body.encode()) if request.path == path else request.forward()
    )
    run = publish(candidate, index.url, *WAIVE, "--patience=0")
    run.assert_refused(exit_status, f"it answers {status}", "The name 'x' is too similar.")
    assert "<" not in run.stderr[run.stderr.index("error:") :]  # the tally above it has mail ids


def test_refusal_by_the_real_index_shows_its_reason(candidate, index):
    def drop_the_action(request):
        request.body = request.body.replace(b"file_upload", b"file_upl0ad")
        return request.forward()

    index.meddle = drop_the_action
    publish(candidate, index.url, *WAIVE).assert_refused(1, "Unsupported ':action' field")


@pytest.mark.parametrize(("path", "status"), [("/", 429), ("/", 503), ("/+simple/", 503)])
def test_index_that_asks_for_a_pause_is_left_alone_for_that_long(candidate, index, path, status):
    def busy_once(request):
        if not times and request.path != path:
            return request.forward()
        times.append(time.monotonic())
        request.more["Retry-After"] = 3
        return (status, b"") if len(times) == 1 else request.forward()

    index.meddle, times = busy_once, []
    publish(candidate, index.url, *WAIVE).assert_ok()
    assert times[1] - times[0] >= 3


@pytest.mark.parametrize(
    "header", [{"Retry-After": 7200}, {"RateLimit": '"project.create.user";r=0;t=7200'}]
)
def test_pause_longer_than_the_patience_ends_the_run_at_once(candidate, index, header):
    def limited(request):
        request.more |= header
        return (429, b"Too many new projects created") if request.is_upload else request.forward()

    index.meddle = limited
    run = publish(candidate, index.url, *WAIVE, "--patience=4s")
    run.assert_refused(1, "Too many new projects created", "a pause of 120 min")
    assert index.uploads == 1


@pytest.mark.parametrize(
    ("stage", "drip"), [("upload", b""), ("simple", b"H"), ("packages", b"")], ids=str
)
def test_index_that_hangs_uses_up_the_patience(candidate, index, stage, drip):
    def hang(request):
        if (request.path.split("/")[1] or "upload") != stage:
            return request.forward()
        hangs.append(request.path)
        return request.hang(drip)

    index.meddle, hangs = hang, []
    run = publish(candidate, index.url, *WAIVE, "--patience=2s")
    run.assert_refused(1, "no progress for 5 s")
    assert (len(hangs), "Yank" in run.stderr) == (1, False)


def test_file_that_a_stale_page_hides_is_waited_for(candidate, index):
    def stale(request):
        if request.path == "/simple/tenure-demo/" and next(pages) < 2:
            return 404, b""
        return request.forward()

    for name in voted(candidate):
        shutil.copy(candidate / name, index.packages)
    index.meddle, pages = stale, iter(range(100))
    assert "does not list that yet" in publish(candidate, index.url, *WAIVE).assert_ok().stderr


def cutting(suffix, length, times):
    """Sends half of each such file so many times, and states the `length` of that or the whole."""
    left = [True] * times

    def meddle(request):
        status, body = request.forward()
        if not (request.path.endswith(suffix) and status == 200 and left and left.pop()):
            return status, body
        half = body[: len(body) // 2]
        request.more["Content-Length"] = {"whole": len(body), "half": len(half)}.get(length)
        return status, half

    return meddle


@pytest.mark.parametrize("length", ["whole", "half", "unstated"])
def test_cut_download_is_tried_again_and_never_a_reason_to_yank(candidate, index, length):
    index.meddle = cutting(".tar.gz", length, times=100)
    run = publish(candidate, index.url, *WAIVE, "--patience=1s")
    run.assert_refused(1, "was uploaded, but not compared")
    assert "yank" not in run.stderr.lower()
    index.meddle = cutting(".tar.gz", length, times=1)
    assert "trying again" in publish(candidate, index.url).assert_ok().stderr


def test_cut_download_is_no_conflict_on_an_index_without_hashes(candidate, index):
    def without_hashes(request):
        status, body = cut(request)
        return status, re.sub(rb"#sha256=\w+", b"", body) if "simple" in request.path else body

    for name in voted(candidate):
        shutil.copy(candidate / name, index.packages)
    index.meddle, cut = without_hashes, cutting(".tar.gz", "unstated", times=2)
    publish(candidate, index.url, *WAIVE).assert_ok()


def test_cut_page_hides_no_conflict(candidate, index):
    (index.packages / "tenure_demo-1.0.tar.gz").write_text("theirs")
    index.meddle = cutting("/simple/tenure-demo/", "unstated", times=1)
    publish(candidate, index.url, *WAIVE).assert_refused(1, "is there with other bytes")
    assert not index.uploads


@pytest.mark.parametrize("suffix", ["manifest.json", "manifest.json.asc", ".whl", "index.html"])
@pytest.mark.parametrize(("length", "times"), [("half", 1), ("unstated", 2)])
def test_cut_download_is_no_verdict_on_a_candidate(keys, hosted, suffix, length, times):
    hosted.meddle = cutting(suffix, length, times)
    release("verify", hosted.url, "--keys", keys, "--quick").assert_ok()


def test_host_that_always_cuts_is_the_fault_of_the_network(keys, hosted, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "_PATIENCE_SECONDS", 0)
    hosted.meddle = cutting(".tar.gz", "unstated", times=100)
    with pytest.raises(BadInput, match="cut short"):
        download.download_candidate(hosted.url, keys, None, tmp_path / "copy")


def test_host_that_asks_a_voter_to_come_back_later_is_quoted(keys, hosted):
    def closed(request):
        request.more["Retry-After"] = 3600
        return 503, b"Down for maintenance."

    hosted.meddle = closed
    run = release("verify", hosted.url, "--keys", keys, "--quick")
    run.assert_refused(2, "Down for maintenance.", "a pause of 60 min")
