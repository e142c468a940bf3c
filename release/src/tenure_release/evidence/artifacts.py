"""Finds a project's built files in a folder, and reads the wheels' metadata."""

import contextlib
import fnmatch
from collections.abc import Sequence
from email.message import Message
from email.parser import BytesHeaderParser
from pathlib import Path

from packaging.requirements import Requirement
from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from tenure_release.archives.reading import open_wheel
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.evidence.results import BuildEvidence, find_evidence, load_evidence
from tenure_release.settings.packaging import Target
from tenure_release.settings.project import Project, sdist_identity
from tenure_release.system.files import digest


def file_stem(project: Project, distribution: str) -> str:
    return f"{distribution.replace('-', '_')}-{project.version}"


def find_sdist(project: Project, folder: Path) -> Path:
    """Older backends do not normalize the file's name, so this compares the parsed names."""
    for sdist in sorted(folder.glob("*.tar.gz")):
        with contextlib.suppress(BadInput):
            if sdist_identity(sdist) == (project.name, project.version):
                return sdist
    name = f"{file_stem(project, project.name)}.tar.gz"
    raise BadInput(f"{folder} has no {name}", tip="Run: tenure-release build")


def only_sdist(folder: Path) -> Path:
    found = sorted(folder.glob("*.tar.gz"))
    if not found:
        raise BadInput(f"{folder} has no sdist", tip="Run: tenure-release build")
    if len(found) > 1:
        names = ", ".join(sdist.name for sdist in found)
        raise BadInput(f"{folder} has several sdists: {names}", tip="Remove all but one.")
    return found[0]


def wheel_identity(wheel: Path) -> tuple[str, str]:
    """Return the normalized name and version in a wheel's file name."""
    try:
        name, version, *_ = parse_wheel_filename(wheel.name)
    except InvalidWheelFilename as error:
        raise BadInput(f"{wheel} is not named as a wheel: {error}") from None
    return name, str(version)


def wheel_tags(file: str) -> frozenset[Tag]:
    return parse_wheel_filename(file)[3]


def wheel_platforms(file: str) -> set[str]:
    return {tag.platform for tag in wheel_tags(file)}


def find_wheels(project: Project, target: Target, folder: Path) -> list[Path]:
    """Return the target's wheels, which differ in their tags. There is at least one.

    A wheel that tenure-release built must have been built from the sdist beside it. A project
    without `packaging/` may also have wheels that were built elsewhere, and have no such evidence.
    """
    rebuild = f"Run: tenure-release build {target.name if project.packaging else ''}".rstrip()
    found = []
    for wheel in sorted(folder.glob("*.whl")):
        with contextlib.suppress(BadInput):
            if wheel_identity(wheel) == (target.distribution, project.version):
                found.append(wheel)
    if not found:
        raise BadInput(f"{folder} has no wheel of {target.name}", tip=rebuild)
    sdist = find_sdist(project, folder)
    source = digest(sdist)
    for wheel in found:
        build = (load_evidence if project.packaging else find_evidence)(wheel, BuildEvidence)
        if build and build.sdist_sha256 != source:
            raise CheckFailed(f"{wheel.name} was not built from this {sdist.name}", tip=rebuild)
    return found


def released_wheels(project: Project, folder: Path) -> list[Path]:
    return [wheel for each in project.released for wheel in find_wheels(project, each, folder)]


def read_metadata(wheel: Path) -> Message:
    with open_wheel(wheel) as archive:
        # A vendored package may have a .dist-info of its own, deeper in the wheel.
        for name in fnmatch.filter(archive.namelist(), "*.dist-info/METADATA"):
            if name.count("/") == 1:
                return BytesHeaderParser().parsebytes(archive.read(name))
    raise BadInput(f"{wheel.name} has no METADATA")


def third_party_requirements(project: Project, wheels: Sequence[Path]) -> list[str]:
    """Return what the wheels require from other projects. The project's own distributions are left
    out, so that pip never asks an index for them."""
    own = {target.distribution for target in project.targets}
    needed = []
    for wheel in wheels:
        for requirement in map(Requirement, read_metadata(wheel).get_all("Requires-Dist", [])):
            applies = not requirement.marker or requirement.marker.evaluate({"extra": ""})
            if applies and canonicalize_name(requirement.name) not in own:
                needed.append(str(requirement))
    return needed
