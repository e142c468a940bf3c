"""rc1 is cancelled and rc2 passes, by the commands that the mails and the guides give."""

import email
import email.policy
import functools
import http.server
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.release import commit, edit, release
from support.release.voting import WAIVE, hold_vote, publish, voted
from tenure_release.candidate.manifest import record_folder
from tenure_release.environments.venvs import Environment


@pytest.fixture(scope="module")
def project(tmp_path_factory, signed_demo, manager):
    """With a fixed rc2, and a web server for its whole folder."""
    root = shutil.copytree(signed_demo, tmp_path_factory.mktemp("two") / "demo")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=root)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        edit(root / "answer.c", "2 *", "1 * 2 *")
        edit(root / "release/policy.toml", "[vote]", f'keys-url = "{url}release/KEYS"\n[vote]')
        commit(root)
        options = ("--number", 2, "--base-url", f"{url}dist/rc/1.0-rc2")
        release("rc", *options, cwd=root, GNUPGHOME=manager[0].home).assert_ok()
        yield SimpleNamespace(rc1=root / "dist/rc/1.0-rc1", rc2=root / "dist/rc/1.0-rc2")
        server.shutdown()


@pytest.fixture(scope="module")
def pasted(tmp_path_factory, project):
    """A voter's folder, and what was printed, after every command in rc2's call."""
    folder = tmp_path_factory.mktemp("voter")
    text = (record_folder(project.rc2) / "vote.md").read_text().partition("On Windows")[0]
    script = "".join(re.findall(r"(?s)```\n(.*?)```", text)[2:])
    draft = (record_folder(project.rc2) / "vote.eml").read_bytes()
    mail = email.message_from_bytes(draft, policy=email.policy.default).get_content()
    assert all(f"\n  {line}\n" in mail for line in script.splitlines())
    variables = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "no_proxy": "*"}
    # Of the usual index, the demo needs nothing.
    script = re.sub(r"install (?!--)", "install --no-index ", script)
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=folder,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return folder, done.stdout + done.stderr, done.stdout


def test_commands_in_the_call_check_verify_and_install(pasted):
    folder, printed, _ = pasted
    assert (printed.count("Good signature"), printed.count(": OK\n")) == (2, 2)
    checked, not_checked = printed.split("\nNot checked:")
    assert "- that the sdist rebuilds every wheel to the same bytes" in checked
    assert "- cell gpu-simulated (simulated device)" in checked
    assert "- cell gpu-real: no <driver> here" in not_checked
    assert (folder / "report.json").exists()
    assert Environment(folder / "try-gpu").versions()["tenure-demo-gpu"] == "1.0"
    assert "tenure-demo-gpu" not in Environment(folder / "try-cpu").versions()


def reply_text(pasted):
    return re.search(r"(?s)tenure-demo 1.0 rc2 verifies.*?cannot be listed\n", pasted[2])[0]


def cancellation():
    headers = f"From: manager@rehearsal.example\nDate: {format_datetime(datetime.now(UTC))}"
    subject = "[CANCEL][VOTE] Release tenure-demo 1.0 rc1"
    return f"From -\n{headers}\nSubject: {subject}\n\nThe answer is wrong.\n\n".encode()


def test_each_vote_publishes_only_its_own_candidate(project, index, tmp_path):
    rc1, rc2 = project.rc1, project.rc2
    votes1, votes2, archive = hold_vote(rc1), hold_vote(rc2), tmp_path / "archive.mbox"
    unanswered = votes2.read_bytes().split(b"\nFrom MAILER-DAEMON")[0]

    publish(rc2, index.url, *WAIVE, thread=votes1).assert_refused(2, "holds no call with the line")
    publish(rc1, index.url, *WAIVE, thread=votes2).assert_refused(2, "holds no call with the line")
    archive.write_bytes(votes1.read_bytes() + unanswered)
    publish(rc2, index.url, *WAIVE, thread=archive).assert_refused(1, "0 binding +1")

    archive.write_bytes(votes1.read_bytes() + cancellation() + votes2.read_bytes())
    publish(rc1, index.url, *WAIVE, thread=archive).assert_refused(1, "Outcome: cancelled")
    assert release("tally", archive, "--candidate", rc1).status == 1
    assert "The vote was cancelled" in (record_folder(rc1) / "result.md").read_text()
    publish(rc1, index.url, *WAIVE, thread=votes1).assert_refused(1, "an earlier count found")
    assert not index.uploads

    release("tally", archive, "--candidate", rc2).assert_ok()
    publish(rc2, index.url, *WAIVE, thread=archive).assert_ok()
    assert index.held() == voted(rc2) != voted(rc1)


def test_issue_with_pasted_checks_and_a_recorded_ruling_passes(project, pasted, tmp_path):
    candidate = shutil.copytree(project.rc2, tmp_path / "1.0-rc2")
    opened = (datetime.now(UTC) - timedelta(hours=73)).isoformat()

    def post(login, body):
        return {"author": {"login": login}, "body": body, "createdAt": opened, "id": login}

    check = reply_text(pasted)
    comments = [post("rehearsal-1", f"+1\n\n{check}"), post("guest", f"{check}\n+1")]
    comments += [post("rehearsal-2", "LGTM"), post("silent", check)]
    issue = post("manager", (record_folder(project.rc2) / "vote.md").read_text())
    issue |= {"title": "[VOTE] Release tenure-demo 1.0 rc2", "comments": comments}
    (tmp_path / "issue.json").write_text(json.dumps(issue))

    def tally():
        run = release("tally", tmp_path / "issue.json", "--candidate", candidate, "--json")
        result = json.loads(run.stdout)
        return (
            result["outcome"],
            [each["voter"] for each in result["ballots"]],
            len(result["review"]),
        )

    assert tally() == ("needs-review", ["rehearsal-1", "@guest"], 1)
    assert not (record_folder(candidate) / "result.md").exists()
    ruling = (
        '[[ruling]]\nmessage-id = "rehearsal-2"\nmeans = "+1"\nby = "manager"\nreason = "Asked."'
    )
    (record_folder(candidate) / "rulings.toml").write_text(ruling)
    assert tally() == ("passed", ["rehearsal-1", "@guest", "rehearsal-2"], 0)
    assert "ruled by manager: Asked." in (record_folder(candidate) / "result.md").read_text()
