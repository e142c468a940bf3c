"""Opens wheels and sdists that may come from anyone."""

import gzip
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

from tenure_release.errors import BadInput

MAX_UNPACKED_BYTES = 8 * 2**30
MAX_MEMBERS = 200_000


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
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise BadInput(f"{wheel} is truncated, or is not a wheel: {error}") from None


def unpack_sdist(sdist: Path, folder: Path) -> tuple[Path, int]:
    """Return the project's top folder, and the time that the sdist was stamped with."""
    unpacked = stamp = 0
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
                path = folder / member.name
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file)
                path.chmod(0o755 if member.mode & 0o100 else 0o644)
                stamp = max(stamp, int(member.mtime))
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise BadInput(f"{sdist} is truncated, or is not an sdist: {error}") from None
    return folder / sdist.name.removesuffix(".tar.gz"), stamp
