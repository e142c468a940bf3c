"""Decides which of a candidate's wheels the voter's machine can rebuild to the same bytes."""

import sys
from collections import defaultdict

from packaging import tags

from tenure_release.build import can_rebuild
from tenure_release.candidate.manifest import Distribution
from tenure_release.evidence.artifacts import wheel_tags
from tenure_release.evidence.results import BuildEvidence
from tenure_release.settings.project import Project
from tenure_release.verify.claims import Claims


def obstacles(claims: Claims, project: Project) -> dict[str, list[str]]:
    """Group the wheels by the reason why they cannot be rebuilt here. It is "" for those that can.

    A wheel was shown to rebuild only on the kind of machine that built it. On any other, different
    bytes would say nothing about the candidate.
    """
    wheels, supported = claims.manifest.wheels, set(tags.sys_tags())
    python = "{}.{}".format(*sys.version_info)
    foreign = {each.file for each in wheels if supported.isdisjoint(wheel_tags(each.file))}
    native = {each.file for each in wheels if not each.file.endswith("-any.whl")}

    def obstacle(wheel: Distribution) -> str:
        build = claims.evidence(wheel, BuildEvidence)
        if not (wheel.reproducible and can_rebuild(project, build)):
            return "the candidate does not claim that a rebuild gives the same bytes"
        if build.python_minor != python:  # its headers are an input
            return f"that needs Python {build.python_minor}, and this is {python}"
        # A pure wheel installs anywhere, but was built on the same machine as the others.
        if wheel.file in foreign or native <= foreign:
            return "that needs the kind of machine that built the candidate"
        return ""

    found = defaultdict(list)
    for wheel in wheels:
        found[obstacle(wheel)].append(wheel.file)
    return found
