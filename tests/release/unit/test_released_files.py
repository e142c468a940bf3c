"""What a released version of tenure-release wrote or read still opens, with the same meaning."""

import json
import shutil
from pathlib import Path

import pytest

from support.release import edit, one, read_json, release
from tenure_release.candidate.manifest import Manifest, record_folder
from tenure_release.evidence.records import read_record, write_record
from tenure_release.evidence.results import (
    AuditEvidence,
    BuildEvidence,
    MatrixEvidence,
    SourceEvidence,
    load_evidence,
)
from tenure_release.publish import gpu
from tenure_release.publish.transfer import _Receipts
from tenure_release.settings.matrix import load_matrix
from tenure_release.settings.project import load_project
from tenure_release.settings.roster import load_roster
from tenure_release.system.files import digest
from tenure_release.verify import Report

V1 = Path(__file__).with_name("released") / "v1"
CANDIDATE, RECORD, KEYS = V1 / "1.0-rc1", V1 / "1.0-rc1.record", V1 / "project/release/KEYS"


@pytest.fixture
def manifest():
    return read_record(CANDIDATE / "manifest.json", Manifest)


@pytest.fixture
def copy(tmp_path):
    """A copy of the candidate, with a record that a test may write in."""
    return shutil.copytree(V1, tmp_path / "v1") / CANDIDATE.name


def holds(new, old):
    """Return whether a JSON value has all that an older one had. It may have more keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize(
    ("pattern", "kind"),
    [
        ("*/manifest.json", Manifest),
        ("*/evidence/*.sdist.json", SourceEvidence),
        ("*/evidence/*.build.json", BuildEvidence),
        ("*/evidence/*.audit.json", AuditEvidence),
        ("*/evidence/*.matrix.json", MatrixEvidence),
        ("*/reports/*.json", Report),
        ("*/uploads.json", _Receipts),
        ("*/waivers.json", gpu._Waivers),
    ],
)
def test_no_stored_value_is_lost_in_reading(pattern, kind, tmp_path):
    """A renamed field that has a default would otherwise be dropped without an error."""
    files = list(V1.glob(pattern))
    assert files
    for file in files:
        write_record(tmp_path / "again.json", read_record(file, kind))
        assert holds(read_json(tmp_path / "again.json") | {"schema": 1}, read_json(file)), file


@pytest.mark.slow
def test_candidate_verifies():
    run = release("verify", CANDIDATE, "--keys", KEYS, "--quick").assert_ok()
    assert "tenure-demo 1.0 rc1 verifies" in run.stdout
    assert digest(CANDIDATE / "manifest.json") in run.stdout


def test_manifest_and_evidence_keep_their_meaning(manifest):
    assert (manifest.title, manifest.dirty) == ("tenure-demo 1.0 rc1", False)
    assert {each.variant: each.gpu for each in manifest.wheels} == {"cpu": False, "gpu": True}
    assert manifest.matrix
    assert all(each.reproducible for each in manifest.wheels)
    sdist, wheel = one(CANDIDATE, "*.tar.gz"), one(CANDIDATE, "*gpu*.whl")
    assert load_evidence(sdist, SourceEvidence).commit == manifest.commit
    build = load_evidence(wheel, BuildEvidence)
    assert (build.engine, build.sdist_sha256) == ("host", digest(sdist))
    assert load_evidence(wheel, AuditEvidence).passed
    matrix = load_evidence(wheel, MatrixEvidence)
    statuses = {cell.name: cell.status for cell in matrix.cells}
    assert statuses == {"gpu-simulated": "passed", "gpu-real": "not run"}
    assert (matrix.passed, matrix.passed_on("real")) == (True, False)


def recount(candidate):
    thread = record_folder(candidate) / "counted.mbox"
    return json.loads(release("tally", thread, "--candidate", candidate, "--json").stdout)


@pytest.mark.slow
def test_vote_is_counted_as_it_was_recorded(copy):
    recorded, today = read_json(RECORD / "tally.json"), recount(copy)
    assert today["outcome"] == recorded["outcome"] == "passed"
    assert [each["voter"] for each in today["ballots"]] == ["rehearsal-1", "rehearsal-2"]
    assert holds(today["ballots"], recorded["ballots"])
    assert holds(today["rulings"], recorded["rulings"])


@pytest.mark.slow
def test_vote_passes_only_by_its_ruling(copy):
    (record_folder(copy) / "rulings.toml").unlink()
    assert recount(copy)["outcome"] == "needs-review"


@pytest.mark.slow
def test_recorded_outcome_is_read(copy):
    record = record_folder(copy)
    edit(record / "tally.json", '"passed"', '"cancelled"')
    run = release("tally", record / "counted.mbox", "--candidate", copy)
    run.assert_refused(1, "an earlier count found")


def test_signed_report_and_waiver_satisfy_publish(manifest):
    (report,) = gpu.read_reports(CANDIDATE, RECORD, KEYS, ())
    assert (report.voter, [each.passed for each in report.matrix]) == ("rehearsal-2", [True, True])
    waivers = gpu.read_waivers(RECORD, manifest, {})
    reasons = gpu.require_gpu_evidence(CANDIDATE, manifest, [report], waivers)
    assert reasons == {one(CANDIDATE, "*gpu*.whl").name: "waived: no GPU was at hand"}


def test_settings_keep_their_meaning(tmp_path):
    root = shutil.copytree(V1 / "project", tmp_path / "project")
    shutil.copytree(Path(__file__).parents[1] / "demo/checks", root / "checks")
    project = load_project(root)
    assert (project.name, project.version) == ("tenure-demo", "1.0")
    assert [str(tag) for tag in project.packaging.tags_of(project.packaging.main)] == [
        "manylinux_2_28_x86_64"
    ]
    assert dict(project.packaging.environment)["CFLAGS"] == "-idirafter /usr/include"
    assert {each.name: each.extends for each in project.variants} == {"cpu": None, "gpu": "cpu"}
    matrix = load_matrix(project)
    assert (matrix.requires, matrix.timeout) == (("pytest",), 120)
    cells = {cell.name: (cell.variant, cell.device) for cell in matrix.profiles["release"].cells}
    assert cells == {
        "cpu": ("cpu", "real"),
        "gpu-simulated": ("gpu", "simulated"),
        "gpu-real": ("gpu", "real"),
    }
    policy = project.policy
    assert (policy.required_cells, policy.max_file_bytes) == (("cpu", "gpu-simulated"), 2**20)
    assert (policy.vote.quorum, policy.vote.hours) == (2, 72)
    voters = [
        (each.id, each.addresses, each.binding)
        for each in load_roster(project.root / "release/voters.toml")
    ]
    assert voters == [(f"rehearsal-{n}", (f"voter-{n}@rehearsal.example",), True) for n in (1, 2)]
