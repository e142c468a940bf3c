"""Builds one wheel with either engine, then adds its SBOM, repacks it and saves the evidence."""

import platform
from collections.abc import Mapping
from pathlib import Path

from tenure_release.archives.packing import repack_wheel
from tenure_release.archives.reading import unpack_sdist
from tenure_release.build.cache import Cache
from tenure_release.build.container import ContainerBuilder
from tenure_release.build.engines import Engine
from tenure_release.build.host import HostBuilder
from tenure_release.build.sbom import sbom_files
from tenure_release.errors import CheckFailed
from tenure_release.evidence.artifacts import file_stem
from tenure_release.evidence.results import BuildEvidence, save_evidence
from tenure_release.output.console import progress
from tenure_release.settings.packaging import Target
from tenure_release.settings.project import Project
from tenure_release.system.files import copy_atomic, digest, scratch

_Builder = HostBuilder | ContainerBuilder


def build_wheel(
    project: Project, target: Target, sdist: Path, out: Path, *, engine: Engine, cache: Cache
) -> Path:
    builder: _Builder
    packaging = project.require_packaging()
    if engine.program and target.native:  # cibuildwheel refuses pure Python
        builder = ContainerBuilder(
            packaging, target, engine.program, engine.image, engine.pull_seconds
        )
    else:
        builder = HostBuilder(packaging, target)
    source, python = digest(sdist), platform.python_version()
    inputs = ("wheel", source, target.name, builder.image_id, builder.versions, python)
    if wheel := cache.fetch(inputs, out):
        progress("build", f"{target.name}: {wheel.name}, from the cache")
    else:
        progress("build", f"{target.name}: building with the {builder.engine} engine")
        wheel = cache.keep(inputs, _build(project, target, builder, sdist, out))
        progress("build", f"{target.name}: {wheel.name}")
    evidence = BuildEvidence(
        wheel.name, digest(wheel), source, builder.engine, python, builder.versions, builder.image
    )
    save_evidence(out, evidence)
    return wheel


def rebuild_wheel(
    project: Project,
    target: Target,
    sdist: Path,
    out: Path,
    purpose: str,
    variables: Mapping[str, str],
) -> Path:
    """Build with other `variables`, for tests on this machine: no manylinux tag and no evidence."""
    progress("build", f"{target.name}: rebuilding from the sdist for {purpose}")
    with scratch() as work:
        root = unpack_sdist(sdist, work)
        builder = HostBuilder(project.require_packaging(), target)
        return copy_atomic(builder.build_untagged(root, work, variables), out)


def _build(project: Project, target: Target, builder: _Builder, sdist: Path, out: Path) -> Path:
    stem = file_stem(project, target.distribution)
    sbom = sbom_files(project, target, builder.versions)
    with scratch() as work:
        wheel = builder.build(unpack_sdist(sdist, work), work)
        if not wheel.name.startswith(f"{stem}-"):
            raise CheckFailed(
                f"{target.name} built {wheel.name}, and the project's version is {project.version}",
                tip=f"Take the version in {target.source}/pyproject.toml from the top one.",
            )
        return repack_wheel(wheel, out, metadata=sbom)
