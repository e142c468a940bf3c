"""Attestations, and the publishing workflow's own commands, against a loopback index.

Signing needs GitHub and Sigstore, so a stand-in writes attestations that no one has signed.
"""

import os
import subprocess
import sys
from pathlib import Path

import pydantic
import pypi_attestations
import pytest
import yaml

from support.release import ROOT
from support.release.indexes import CREDENTIALS
from support.release.uploads import attest, form_of
from support.release.voting import WAIVE, hold_vote, publish, voted
from tenure_release.system.files import digest

SIGNER = """
import sys
from pathlib import Path
from support.release.uploads import attest, digest

assert sys.argv[1] == "sign"
for file in map(Path, sys.argv[2:]):
    attest(file.parent, {file.name: digest(file)})
"""


@pytest.fixture
def workflow(tmp_path, built, candidate, hosted, index):
    """Runs the job's commands as GitHub does, but for the one that installs the tools."""
    (tmp_path / "signer").mkdir()
    (tmp_path / "signer/pypi_attestations.py").write_text(SIGNER)
    (job,) = yaml.safe_load((ROOT / ".github/workflows/publish.yml").read_text())["jobs"].values()
    (built / "votes").mkdir()
    (built / "votes/rulings.toml").write_text("schema = 1\n")

    def run(thread):
        variables = {
            "CANDIDATE": hosted.url,
            "SHA256": digest(candidate / "manifest.json"),
            "THREAD": str(thread),
            "RECORD": "votes",
            "WAIVERS": WAIVE[1],
            "UPLOAD_URL": index.url,
            "PYTHONPATH": f"{tmp_path / 'signer'}:{ROOT / 'tests'}",
        }
        assert variables.keys() == job["env"].keys()
        path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        steps = [step["run"] for step in job["steps"] if step.get("name", "Install") != "Install"]
        return subprocess.run(
            ["bash", "-ec", "\n".join(steps)],
            cwd=built,
            env=os.environ | CREDENTIALS | variables | path,
            capture_output=True,
            text=True,
            check=False,
        )

    return run


def test_workflow_uploads_each_file_with_its_attestation(candidate, index, workflow):
    def as_pypi(request):
        if request.is_upload:
            form = form_of(request)
            parser = pydantic.TypeAdapter(list[pypi_attestations.Attestation])
            (attestation,) = parser.validate_json(form["attestations"].get_payload())
            received[form["content"].get_filename()] = attestation.statement["subject"]
        status, body = request.forward()
        if request.path.startswith("/simple/"):
            body = body.replace(b"<a ", b'<a data-provenance="https://example.org/" ')
        return status, body

    index.meddle, received = as_pypi, {}
    run = workflow(hold_vote(candidate))
    assert run.returncode == 0, run.stderr
    assert index.held() == voted(candidate)
    assert received == {
        name: [{"name": name, "digest": {"sha256": sha256}}]
        for name, sha256 in voted(candidate).items()
    }
    assert "The index offers attestations for 3 of 3 files." in run.stdout


def test_workflow_attests_to_nothing_if_the_vote_has_not_passed(built, candidate, index, workflow):
    run = workflow(hold_vote(candidate, voters=1))
    assert (run.returncode, "has not passed" in run.stderr) == (1, True)
    assert (list(built.rglob("*.attestation")), index.uploads) == ([], 0)


def test_wrong_or_missing_attestation_stops_it_before_any_upload(tmp_path, candidate, index):
    last = "tenure_demo-1.0.tar.gz"
    folder = attest(tmp_path / "attested", voted(candidate) | {last: "0" * 64})
    run = publish(candidate, index.url, *WAIVE, "--attestations", folder)
    run.assert_refused(1, f"{last}.publish.attestation is about other bytes")
    (folder / f"{last}.publish.attestation").unlink()
    run = publish(candidate, index.url, *WAIVE, "--attestations", folder)
    run.assert_refused(1, f"{last}.publish.attestation is missing")
    assert not index.uploads


def test_index_that_drops_the_attestations_is_said_to(tmp_path, candidate, index):
    folder = attest(tmp_path / "attested", voted(candidate))
    run = publish(candidate, index.url, *WAIVE, "--attestations", folder).assert_ok()
    assert "The index offers attestations for 0 of 3 files." in run.stdout
