"""Finds a project's built files in a folder, and reads the wheels' metadata."""

import fnmatch
from collections.abc import Sequence
from email.message import Message
from email.parser import BytesHeaderParser
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tenure_release.archives.reading import open_wheel
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.evidence.results import BuildEvidence, load_evidence
from tenure_release.settings.project import Project, Target
from tenure_release.system.files import digest


def file_stem(project: Project, distribution: str) -> str:
    return f"{distribution.replace('-', '_')}-{project.version}"


def find_sdist(project: Project, folder: Path) -> Path:
    sdist = folder / f"{file_stem(project, project.name)}.tar.gz"
    if not sdist.is_file():
        raise BadInput(f"{folder} has no {sdist.name}", tip="Run: tenure-release build")
    return sdist


def find_wheel(project: Project, target: Target, folder: Path) -> Path:
    """Return the target's wheel, which must have been built from the sdist beside it."""
    rebuild = f"Run: tenure-release build {target.name}"
    found = sorted(folder.glob(f"{file_stem(project, target.distribution)}-*.whl"))
    if not found:
        raise BadInput(f"{folder} has no wheel of {target.name}", tip=rebuild)
    if len(found) > 1:
        names = ", ".join(wheel.name for wheel in found)
        raise BadInput(
            f"{folder} has several wheels of {target.name}: {names}", tip="Remove all but one."
        )
    sdist = find_sdist(project, folder)
    if load_evidence(found[0], BuildEvidence).sdist_sha256 != digest(sdist):
        raise CheckFailed(f"{found[0].name} was not built from this {sdist.name}", tip=rebuild)
    return found[0]


def read_metadata(wheel: Path) -> Message:
    with open_wheel(wheel) as archive:
        name = fnmatch.filter(archive.namelist(), "*.dist-info/METADATA")[0]
        return BytesHeaderParser().parsebytes(archive.read(name))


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
