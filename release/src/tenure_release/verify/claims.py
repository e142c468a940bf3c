"""What a candidate says of itself, and whether its files, evidence and source agree with that."""

from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from packaging.utils import canonicalize_name

from tenure_release.candidate.manifest import POLICY, ROSTER, Distribution, Manifest
from tenure_release.evidence.artifacts import wheel_identity
from tenure_release.evidence.results import (
    PREBUILT,
    BuildEvidence,
    Evidence,
    MatrixEvidence,
    load_evidence,
)
from tenure_release.settings.policy import POLICY_FILE, load_policy
from tenure_release.settings.project import sdist_identity
from tenure_release.settings.roster import ROSTER_FILE, load_roster

_Kind = TypeVar("_Kind", bound=Evidence)


class Claims:
    """A candidate whose files are known to have the hashes that its manifest lists."""

    def __init__(self, candidate: Path, manifest: Manifest) -> None:
        self.folder, self.manifest = candidate, manifest
        (sdist,) = (each for each in manifest.distributions if each.kind == "sdist")
        self.sdist = candidate / sdist.file

    def evidence(self, wheel: Distribution, kind: type[_Kind]) -> _Kind:
        return load_evidence(self.folder / wheel.file, kind, self.manifest.files[wheel.file])

    def test_results(self) -> tuple[MatrixEvidence, ...]:
        wheels = self.manifest.wheels if self.manifest.matrix else []
        return tuple(self.evidence(each, MatrixEvidence) for each in wheels if each.tested)

    def said_to_pass(self) -> set[str]:
        """The wheels whose tests have passed somewhere. In schema 1, that is every tested one."""
        wheels = self.manifest.wheels if self.manifest.matrix else []
        return {each.file for each in wheels if each.tested and each.tested_on != ()}

    def contradictions(self) -> Iterator[str]:
        manifest = self.manifest
        for each in manifest.distributions:
            identity = sdist_identity if each.kind == "sdist" else wheel_identity
            name = manifest.project if each.kind == "sdist" else each.name
            if identity(self.folder / each.file) != (canonicalize_name(name), manifest.version):
                yield f"{each.file} is not {name} {manifest.version}, as the manifest says"
        for wheel in manifest.wheels:
            yield from (f"{wheel.file} {each}" for each in self._against_evidence(wheel))

    def _against_evidence(self, wheel: Distribution) -> Iterator[str]:
        source = self.manifest.files[self.sdist.name]
        build = self.evidence(wheel, BuildEvidence)
        if build.sdist_sha256 != source:
            yield "was built from another sdist"
        if wheel.reproducible and build.engine == PREBUILT:
            yield "is said to rebuild to the same bytes, and was built elsewhere"
        has_tests = self.manifest.matrix and wheel.tested
        tests = self.evidence(wheel, MatrixEvidence) if has_tests else None
        if tests and tests.sdist_sha256 != source:
            yield "was tested with the tests of another sdist"
        if tests and tests.failed:
            yield "failed its tests, by the candidate's own evidence"
        elif unshown := set(wheel.tested_on or ()).difference(tests.tested_on if tests else ()):
            yield f"is said to pass its tests on {min(unshown)}, and no evidence shows that"

    def other_rules(self, root: Path) -> Iterator[str]:
        """Name the candidate's roster and policy where the source in `root` has others. They are
        compared by value, since comments and line ends decide nothing."""
        rules = (ROSTER, ROSTER_FILE, load_roster), (POLICY, POLICY_FILE, load_policy)
        for name, path, read in rules:
            if (root / path).exists() and read(self.folder / name) != read(root / path):
                yield name
