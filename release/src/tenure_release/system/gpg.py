"""Signing and checking with gpg, which is never allowed to reach a key server."""

import base64
import binascii
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tenure_release.errors import BadInput, CheckFailed, MachineFault
from tenure_release.output.console import progress
from tenure_release.system import keys_file, process
from tenure_release.system.files import scratch

_ARMOUR = re.compile(
    rb"-----BEGIN PGP SIGNATURE-----\n\n((?:[\w+/=]{64}\n)*?(?:[\w+/][\w+/=]{3,59}\n)?)"
    rb"(?:=[\w+/]{4}\n)?-----END PGP SIGNATURE-----\n"
)
_OFFLINE = ("--disable-dirmngr", "--no-auto-key-retrieve", "--no-auto-key-locate")

_BROKEN = "Check that gpg --version works, or install a newer GnuPG."

# gpg exits 0 for an expired or revoked key, so only its status lines can be trusted.
_BAD_STATUSES = {
    "BADSIG": "does not match its signature",
    "NO_PUBKEY": "is signed by a key that is not in KEYS",
    "EXPKEYSIG": "is signed by an expired key",
    "REVKEYSIG": "is signed by a revoked key",
    "EXPSIG": "has an expired signature",
}


@dataclass(frozen=True)
class Keyring:
    home: Path | None = None  # None for the user's own keyring

    def usable_keys(self, *names: str, secret: bool = False) -> list[str]:
        """Return the fingerprints of the keys that can sign today. `names` narrows the search."""
        listing = "--list-secret-keys" if secret else "--list-keys"
        lines = self._gpg("--with-colons", listing, "--", *names).stdout.splitlines()
        rows = [line.split(":") for line in lines]
        return [
            fingerprint[9]
            for key, fingerprint in _primary_keys(rows)
            if "S" in key[11] and key[1] not in ("e", "r")
        ]

    def identities(self, fingerprint: str) -> list[str]:
        """Return the key's user ids that are not revoked, such as `Name <address>`."""
        lines = self._gpg("--with-colons", "--list-keys", "--", fingerprint).stdout.split("\n")
        rows = (line.split(":") for line in lines)
        return [row[9].replace(r"\x3a", ":") for row in rows if row[0] == "uid" and row[1] != "r"]

    def sign(self, file: Path, fingerprint: str) -> None:
        """Write `file`.asc."""
        options = ("--local-user", fingerprint, "--digest-algo", "SHA512", "--no-textmode")
        signature = Path(f"{file}.asc")
        output = ("--armor", "--no-comments", "--no-emit-version", "--output", signature)
        self._run(f"sign {file.name}", *options, *output, "--detach-sign", "--", file)
        signature.write_bytes(signature.read_bytes().replace(b"\r\n", b"\n"))  # gpg's, on Windows

    def signer(self, file: Path) -> str:
        """Verify `file`.asc, and return the fingerprint of the key that made it."""
        if not (signature := Path(f"{file}.asc")).is_file():
            raise CheckFailed(f"{file.name}.asc is missing")
        result = self._gpg("--no-autostart", "--status-fd=1", "--verify", "--", signature, file)
        statuses = [line.split()[1:] for line in result.stdout.splitlines()]
        for keyword, *_ in filter(None, statuses):
            if keyword in _BAD_STATUSES:
                raise CheckFailed(f"{file.name} {_BAD_STATUSES[keyword]} (in {file.name}.asc)")
        valid = [status for status in statuses if status[:1] == ["VALIDSIG"]]
        if not result.ok or len(valid) != 1:
            raise CheckFailed(f"{file.name}.asc is not one valid signature")
        return valid[0][-1]  # the primary key, even where a subkey signed

    def import_keys(self, keys: Path) -> None:
        """Import the keys of a KEYS file, and then its revocations.

        Keys go in one at a time, since gpg can skip a key because of the text around it. Anything
        that cannot be read is an error, because it could be a revocation.
        """
        tip = f"A release manager adds theirs with: gpg --armor --export KEY >> {keys}"
        revocations: list[tuple[int, bytes, str | None]] = []
        skipped: list[tuple[int, bytes]] = []
        found = False
        with scratch() as work:
            for line, export in keys_file.exports(keys):
                if not (entries := keys_file.entries(self._dearmor(export, work))):
                    raise keys_file.unreadable(keys, line)
                for entry in entries:
                    fingerprint = self._import(bytes(entry.key), work) if entry.key else None
                    if entry.key and not fingerprint:
                        skipped.append((line, bytes(entry.key)))
                    found |= bool(fingerprint)
                    revocations += [(line, each, fingerprint) for each in entry.revocations]
            # gpg skips a key that has no user id, but merges it once it has a full copy.
            for line, key in skipped:
                if not self._import(key, work):
                    progress("keys", f"{keys}: skipped the key at line {line}, which gpg refuses")
            if not found:
                raise BadInput(f"{keys} holds no public key", tip=tip)
            for line, revocation, fingerprint in revocations:
                if not self._revoke(revocation, fingerprint, work):
                    raise BadInput(
                        f"{keys}: gpg cannot apply the revocation at line {line}",
                        tip="Export it again. If another key made it, add that key too.",
                    )

    def _dearmor(self, export: str | bytes, work: Path) -> bytes:
        """Return the binary packets, or b"" if the armour is damaged."""
        if isinstance(export, bytes):
            return export
        (work / "armour").write_bytes(export.encode("ascii"))
        result = self._gpg("--yes", "--output", work / "packets", "--dearmor", work / "armour")
        return (work / "packets").read_bytes() if result.ok else b""

    def _import(self, packets: bytes, work: Path) -> str | None:
        """Return the key's fingerprint, or None if gpg does not import one."""
        (work / "packets").write_bytes(packets)
        result = self._gpg("--no-autostart", "--status-fd=1", "--import", work / "packets")
        return found[1] if (found := re.search(r"IMPORT_OK \d+ (\w+)", result.stdout)) else None

    def _revoke(self, revocation: bytes, key: str | None, work: Path) -> bool:
        """Apply a revocation, and return whether its key or subkey is now revoked or absent.

        `key` is None for a standalone revocation certificate, which revokes the key that made it.
        """
        self._import(revocation, work)
        listing = self._gpg("--no-autostart", "--list-packets", work / "packets").stdout
        if not (issuer := re.search(r"keyid (\w+)", listing)):
            return False
        lines = self._gpg("--with-colons", "--list-keys", "--", key or issuer[1]).stdout.split("\n")
        subkey = re.search(r"keyid: (\w+)", listing)
        if subkey and any(re.match(rf"sub:r:\d*:\d*:{subkey[1]}:", line) for line in lines):
            return True
        return all(line.startswith("pub:r:") for line in lines if line.startswith("pub:"))

    def generate(self, identity: str) -> str:
        """Make a signing key with no passphrase, and return its fingerprint."""
        unlocked = ("--pinentry-mode=loopback", "--passphrase=")
        self._run("make a key", *unlocked, "--quick-gen-key", identity, "ed25519", "sign", "never")
        return self.usable_keys(f"={identity}", secret=True)[0]

    def export(self, fingerprint: str) -> str:
        return self._run("export the public key", "--armor", "--export", fingerprint)

    def _gpg(self, *arguments: str | Path) -> process.Result:
        """Pass each file as a Path, since gpg may run in another folder."""
        command = ["--batch", *_OFFLINE, *arguments]
        if self.home is None:
            result = process.attempt(["gpg", *command], terminal=True)
        else:
            result = _in_home(self.home, "gpg", "--no-options", *command)
        if result.status not in (0, 1, 2):  # which is no verdict on a key or a signature
            raise MachineFault(f"gpg {result.exit_text}\n{result.excerpt()}", tip=_BROKEN)
        return result

    def _run(self, action: str, *arguments: str | Path) -> str:
        result = self._gpg(*arguments)
        if not result.ok:
            no_agent = re.search(r"no agent|connect to the agent", result.stderr, re.IGNORECASE)
            raise BadInput(
                f"gpg cannot {action}\n{result.excerpt('failed')}",
                tip="Install gpg-agent, such as with: apt-get install gpg-agent"
                if no_agent
                else "If the key has a passphrase, first run: export GPG_TTY=$(tty)",
            )
        return result.stdout


@contextmanager
def private_keyring() -> Iterator[Keyring]:
    """Yield an empty keyring. On exit it is removed, and its gpg-agent is stopped."""
    process.require("gpg")
    # The agent's socket goes in here, and a Unix socket's path holds only about 100 bytes.
    parent = Path(tempfile.gettempdir()).resolve()
    if sys.platform != "win32" and len(bytes(parent)) > 60:
        parent = Path("/tmp")
    home = Path(tempfile.mkdtemp(prefix="tenure-gpg-", dir=parent))
    try:
        yield Keyring(home)
    finally:
        with suppress(MachineFault):  # there is no gpgconf
            _in_home(home, "gpgconf", "--kill", "gpg-agent")
        shutil.rmtree(home, ignore_errors=True)


def has_exact_armour(signature: Path) -> bool:
    """Whether the file has exactly the form that `sign` writes. gpg ignores any extra text."""
    with signature.open("rb") as file:
        armour = _ARMOUR.fullmatch(file.read(2**16))
    digits = armour[1].replace(b"\n", b"") if armour else b"?"
    try:
        return base64.b64encode(base64.b64decode(digits, validate=True)) == digits
    except binascii.Error:
        return False


def _in_home(home: Path, program: str, *arguments: str | Path) -> process.Result:
    """Run in the folder above `home`, with paths that are relative to it.

    Git for Windows' gpg misreads a home with a drive letter. And on Windows most whole paths have
    the user's name in them, which crashed GnuPG 2.2 under Wine if it was not ASCII.
    """

    def relative(file: Path) -> Path | str:
        whole = file.parent.resolve() / file.name
        return os.path.relpath(whole, home.parent) if whole.drive == home.drive else whole

    words = (relative(each) if isinstance(each, Path) else each for each in arguments)
    return process.attempt([program, "--homedir", home.name, *words], cwd=home.parent)


def _primary_keys(rows: list[list[str]]) -> Iterator[tuple[list[str], list[str]]]:
    """Yield each primary key's row in a listing, with the row that has its fingerprint."""
    key = None
    for row in rows:
        if row[0] in ("pub", "sec"):
            key = row
        elif row[0] == "fpr" and key:
            yield key, row
            key = None
