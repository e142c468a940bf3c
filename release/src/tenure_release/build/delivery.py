"""Copies finished files to the user's folder, where it replaces only what tenure-release built."""

import contextlib
from pathlib import Path

from tenure_release.errors import BadInput
from tenure_release.evidence.artifacts import only_sdist, wheel_identity
from tenure_release.evidence.results import PREBUILT, BuildEvidence, SourceEvidence, find_evidence
from tenure_release.output.console import listed, progress
from tenure_release.settings.project import sdist_identity
from tenure_release.system.files import copy_atomic, digest, write_atomic


def require_own(sdist: Path, out: Path) -> None:
    """Refuse a folder that holds files of this release that were built elsewhere.

    A wheel's name is not known until it is built, so call this before a long build.
    """
    _require_built_here(_files_of({sdist_identity(sdist)}, out), out)


def deliver(work: Path, out: Path) -> list[Path]:
    """Copy the wheels, the sdist and their evidence from `work`, and return the copies.

    A distribution's wheels from an earlier sdist are removed, even if their tags are different.
    """
    sdist, wheels = only_sdist(work), sorted(work.glob("*.whl"))
    names, source = {file.name for file in (*wheels, sdist)}, digest(sdist)
    _require_built_here([out / name for name in names if (out / name).exists()], out)
    if not out.exists():  # or the folder would count as an uncommitted change
        write_atomic(out / ".gitignore", b"*\n")
    for record in (work / "evidence").iterdir():
        copy_atomic(record, out / "evidence")
    copies = [copy_atomic(file, out) for file in (*wheels, sdist)]
    for file in _files_of(set(map(wheel_identity, wheels)), out):
        if (build := _own_build(file)) and build.sdist_sha256 != source:
            progress("build", f"removing {file.name}, which was built from an earlier sdist")
            file.unlink()
    return copies


def _files_of(releases: set[tuple[str, str]], folder: Path) -> list[Path]:
    found = []
    for pattern, identity in ("*.whl", wheel_identity), ("*.tar.gz", sdist_identity):
        for file in folder.glob(pattern):
            with contextlib.suppress(BadInput):
                if identity(file) in releases:
                    found.append(file)
    return found


def _own_build(wheel: Path) -> BuildEvidence | None:
    build = find_evidence(wheel, BuildEvidence)
    return build if build and build.engine != PREBUILT else None


def _require_built_here(files: list[Path], out: Path) -> None:
    others = [
        each.name for each in files if not (_own_build(each) or find_evidence(each, SourceEvidence))
    ]
    if others:
        raise BadInput(
            f"{out} holds {listed(others)}, which tenure-release did not build",
            tip="Choose another folder with --dist, or move them away. To release files that were "
            "built elsewhere, use: tenure-release rc --from FOLDER",
        )
