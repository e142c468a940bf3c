"""Reads the PEP 740 attestations that go up with a candidate's files.

A candidate never changes, and the job that uploads it must also be the one that attests to it. So
the attestations are in a folder of their own. This module checks what each one is about. Only the
index checks the signatures, since only the index knows which publisher it trusts.
"""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from tenure_release.candidate.manifest import Manifest
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.system.files import read_text

Attestation = dict[str, Any]

_MAX_MIB = 1  # a real one takes about 10 KiB
_TIP = "Copy the candidate's files to an empty folder, and run there: pypi-attestations sign *"


@dataclass(frozen=True)
class _Envelope:
    statement: bytes
    signature: bytes


@dataclass(frozen=True)
class _Material:
    certificate: bytes
    transparency_entries: Annotated[list[dict[str, Any]], msgspec.Meta(min_length=1)]


@dataclass(frozen=True)
class _Attestation:
    version: Literal[1]
    verification_material: _Material
    envelope: _Envelope


@dataclass(frozen=True)
class _Subject:
    name: str
    digest: dict[str, str]


@dataclass(frozen=True)
class _Statement:
    subject: tuple[_Subject]


def read_attestations(folder: Path, manifest: Manifest) -> dict[str, list[Attestation]]:
    """Return each file's attestations. As for twine, they are named FILE.KIND.attestation.

    Raise unless every file has one, and each is about that file's name and bytes.
    """
    paths = defaultdict(list)
    for path in sorted(folder.iterdir()):
        if path.suffix == ".attestation":
            paths[path.name.rsplit(".", 2)[0]].append(path)
    found, problems = defaultdict(list), []
    for file in (each.file for each in manifest.distributions):
        if file not in paths:
            problems.append(f"{file}.publish.attestation is missing")
        for path in paths[file]:
            attestation, subject = _read(path)
            found[file].append(attestation)
            if subject.name != file:
                problems.append(f"{path.name} is about another file, {subject.name!r}")
            elif subject.digest.get("sha256") != manifest.files[file]:
                problems.append(f"{path.name} is about other bytes than the candidate's")
    if problems:
        headline = f"the attestations in {folder} do not match the candidate"
        raise CheckFailed("\n".join([headline, *problems]), tip=_TIP)
    return dict(found)


def _read(path: Path) -> tuple[Attestation, _Subject]:
    try:
        attestation = msgspec.json.decode(read_text(path, _MAX_MIB), type=Attestation)
        statement = msgspec.convert(attestation, _Attestation).envelope.statement
        return attestation, msgspec.json.decode(statement, type=_Statement).subject[0]
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise BadInput(f"{path} is not a PEP 740 attestation: {error}", tip=_TIP) from None
