"""The host engine: builds a wheel from the sdist with `build`, and tags it with auditwheel."""

import platform
from collections.abc import Mapping
from pathlib import Path

from tenure_release import process
from tenure_release.archives import unpack_sdist
from tenure_release.artifacts import file_stem
from tenure_release.console import progress
from tenure_release.errors import CheckFailed
from tenure_release.evidence import BuildEvidence, save_evidence
from tenure_release.files import copy_whole, digest, scratch
from tenure_release.settings.project import Project, Target
from tenure_release.toolchain import toolchain_for


def build_wheel(project: Project, target: Target, sdist: Path, out: Path) -> Path:
    toolchain = toolchain_for(project, target)
    progress("build", f"{target.name}: building with the host engine")
    with scratch() as work:
        wheel = _build(
            target, sdist, work, toolchain.variables, project.platform if target.native else None
        )
        if not wheel.name.startswith(f"{file_stem(project, target.distribution)}-"):
            raise CheckFailed(
                f"{target.name} built {wheel.name}, and the project's version is {project.version}",
                tip=f"Take the version in {target.source}/pyproject.toml from the top one.",
            )
        wheel = copy_whole(wheel, out)
    evidence = BuildEvidence(
        wheel.name,
        digest(wheel),
        sdist_sha256=digest(sdist),
        engine="host",
        python=platform.python_version(),
        toolchain=toolchain.versions,
    )
    save_evidence(out, evidence)
    progress("build", f"{target.name}: {wheel.name}")
    return wheel


def rebuild_wheel(
    project: Project,
    target: Target,
    sdist: Path,
    out: Path,
    purpose: str,
    variables: Mapping[str, str],
) -> Path:
    """A build with other `variables`, for tests on this machine. It gets no tag and no evidence."""
    progress("build", f"{target.name}: rebuilding from the sdist for {purpose}")
    with scratch() as work:
        chosen = toolchain_for(project, target).variables | dict(variables)
        return copy_whole(_build(target, sdist, work, chosen, None), out)


def _build(
    target: Target, sdist: Path, work: Path, variables: dict[str, str], tag: str | None
) -> Path:
    root, stamp = unpack_sdist(sdist, work)
    # The backend's own scratch goes here too, so that an interrupted build leaves none.
    variables = variables | {"SOURCE_DATE_EPOCH": str(stamp), "TMPDIR": str(work)}

    def step(action: str, *command: str | Path) -> Path:
        """Run a command that ends with the option for its output folder."""
        folder = work / action
        process.run([*command, folder], cwd=work, env=variables, to=f"{action} {target.name}")
        return next(folder.glob("*.whl"))

    source = root / target.source
    wheel = step("build", "python", "-m", "build", source, "--wheel", "--no-isolation", "-o")
    if not tag:
        return wheel
    return step(
        "repair", "auditwheel", "repair", wheel, "--plat", tag, "--only-plat", "--wheel-dir"
    )
