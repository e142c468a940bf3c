"""Reads a wheel once, for all of the checks."""

import contextlib
import csv
import functools
import hashlib
import re
import zipfile
from collections.abc import Iterator
from email.message import Message
from email.parser import HeaderParser
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from tenure_release.archives.packing import record_hash
from tenure_release.archives.reading import open_wheel
from tenure_release.audit.native import MAGIC_NUMBERS, DamagedBinary, read_binaries
from tenure_release.audit.native.binary import Binary
from tenure_release.errors import BadInput

MAX_TEXT_BYTES = 32 * 2**20

# Where the audit imagines that wheels are installed.
PREFIX = "/<prefix>"
SITE_PACKAGES = f"{PREFIX}/lib/python/site-packages"
SCHEMES = {
    "data": PREFIX,
    "headers": f"{PREFIX}/include",
    "platlib": SITE_PACKAGES,
    "purelib": SITE_PACKAGES,
    "scripts": f"{PREFIX}/bin",
}

_INFO = re.compile(r"([^/]+\.dist-info/)METADATA")
_SCRIPT_SECTIONS = ("[console_scripts]", "[gui_scripts]")
_FOR_DEVELOPERS = re.compile(r"extra\s*==\s*.(test|dev|doc|lint|bench)")
# Python code calls these to make Windows find a DLL. delvewheel adds such a call.
_DLL_FINDERS = (b"add_dll_directory", b"CDLL(", b"WinDLL(", b"LoadLibrary")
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


class Listing:
    """What a wheel's name and its list of members say. Raises BadInput if it is not a wheel."""

    def __init__(self, path: Path, archive: zipfile.ZipFile) -> None:
        self.path = path
        self.distribution, self.version, _, self.tags = parse_wheel_filename(path.name)
        self.platforms = frozenset(tag.platform for tag in self.tags)
        self._files = [each for each in archive.infolist() if not each.is_dir()]
        self.names = tuple(each.filename for each in self._files)  # including duplicates
        if not (match := next(filter(None, map(_INFO.fullmatch, self.names)), None)):
            raise BadInput(f"{path} is not a wheel: it has no .dist-info/METADATA")
        self.info = match[1]  # the .dist-info folder, with its slash

    def installed_path(self, name: str) -> str:
        folder, scheme, rest = [*name.split("/", 2), "", ""][:3]
        if folder.endswith(".data") and scheme in SCHEMES:
            return f"{SCHEMES[scheme]}/{rest}"
        return f"{SITE_PACKAGES}/{name}"

    @functools.cached_property
    def installed_paths(self) -> list[str]:
        """Where its files go, apart from its metadata."""
        return [self.installed_path(name) for name in self.names if not name.startswith(self.info)]

    @functools.cached_property
    def installed_folders(self) -> set[str]:
        folders = {PurePosixPath(path).parent for path in self.installed_paths}
        return {str(each) for folder in folders for each in (folder, *folder.parents)}


class Wheel(Listing):
    """An open wheel. Each native file is copied to `scratch` in turn, to be read there."""

    def __init__(self, path: Path, archive: zipfile.ZipFile, scratch: Path) -> None:
        super().__init__(path, archive)
        self._archive = archive
        self.record = _parse_record(self.metadata_file("RECORD"))
        self.members: dict[str, Member] = {}
        self.binaries: list[Binary] = []
        self.damaged: dict[str, str] = {}  # native files that cannot be read, and why
        self.finds_dlls = False  # whether its Python code tells Windows where a DLL is
        self.loads_globally = False  # whether its Python code shares a library's symbols
        algorithms = {row[0]: row[1].partition("=")[0] for row in self.record if len(row) > 1}
        for each in self._files:
            algorithm = algorithms.get(each.filename, "")
            self._scan(each, algorithm if algorithm in _ALGORITHMS else _ALGORITHMS[0], scratch)

    def _scan(self, member: zipfile.ZipInfo, algorithm: str, scratch: Path) -> None:
        name, digest = member.filename, hashlib.new(algorithm)
        with contextlib.ExitStack() as stack:
            source = stack.enter_context(self._archive.open(member))
            chunk = source.read(2**20)
            copy = chunk.startswith(MAGIC_NUMBERS) and stack.enter_context(scratch.open("wb"))
            while chunk:
                digest.update(chunk)
                if copy:
                    copy.write(chunk)
                elif name.endswith((".py", ".pth")):
                    self.finds_dlls = self.finds_dlls or any(each in chunk for each in _DLL_FINDERS)
                    self.loads_globally = self.loads_globally or b"RTLD_GLOBAL" in chunk
                chunk = source.read(2**20)
        self.members[name] = Member(member.file_size, record_hash(digest.digest(), algorithm))
        try:
            self.binaries += read_binaries(scratch, name) if copy else []
        except DamagedBinary as error:
            self.damaged[name] = str(error)

    def read(self, name: str) -> bytes:
        """Return a member's text, up to the limit."""
        with self._archive.open(name) as file:
            return file.read(MAX_TEXT_BYTES)

    def metadata_file(self, name: str) -> bytes:
        """Return a file of the .dist-info folder, or nothing if it is missing."""
        if (name := self.info + name) not in self.names:
            return b""
        if self._archive.getinfo(name).file_size > MAX_TEXT_BYTES:
            raise BadInput(f"{self.path}: {name} is past the limit of 32 MiB for metadata")
        return self.read(name)

    def headers(self, name: str) -> Message:
        return HeaderParser().parsestr(self.metadata_file(name).decode(errors="replace"))

    @functools.cached_property
    def dependencies(self) -> list[str]:
        """The names of its dependencies, including extras other than those for developers."""
        names: list[str] = []
        for text in self.headers("METADATA").get_all("Requires-Dist", []):
            with contextlib.suppress(InvalidRequirement):
                if not _FOR_DEVELOPERS.search(text):
                    names.append(canonicalize_name(Requirement(text).name))
        return names

    @property
    def scripts(self) -> Iterator[tuple[str, str]]:
        """The name of each command that installers make for it, and what the command calls."""
        section = ""
        for line in self.metadata_file("entry_points.txt").decode(errors="replace").splitlines():
            name, equals, target = map(str.strip, line[:1000].partition("="))
            if name.startswith("["):
                section = name
            elif section in _SCRIPT_SECTIONS and equals and not name.startswith(("#", ";")):
                yield name, target


def is_test_data(name: str) -> bool:
    return bool({"test", "tests", "testdata", "fixtures"} & set(name.split("/")[:-1]))


def read_listing(path: Path) -> Listing:
    try:
        parse_wheel_filename(path.name)
    except InvalidWheelFilename as error:
        raise BadInput(f"{path} is not named like a wheel: {error}") from None
    with open_wheel(path) as archive:
        return Listing(path, archive)


def _parse_record(text: bytes) -> tuple[list[str], ...]:
    try:
        return tuple(filter(None, csv.reader(text.decode(errors="replace").splitlines())))
    except csv.Error:
        return ()
