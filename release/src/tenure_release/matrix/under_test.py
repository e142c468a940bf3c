"""What the matrix tests: an sdist, which holds the tests, and the wheels built from it."""

import dataclasses
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tenure_release.archives.reading import unpack_sdist
from tenure_release.evidence.artifacts import find_wheel
from tenure_release.evidence.results import CellResult, MatrixEvidence
from tenure_release.settings.matrix import Matrix, Profile, load_matrix
from tenure_release.settings.project import Project, load_project
from tenure_release.system.files import digest, scratch


@dataclass(frozen=True)
class BuildUnderTest:
    sdist: Path
    project: Project  # as the sdist has it
    matrix: Matrix

    def wheels(self, variant: str) -> list[Path]:
        """Return the wheels that a user of the variant installs. The variant's own is the last."""
        targets = self.project.installed_with(self.project.target(variant))
        return [find_wheel(self.project, target, self.sdist.parent) for target in targets]

    def empty_evidence(self, variant: str, profile: Profile) -> MatrixEvidence:
        """Return evidence for the files' current contents, with every cell still missing."""
        wheels = self.wheels(variant)
        return MatrixEvidence(
            wheels[-1].name,
            digest(wheels[-1]),
            sdist_sha256=digest(self.sdist),
            installed=tuple(map(digest, wheels)),
            cells=(),
            profile=profile.name,
            missing=tuple(cell.name for cell in profile.all_cells if cell.variant == variant),
        )


@contextmanager
def open_build(sdist: Path) -> Iterator[BuildUnderTest]:
    with scratch() as work:
        project = load_project(unpack_sdist(sdist, work), sdist)
        yield BuildUnderTest(sdist, project, load_matrix(project))


def with_results(empty: MatrixEvidence, results: Iterable[CellResult]) -> MatrixEvidence:
    found = {result.name: result for result in results}
    return dataclasses.replace(
        empty,
        cells=tuple(found[name] for name in empty.missing if name in found),
        missing=tuple(name for name in empty.missing if name not in found),
    )
