"""Runs every check on each wheel and on the set, and weighs what they find."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tenure_release.audit.licences import check_any_licences, check_own_licences, check_sbom
from tenure_release.audit.metadata import check_metadata, check_record, check_with_twine
from tenure_release.audit.native import check_abi3, check_binaries, check_loadable
from tenure_release.audit.platform import check_platform, run_auditwheel
from tenure_release.audit.source import check_source, list_sdist
from tenure_release.audit.wheel import Problem, Wheel, check_archive, read_wheel
from tenure_release.evidence.results import AuditEvidence, Finding
from tenure_release.output.console import listed, size_text
from tenure_release.settings.policy import load_policy
from tenure_release.settings.project import Project, Target
from tenure_release.system.files import digest, scratch
from tenure_release.system.process import in_parallel

_PYPI_LIMIT = 100 * 2**20  # unless a project has asked for more


def audit(
    paths: Sequence[Path], project: Project | None = None, sdist: Path | None = None
) -> list[AuditEvidence]:
    """One result for each wheel. A project's own wheels are also held to its settings."""
    paths = [path.absolute() for path in paths]
    for path in paths:  # before any other tool opens it
        check_archive(path)
    source = list_sdist(sdist) if sdist else None
    # auditwheel is the slowest, and the rest fits beside it.
    steps: tuple[Callable[[Path], Any], ...] = (run_auditwheel, _examine, check_with_twine)
    jobs = [functools.partial(step, path) for path in paths for step in steps]
    done = in_parallel(lambda job: job(), jobs)
    reports, examined, twines = (done[at :: len(steps)] for at in range(len(steps)))
    wheels = [wheel for wheel, _ in examined]

    results = []
    for report, (wheel, problems), twine in zip(reports, examined, twines, strict=True):
        targets = project.targets if project else ()
        target = next((each for each in targets if each.distribution == wheel.distribution), None)
        found = [
            *check_platform(wheel, report),
            *problems,
            *twine,
            *_check_overlap(wheel, wheels),
            *(check_source(wheel, source) if source is not None else ()),
            *(_check_own(wheel, project, target) if project and target else _check_other(wheel)),
        ]
        findings = tuple(_weigh(wheel, found, own=target is not None))
        results.append(AuditEvidence(wheel.path.name, digest(wheel.path), findings))
    return results


def _examine(path: Path) -> tuple[Wheel, list[Problem]]:
    with scratch() as work:
        wheel = read_wheel(path, work)
        checks = check_loadable, check_binaries, check_abi3, check_record, check_metadata
        return wheel, [problem for check in checks for problem in check(wheel)]


def _weigh(wheel: Wheel, problems: Iterable[Problem], *, own: bool) -> Iterator[Finding]:
    for check, message, weight in problems:
        is_error = weight == "breaks" or (own and weight == "flaw")
        yield Finding(wheel.path.name, check, "error" if is_error else "warning", message)


def _check_overlap(wheel: Wheel, wheels: Sequence[Wheel]) -> Iterator[Problem]:
    for other in wheels:
        if other.distribution != wheel.distribution and (
            shared := _installed(wheel) & _installed(other)
        ):
            yield Problem("file-overlap", f"{other.path.name} also installs {listed(shared)}")


def _installed(wheel: Wheel) -> set[str]:
    """Where its files go, whatever the name of its .data folder."""
    data = wheel.info.removesuffix("dist-info/") + "data/"
    moved = (
        name.removeprefix(f"{data}purelib/").removeprefix(f"{data}platlib/") for name in wheel.names
    )
    return {name.replace(data, "<prefix>/", 1) for name in moved}


def _check_size(wheel: Wheel, limit: int, whose: str) -> Iterator[Problem]:
    if (size := wheel.path.stat().st_size) > limit:
        yield Problem(
            "size", f"it is {size_text(size)}, over {whose} limit of {size_text(limit)}", "flaw"
        )


def _check_other(wheel: Wheel) -> Iterator[Problem]:
    yield from _check_size(wheel, _PYPI_LIMIT, "PyPI's usual")
    yield from check_any_licences(wheel)


def _check_own(wheel: Wheel, project: Project, target: Target) -> Iterator[Problem]:
    policy = load_policy(project.policy) if project.policy.exists() else None
    yield from _check_size(wheel, policy.max_file_bytes if policy else _PYPI_LIMIT, "the index's")
    yield from check_own_licences(wheel, target, policy.licences if policy else None)
    yield from check_sbom(wheel, target)
    if target.native and project.platform not in wheel.platforms:
        yield Problem("platform-tag", f"the project's wheels must be {project.platform}")
    built = {each for binary in wheel.binaries for each in binary.gpu_architectures}
    if missing := sorted(set(target.gpu_architectures) - built):
        names = ", ".join(f"sm_{each}" for each in missing)
        yield Problem("gpu-architectures", f"it has no cubin for the declared {names}")
