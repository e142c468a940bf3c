"""Builds wheels from the sdist with either engine, and saves the evidence of each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tenure_release.archives.packing import repack_wheel
from tenure_release.archives.reading import unpack_sdist
from tenure_release.build.cache import NO_CACHE, Cache
from tenure_release.build.container import ContainerBuilder, OwnSettingsBuilder
from tenure_release.build.engines import Engine
from tenure_release.build.host import Built, HostBuilder, run_backend
from tenure_release.build.sbom import sbom_files
from tenure_release.environments.interpreters import Interpreter
from tenure_release.environments.toolchain import toolchain_for
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.evidence.artifacts import wheel_identity
from tenure_release.evidence.results import BuildEvidence, save_evidence
from tenure_release.output.console import progress
from tenure_release.settings.packaging import Target
from tenure_release.settings.platforms import WheelTag, native_architecture
from tenure_release.settings.project import Project
from tenure_release.system.files import copy_atomic, digest, scratch
from tenure_release.system.process import in_parallel

Builder = HostBuilder | ContainerBuilder | OwnSettingsBuilder


def build_wheels(
    project: Project,
    targets: Sequence[Target],
    sdist: Path,
    out: Path,
    *,
    engine: Engine,
    cache: Cache = NO_CACHE,
    tags: Sequence[WheelTag] = (),
) -> list[Path]:
    """Build the targets side by side, into the scratch folder `out`.

    Each variant gets a wheel for each of the `tags` that it has, by default for this machine and
    this Python.
    """

    def build(job: tuple[Target, WheelTag | None]) -> list[Path]:
        target, tag = job
        builder = builder_for(project, target, engine, tag)
        return build_target(project, target, builder, sdist, out, cache)

    jobs = [(target, tag) for target in targets for tag in _tags_for(project, target, tags)]
    if not jobs:
        raise BadInput("there is no wheel to build", tip="Choose another variant or --platform.")
    return [wheel for wheels in in_parallel(build, jobs) for wheel in wheels]


def _tags_for(
    project: Project, target: Target, tags: Sequence[WheelTag]
) -> Sequence[WheelTag | None]:
    if not (project.packaging and target.native):
        return [None]
    tags = tags or [project.packaging.own_tag()]
    if not (own := [tag for tag in tags if target.is_for(tag.platform)]):
        progress("build", f"{target.name} has no wheel for {tags[0].platform.architecture}")
    return own


def builder_for(
    project: Project,
    target: Target,
    engine: Engine,
    tag: WheelTag | None = None,
    python: Interpreter | None = None,
) -> Builder:
    """`python` is for the host engine. A container has its own."""
    if not (engine.program and target.native):  # cibuildwheel refuses pure Python
        return HostBuilder(project.packaging, target, tag, python)
    if project.packaging:
        return ContainerBuilder(project.packaging, target, engine, tag)
    return OwnSettingsBuilder(project, engine)


def build_target(
    project: Project, target: Target, builder: Builder, sdist: Path, out: Path, cache: Cache
) -> list[Path]:
    source, python, tag = digest(sdist), builder.python, builder.tag
    inputs = ("wheel", source, target.name, tag, builder.image_id, builder.versions, python)
    # Only a pinned build has no other inputs than these. It makes one wheel.
    cache = cache if project.packaging else NO_CACHE
    if wheel := cache.fetch(inputs, out):
        progress("build", f"{target.name}: {wheel.name}, from the cache")
        built = [Built(wheel, python, builder.image)]
    else:
        which = f" for {tag}" if tag and (tag.abi or not tag.platform.is_native) else ""
        progress("build", f"{target.name}: building{which} with the {builder.engine} engine")
        built = _build(project, target, builder, sdist, out)
        for each in built:
            progress("build", f"{target.name}: {cache.keep(inputs, each.wheel).name}")
    for each in built:
        how = (builder.engine, each.python, builder.versions, each.image, native_architecture())
        save_evidence(out, BuildEvidence(each.wheel.name, digest(each.wheel), source, *how))
    return [each.wheel for each in built]


def rebuild_wheel(
    project: Project,
    target: Target,
    sdist: Path,
    out: Path,
    purpose: str,
    variables: Mapping[str, str],
    tag: WheelTag | None = None,
) -> Path:
    """Build with other `variables`, for tests on this machine: no manylinux tag and no evidence."""
    progress("build", f"{target.name}: rebuilding from the sdist for {purpose}")
    toolchain = toolchain_for(project.require_packaging(), target, tag)
    toolchain = replace(toolchain, variables={**toolchain.variables, **variables})
    with scratch() as work:
        source = unpack_sdist(sdist, work) / target.source
        wheel = run_backend(toolchain, source, "wheel", work, to=f"build {target.name}")
        return copy_atomic(wheel, out)


def _build(
    project: Project, target: Target, builder: Builder, sdist: Path, out: Path
) -> list[Built]:
    """A pinned build's wheel gets an SBOM and is repacked. Any other is kept as it was made."""
    sbom = sbom_files(project, target, builder.versions) if project.packaging else None
    platform = builder.tag.platform.tag if builder.tag else None
    finished = []
    with scratch() as work:
        for each in builder.build(unpack_sdist(sdist, work), work):
            if wheel_identity(each.wheel) != (target.distribution, project.version):
                raise CheckFailed(
                    f"{target.name} built {each.wheel.name}, and the project's version is "
                    f"{project.version}",
                    tip=f"{target.source}/pyproject.toml must give the sdist's version, and must "
                    "not need git to find it.",
                )
            if builder.tag and (abi := builder.tag.abi) and f"-{abi.tag}-" not in each.wheel.name:
                raise CheckFailed(
                    f"{target.name} built {each.wheel.name}, and not a wheel for {abi.tag}",
                    tip="Make abis in packaging/build.toml agree with the backend's settings.",
                )
            wheel = (
                repack_wheel(each.wheel, out, metadata=sbom, platform=platform)
                if sbom
                else copy_atomic(each.wheel, out)
            )
            finished.append(replace(each, wheel=wheel))
    return finished
