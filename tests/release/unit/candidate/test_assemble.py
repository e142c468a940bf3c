"""What a candidate holds: its manifest, signatures, pages, tag and call to vote."""

import email
import email.policy
import re
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from support.release import commit, edit, git, one, read_json, release
from tenure_release.candidate.assemble import Request, assemble
from tenure_release.environments.venvs import Environment
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.settings.project import load_project
from tenure_release.system.files import digest


def test_manifest_names_the_commit_and_every_file(built, candidate):
    manifest = read_json(candidate / "manifest.json")
    assert (manifest["schema"], manifest["rc"], manifest["rehearsal"]) == (2, 1, None)
    assert manifest["commit"] == git(built, "rev-parse", "HEAD").strip()
    files = {str(path.relative_to(candidate)) for path in candidate.rglob("*") if path.is_file()}
    assert files - manifest["files"].keys() == {"manifest.json", "manifest.json.asc"}
    for name in ("voters.toml", "policy.toml"):
        assert manifest["files"][name] == digest(built / "release" / name)


def test_manifest_says_what_was_shown_of_each_wheel(candidate):
    *wheels, sdist = read_json(candidate / "manifest.json")["distributions"]
    assert [each["reproducible"] for each in (*wheels, sdist)] == [True, True, False]
    assert all("on Linux" in each["tested_on"][0] for each in wheels)


def test_files_can_be_checked_by_hand(candidate, manager):
    files = [*candidate.glob("*.whl"), *candidate.glob("*.tar.gz")]
    assert len(files) == 3
    for file in files:
        subprocess.check_output(["sha512sum", "--check", f"{file}.sha512"], cwd=candidate)
        assert manager[0].signer(file) == manager[1]


def test_pip_installs_from_the_static_index(candidate, tmp_path):
    environment = Environment.create(tmp_path / "environment")
    environment.install(
        "--index-url", (candidate / "simple").as_uri(), "tenure-demo-gpu", to="test"
    )
    assert environment.versions() == {"tenure-demo": "1.0", "tenure-demo-gpu": "1.0"}


def test_call_carries_the_hash_the_key_and_the_gaps(candidate, manager):
    draft = one(candidate.parent, "1.0-rc1.record/vote.eml").read_bytes()
    call = email.message_from_bytes(draft, policy=email.policy.default)
    assert call["Subject"] == "[VOTE] Release tenure-demo 1.0 rc1"
    text = call.get_content()
    assert f"Manifest SHA-256: {digest(candidate / 'manifest.json')}\n" in text
    assert f"Signing key: {manager[1]}\n" in text
    assert "KEYS: release/KEYS in the project's repository\n" in text
    assert "-f https://example.org/rc/1.0-rc1/index.html tenure-demo==1.0\n" in text
    assert "Not tested:\n\n  gpu-real: no <driver> here\n" in text
    closes = datetime.fromisoformat(re.search("Closes: (.*) UTC", text)[1] + "Z")
    assert timedelta(hours=70) < closes - datetime.now(UTC) <= timedelta(hours=72)


def test_tag_names_the_commit_and_the_manifest(built, candidate):
    assert git(built, "rev-parse", "v1.0-rc1^{}") == git(built, "rev-parse", "HEAD")
    tag = git(built, "cat-file", "tag", "v1.0-rc1")
    assert digest(candidate / "manifest.json") in tag
    assert "tagger Test manager <manager@example.org>" in tag


def test_page_shows_the_evidence_and_keeps_text_as_text(candidate):
    page = (candidate / "index.html").read_text()
    assert digest(one(candidate, "*gpu*.whl")) in page
    assert "2 wheels passed, with 0 warnings" in page
    assert 'href="matrix.html#gpu-simulated"' in page
    assert 'id="gpu-simulated"' in (candidate / "matrix.html").read_text()
    assert "gpu-real: no &lt;driver&gt; here" in page


def assemble_again(root, manager, parent):
    roster = root / "release/voters.toml"
    request = Request(parent, 2, "https://example.org/", *manager, roster, checkout=root)
    return assemble(load_project(root), root / "dist", request)


def test_changes_go_back_to_the_last_release_and_stay_text(built, manager, tmp_path):
    git(built, "tag", "v0.9")
    for subject, tag in (("Old", "v0.10"), ("<script>\x1b", "v0.11-rc1"), ("$(x)", "v2.0")):
        git(built, "commit", "--allow-empty", "-m", subject)
        git(built, "tag", tag)
    source = built / f"dist/evidence/{digest(one(built, 'dist/*.tar.gz'))}.sdist.json"
    edit(source, read_json(source)["commit"], git(built, "rev-parse", "HEAD").strip())
    page = (assemble_again(built, manager, tmp_path / "rc") / "index.html").read_text()
    assert "Changes since v0.10" in page
    assert re.findall("</code> (.*)</li>", page) == ["$(x)", r"&lt;script&gt;\x1b"]


def test_failed_signing_leaves_no_candidate(built, manager, tmp_path):
    roster = built / "release/voters.toml"
    request = Request(tmp_path / "rc", 2, "https://example.org/", manager[0], "0" * 40, roster)
    with pytest.raises(BadInput, match="cannot sign"):
        assemble(load_project(built), built / "dist", request)
    assert not list((tmp_path / "rc").iterdir())


@pytest.mark.parametrize("obstacle", ["tag", "1.0-rc2.record", "1.0-rc2"])
def test_run_that_loses_a_race_for_its_number_leaves_nothing(built, manager, tmp_path, obstacle):
    parent = tmp_path / "rc"
    parent.mkdir()
    if obstacle == "tag":
        git(built, "tag", "v1.0-rc2")
    else:
        (parent / obstacle / "theirs").mkdir(parents=True)
    before = git(built, "show-ref", "--tags"), sorted(parent.rglob("*"))
    with pytest.raises((CheckFailed, OSError)):
        assemble_again(built, manager, parent)
    assert (git(built, "show-ref", "--tags"), sorted(parent.rglob("*"))) == before


def test_experimental_variant_stays_out_of_a_candidate(demo, manager):
    edit(demo / "packaging/gpu/variant.toml", "extends", "experimental = true\nextends")
    edit(demo / "release/policy.toml", ', "gpu-simulated"', "")
    commit(demo)
    options = ("--number", 1, "--base-url", "https://example.org/rc1")
    release("rc", *options, cwd=demo, GNUPGHOME=manager[0].home).assert_ok()
    assert one(demo, "dist/rc/1.0-rc1/*.whl").name.startswith("tenure_demo-")
