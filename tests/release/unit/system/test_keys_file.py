"""KEYS as people append to it, with every form made by the real gpg."""

import random
import subprocess
from types import SimpleNamespace

import pytest

from support.release import one
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.system.gpg import private_keyring
from tenure_release.system.keys_file import _packets

pytestmark = pytest.mark.slow

BEGIN, END = (b"-----%s PGP PUBLIC KEY BLOCK-----" % word for word in (b"BEGIN", b"END"))
URL = b"https://keys.example.org/by-fingerprint/" + b"0123ABCD" * 5


def gpg(keyring, *arguments, answers=None, stdin=None):
    command = ["gpg", "--homedir", keyring.home, "--no-options", "--disable-dirmngr", "--no-tty"]
    command += ["--pinentry-mode=loopback", "--passphrase="]
    command += ["--command-fd=0"] if answers else ["--batch"]
    stdin = "\n".join([*answers, ""]).encode() if answers else stdin
    return subprocess.run(
        [*command, *arguments], input=stdin, capture_output=True, check=True
    ).stdout


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """`signed` has the signature of a subkey of `key`. `other` is never revoked."""
    made = SimpleNamespace(signed=tmp_path_factory.mktemp("keys") / "signed")
    made.signed.write_text("text")
    with private_keyring() as ring:
        key = made.fingerprint = ring.generate("Signer <signer@example.org>")
        made.rev_file = one(ring.home, "openpgp-revocs.d/*.rev").read_bytes()
        other = made.other_fingerprint = ring.generate("Other <other@example.org>")
        gpg(ring, "--quick-add-key", key, "rsa2048", "sign")
        gpg(ring, "--edit-key", key, answers=["addrevoker", other, "y", "save"])
        ring.sign(made.signed, key)

        def export(name, *options, fingerprint=key):
            for suffix, armour in (("", "--armor"), ("_binary", "--no-armor")):
                setattr(made, name + suffix, gpg(ring, *options, armour, "--export", fingerprint))

        export("key")
        export("other", fingerprint=other)
        made.secret = gpg(ring, "--armor", "--export-secret-keys", other)
        why = ["y", "1", "", "y"]
        made.certificate = gpg(ring, "--gen-revoke", key, answers=why)
        made.certificate_binary = gpg(ring, "--dearmor", stdin=made.certificate)
        made.enarmored = gpg(ring, "--enarmor", stdin=made.certificate_binary)
        made.designated = gpg(ring, "--local-user", other, "--desig-revoke", key, answers=why)
        gpg(ring, "--edit-key", key, answers=["key 1", "revkey", *why, "save"])
        export("subkey_revoked")
        gpg(ring, "--import", stdin=made.certificate)
        export("revoked")
        export("minimal", "--export-options=export-minimal")
        export("backup", "--export-options=backup")
        made.dane = gpg(ring, "--export-options=export-dane", "--export", key)
        weak = ("--allow-weak-digest-algos", "--cert-digest-algo=MD5")
        gpg(ring, *weak, "--quick-gen-key", "md5@example.org", "rsa1024", "sign")
        export("md5", *weak, fingerprint="md5@example.org")
    return made


@pytest.fixture
def read(tmp_path, made):
    """Who signed, by a KEYS of these parts. Unless it is refused, it must yield the other key."""

    def signer(*parts):
        (tmp_path / "KEYS").write_bytes(b"".join(parts))
        with private_keyring() as keyring:
            keyring.import_keys(tmp_path / "KEYS")
            assert made.other_fingerprint in keyring.usable_keys()
            return keyring.signer(made.signed)

    return signer


EXPORTS = ("certificate", "revoked", "subkey_revoked", "minimal", "backup")
FORMS = (*EXPORTS, *(f"{each}_binary" for each in EXPORTS), "rev_file", "enarmored", "designated")


@pytest.mark.parametrize("form", [*FORMS, "dane"])
def test_revocation_counts_in_any_form_and_place(made, read, form):
    revocation, prose = getattr(made, form), "\u00ab \u041a\u043b\u044e\u0447\u2019 \u00bb".encode()
    for parts in (
        (made.key, made.other, revocation),
        (prose, revocation, prose, made.other, made.key),
        (made.key_binary, made.other_binary, revocation),
        (made.other_binary, revocation, made.key_binary),
    ):
        with pytest.raises(CheckFailed, match="revoked key"):
            read(*parts)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b"\r"),
        lambda text: text.replace(b"\n", b" \n\n\t"),
        lambda text: text.rstrip(),
        lambda text: text.decode().encode("utf-16"),
        lambda text: text.decode().encode("utf-16-le"),
    ],
    ids=["crlf", "cr", "spaced", "no last newline", "utf-16", "powershell"],
)
def test_revocation_counts_however_each_part_was_saved(made, read, save):
    keys = made.other + made.key
    assert read(save(keys)) == made.fingerprint
    for parts in ((keys, save(made.rev_file)), (save(keys), made.certificate_binary)):
        with pytest.raises(CheckFailed, match="revoked key"):
            read(*parts)


def test_binary_keys_are_read(made, read):
    assert read(b"Words.\n", made.other_binary, made.key_binary, b"Words.\n") == made.fingerprint


@pytest.mark.parametrize("form", ["certificate", "certificate_binary", "rev_file"])
def test_certificate_for_a_key_that_is_gone_blocks_no_other(made, read, form):
    with pytest.raises(CheckFailed, match="not in KEYS"):
        read(getattr(made, form), made.other)


@pytest.mark.parametrize(
    "prose",
    [
        b'Paste from "%s" to "%s".\n' % (BEGIN, END),
        b"A key starts with %s\n" % BEGIN,
        b"It starts with\n\n%s\n\nand goes on.\n%s\n" % (BEGIN, b"0123ABCD" * 8),
        b"    %s\n\n    mQINBF...\n    %s\n" % (BEGIN, END),
        b"A key starts with %s.\nSee %s\n" % (BEGIN, URL),
        b"See %s\nAppend after the last %s line.\n" % (URL, END),
        b"Never paste a %s here.\nSee %s\n" % (BEGIN.replace(b"PUBLIC", b"PRIVATE"), URL),
        "uid \u0418\u0432\u0430\u043d <ivan@example.org>\r\n".encode("utf-16-le"),
    ],
)
def test_prose_that_quotes_the_armour_line_blocks_no_key(made, read, prose):
    assert read(prose, made.other, prose, made.key, prose) == made.fingerprint


def test_key_that_gpg_skips_is_named_and_blocks_no_other(made, read, capsys):
    assert read(made.md5, made.other, made.key) == made.fingerprint
    assert "skipped the key at line 1," in capsys.readouterr().err
    assert read(made.other_binary, made.md5_binary, made.key_binary) == made.fingerprint


def end_of_subkey_revocation(made):
    data = made.subkey_revoked_binary
    return next(each.end for each in _packets(data, 0) if data[each.body :][:2] == b"\x04\x28")


def flip(data, at):
    return data[:at] + (b"B" if data[at : at + 1] == b"A" else b"A") + data[at + 1 :]


@pytest.mark.parametrize(
    "damage",
    [
        lambda made: flip(made.subkey_revoked, len(made.subkey_revoked) // 2),
        lambda made: made.certificate.replace(b"\n", b"\n> "),
        lambda made: made.certificate[:-120],
        lambda made: made.certificate_binary[:-10],
        lambda made: flip(made.certificate_binary, -5),
        lambda made: made.secret,
        lambda made: flip(made.subkey_revoked_binary, end_of_subkey_revocation(made) - 5),
        lambda made: made.dane[made.dane.index(b"TYPE61") :][:200],
        lambda made: "Some words. ".encode("utf-16-le") + made.certificate_binary[:-10],
    ],
    ids=["checksum", "quoted", "cut", "cut binary", "forged", "secret", "subkey", "dane", "utf-16"],
)
def test_what_may_be_a_damaged_revocation_is_named_by_its_line(made, read, damage):
    keys = made.key + made.other
    with pytest.raises(BadInput, match=f"at line {len(keys.splitlines()) + 1}$"):
        read(keys, damage(made))


def test_revocation_by_a_key_that_is_absent_is_not_passed_over(made, read):
    with pytest.raises(BadInput, match="cannot apply the revocation"):
        read(made.key, made.designated)


def test_revocation_that_is_cut_or_changed_anywhere_never_lets_the_key_sign(made, read):
    draw = random.Random(0)
    for _ in range(10):
        whole = draw.choice([made.certificate_binary, made.certificate.partition(b"\n\n")[2]])
        at = draw.randrange(50, len(whole))
        with pytest.raises((BadInput, CheckFailed)):
            read(made.key, made.other, BEGIN, b"\n\n", draw.choice([whole[:at], flip(whole, at)]))
