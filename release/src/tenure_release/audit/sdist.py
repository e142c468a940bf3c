"""Reads an sdist once, to compare each wheel with it."""

import collections
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from packaging.metadata import RawMetadata, parse_email

from tenure_release.archives.reading import sdist_members
from tenure_release.audit.wheel import MAX_TEXT_BYTES

_DELVEWHEEL_START, _DELVEWHEEL_END = b"# start delvewheel patch", b"# end delvewheel patch"


@dataclass(frozen=True)
class Sdist:
    path: Path
    names: frozenset[PurePosixPath]  # without the top folder
    metadata: RawMetadata | None  # its PKG-INFO
    modules: Mapping[str, Mapping[str, bytes]]  # by file name and then by path, each `fingerprint`


def read_sdist(path: Path) -> Sdist:
    names, metadata = set(), None
    modules: dict[str, dict[str, bytes]] = collections.defaultdict(dict)
    for member, content in sdist_members(path, MAX_TEXT_BYTES):
        names.add(name := PurePosixPath(*PurePosixPath(member.name).parts[1:]))
        if name.suffix == ".py":
            modules[name.name][str(name)] = fingerprint(content)
        elif str(name) == "PKG-INFO":
            metadata = parse_email(content)[0]
    return Sdist(path, frozenset(names), metadata, dict(modules))


def fingerprint(source: bytes) -> bytes:
    """Hash Python code, without what a build on Windows changes: line ends, and the lines that
    delvewheel adds to a package's __init__.py."""
    before, _, rest = source.partition(_DELVEWHEEL_START)
    if _DELVEWHEEL_END in rest:
        source = before.removesuffix(b'"""""" ') + rest.partition(_DELVEWHEEL_END)[2]
    lines = filter(None, map(bytes.rstrip, source.splitlines()))
    return hashlib.sha256(b"\n".join(lines)).digest()
