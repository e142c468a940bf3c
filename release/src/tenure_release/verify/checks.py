"""Runs the checks of `verify`, from the fastest to the slowest."""

import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tenure_release.archives.reading import unpack_sdist
from tenure_release.audit import audit
from tenure_release.build import PULL_SECONDS, choose_engine, rebuild_differences
from tenure_release.candidate.manifest import MANIFEST, POLICY, ROSTER, Manifest, require_candidate
from tenure_release.candidate.summary import build_python
from tenure_release.errors import BadInput, CheckFailed, ReleaseError, as_finding, from_os_error
from tenure_release.evidence.results import BuildEvidence, load_evidence, save_evidence
from tenure_release.matrix import Request, run_matrix
from tenure_release.output.console import counted, progress
from tenure_release.settings.matrix import load_matrix
from tenure_release.settings.policy import POLICY_FILE, load_policy
from tenure_release.settings.project import Project, load_project
from tenure_release.settings.roster import ROSTER_FILE
from tenure_release.system.files import copy_atomic, digest, kept_on_failure, scratch
from tenure_release.verify.integrity import check_integrity, require
from tenure_release.verify.report import Report


@dataclass(frozen=True)
class VerifyOptions:
    """The defaults select every check that runs no code from the candidate."""

    expect: str | None = None  # the manifest's SHA-256
    rebuild: bool = False
    profile: str | None = None  # the matrix profile to run, if any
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


def verify(candidate: Path, keys: Path, options: VerifyOptions) -> Verification:
    """Check a candidate, and report what was and was not checked.

    A bad signature or hash raises at once, since nothing in the candidate can then be trusted or
    run. Any later failure, or a fault of this machine, is returned with the report.
    """
    require_candidate(candidate)
    manifest, signer = check_integrity(candidate, keys, options.expect)
    intact = f"the signatures, and the hashes of {len(manifest.files)} files"
    progress("verify", f"checked {intact}")
    title = manifest.title + (" (a rehearsal)" if manifest.rehearsal else "")
    report = Report(title, digest(candidate / MANIFEST), signer, [intact], [], [])
    (report.checked if options.expect else report.not_checked).append(
        "that the manifest is the one in the call"
    )
    with scratch() as work:
        failure = _Checker(candidate, manifest, options, report, work).run()
    return Verification(manifest, report, failure)


class _Checker:
    def __init__(
        self,
        candidate: Path,
        manifest: Manifest,
        options: VerifyOptions,
        report: Report,
        work: Path,
    ) -> None:
        self._candidate, self._manifest, self._options = candidate, manifest, options
        self._report, self._work = report, work
        self._wheels = [candidate / each.file for each in manifest.wheels]
        sdists = [candidate / each.file for each in manifest.distributions if each.kind == "sdist"]
        if len(sdists) != 1:
            raise CheckFailed(f"the manifest lists {len(sdists)} sdists, and there must be one")
        self._sdist = sdists[0]

    def run(self) -> ReleaseError | None:
        """Stop at the first failure, but go on past a check that this machine cannot make."""
        options, report, failure, fault = self._options, self._report, None, None
        if options.rebuild:
            self._require_same_python()
        profile = f"'s {options.profile} profile" if options.profile else ""
        steps: list[tuple[str, Callable[[], None], object]] = [
            (
                "that the roster and the policy are the sdist's",
                self._rules,
                not self._manifest.rehearsal,
            ),
            (f"the audit of {counted(len(self._wheels), 'wheel')}", self._audit, True),
            (
                "that the sdist rebuilds every wheel to the same bytes",
                self._rebuild,
                options.rebuild,
            ),
            (f"the memory matrix{profile} on this machine", self._matrix, options.profile),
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
        policy = load_policy(self._candidate / POLICY)
        return load_project(unpack_sdist(self._sdist, self._work), self._sdist, policy)

    def _require_same_python(self) -> None:
        with as_finding():
            theirs = build_python(self._candidate, self._manifest)
        ours = "{}.{}".format(*sys.version_info)
        if theirs != ours:
            raise BadInput(
                f"a rebuild to the same bytes needs Python {theirs}, and this is {ours}",
                tip=f"Install tenure-release under Python {theirs}, or pass --no-rebuild.",
            )

    @as_finding()
    def _rules(self) -> None:
        sources = {
            ROSTER: self._project.root / ROSTER_FILE,
            POLICY: self._project.root / POLICY_FILE,
        }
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
        options = self._options
        engine = choose_engine(
            options.engine,
            self._project.packaging,
            image=options.image,
            pull_seconds=options.pull_seconds,
        )
        with kept_on_failure() as out:
            found = rebuild_differences(self._project, self._sdist, self._wheels, out, engine)
            require(line for lines in found.values() for line in lines)

    def _matrix(self) -> None:
        """Test copies: the candidate must not change, and its own results must not count here."""
        with as_finding():
            load_matrix(self._project)
            builds = [load_evidence(wheel, BuildEvidence) for wheel in self._wheels]
        with kept_on_failure() as copies:
            for wheel, build in zip(self._wheels, builds, strict=True):
                save_evidence(copies, build)
                copy_atomic(wheel, copies)
            request = Request(self._options.profile or "quick")
            outcome = run_matrix(copy_atomic(self._sdist, copies), request)
            self._report.matrix = outcome.run.evidence
            try:
                outcome.require_pass()
            except CheckFailed as error:
                if outcome.failures:
                    raise
                raise BadInput(str(error), tip=error.tip) from None  # too few cells could run

    def _list_cells(self) -> None:
        report = self._report
        lists = {"passed": report.checked, "failed": report.failed, "not run": report.not_checked}
        for cell in (cell for each in report.matrix for cell in each.cells):
            headline = cell.detail.partition("\n")[0]
            lists[cell.status].append(f"cell {cell.name} ({cell.device} device): {headline}")
