"""Runs the checks of `verify`, from the fastest to the slowest.

A check that is not made is listed in the report, and there are two kinds. One was never possible:
the candidate makes no such claim, or this is another kind of machine. The other was stopped by a
fault of this machine, which the voter can mend, and it leaves the report incomplete.
"""

import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tenure_release.archives.reading import unpack_sdist
from tenure_release.audit import audit
from tenure_release.build import PULL_SECONDS, choose_engine, rebuild_differences
from tenure_release.candidate.manifest import MANIFEST, POLICY, Manifest, require_candidate
from tenure_release.errors import (
    BadInput,
    CheckFailed,
    MachineFault,
    ReleaseError,
    as_finding,
    from_os_error,
)
from tenure_release.output.console import counted, listed, progress
from tenure_release.settings.matrix import has_matrix
from tenure_release.settings.policy import POLICY_FILE, load_policy, policy_of
from tenure_release.settings.project import Project, load_project
from tenure_release.settings.roster import ROSTER_FILE
from tenure_release.system.files import digest, kept_on_failure, scratch, write_atomic
from tenure_release.system.git import clone_commit
from tenure_release.verify.claims import Claims
from tenure_release.verify.commit import Commit
from tenure_release.verify.integrity import abridged, check_integrity, require
from tenure_release.verify.rebuilding import obstacles
from tenure_release.verify.report import Report
from tenure_release.verify.source import compare_source
from tenure_release.verify.testing import run_tests

_NEEDS_SOURCE = "that needs --source"


@dataclass(frozen=True)
class VerifyOptions:
    """The defaults select every check that runs no code from the candidate."""

    expect: str | None = None  # the manifest's SHA-256
    rebuild: bool = False
    profile: str | None = None  # the matrix profile to run, if any
    engine: str | None = None
    image: str | None = None
    pull_seconds: float = PULL_SECONDS
    source: Path | None = None  # a clone of the project's repository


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
        failure = _Checker(Claims(candidate, manifest), options, report, work).run()
    return Verification(manifest, report, failure)


class _Checker:
    """Each check is given its claim, and returns as much of it as it could check, or ""."""

    def __init__(self, claims: Claims, options: VerifyOptions, report: Report, work: Path) -> None:
        self._claims, self._manifest, self._options = claims, claims.manifest, options
        self._report, self._work = report, work

    def run(self) -> ReleaseError | None:
        """Stop at the first failure, but go on past a check that this machine cannot make."""
        options, report, failure, fault = self._options, self._report, None, None
        commit = f"commit {self._manifest.commit}" if self._manifest.commit else "a commit"
        whose = "commit's" if options.source else "sdist's"
        rules = f"that the roster and the policy are the {whose}"
        steps: list[tuple[str, Callable[[str], str], object]] = [
            (rules, self._rules, not self._manifest.rehearsal),
            (f"that the sdist's files are those of {commit}", self._source, True),
            (f"the audit of {counted(len(self._manifest.wheels), 'wheel')}", self._audit, True),
            ("that the manifest agrees with the evidence", self._evidence, True),
            (
                "that the sdist rebuilds every wheel to the same bytes",
                self._rebuild,
                options.rebuild,
            ),
            ("the tests on this machine", self._tests, options.profile),
        ]
        for claim, check, wanted in steps:
            if failure or not wanted:
                report.not_checked.append(claim)
                continue
            try:
                checked = check(claim)
            except CheckFailed as error:
                failure = error
                report.failed.insert(0, claim)  # above any details that the check has added
            except (BadInput, OSError) as error:
                cause = from_os_error(error) if isinstance(error, OSError) else error
                fault, report.incomplete = fault or cause, True
                self._leave_out(claim, cause.headline)
            else:
                if checked:
                    progress("verify", f"checked {checked}")
                    report.checked.append(checked)
        return failure or fault

    def _leave_out(self, claim: str, reason: str) -> str:
        progress("verify", f"not checked: {claim}: {reason}")
        self._report.not_checked.append(f"{claim}: {reason}")
        return ""

    @functools.cached_property
    @as_finding()
    def _project(self) -> Project:
        sdist = self._claims.sdist
        try:
            root = unpack_sdist(sdist, self._work / "sdist")
        except OSError as error:
            if sys.platform == "linux":
                raise
            # Other systems refuse names that Linux takes: too long, reserved, or in another case.
            raise MachineFault(f"cannot unpack {sdist.name} here: {from_os_error(error)}") from None
        return load_project(root, sdist, load_policy(self._claims.folder / POLICY))

    @functools.cached_property
    def _commit(self) -> Commit:
        assert self._options.source
        if not self._manifest.commit:
            raise CheckFailed("the manifest names no commit, so the sdist may come from anywhere")
        return Commit(self._options.source, self._manifest.commit, self._work)

    @functools.cached_property
    def _commits_rules(self) -> Path:
        """A folder that holds the commit's roster and policy, where a checkout has them."""
        roster, policy = (self._commit.find(str(path)) for path in (ROSTER_FILE, POLICY_FILE))
        root = self._work / "rules"
        if roster:
            write_atomic(root / ROSTER_FILE, roster.read())
        write_atomic(root / POLICY_FILE, policy.read() if policy else b"")  # empty: the defaults
        return root

    @as_finding()
    def _rules(self, claim: str) -> str:
        in_git = self._options.source
        root, where = (self._commits_rules, "commit") if in_git else (self._project.root, "sdist")
        require(f"{name} is not the one in the {where}" for name in self._claims.other_rules(root))
        present = []
        for what, path in ("the roster", ROSTER_FILE), ("the policy", POLICY_FILE):
            if (root / path).exists():
                present.append(what)
            elif in_git:
                require([f"the commit has no {path}"])
            else:
                self._leave_out(f"{what}, which the sdist does not hold", _NEEDS_SOURCE)
        if len(present) == 1:
            return f"that {present[0]} is the sdist's"
        return claim if present else ""

    @as_finding()
    def _source(self, claim: str) -> str:
        if not self._options.source:
            return self._leave_out(claim, _NEEDS_SOURCE)
        # The commit's policy says what may differ. The candidate's is the release manager's word.
        found = compare_source(self._claims.sdist, self._commit, policy_of(self._commits_rules))
        self._report.allowed = dict(found.allowed)
        self._report.failed += abridged(found.findings)
        require(found.findings)
        if found.unconfirmed:
            self._leave_out(
                f"that the commit declares {', '.join(sorted(found.unconfirmed))}",
                "it mentions each, and computes its dependencies or entry points as it builds",
            )
        if not self._commit.is_on_a_branch():
            self._leave_out("that others have seen the commit", "no branch of this clone has it")
        return f"{claim}: {counted(found.identical, 'file')} identical"

    @as_finding()
    def _audit(self, _: str) -> str:
        wheels = [self._claims.folder / each.file for each in self._manifest.wheels]
        results = audit(wheels, self._project, self._claims.sdist)
        require(error for result in results for error in result.errors)
        self._report.not_checked += (line for result in results for line in result.unchecked)
        passed = sum(result.passed for result in results)
        return f"the audit of {counted(passed, 'wheel')}" if passed else ""

    @as_finding()
    def _evidence(self, claim: str) -> str:
        require(self._claims.contradictions())
        if emulated := [each.file for each in self._claims.test_results() if each.only_emulated]:
            gap = f"{listed(emulated)} on a real processor: the candidate's tests were emulated"
            self._report.not_checked.append(gap)
        return claim

    def _rebuild(self, claim: str) -> str:
        options, project, sdist = self._options, self._project, self._claims.sdist
        groups = obstacles(self._claims, project)
        wheels = [self._claims.folder / each for each in groups.pop("", [])]
        for reason, names in groups.items():
            self._leave_out(f"a rebuild of {listed(names)}", reason)
        if not wheels:
            return ""
        engine = choose_engine(
            options.engine,
            project.packaging,
            image=options.image,
            pull_seconds=options.pull_seconds,
        )
        with kept_on_failure() as out:
            found = rebuild_differences(project, sdist, wheels, out, engine)
            require(line for lines in found.values() for line in lines)
        rebuilt = listed(each.name for each in wheels)
        return f"that the sdist rebuilds {rebuilt} to the same bytes" if groups else claim

    def _tests(self, claim: str) -> str:
        profile = self._options.profile or "quick"
        if has_matrix(self._project):
            claim += f", in the {profile} profile"
        why_not = run_tests(self._claims, self._project, profile, self._checkout(), self._report)
        return self._leave_out(claim, why_not) if why_not else claim

    def _checkout(self) -> Path | None:
        """The commit's files, for the tests that the sdist lacks."""
        if self._options.source:
            try:
                return clone_commit(self._options.source, self._commit.id, self._work / "checkout")
            except ReleaseError as error:
                progress("verify", f"only the sdist's tests can run: {error.headline}")
        return None
