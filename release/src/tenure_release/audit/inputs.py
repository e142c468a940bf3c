"""Gathers what the checks look at. Only one wheel is in memory at a time."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tenure_release.archives.reading import open_wheel
from tenure_release.audit.loading import Load, loads_of
from tenure_release.audit.platforms import Platform, oldest_platforms
from tenure_release.audit.sdist import Sdist, read_sdist
from tenure_release.audit.wheel import Wheel, read_listing
from tenure_release.settings.packaging import Target
from tenure_release.settings.project import Project
from tenure_release.system.files import scratch


@dataclass(frozen=True)
class OwnSettings:
    """What the project's settings say about one of its own wheels."""

    project: Project
    target: Target


@dataclass(frozen=True)
class Inputs:
    """What a check is given, for one wheel."""

    wheel: Wheel
    platforms: Sequence[Platform]  # the machines that its tags name, if the audit knows them
    loads: Sequence[Load]  # of its native files, on each of those
    # For each path that several distributions install, a wheel of each distribution.
    shared_paths: Mapping[str, Mapping[str, str]]
    sdist: Sdist | None
    own: OwnSettings | None  # None for another project's wheel


def gather_inputs(
    paths: Sequence[Path], project: Project | None, sdist: Path | None
) -> Iterator[Inputs]:
    shared = _shared_paths(paths)  # which also refuses what is not a wheel, before any slow work
    source = read_sdist(sdist) if sdist else None
    targets = project.targets if project else ()
    own = {each.distribution: OwnSettings(project, each) for each in targets if project}
    for path in paths:
        with scratch() as work, open_wheel(path) as archive:
            wheel = Wheel(path, archive, work / "native")
            platforms = oldest_platforms(wheel.platforms)
            loads = [load for platform in platforms for load in loads_of(wheel, platform)]
            yield Inputs(wheel, platforms, loads, shared, source, own.get(wheel.distribution))


def _shared_paths(paths: Sequence[Path]) -> dict[str, dict[str, str]]:
    owners: dict[str, dict[str, str]] = collections.defaultdict(dict)
    for listing in map(read_listing, paths):
        for installed in listing.installed_paths:
            owners[installed].setdefault(listing.distribution, listing.path.name)
    return {path: wheels for path, wheels in owners.items() if len(wheels) > 1}
