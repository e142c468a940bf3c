"""Packs archives so that their bytes depend on their members' names and contents alone.

Python's own zlib is the system's, and zlib and zlib-ng compress differently. So this uses one
pinned libdeflate, which `zipfile` cannot be given.
"""

import base64
import csv
import hashlib
import io
import re
import struct
import tarfile
from collections.abc import Collection, Mapping
from pathlib import Path

import deflate

from tenure_release.archives.reading import open_wheel
from tenure_release.errors import CheckFailed
from tenure_release.system.files import write_atomic

# Every build is dated noon on 1 January 2020, UTC.
_EPOCH = 1577880000
EPOCH_VARIABLE = {"SOURCE_DATE_EPOCH": str(_EPOCH)}
_DOS_TIME, _DOS_DATE = 12 << 11, (2020 - 1980) << 9 | 1 << 5 | 1

_RECORD = re.compile(r"[^/]+\.dist-info/RECORD")
_LEVEL = 6
_ZIP_VERSION, _UNIX, _UTF8_NAMES, _DEFLATED = 20, 3 << 8, 1 << 11, 8
_MAX_BYTES, _MAX_MEMBERS = 2**32 - 2, 2**16 - 2  # without Zip64


def record_hash(digest: bytes, algorithm: str = "sha256") -> str:
    """Format a hash for a wheel's RECORD."""
    return f"{algorithm}={base64.urlsafe_b64encode(digest).decode().rstrip('=')}"


def pack_sdist(
    stem: str, files: Mapping[str, bytes], executables: Collection[str], out: Path
) -> Path:
    """Write `stem`.tar.gz, with the files in its top folder `stem`."""
    tar = io.BytesIO()
    with tarfile.open(fileobj=tar, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for name, content in sorted(files.items()):
            member = tarfile.TarInfo(f"{stem}/{name}")
            member.size, member.mtime = len(content), _EPOCH
            member.mode = 0o755 if name in executables else 0o644
            archive.addfile(member, io.BytesIO(content))
    write_atomic(out / f"{stem}.tar.gz", bytes(deflate.gzip_compress(tar.getvalue(), _LEVEL)))
    return out / f"{stem}.tar.gz"


def repack_wheel(
    wheel: Path, out: Path, *, metadata: Mapping[str, bytes], platform: str | None = None
) -> Path:
    """Repack the wheel with `metadata` added to its .dist-info folder, and with a new RECORD.

    `platform` replaces the wheel's platform tags.
    """
    with open_wheel(wheel) as archive:
        members = [each for each in archive.infolist() if not each.is_dir()]
        files = {each.filename: archive.read(each) for each in members}
    executables = {each.filename for each in members if each.external_attr >> 16 & 0o100}
    (record,) = filter(_RECORD.fullmatch, files)
    info = record.removesuffix("RECORD")
    del files[record]
    files |= {info + name: content for name, content in metadata.items()}
    name = wheel.name
    if platform:
        name = f"{name.rpartition('-')[0]}-{platform}.whl"
        files[info + "WHEEL"] = _retagged(files[info + "WHEEL"], platform)
    files = dict(sorted(files.items(), key=lambda item: (item[0].startswith(info), item[0])))
    if len(files) >= _MAX_MEMBERS or sum(map(len, files.values())) > _MAX_BYTES - 2**26:
        raise CheckFailed(f"{wheel.name} is past the limit for a build: 3.9 GiB or 65,000 files")
    write_atomic(out / name, _zip(files | {record: _record(files, record)}, executables))
    return out / name


def _retagged(fields: bytes, platform: str) -> bytes:
    text = re.sub(rb"(?m)^(Tag: \w+-\w+-)\w+", rb"\g<1>" + platform.encode(), fields)
    return b"".join(dict.fromkeys(text.splitlines(keepends=True)))  # without repeated tags


def _record(files: Mapping[str, bytes], own_name: str) -> bytes:
    text = io.StringIO()
    rows = csv.writer(text, lineterminator="\n")
    for name, content in files.items():
        rows.writerow((name, record_hash(hashlib.sha256(content).digest()), len(content)))
    rows.writerow((own_name, "", ""))
    return text.getvalue().encode()


def _zip(files: Mapping[str, bytes], executables: set[str]) -> bytes:
    body, directory = bytearray(), bytearray()
    for name, content in files.items():
        packed, path = deflate.deflate_compress(content, _LEVEL), name.encode()
        header = struct.pack("<5H", _ZIP_VERSION, _UTF8_NAMES, _DEFLATED, _DOS_TIME, _DOS_DATE)
        header += struct.pack(
            "<3I2H", deflate.crc32(content), len(packed), len(content), len(path), 0
        )
        mode = 0o100755 if name in executables else 0o100644
        directory += b"PK\1\2" + struct.pack("<H", _UNIX | _ZIP_VERSION) + header
        directory += struct.pack("<6xII", mode << 16, len(body)) + path
        body += b"PK\3\4" + header + path + packed
    end = struct.pack("<4x2H2I2x", len(files), len(files), len(directory), len(body))
    return b"".join((body, directory, b"PK\5\6", end))
