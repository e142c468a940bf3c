"""What `verify` finds in a candidate: its signatures, hashes, rules and wheels."""

import codecs
import functools
import http.server
import io
import re
import subprocess
import tarfile
import textwrap
import threading
import zipfile

import pytest

from support.release import edit, one, release
from support.release.signing import edit_distribution, sign, sign_again
from tenure_release.archives.packing import repack_wheel
from tenure_release.errors import CheckFailed
from tenure_release.system.files import digest
from tenure_release.system.gpg import private_keyring
from tenure_release.verify import VerifyOptions, verify


def quick(candidate, keys):
    return verify(candidate, keys, VerifyOptions()).require_pass()


def test_quick_check_needs_no_checkout_and_leaves_the_reviewers_keyring(candidate, keys, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    expect = ("--expect", digest(candidate / "manifest.json").upper())
    run = release("verify", candidate, "--keys", keys, *expect, "--quick", cwd=home, GNUPGHOME=home)
    checked, not_checked = run.assert_ok().stdout.split("Not checked:")
    assert "the one in the call" in checked
    assert "rebuilds every wheel" in not_checked
    assert "the tests on this machine" in not_checked
    assert not list(home.iterdir())


def test_hosted_candidate_is_downloaded_and_checked(candidate, keys, tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=candidate.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{candidate.name}"
        page = f"{url}/index.html"
        runs = [release("verify", page, "--keys", keys, "--quick", "--save", tmp_path / "good")]
        (candidate / "index.html").write_text("changed")
        runs.append(release("verify", url, "--keys", keys, "--quick", "--save", tmp_path / "bad"))
        (candidate / "index.html").unlink()
        runs.append(release("verify", url, "--keys", keys, "--quick"))
        runs.append(release("verify", f"{url}-typo", "--keys", keys, "--quick"))
        server.shutdown()
    assert "extra files on the server" in runs[0].assert_ok().stdout
    assert (quick(tmp_path / "good", keys).rc, (tmp_path / "bad").exists()) == (1, False)
    runs[1].assert_refused(1, "index.html has changed")
    runs[2].assert_refused(1, "index.html is missing")
    runs[3].assert_refused(2, f"there is no {url}-typo/manifest.json")


def test_wheel_is_rebuilt_only_if_it_is_claimed_and_the_python_is_the_same(
    candidate, keys, manager
):
    base, plugin = one(candidate, "*demo-*.whl"), one(candidate, "*gpu*.whl")
    edit(candidate / f"evidence/{digest(base)}.build.json", '"python": "3.', '"python": "3.9.')
    edit_distribution(candidate, plugin.name, reproducible=False)
    sign_again(candidate, manager)
    result = verify(candidate, keys, VerifyOptions(rebuild=True))
    text = result.report.describe()
    assert (result.failure, "same bytes" in text.partition("Not checked:")[0]) == (None, False)
    assert f"a rebuild of {base.name}: that needs Python 3.9" in text
    assert f"a rebuild of {plugin.name}: the candidate does not claim" in text


def test_signed_wheel_that_the_sdist_does_not_build_fails(candidate, keys, manager):
    wheel = one(candidate, "*gpu*.whl")
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("demo_gpu/added.py", "")
    repack_wheel(wheel, candidate, metadata={})  # with a true RECORD, so that the audit passes
    sign_again(candidate, manager)
    run = release("verify", candidate, "--keys", keys)
    run.assert_refused(
        1, f"{wheel.name} is not what its sdist builds", "added.py: only in the first"
    )
    assert "does NOT verify" in run.stdout
    assert "Failed:\n- that the sdist rebuilds" in run.stdout
    assert "the tests on this machine" in run.stdout.partition("Not checked:")[2]


def repacked(without="", name=None, kind=tarfile.REGTYPE):
    def change(candidate):
        sdist = one(candidate, "*.tar.gz")
        content = io.BytesIO(sdist.read_bytes())
        with tarfile.open(fileobj=content) as old, tarfile.open(sdist, "w:gz") as new:
            for member in old:
                if member.name.partition("/")[2] != without:
                    new.addfile(member, old.extractfile(member))
            if name:
                member = tarfile.TarInfo(name)
                member.type = kind
                new.addfile(member)

    return change


def truncated(candidate):
    wheel = one(candidate, "tenure_demo-*.whl")
    wheel.write_bytes(wheel.read_bytes()[:1500])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (truncated, "is truncated"),
        (repacked(name="../outside"), "outside its own folder"),
        (repacked(name="tenure_demo-1.0/link", kind=tarfile.SYMTYPE), "holds a link"),
        (repacked(name="tenure_demo-1.0/release"), "Is a directory"),
        (repacked("release/voters.toml", "tenure_demo-1.0/release/voters.toml/a"), "voters.toml"),
        (repacked("ci/matrix.toml", "tenure_demo-1.0/ci/matrix.toml"), "matrix.toml"),
    ],
)
def test_signed_file_that_cannot_be_read_is_a_finding(candidate, keys, manager, change, cause):
    change(candidate)
    sign_again(candidate, manager)
    result = verify(candidate, keys, VerifyOptions(profile="quick"))
    assert (len(result.report.failed), result.report.incomplete) == (1, False)
    with pytest.raises(CheckFailed, match=cause):
        result.require_pass()


def test_signed_manifest_that_cannot_be_read_is_a_finding(candidate, keys, manager):
    edit(candidate / "manifest.json", '"distributions"', '"others"')
    sign_again(candidate, manager)
    with pytest.raises(CheckFailed, match="is damaged"):
        quick(candidate, keys)


CHANGES = {
    "a bit": lambda old, at: old[:at] + bytes([old[at] ^ 1]) + old[at + 1 :],
    "a line more": lambda old, at: old + b"\n",
}


@pytest.mark.parametrize("change", CHANGES)
def test_changing_any_one_file_fails_and_names_it(candidate, keys, change):
    files = [path for path in candidate.rglob("*") if path.is_file()]
    assert len(files) > 20
    for file in files:
        original = file.read_bytes()
        file.write_bytes(CHANGES[change](original, len(original) // 2))
        with pytest.raises(CheckFailed, match=re.escape(str(file.relative_to(candidate)))):
            quick(candidate, keys)
        file.write_bytes(original)
    assert quick(candidate, keys).rc == 1


def test_signature_with_a_comment_put_in_has_changed(candidate, keys):
    edit(candidate / "manifest.json.asc", "-----\n\n", "-----\nComment: added\n\n")
    with pytest.raises(CheckFailed, match=r"manifest\.json\.asc has changed"):
        quick(candidate, keys)


def test_signed_wheel_that_the_manifest_does_not_declare_fails(candidate, keys, manager):
    (candidate / "more-1.0-py3-none-any.whl").touch()
    edit(candidate / "manifest.json", '"files": {', '"files": {"more-1.0-py3-none-any.whl": "",')
    sign_again(candidate, manager)
    with pytest.raises(CheckFailed, match="does not declare"):
        quick(candidate, keys)


def test_missing_extra_and_linked_files_are_all_named(candidate, keys, tmp_path):
    (candidate / "index.html").unlink()
    (candidate / "simple/extra.whl").touch()
    (candidate / "policy.toml").rename(tmp_path / "policy.toml")
    (candidate / "policy.toml").symlink_to(tmp_path / "policy.toml")
    release("verify", candidate, "--keys", keys, "--quick").assert_refused(
        1, "index.html is missing", "extra.whl is not in the manifest", "policy.toml is not a plain"
    )


@pytest.mark.parametrize("suffix", [".asc", ".sha512"])
def test_file_without_its_own_signature_or_sum_fails(candidate, keys, manager, suffix):
    one(candidate, f"*.tar.gz{suffix}").unlink()
    sign_again(candidate, manager)
    with pytest.raises(CheckFailed, match="is not in the manifest"):
        quick(candidate, keys)


def test_rules_that_are_not_the_sources_fail(candidate, keys, manager):
    edit(candidate / "policy.toml", "quorum = 2", "quorum = 1")
    sign_again(candidate, manager)
    with pytest.raises(CheckFailed, match="is not the one in the sdist"):
        quick(candidate, keys)


def test_another_manifest_than_the_calls_fails(candidate, keys):
    run = release("verify", candidate, "--keys", keys, "--expect", "0" * 64)
    run.assert_refused(1, "not the expected")


def test_unknown_then_revoked_key_fails(candidate, keys):
    with private_keyring() as keyring:
        fingerprint = keyring.generate("Second key <second@example.org>")
        sign(candidate / "manifest.json", keyring, fingerprint)
        with pytest.raises(CheckFailed, match="not in KEYS"):
            quick(candidate, keys)

        keys.write_text(keys.read_text() + keyring.export(fingerprint))
        with pytest.raises(CheckFailed, match="another key than the manifest"):
            quick(candidate, keys)

        revocation = one(keyring.home, "openpgp-revocs.d/*.rev")
        edit(revocation, ":-----BEGIN", "-----BEGIN")
        keyring._run("revoke", "--import", revocation)
        assert keyring.usable_keys() == []
        keys.write_text(keyring.export(fingerprint))
    with pytest.raises(CheckFailed, match="revoked key"):
        quick(candidate, keys)


@pytest.mark.parametrize(
    "save",
    [
        lambda key: codecs.BOM_UTF8 + key.replace("\n", "\r\n").encode(),
        lambda key: f"\u00c9dition des cl\u00e9s\n{key}".encode("latin-1"),
        lambda key: key.encode("utf-16"),
        lambda key: textwrap.indent(key, "    ").encode(),
    ],
    ids=["bom-crlf", "prose", "utf-16", "indented"],
)
def test_keys_are_read_however_they_were_saved(manager, tmp_path, save):
    (tmp_path / "KEYS").write_bytes(save(manager[0].export(manager[1])))
    with private_keyring() as keyring:
        keyring.import_keys(tmp_path / "KEYS")
        assert keyring.usable_keys() == [manager[1]]


def test_damaged_key_is_named_by_its_line(candidate, keys):
    good = keys.read_text()
    keys.write_text(good + "-----BEGIN PGP PUBLIC KEY BLOCK-----\n\ncut short")
    run = release("verify", candidate, "--keys", keys)
    run.assert_refused(2, f"the key at line {len(good.splitlines()) + 1}")


def test_expired_key_fails(candidate, keys):
    with private_keyring() as keyring:
        gpg = ["gpg", "--homedir", keyring.home, "--batch", "--yes", "--disable-dirmngr", "-q"]
        gpg += ["--faked-system-time=20200101T000000!", "--pinentry-mode=loopback", "--passphrase="]
        subprocess.check_call([*gpg, "--quick-gen-key", "old@example.org", "ed25519", "sign", "1d"])
        subprocess.check_call([*gpg, "--armor", "--detach-sign", candidate / "manifest.json"])
        assert keyring.usable_keys() == []
        keys.write_text(keyring.export("old@example.org"))
    with pytest.raises(CheckFailed, match="expired key"):
        quick(candidate, keys)


def test_wrong_arguments_are_bad_input(candidate, keys, tmp_path):
    release("verify", tmp_path, "--keys", keys).assert_refused(2, "has no manifest.json")
    release("verify", candidate, "--keys", tmp_path / "K").assert_refused(2, "no KEYS file")
    for report, cause in ((keys, "exists"), (candidate / "report.json", "never changes")):
        release("verify", candidate, "--keys", keys, "--report", report).assert_refused(2, cause)
    run = release("verify", candidate, "--keys", keys, PATH=tmp_path)
    run.assert_refused(2, "gpg is not installed", "apt-get install gnupg")
