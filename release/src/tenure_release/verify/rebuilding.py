"""Decides which of a candidate's wheels the voter's machine can rebuild to the same bytes."""

from collections import defaultdict
from dataclasses import replace

from tenure_release.build import can_rebuild, rebuild_obstacle
from tenure_release.candidate.manifest import Distribution
from tenure_release.evidence.results import BuildEvidence
from tenure_release.settings.project import Project
from tenure_release.verify.claims import Claims


def obstacles(claims: Claims, project: Project) -> dict[str, list[str]]:
    """Group the wheels by why they cannot be rebuilt here. The reason is "" if they can."""
    wheels = claims.manifest.wheels
    tags = (project.packaging.tag_of(each.file) for each in wheels if project.packaging)
    # Older evidence names no machine. Such a candidate has one platform, and was built on it.
    machine = next((tag.platform.architecture for tag in tags if tag), None)

    def obstacle(wheel: Distribution) -> str:
        build = claims.evidence(wheel, BuildEvidence)
        if not (wheel.reproducible and can_rebuild(project, build)):
            return "the candidate does not claim that a rebuild gives the same bytes"
        return rebuild_obstacle(project, replace(build, machine=build.machine or machine))

    found = defaultdict(list)
    for wheel in wheels:
        found[obstacle(wheel)].append(wheel.file)
    return found
