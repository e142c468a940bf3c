"""What the matrix tests: an sdist's wheels, with the tests and the settings that go with them."""

import dataclasses
import functools
import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tenure_release.archives.reading import unpack_sdist
from tenure_release.evidence.artifacts import find_wheels
from tenure_release.evidence.results import CellResult, MatrixEvidence
from tenure_release.matrix.plan import Request, load_profile, planned_cells
from tenure_release.matrix.sources import complete_from_checkout
from tenure_release.matrix.tags import platform_of, system_name
from tenure_release.settings.matrix import Profile
from tenure_release.settings.project import Project, load_project
from tenure_release.system.files import digest, scratch


@dataclass(frozen=True)
class BuildUnderTest:
    sdist: Path
    project: Project  # the unpacked sdist, with the files in `borrowed`
    profile: Profile
    borrowed: tuple[str, ...] = ()  # files from the checkout, since the sdist lacks the tests
    known_leaks: Path | None = None  # None if the policy names no such file, or it is not here

    def wheels(self, variant: str) -> list[Path]:
        return find_wheels(self.project, self.project.target(variant), self.sdist.parent)

    def base_wheels(self, variant: str, wheel: Path) -> list[Path]:
        """Return the wheels that a plugin's `wheel` can be installed with."""
        base = self.project.target(variant).extends
        system = system_name(platform_of(wheel))
        others = self.wheels(base) if base else []
        return [each for each in others if system in ("any", system_name(platform_of(each)))]

    def empty_evidence(self, variant: str) -> list[MatrixEvidence]:
        """Return evidence for each wheel's current contents, with every cell still missing."""
        source, wheels = digest(self.sdist), self.wheels(variant)
        return [
            MatrixEvidence(
                wheel.name,
                sha256 := digest(wheel),
                sdist_sha256=source,
                installed=(*map(digest, self.base_wheels(variant, wheel)), sha256),
                cells=(),
                profile=self.profile.name,
                missing=tuple(cell.name for cell in cells),
            )
            for wheel, cells in planned_cells(self.profile, variant, wheels).items()
        ]

    def inputs_sha256(self, variables: dict[str, str]) -> str:
        """Return a hash of what decides the tests, apart from the sdist."""
        inputs = self.project.policy.tests, sorted(variables.items()), self._input_hashes
        return hashlib.sha256(repr(inputs).encode()).hexdigest()

    @functools.cached_property
    def _input_hashes(self) -> list[str]:
        files = [self.project.root / name for name in self.borrowed]
        return [digest(each) for each in (*files, self.known_leaks) if each]


@contextmanager
def open_build(sdist: Path, request: Request) -> Iterator[BuildUnderTest]:
    with scratch() as work:
        project = load_project(unpack_sdist(sdist, work), sdist, request.policy)
        borrowed: tuple[str, ...] = ()
        if request.source:
            borrowed = complete_from_checkout(project, request.source, request.cibw_variables())
        named = project.policy.tests.known_leaks
        places = [root / named for root in (request.source, project.root) if root and named]
        profile = load_profile(project, request.profile, sdist.parent)
        yield BuildUnderTest(
            sdist, project, profile, borrowed, next(filter(Path.is_file, places), None)
        )


def with_results(empty: MatrixEvidence, results: Iterable[CellResult]) -> MatrixEvidence:
    found = {result.name: result for result in results}
    return dataclasses.replace(
        empty,
        cells=tuple(found[name] for name in empty.missing if name in found),
        missing=tuple(name for name in empty.missing if name not in found),
    )
