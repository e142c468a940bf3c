"""From the source to audited wheels."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tenure_release.audit import audit
from tenure_release.audit.problems import LOCAL_VERSION
from tenure_release.build import Engine, build_wheels, deliver, make_sdist, require_own
from tenure_release.build.cache import NO_CACHE, Cache
from tenure_release.errors import CheckFailed
from tenure_release.evidence.records import read_record, write_record
from tenure_release.evidence.results import AuditEvidence, save_evidence, wheels_by_finding
from tenure_release.output.console import listed, progress
from tenure_release.settings.platforms import WheelTag
from tenure_release.settings.project import Project, load_project, select
from tenure_release.system.files import digest, scratch

_TAG_FIRST = (
    "If the version comes from git, build a commit that has the release's tag and no uncommitted "
    "changes. For a rehearsal, a tag that you never push will do."
)


def build_audited(
    root: Path,
    out: Path,
    *,
    engine: Engine,
    cache: Cache,
    variants: Sequence[str] = (),
    tags: Sequence[WheelTag] = (),
    for_release: bool = False,
) -> list[Path]:
    """Build the sdist and the wheels. Nothing reaches `out` until every audit has passed."""
    with scratch() as work:
        sdist = make_sdist(root, work, cache)
        require_own(sdist, out)
        project = load_project(root, sdist)
        targets = select(project.targets, list(variants))
        wheels = build_wheels(project, targets, sdist, work, engine=engine, cache=cache, tags=tags)
        require_audit(project, wheels, sdist, cache, for_release=for_release)
        return deliver(work, out)


def require_audit(
    project: Project,
    wheels: list[Path],
    sdist: Path,
    cache: Cache = NO_CACHE,
    *,
    for_release: bool = True,
) -> None:
    """Audit the wheels, save the evidence beside the sdist, and raise if a wheel has an error.

    Between two tags, a version from git is a local one such as 1.3.dev2+gabc. Such wheels can be
    built and tested, so that error stops only a release.
    """
    results = _audit(project, wheels, sdist, cache)
    for result in results:
        save_evidence(sdist.parent, result)
        progress("audit", f"{result.file}: {result.status}")
    errors = []
    for finding, names in wheels_by_finding(results).items():
        if finding.startswith("error"):
            errors.append(f"{', '.join(names)}: {finding}")
        else:
            progress("audit", f"{listed(names)}: {finding}")
    local = [error for error in errors if LOCAL_VERSION in error]
    if errors and (for_release or errors != local):
        raise CheckFailed("\n".join(["the audit failed", *errors]), tip=_TAG_FIRST if local else "")
    if errors:
        progress(
            "audit", f"the only error is the local version {project.version}, which PyPI refuses"
        )


@dataclass(frozen=True)
class _Audits:
    results: list[AuditEvidence]


def _audit(project: Project, wheels: list[Path], sdist: Path, cache: Cache) -> list[AuditEvidence]:
    # The sdist's hash covers packaging/, but the policy need not be in the sdist.
    inputs = "audit", project.policy, [(file.name, digest(file)) for file in (*wheels, sdist)]
    with scratch() as work:
        if record := cache.fetch(inputs, work):
            return read_record(record, _Audits).results
        results = audit(wheels, project, sdist)
        # Only a pass is cached: a failure may come from a tool, and may not happen again.
        if all(each.passed for each in results):
            write_record(work / "audits.json", _Audits(results))
            cache.keep(inputs, work / "audits.json")
    return results
