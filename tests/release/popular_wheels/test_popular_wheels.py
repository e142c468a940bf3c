"""The audit on popular wheels for Linux, macOS and Windows: `nox -s popular_wheels`."""

import csv
import hashlib
import io
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.utils import parse_wheel_filename

from support.release.wheels import findings
from tenure_release.archives.packing import record_hash
from tenure_release.audit import audit
from tenure_release.system.files import cache_folder

WARNINGS = tomllib.loads(Path(__file__).with_name("wheels.toml").read_text())


def download(start):
    """Return the listed wheel whose name starts so."""
    (name,) = (each for each in WARNINGS if each.startswith(start))
    folder = cache_folder() / "popular-wheels"
    if not (folder / name).exists():
        project, version, _, tags = parse_wheel_filename(name)
        tag = min(tags, key=str)
        python = [f"--implementation={tag.interpreter[:2]}", f"--abi={tag.abi}"]
        python.append(f"--python-version={'313' if tag.abi == 'none' else tag.interpreter[2:]}")
        options = ["--quiet", "--no-deps", "--only-binary=:all:", f"--platform={tag.platform}"]
        pip = [sys.executable, "-m", "pip", "download", *options, *python, f"--dest={folder}"]
        subprocess.check_call([*pip, f"{project}=={version}"])
    return folder / name


def changed_copy(wheel, folder, *, without="/", retag=("", "")):
    """Copy a wheel, with a true RECORD. `retag` is a replacement in its name and in WHEEL."""
    copy, record = folder / wheel.name.replace(*retag), io.StringIO()
    with zipfile.ZipFile(wheel) as old, zipfile.ZipFile(copy, "w") as new:
        (own,) = (name for name in old.namelist() if name.endswith(".dist-info/RECORD"))
        for name in old.namelist():
            if name != own and not name.endswith("/") and not Path(name).name.startswith(without):
                content = old.read(name)
                if name.endswith(".dist-info/WHEEL"):
                    content = content.decode().replace(*retag).encode()
                new.writestr(name, content)
                digest = record_hash(hashlib.sha256(content).digest())
                csv.writer(record).writerow([name, digest, len(content)])
        new.writestr(own, f"{record.getvalue()}{own},,\n")
    return copy


@pytest.mark.parametrize("name", WARNINGS)
def test_wheel_passes_with_only_its_true_warnings(name):
    (result,) = audit([download(name)])
    assert result.passed, result.findings
    assert [each.check for each in result.findings] == list(WARNINGS[name]), result.findings


@pytest.mark.parametrize(
    ("start", "library"),
    [
        ("h5py", "libz"),  # which only another bundled library needs
        ("pandas", "msvcp140"),
        ("pillow-13.0.0-cp313-cp313-manylinux", "libsharpyuv"),
        ("pyarrow-27.0.0-cp313-cp313-win", "parquet.dll"),
        ("cryptography-51.0.1-cp311-abi3-musllinux", "libgcc_s"),
    ],
)
def test_library_that_is_taken_out_is_missed(start, library, tmp_path):
    (found,) = findings([changed_copy(download(start), tmp_path, without=library)])
    assert library in found["error missing-library"]


@pytest.mark.parametrize(
    ("start", "old", "new", "check"),
    [
        ("cryptography-51.0.1-cp311-abi3-win", "cp311-abi3", "cp38-abi3", "abi3"),
        ("cryptography-48", "cp311-abi3", "cp38-abi3", "abi3"),
        ("cryptography-51.0.1-cp311-abi3-musl", "musllinux_1_2", "manylinux_2_28", "platform-tag"),
        ("h5py", "arm64", "universal2", "platform-tag"),
        ("lxml-6.2.1-cp313-cp313-macosx", "macosx_10_13_universal2", "any", "platform-tag"),
        ("lxml-6.2.1-cp313-cp313-manylinux", "2_28", "2_17", "platform-tag"),
        ("markupsafe", "cp313t", "cp313", "unloadable"),
        ("numpy-2.5.5-cp313-cp313-macosx", "14_0", "11_0", "platform-tag"),
        ("numpy-2.5.5-cp313-cp313-win32", "win32", "win_amd64", "platform-tag"),
        ("orjson", "s390x", "ppc64le", "platform-tag"),
        ("pillow-13.0.0-cp313-cp313-macosx", "10_13_x86_64", "11_0_arm64", "platform-tag"),
        ("pillow-13.0.0-cp313-cp313-win", "cp313", "cp314", "unloadable"),
        ("ujson", "pp311-pypy311_pp73", "cp311-cp311", "unloadable"),
    ],
)
def test_wrong_tag_is_found(start, old, new, check, tmp_path):
    (found,) = findings([changed_copy(download(start), tmp_path, retag=(old, new))])
    assert [key for key in found if key.startswith("error")] == [f"error {check}"]
