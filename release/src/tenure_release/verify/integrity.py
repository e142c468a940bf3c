"""Checks that a candidate is exactly what a key in KEYS signed."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from tenure_release.candidate.assemble import sha512_line
from tenure_release.candidate.manifest import MANIFEST, Manifest
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.evidence.records import read_record
from tenure_release.system.files import digest
from tenure_release.system.gpg import Keyring, has_exact_armour, private_keyring

_SIGNATURE = f"{MANIFEST}.asc"


def require(problems: Iterable[str], tip: str = "") -> None:
    if found := list(problems):
        raise CheckFailed("\n".join(["the candidate does not verify", *found]), tip=tip)


def check_integrity(candidate: Path, keys: Path, expect: str | None) -> tuple[Manifest, str]:
    """Check every signature and hash. Return the manifest and its signer's fingerprint."""
    with private_keyring() as keyring:
        keyring.import_keys(keys)
        manifest, signer = signed_manifest(candidate, keyring, expect)
        require(
            _compare_files(candidate, manifest),
            tip="If your copy is at fault, fetch it again. If not, say so in the vote.",
        )
        require(_check_signatures(candidate, manifest, keyring, signer))
    return manifest, signer


def signed_manifest(candidate: Path, keyring: Keyring, expect: str | None) -> tuple[Manifest, str]:
    sha256 = digest(candidate / MANIFEST)
    if expect is not None and expect != sha256:
        raise CheckFailed(f"{MANIFEST} has the SHA-256 {sha256}, not the expected {expect}")
    signer = keyring.signer(candidate / MANIFEST)
    if not has_exact_armour(candidate / _SIGNATURE):  # the one file that no hash covers
        raise CheckFailed(f"{_SIGNATURE} has changed")
    try:
        return read_record(candidate / MANIFEST, Manifest), signer
    except BadInput as error:
        if isinstance(error.__context__, msgspec.DecodeError):  # damaged, not just a newer schema
            raise CheckFailed(str(error)) from None
        raise


def _compare_files(candidate: Path, manifest: Manifest) -> Iterator[str]:
    """Walk the folder as well as the manifest, so that unlisted files are found too."""
    present = {
        path.relative_to(candidate).as_posix(): path
        for path in candidate.rglob("*")
        if path.is_symlink() or not path.is_dir()
    }
    for name in sorted(present.keys() | manifest.files.keys()):
        if name not in present:
            yield f"{name} is missing"
        elif present[name].is_symlink() or not present[name].is_file():
            yield f"{name} is not a plain file"
        elif name not in manifest.files:
            if name not in (MANIFEST, _SIGNATURE):
                yield f"{name} is not in the manifest"
        elif digest(present[name]) != manifest.files[name]:
            yield f"{name} has changed"


def _check_signatures(
    candidate: Path, manifest: Manifest, keyring: Keyring, signer: str
) -> Iterator[str]:
    """Voters also check each file's .asc and .sha512 by hand, so those must be right too."""
    for each in manifest.distributions:
        file = candidate / each.file
        if not {each.file, f"{each.file}.asc", f"{each.file}.sha512"} <= manifest.files.keys():
            yield f"{each.file}, its .asc or its .sha512 is not in the manifest"
        elif keyring.signer(file) != signer:
            yield f"{each.file} is signed by another key than the manifest"
        elif (candidate / f"{each.file}.sha512").read_bytes() != sha512_line(file).encode():
            yield f"{each.file} does not match its .sha512"
    # pip would find such a file, and nothing would have audited or rebuilt it.
    declared = {each.file for each in manifest.distributions}
    for name in manifest.files.keys() - declared:
        if name.endswith((".whl", ".tar.gz", ".zip")):
            yield f"{name} is a package that the manifest does not declare"
