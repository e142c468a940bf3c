"""Reads a wheel once, for all of the checks."""

import contextlib
import csv
import hashlib
import re
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from email.message import Message
from email.parser import HeaderParser
from pathlib import Path
from typing import NamedTuple

from elftools.common.exceptions import ELFError
from packaging.requirements import InvalidRequirement, Requirement
from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from tenure_release.archives.packing import record_hash
from tenure_release.archives.reading import open_wheel
from tenure_release.audit.binaries import ELF_MAGIC, Binary, read_binary
from tenure_release.errors import BadInput

MAX_TEXT_BYTES = 32 * 2**20

_INFO = re.compile(r"([^/]+\.dist-info/)METADATA")
_FOR_DEVELOPERS = re.compile(r"extra\s*==\s*.(test|dev|doc|lint|bench)")
_LICENCE = re.compile(r"licen[cs]e|copying|notice|third.?party", re.IGNORECASE)
_ALGORITHMS = (
    "sha256",
    "sha384",
    "sha512",
    "sha3_256",
    "sha3_384",
    "sha3_512",
    "blake2b",
    "blake2s",
)


class Member(NamedTuple):
    size: int
    hash: str  # as RECORD should have it


@dataclass(frozen=True)
class Wheel:
    path: Path
    distribution: str
    version: Version
    tags: frozenset[Tag]
    info: str  # the .dist-info folder, with its slash
    names: tuple[str, ...]  # its files' names, including duplicates
    members: Mapping[str, Member]
    record: tuple[list[str], ...]
    texts: Mapping[str, bytes]  # the files in .dist-info, and licence files anywhere
    binaries: tuple[Binary, ...]
    damaged: Mapping[str, str]  # native files that cannot be read, and why

    @property
    def platforms(self) -> frozenset[str]:
        return frozenset(tag.platform for tag in self.tags)

    @property
    def abi3_minor(self) -> int | None:
        """The N of the oldest Python 3.N that its abi3 tags name, or None if it has none."""
        abi3 = (tag.interpreter for tag in self.tags if tag.abi == "abi3")
        matches = (re.fullmatch(r"cp3(\d+)", interpreter) for interpreter in abi3)
        return min((int(match[1]) for match in matches if match), default=None)

    @property
    def licence_texts(self) -> list[bytes]:
        return [text for name, text in self.texts.items() if _LICENCE.search(name)]

    @property
    def dependencies(self) -> Iterator[str]:
        """The names of its dependencies, including extras other than those for developers."""
        for text in self.headers("METADATA").get_all("Requires-Dist", []):
            with contextlib.suppress(InvalidRequirement):
                if not _FOR_DEVELOPERS.search(text):
                    yield canonicalize_name(Requirement(text).name)

    def headers(self, name: str) -> Message:
        text = self.texts.get(self.info + name, b"").decode(errors="replace")
        return HeaderParser().parsestr(text)


def is_test_data(name: str) -> bool:
    return bool({"test", "tests", "testdata", "fixtures"} & set(name.split("/")[:-1]))


def require_wheel(path: Path) -> None:
    """Raise BadInput if the file's name or its list of members shows that it is not a wheel."""
    try:
        parse_wheel_filename(path.name)
    except InvalidWheelFilename as error:
        raise BadInput(f"{path} is not named like a wheel: {error}") from None
    with open_wheel(path) as archive:
        _info_folder(path, archive)


def read_wheel(path: Path, folder: Path) -> Wheel:
    """Read the wheel, and leave a copy of each native file in `folder`."""
    distribution, version, _, tags = parse_wheel_filename(path.name)
    members, texts, binaries, damaged = {}, {}, [], {}
    with open_wheel(path) as archive:
        info = _info_folder(path, archive)
        files = [each for each in archive.infolist() if not each.is_dir()]
        for each in files:
            small = each.file_size <= MAX_TEXT_BYTES
            if each.filename.startswith(info) and not small:
                raise BadInput(f"{path}: {each.filename} is past the limit of 32 MiB for metadata")
            if each.filename.startswith(info) or (small and _LICENCE.search(each.filename)):
                texts[each.filename] = archive.read(each)
        record = _read_record(texts.get(f"{info}RECORD", b""))
        algorithms = {row[0]: row[1].partition("=")[0] for row in record if len(row) > 1}
        for number, each in enumerate(files):
            algorithm = algorithms.get(each.filename, "")
            algorithm = algorithm if algorithm in _ALGORITHMS else _ALGORITHMS[0]
            copy = folder / f"{number}.abi3.so"  # abi3audit would look another name up on PyPI
            members[each.filename] = _read_member(archive, each, algorithm, copy)
            try:
                if copy.exists() and (binary := read_binary(copy, each.filename)):
                    binaries.append(binary)
            except ELFError as error:
                damaged[each.filename] = str(error)[:200]
    names = tuple(each.filename for each in files)
    return Wheel(
        path,
        distribution,
        version,
        tags,
        info,
        names,
        members,
        record,
        texts,
        tuple(binaries),
        damaged,
    )


def _info_folder(path: Path, archive: zipfile.ZipFile) -> str:
    for name in archive.namelist():
        if match := _INFO.fullmatch(name):
            return match[1]
    raise BadInput(f"{path} is not a wheel: it has no .dist-info/METADATA")


def _read_record(text: bytes) -> tuple[list[str], ...]:
    try:
        return tuple(filter(None, csv.reader(text.decode(errors="replace").splitlines())))
    except csv.Error:
        return ()


def _read_member(
    archive: zipfile.ZipFile, member: zipfile.ZipInfo, algorithm: str, copy: Path
) -> Member:
    """Hash a member. If it is an ELF file, also write it to `copy`."""
    digest = hashlib.new(algorithm)
    with contextlib.ExitStack() as stack:
        source = stack.enter_context(archive.open(member))
        chunk = source.read(2**20)
        file = stack.enter_context(copy.open("wb")) if chunk.startswith(ELF_MAGIC) else None
        while chunk:
            digest.update(chunk)
            if file:
                file.write(chunk)
            chunk = source.read(2**20)
    return Member(member.file_size, record_hash(digest.digest(), algorithm))
