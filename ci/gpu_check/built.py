"""Reads a folder of built files: dist/, a candidate, or an opened pack."""

import hashlib
import json
import platform
import sys
import sysconfig
import tarfile
from pathlib import Path

from gpu_check.errors import CannotRun
from gpu_check.result import Subject

VARIANTS = ("cu12", "cu13")
TOOLS = "gpu-check-tools"  # the folder, in a pack, of pytest's wheels and the like
OFFLINE = "offline"  # the folder that --download fills


def _one(dist: Path, pattern: str) -> Path:
    found = list(dist.glob(pattern))
    if len(found) != 1:
        raise CannotRun(
            f"there must be one {pattern} among the built files, and {dist} has {len(found)}",
            "Build them with: ci/nox -s build_cpu build_cuda. For another kind of machine or "
            "Python, give those sessions and gpu_pack the same --platform and --abi.",
        )
    return found[0]


def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def sdist(dist: Path) -> Path:
    return _one(dist, "tenure-*.tar.gz")


def wheel(dist: Path, variant: str | None = None) -> Path:
    """The wheel for this machine and this Python. A folder may hold those of others too."""
    name = f"tenure_{variant}" if variant else "tenure"
    free_threaded = sysconfig.get_config_var("Py_GIL_DISABLED")
    abi = f"cp3{sys.version_info.minor}t" if free_threaded else "abi3"
    return _one(dist, f"{name}-*-{abi}-*_{platform.machine()}.whl")


def source_evidence(dist: Path) -> Path:
    """The file that records which commit the sdist was made from."""
    return dist / "evidence" / f"{_digest(sdist(dist))}.sdist.json"


def subject(dist: Path, variant: str) -> Subject:
    """The seed comes from the sdist, so that steps that run apart share it, and a rerun repeats."""
    record, source = source_evidence(dist), _digest(sdist(dist))
    origin = json.loads(record.read_bytes()) if record.exists() else {}
    return Subject(
        variant,
        wheels={each.name: _digest(each) for each in (wheel(dist), wheel(dist, variant))},
        sdist={sdist(dist).name: source},
        commit=origin.get("commit"),
        dirty=origin.get("dirty", False),
        seed=int(source[:8], 16),
    )


def unpack_source(dist: Path, folder: Path) -> Path:
    with tarfile.open(sdist(dist)) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # from Python 3.11.4
        archive.extractall(folder)
    return folder / sdist(dist).name.removesuffix(".tar.gz")
