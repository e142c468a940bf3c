"""What `verify` checks, from the cheapest to the dearest."""

import functools
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tenure_release.archives.differences import differences
from tenure_release.archives.reading import unpack_sdist
from tenure_release.audit import audit
from tenure_release.build import PULL_SECONDS, Engine, build_wheel, choose_engine
from tenure_release.build.cache import NO_CACHE
from tenure_release.candidate.manifest import MANIFEST, POLICY, ROSTER, Manifest, require_candidate
from tenure_release.candidate.summary import built_on
from tenure_release.errors import BadInput, CheckFailed, ReleaseError, as_finding, from_os_error
from tenure_release.evidence.results import BuildEvidence, load_evidence, save_evidence
from tenure_release.matrix import Request, run_matrix
from tenure_release.output.console import counted, progress
from tenure_release.settings.matrix import load_matrix
from tenure_release.settings.project import Project, load_project
from tenure_release.system.files import copy_atomic, digest, kept_on_failure, scratch
from tenure_release.system.process import in_parallel
from tenure_release.verify.integrity import check_integrity, require
from tenure_release.verify.report import Report


@dataclass(frozen=True)
class Scope:
    """By default, all that runs nothing from the candidate."""

    expect: str | None = None  # the manifest's SHA-256
    rebuild: bool = False
    profile: str | None = None  # the matrix's
    engine: str | None = None
    image: str | None = None
    pull_seconds: float = PULL_SECONDS


@dataclass(frozen=True)
class Verification:
    manifest: Manifest
    report: Report
    failure: ReleaseError | None  # BadInput if nothing failed, but a check could not be made

    def require_pass(self) -> Manifest:
        if self.failure:
            raise self.failure
        return self.manifest


def verify(candidate: Path, keys: Path, scope: Scope) -> Verification:
    """Raises if the signatures or the hashes do not hold: then nothing of it can be believed, and
    none of it is run. A later failure is returned, with the report, and so is a fault of this
    machine."""
    require_candidate(candidate)
    manifest, signer = check_integrity(candidate, keys, scope.expect)
    intact = f"the signatures, and the hashes of {len(manifest.files)} files"
    progress("verify", f"checked {intact}")
    title = manifest.title + (" (a rehearsal)" if manifest.rehearsal else "")
    report = Report(title, digest(candidate / MANIFEST), signer, [intact], [], [])
    (report.checked if scope.expect else report.not_checked).append(
        "that the manifest is the one in the call"
    )
    with scratch() as work:
        failure = _Review(candidate, manifest, scope, report, work).run()
    return Verification(manifest, report, failure)


class _Review:
    def __init__(
        self, candidate: Path, manifest: Manifest, scope: Scope, report: Report, work: Path
    ) -> None:
        self._candidate, self._manifest, self._scope = candidate, manifest, scope
        self._report, self._work = report, work
        self._wheels = [candidate / each.file for each in manifest.wheels]
        sdists = [candidate / each.file for each in manifest.distributions if each.kind == "sdist"]
        if len(sdists) != 1:
            raise CheckFailed(f"the manifest lists {len(sdists)} sdists, and there must be one")
        self._sdist = sdists[0]

    def run(self) -> ReleaseError | None:
        """A failure ends the checks. One that cannot be made here leaves the rest to be tried."""
        scope, report, failure, fault = self._scope, self._report, None, None
        if scope.rebuild:
            self._require_its_python()
        profile = f"'s {scope.profile} profile" if scope.profile else ""
        steps: list[tuple[str, Callable[[], None], object]] = [
            (
                "that the roster and the policy are the sdist's",
                self._rules,
                not self._manifest.rehearsal,
            ),
            (f"the audit of {counted(len(self._wheels), 'wheel')}", self._audit, True),
            ("that the sdist rebuilds every wheel to the same bytes", self._rebuild, scope.rebuild),
            (f"the memory matrix{profile} on this machine", self._matrix, scope.profile),
        ]
        for claim, check, wanted in steps:
            if failure or not wanted:
                report.not_checked.append(claim)
                continue
            try:
                check()
            except CheckFailed as error:
                failure = error
                report.failed.append(claim)
            except (BadInput, OSError) as error:
                cause = from_os_error(error) if isinstance(error, OSError) else error
                fault, report.incomplete = fault or cause, True
                progress("verify", f"not checked: {claim}: {cause.headline}")
                report.not_checked.append(f"{claim}: {cause.headline}")
            else:
                progress("verify", f"checked {claim}")
                report.checked.append(claim)
        self._list_cells()
        return failure or fault

    @functools.cached_property
    @as_finding()
    def _project(self) -> Project:
        return load_project(unpack_sdist(self._sdist, self._work))

    def _require_its_python(self) -> None:
        with as_finding():
            theirs = built_on(self._candidate, self._manifest)
        ours = "{}.{}".format(*sys.version_info)
        if theirs != ours:
            raise BadInput(
                f"a rebuild to the same bytes needs Python {theirs}, and this is {ours}",
                tip=f"Install tenure-release under Python {theirs}, or pass --no-rebuild.",
            )

    @as_finding()
    def _rules(self) -> None:
        sources = {ROSTER: self._project.roster, POLICY: self._project.policy}
        require(
            f"{name} is not the one in the sdist"
            for name, source in sources.items()
            if digest(self._candidate / name) != digest(source)
        )

    @as_finding()
    def _audit(self) -> None:
        results = audit(self._wheels, self._project, self._sdist)
        require(error for result in results for error in result.errors)

    def _rebuild(self) -> None:
        scope = self._scope
        engine = choose_engine(
            scope.engine, self._project, image=scope.image, pull_seconds=scope.pull_seconds
        )
        try:
            self._rebuild_with(engine)
        except CheckFailed as error:
            if not engine.program:
                raise
            # The engine and the image are the reviewer's own, so the host must agree.
            progress("verify", "the container's rebuild failed; trying on the host, to tell why")
            self._rebuild_with(Engine())
            raise BadInput(
                f"the rebuild fails on {engine.program}, though not on the host\n{error}",
                tip=f"{error.tip}\nThe fault is the container's: pass --engine host.".strip(),
            ) from None

    def _rebuild_with(self, engine: Engine) -> None:
        project = self._project
        with kept_on_failure() as out:
            in_parallel(
                lambda target: build_wheel(
                    project, target, self._sdist, out, engine=engine, cache=NO_CACHE
                ),
                project.released,
            )
            require(line for wheel in self._wheels for line in _compare(wheel, out / wheel.name))

    def _matrix(self) -> None:
        """On copies: the candidate never changes, and its own results must not count."""
        with as_finding():
            load_matrix(self._project)
            builds = [load_evidence(wheel, BuildEvidence) for wheel in self._wheels]
        with kept_on_failure() as copies:
            for wheel, build in zip(self._wheels, builds, strict=True):
                save_evidence(copies, build)
                copy_atomic(wheel, copies)
            request = Request(self._scope.profile or "quick")
            outcome = run_matrix(copy_atomic(self._sdist, copies), request)
            self._report.matrix = outcome.run.evidence
            try:
                outcome.require_pass()
            except CheckFailed as error:
                if outcome.standing:
                    raise
                raise BadInput(str(error), tip=error.tip) from None  # too few cells could run

    def _list_cells(self) -> None:
        report = self._report
        lists = {"passed": report.checked, "failed": report.failed, "not run": report.not_checked}
        for cell in (cell for each in report.matrix for cell in each.cells):
            headline = cell.detail.partition("\n")[0]
            lists[cell.status].append(f"cell {cell.name} ({cell.device} device): {headline}")


def _compare(wheel: Path, ours: Path) -> Iterator[str]:
    if not ours.exists():
        yield f"{wheel.name} is not among the wheels that its sdist builds"
    elif found := differences(wheel, ours):
        yield f"{wheel.name} is not what its sdist builds. Between it and {ours}:"
        yield from (f"  {each}" for each in found)
