"""Opens wheels and sdists, which are untrusted: their paths and their sizes are checked."""

import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

from tenure_release.errors import BadInput

MAX_UNPACKED_BYTES = 8 * 2**30
MAX_MEMBERS = 200_000

_ENCRYPTED = 1
_ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    NotImplementedError,
    UnicodeDecodeError,
)


def is_inside(name: str) -> bool:
    """Whether a listed path stays in the folder that it is written to, on any system."""
    path = PureWindowsPath(name)  # which knows both separators
    return not path.anchor and ".." not in path.parts


def _check_member(archive: Path, name: str, members: int, unpacked: int) -> None:
    if not is_inside(name):
        raise BadInput(f"{archive.name} has a member outside its own folder: {name!r}")
    if members > MAX_MEMBERS or unpacked > MAX_UNPACKED_BYTES:
        raise BadInput(f"{archive.name} unpacks past the limit of 8 GiB or {MAX_MEMBERS:,} files")


@contextmanager
def open_wheel(wheel: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(wheel) as archive:
            unpacked = 0
            for count, member in enumerate(archive.infolist(), 1):
                unpacked += member.file_size
                _check_member(wheel, member.filename, count, unpacked)
                if member.flag_bits & _ENCRYPTED:
                    raise BadInput(f"{wheel.name} has an encrypted member: {member.filename!r}")
            yield archive
    except _ZIP_ERRORS as error:
        raise BadInput(f"{wheel} is truncated, or is not a wheel: {error}") from None


def sdist_members(sdist: Path, max_bytes: int = -1) -> Iterator[tuple[tarfile.TarInfo, bytes]]:
    """Yield each file in the sdist, with its content, or with only its first `max_bytes`."""
    unpacked = 0
    try:
        with tarfile.open(sdist, "r:gz") as archive:
            for count, member in enumerate(archive, 1):
                unpacked += member.size
                _check_member(sdist, member.name, count, unpacked)
                if member.isdir():
                    continue
                content = archive.extractfile(member) if member.isfile() else None
                if content is None:
                    raise BadInput(f"{sdist.name} holds a link or a device: {member.name!r}")
                yield member, content.read(max_bytes)
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise BadInput(f"{sdist} is truncated, or is not an sdist: {error}") from None


def unpack_sdist(sdist: Path, folder: Path) -> Path:
    """Unpack the sdist in `folder`, and return the project's top folder."""
    for member, content in sdist_members(sdist):
        path = folder / member.name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        path.chmod(0o755 if member.mode & 0o100 else 0o644)
    return folder / sdist.name.removesuffix(".tar.gz")
