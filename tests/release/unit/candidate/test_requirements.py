"""What `rc` requires of the checkout, the key and the evidence."""

import dataclasses
import shutil

import pytest

from support.release import commit, edit, git, one, release
from tenure_release.candidate.requirements import require_evidence
from tenure_release.errors import CheckFailed, ReleaseError
from tenure_release.settings.policy import load_policy
from tenure_release.settings.project import load_project
from tenure_release.system.files import digest
from tenure_release.system.gpg import private_keyring


def forget_dist(root):
    shutil.rmtree(root / "dist")


def change_a_file(root):
    edit(root / "answer.c", "2 *", "3 *")


def host_keys_in_the_candidate(root):
    edit(root / "release/policy.toml", "[vote]", 'keys-url = "https://example.org/KEYS"\n[vote]')
    commit(root)


def empty(name):
    def change(root):
        (root / "release" / name).write_text("")
        commit(root)

    return change


@pytest.mark.parametrize(
    ("change", "options", "expected"),
    [
        (None, ["--number", "1"], "never changes once signed"),
        (forget_dist, ["--number", "1"], "the tag v1.0-rc1 exists"),
        (lambda root: git(root, "tag", "v1.0-rc3"), [], "Use --number 4"),
        (lambda root: git(root, "tag", "v1.0"), [], "1.0 is released"),
        (host_keys_in_the_candidate, [], "cannot vouch for itself"),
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
        keyring._run("add a subkey", *unlocked, "--quick-add-key", fingerprint, "ed25519", "sign")
        options = ("--number", 1, "--base-url", "https://example.org/")
        run = release("rc", *options, cwd=demo, GNUPGHOME=keyring.home)
    run.assert_refused(2, "voters could not check your signature", "--export")
    assert "building" not in run.stderr


def check_dist(root, **changes):
    policy = dataclasses.replace(load_policy(root / "release/policy.toml"), **changes)
    return require_evidence(load_project(root), policy, root / "dist", "release")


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
        ("matrix", '"installed": [', '"installed": ["0",', "with another wheel"),
        ("matrix", '"sha256": "', '"sha256": "0', "no matrix evidence"),
        ("matrix", '"passed"', '"fine"', "is damaged"),
        ("matrix", '"schema": 2', '"schema": 3', "has schema 3"),
        ("audit", "[]", '[{"wheel":"w","check":"c","severity":"error","message":"bad"}]', "bad"),
    ],
)
def test_insufficient_evidence_is_rejected(built, stage, old, new, expected):
    assert check_dist(built)
    edit(built / f"dist/evidence/{digest(one(built, 'dist/*gpu*.whl'))}.{stage}.json", old, new)
    with pytest.raises(ReleaseError, match=expected):
        check_dist(built)


def test_rc_takes_the_evidence_that_there_is_and_never_overrules_a_failure(built, manager):
    def rc(number):
        options = ("--number", number, "--base-url", "https://example.org/")
        return release("rc", *options, cwd=built, GNUPGHOME=manager[0].home)

    assert "already has the results" in rc(2).assert_ok().stderr
    evidence = built / f"dist/evidence/{digest(one(built, 'dist/*gpu*.whl'))}.matrix.json"
    edit(evidence, '"not run"', '"failed"')
    rc(3).assert_refused(1, "gpu-real: failed", "matrix --profile release")


def test_evidence_does_not_count_for_other_bytes(built):
    with one(built, "dist/*gpu*.whl").open("ab") as wheel:
        wheel.write(b"\0")
    with pytest.raises(CheckFailed, match="evidence for these bytes"):
        check_dist(built)


def test_file_too_large_for_the_index_is_stopped_before_the_vote(built):
    with pytest.raises(CheckFailed, match="over the limit"):
        check_dist(built, max_file_bytes=100)


EMULATED = """
[mode.slow]
prepare = "checks/prepare.py"
[mode.riscv64]
architecture = "riscv64"
[[cell]]
name = "gpu"
variant = "gpu"
device = "simulated"
mode = ["slow", "riscv64"]
tests = ["checks/installed.py"]
pytest = []
"""


def test_emulated_pass_counts_only_if_the_policy_allows_it_and_is_always_named(demo, manager):
    (demo / "checks/prepare.py").write_text("print('{\"emulated\": true}')")
    with (demo / "ci/matrix.toml").open("a") as settings:
        settings.write(EMULATED)
    edit(
        demo / "release/policy.toml",
        '"gpu-simulated"]',
        '"gpu-slow"]\nmay-be-emulated = ["*-slow"]',
    )
    commit(demo)
    options = ("--number", 1, "--base-url", "https://example.org/")
    release("rc", *options, cwd=demo, GNUPGHOME=manager[0].home).assert_ok()
    with pytest.raises(CheckFailed, match="gpu-slow passed only on an emulated processor"):
        check_dist(demo, may_be_emulated=())
    for name in "1.0-rc1/index.html", "1.0-rc1.record/vote.md":
        text = (demo / "dist/rc" / name).read_text()
        assert "gpu-slow: passed on an emulated processor" in text
        assert "gpu-riscv64: no wheel for riscv64 was built" in text
    assert "emulated, simulated device" in (demo / "dist/rc/1.0-rc1/matrix.html").read_text()
