"""Checks that a candidate is exactly what a key in KEYS signed."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from tenure_release.candidate.assemble import sha512_line
from tenure_release.candidate.manifest import MANIFEST, Manifest
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.evidence.records import MAX_MIB, read_record
from tenure_release.system.files import digest
from tenure_release.system.gpg import Keyring, has_exact_armour, private_keyring

_SIGNATURE = f"{MANIFEST}.asc"
_MAX_LISTED = 100
# What version control and file managers add to a folder. Neither pip nor `publish` reads these.
_BOOKKEEPING = re.compile(
    r"\.svn|\.git(attributes|ignore)?|\.nojekyll|\.DS_Store|\._.+|Thumbs\.db|desktop\.ini"
)


def abridged(problems: list[str]) -> list[str]:
    more = len(problems) - _MAX_LISTED
    return problems if more <= 0 else [*problems[:_MAX_LISTED], f"and {more} more"]


def require(problems: Iterable[str], tip: str = "") -> None:
    if found := abridged(list(problems)):
        raise CheckFailed("\n".join(["the candidate does not verify", *found]), tip=tip)


def check_integrity(candidate: Path, keys: Path, expect: str | None) -> tuple[Manifest, str]:
    """Check every signature and hash. Return the manifest and its signer's fingerprint."""
    with private_keyring() as keyring:
        keyring.import_keys(keys)
        for file in candidate / MANIFEST, candidate / _SIGNATURE:  # both are written with LF
            if file.is_file() and b"\r\n" in _text_in_checkout(file):
                raise _converted(file)
        manifest, signer = signed_manifest(candidate, keyring, expect)
        _compare_files(candidate, manifest)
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


def _compare_files(candidate: Path, manifest: Manifest) -> None:
    """Walk the folder as well as the manifest, so that unlisted files are found too."""
    present = {path.relative_to(candidate).as_posix(): path for path in _files(candidate)}
    problems, converted = [], []
    for name in sorted(present.keys() | manifest.files.keys()):
        if not (file := present.get(name)):
            problems.append(f"{name} is missing")
        elif file.is_symlink() or not file.is_file():
            problems.append(f"{name} is not a plain file")
        elif name not in manifest.files:
            if name not in (MANIFEST, _SIGNATURE):
                problems.append(f"{name} is not in the manifest")
        elif digest(file) != manifest.files[name]:
            if manifest.files[name] in _hashes_with_other_line_ends(file):
                converted.append(file)
            else:
                problems.append(f"{name} has changed")
    require(problems, tip="If your copy is at fault, fetch it again. If not, say so in the vote.")
    if converted:
        raise _converted(converted[0])


def _files(candidate: Path) -> Iterator[Path]:
    folders = [candidate]
    while folders:
        for path in folders.pop().iterdir():
            if _BOOKKEEPING.fullmatch(path.name):
                continue
            if path.is_dir() and not path.is_symlink():
                folders.append(path)
            else:
                yield path


def _text_in_checkout(file: Path) -> bytes:
    """Return the content, or b"" unless svn or git may have converted the file's line ends."""
    checkouts = (folder / each for folder in file.resolve().parents for each in (".svn", ".git"))
    is_small = file.stat().st_size <= MAX_MIB * 2**20
    return file.read_bytes() if is_small and any(map(Path.exists, checkouts)) else b""


def _hashes_with_other_line_ends(file: Path) -> list[str]:
    unix = _text_in_checkout(file).replace(b"\r\n", b"\n")
    texts = (unix, unix.replace(b"\n", b"\r\n")) if unix else ()
    return [hashlib.sha256(text).hexdigest() for text in texts]


def _converted(file: Path) -> BadInput:
    return BadInput(
        f"your checkout has converted the line ends of {file}, so it cannot be checked",
        tip="Give the candidate's URL instead, or clone with: git clone -c core.autocrlf=false\n"
        "On svn, the release manager should stage it again with: svn import --no-auto-props",
    )


def _check_signatures(
    candidate: Path, manifest: Manifest, keyring: Keyring, signer: str
) -> Iterator[str]:
    """Voters also check each file's .asc and .sha512 by hand, so those must be right too."""
    for each in manifest.distributions:
        file = candidate / each.file
        if any(each.file + suffix not in manifest.files for suffix in ("", ".asc", ".sha512")):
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
    if (sdists := len(manifest.distributions) - len(manifest.wheels)) != 1:
        yield f"the manifest lists {sdists} sdists, and there must be one"
