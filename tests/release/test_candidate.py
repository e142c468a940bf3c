import dataclasses
import email
import email.policy
import subprocess

import pytest

from support.release import commit, edit, git, one, read_json, release
from tenure_release.candidate.assemble import Request, assemble
from tenure_release.candidate.gate import admit
from tenure_release.environments import Environment
from tenure_release.errors import BadInput, CheckFailed, ReleaseError
from tenure_release.files import digest
from tenure_release.gpg import private_keyring
from tenure_release.settings.policy import load_policy
from tenure_release.settings.project import load_project


def test_manifest_names_the_commit_and_every_file(built, candidate):
    manifest = read_json(candidate / "manifest.json")
    assert (manifest["schema"], manifest["rc"], manifest["rehearsal"]) == (1, 1, None)
    assert manifest["commit"] == git(built, "rev-parse", "HEAD").strip()
    files = {str(path.relative_to(candidate)) for path in candidate.rglob("*") if path.is_file()}
    assert files - manifest["files"].keys() == {"manifest.json", "manifest.json.asc"}
    for name in ("voters.toml", "policy.toml"):
        assert manifest["files"][name] == digest(built / "release" / name)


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
    assert "pip install 'https://example.org/rc/1.0-rc1/tenure_demo-1.0" in text
    assert "Not tested:\n  gpu-real: no <driver> here\n" in text


def test_page_keeps_text_as_text(candidate):
    assert "gpu-real: no &lt;driver&gt; here" in (candidate / "index.html").read_text()


def change_a_file(root):
    edit(root / "answer.c", "2 *", "3 *")


def empty(name):
    def change(root):
        (root / "release" / name).write_text("")
        commit(root)

    return change


@pytest.mark.parametrize(
    ("change", "options", "expected"),
    [
        (None, ["--number", "1"], "never changes once signed"),
        (None, ["--number", "0"], "from 1 to 9999"),
        (None, ["--base-url", "https:/example.org/x"], "must be an https"),
        (None, ["--key", "nobody@example.org"], "no signing key that matches"),
        (change_a_file, [], "uncommitted changes: answer.c"),
        (empty("KEYS"), [], "holds no public key"),
        (empty("voters.toml"), [], "0 binding voters"),
    ],
)
def test_rc_refuses_before_it_builds(built, manager, change, options, expected):
    if change:
        change(built)
    usual = ("--number", 2, "--base-url", "https://example.org/")
    run = release("rc", *usual, *options, cwd=built, GNUPGHOME=manager[0].home)
    run.assert_refused(2, expected)
    assert "building" not in run.stderr


def test_candidate_is_the_commit_whatever_the_working_tree_hides(built, candidate, manager):
    git(built, "update-index", "--assume-unchanged", "answer.c", "release/policy.toml")
    change_a_file(built)
    edit(built / "release/policy.toml", "quorum = 2", "quorum = 1")
    options = ("--number", 2, "--base-url", "https://example.org/", "--dist", "elsewhere")
    release("rc", *options, cwd=built, GNUPGHOME=manager[0].home).assert_ok()
    second = built / "elsewhere/rc/1.0-rc2"
    for pattern in ("*.tar.gz", "policy.toml"):
        assert digest(one(second, pattern)) == digest(one(candidate, pattern))


def test_subkey_that_keys_lacks_is_found_before_the_build(demo):
    with private_keyring() as keyring:
        fingerprint = keyring.generate("Rotating key <rotating@example.org>")
        (demo / "release/KEYS").write_text(keyring.export(fingerprint))
        commit(demo)
        unlocked = ("--pinentry-mode=loopback", "--passphrase=")
        keyring._must("add a subkey", *unlocked, "--quick-add-key", fingerprint, "ed25519", "sign")
        options = ("--number", 1, "--base-url", "https://example.org/")
        run = release("rc", *options, cwd=demo, GNUPGHOME=keyring.home)
    run.assert_refused(2, "voters could not check your signature", "--export")
    assert "building" not in run.stderr


def admit_dist(root, **changes):
    policy = dataclasses.replace(load_policy(root / "release/policy.toml"), **changes)
    return admit(load_project(root), policy, root / "dist", "release")


@pytest.mark.parametrize(
    ("stage", "old", "new", "expected"),
    [
        ("matrix", '"not run"', '"failed"', "gpu-real: failed"),
        ("matrix", '"passed"', '"not run"', "gpu-simulated: not run"),
        ("matrix", '"gpu-simulated"', '"other"', "gpu-simulated was not run"),
        ("matrix", '"release"', '"quick"', "not tested with the release profile"),
        ("matrix", '"missing": []', '"missing": ["gpu-real"]', "gpu did not pass"),
        ("matrix", '"rebuilt": false', '"rebuilt": true', "gpu did not pass"),
        ("matrix", '"sdist_sha256": "', '"sdist_sha256": "0', "other tests"),
        ("matrix", '"installed": [', '"installed": ["0",', "beside another wheel"),
        ("matrix", '"sha256": "', '"sha256": "0', "no matrix evidence"),
        ("matrix", '"passed"', '"fine"', "is damaged"),
        ("matrix", '"schema": 1', '"schema": 2', "has schema 2"),
        ("audit", "[]", '[{"wheel":"w","check":"c","severity":"error","message":"bad"}]', "bad"),
    ],
)
def test_gate_stops_on_evidence_that_falls_short(built, stage, old, new, expected):
    assert admit_dist(built)
    edit(built / f"dist/evidence/{digest(one(built, 'dist/*gpu*.whl'))}.{stage}.json", old, new)
    with pytest.raises(ReleaseError, match=expected):
        admit_dist(built)


def test_rc_takes_the_evidence_that_there_is_and_never_overrules_a_failure(built, manager):
    def rc(number):
        options = ("--number", number, "--base-url", "https://example.org/")
        return release("rc", *options, cwd=built, GNUPGHOME=manager[0].home)

    assert "have their evidence" in rc(2).assert_ok().stderr
    evidence = built / f"dist/evidence/{digest(one(built, 'dist/*gpu*.whl'))}.matrix.json"
    edit(evidence, '"not run"', '"failed"')
    rc(3).assert_refused(1, "gpu-real: failed", "matrix --profile release")


def test_evidence_does_not_count_for_other_bytes(built):
    with one(built, "dist/*gpu*.whl").open("ab") as wheel:
        wheel.write(b"\0")
    with pytest.raises(CheckFailed, match="evidence for these bytes"):
        admit_dist(built)


def test_file_too_large_for_the_index_is_stopped_before_the_vote(built):
    with pytest.raises(CheckFailed, match="over the limit"):
        admit_dist(built, max_file_bytes=100)


def test_failed_signing_leaves_no_candidate(built, manager, tmp_path):
    roster = built / "release/voters.toml"
    request = Request(tmp_path / "rc", 2, "https://example.org/", manager[0], "0" * 40, roster)
    with pytest.raises(BadInput, match="cannot sign"):
        assemble(load_project(built), built / "dist", request)
    assert not list((tmp_path / "rc").iterdir())


def test_experimental_variant_stays_out_of_a_candidate(demo, manager):
    edit(demo / "packaging/gpu/variant.toml", "extends", "experimental = true\nextends")
    edit(demo / "release/policy.toml", ', "gpu-simulated"', "")
    commit(demo)
    options = ("--number", 1, "--base-url", "https://example.org/rc1")
    release("rc", *options, cwd=demo, GNUPGHOME=manager[0].home).assert_ok()
    assert one(demo, "dist/rc/1.0-rc1/*.whl").name.startswith("tenure_demo-")
