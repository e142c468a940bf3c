"""Says which wheels a voter can expect to rebuild to the same bytes, and rebuilds them."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from packaging import tags

from tenure_release.archives.differences import differences
from tenure_release.archives.reading import open_wheel
from tenure_release.build.cache import NO_CACHE
from tenure_release.build.engines import Engine
from tenure_release.build.wheels import build_target, builder_for
from tenure_release.environments.interpreters import Interpreter, require_python, this_python
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.evidence.artifacts import wheel_identity
from tenure_release.evidence.results import PREBUILT, BuildEvidence, load_evidence
from tenure_release.output.console import progress
from tenure_release.settings.platforms import WheelTag
from tenure_release.settings.project import Project
from tenure_release.system.files import cache_folder, scratch
from tenure_release.system.process import in_parallel

_NO_COMPILERS = (("CXX", "false"), ("FC", "false"))  # unless the project sets them


def can_rebuild(project: Project, evidence: BuildEvidence) -> bool:
    """Whether a voter could get the wheel's inputs again, on another machine and on a later day.

    That takes a toolchain from `packaging/` that includes the compiler, and zig is the one C
    compiler on PyPI. Any other build takes its backend's latest version, and whatever compiler and
    libraries it finds. Only `rebuild_differences` can show that the bytes are the same.
    """
    if not project.packaging or evidence.engine == PREBUILT:
        return False
    tag = _tag(project, evidence)
    compiler = project.packaging.variables(tag.platform).get("CC", "") if tag else ""
    return evidence.file.endswith("-any.whl") or (
        "ziglang" in evidence.toolchain and "zig" in compiler
    )


def rebuild_obstacle(project: Project, evidence: BuildEvidence) -> str:
    """Return why this machine cannot repeat a build that `can_rebuild` accepts, or "" if it can.

    A wheel was shown to rebuild only on the kind of machine that built it. On any other, different
    bytes would say nothing about the wheel.
    """
    platforms = project.require_packaging().platforms
    built_on = {each.tag for each in platforms if each.architecture == evidence.machine}
    if built_on.isdisjoint(tags.platform_tags()):
        return "that needs the kind of machine that built the candidate"
    tag, own = _tag(project, evidence), "{}.{}".format(*sys.version_info)
    if not (tag and tag.abi) and evidence.python_minor != own:
        return f"that needs Python {evidence.python_minor}, and this is {own}"
    try:
        _python(tag, evidence)
    except BadInput as error:
        return error.headline
    return ""


def _tag(project: Project, evidence: BuildEvidence) -> WheelTag | None:
    return project.packaging.tag_of(evidence.file) if project.packaging else None


def _python(tag: WheelTag | None, evidence: BuildEvidence) -> Interpreter:
    """Return a Python with the headers that the wheel was built with. What the stable ABI compiles
    to is fixed for a minor version, and any other may change with each release."""
    if not (tag and tag.abi):
        return this_python()
    if tag.abi.is_stable:
        return require_python(evidence.python_minor)
    return require_python(evidence.python + "t" * tag.abi.python.endswith("t"))


def rebuild_differences(
    project: Project, sdist: Path, wheels: Sequence[Path], out: Path, engine: Engine
) -> dict[str, list[str]]:
    """Rebuild the wheels in `out`, and say how each differs. No lines means the same bytes.

    A rebuild that fails is a difference too, unless this machine is at fault: that raises BadInput.
    """
    found = _differences(project, sdist, wheels, out, engine)
    if not engine.program or not any(found.values()):
        return found
    # The user chose the container, so blame a wheel only if it differs on the host too.
    progress("build", "the container's rebuild differs; trying on the host to find out why")
    suspects = [wheel for wheel in wheels if found[wheel.name]]
    on_host = _differences(project, sdist, suspects, out, Engine())
    if any(on_host.values()):
        return found | on_host
    lines = (line for each in found.values() for line in each)
    raise BadInput(
        "\n".join([f"the rebuild fails on {engine.program}, though not on the host", *lines]),
        tip="The fault is the container's: pass --engine host.",
    )


def _differences(
    project: Project, sdist: Path, wheels: Sequence[Path], out: Path, engine: Engine
) -> dict[str, list[str]]:
    def compare(wheel: Path) -> list[str]:
        built = load_evidence(wheel, BuildEvidence)
        python = _python(_tag(project, built), built)
        try:
            _rebuild(project, sdist, built, python, out, engine)
        except CheckFailed as error:
            return [
                f"{wheel.name} does not rebuild:",
                *f"{error}\n{error.tip}".strip().splitlines(),
            ]
        return list(_compare(wheel, out / wheel.name, python))

    return dict(zip((each.name for each in wheels), in_parallel(compare, wheels), strict=True))


def _rebuild(
    project: Project,
    sdist: Path,
    built: BuildEvidence,
    python: Interpreter,
    out: Path,
    engine: Engine,
) -> None:
    """Build with only what a voter will have: the recorded tools, and not the system's."""
    distribution, tag = wheel_identity(Path(built.file))[0], _tag(project, built)
    target = next((each for each in project.targets if each.distribution == distribution), None)
    if not target:
        return
    builder = builder_for(project, target, engine, tag, python)
    recorded = built.toolchain.items()
    with scratch() as work:
        if (packaging := project.packaging) and can_rebuild(project, built):
            packaging = replace(packaging, environment=(*_NO_COMPILERS, *packaging.environment))
            # toolchain.txt may leave a package unpinned, and that may have a newer version by now.
            if any(builder.versions.get(name, version) != version for name, version in recorded):
                packaging = replace(packaging, pins=work / "pins.txt")
                packaging.pins.write_text("\n".join(map("==".join, recorded)), "utf-8")
            builder = builder_for(
                replace(project, packaging=packaging), target, engine, tag, python
            )
        build_target(project, target, builder, sdist, out, NO_CACHE)


def _compare(wheel: Path, ours: Path, python: Interpreter) -> Iterator[str]:
    if not ours.exists():
        yield f"{wheel.name} is not among the wheels that its sdist builds"
    elif found := differences(wheel, ours):
        yield f"{wheel.name} is not what its sdist builds. Between it and {ours}:"
        yield from (f"  {each}" for each in found)
    else:
        yield from _local_paths(ours, python)


def _local_paths(wheel: Path, python: Interpreter) -> Iterator[str]:
    """Two builds on one machine share these folders, so comparing them would not show this."""
    folders = str(cache_folder()), str(python.headers)
    with open_wheel(wheel) as archive:
        for member in archive.namelist():
            content = archive.read(member)
            for folder in folders:
                if folder.encode() in content:
                    yield f"{wheel.name}: {member} names {folder}, which differs between machines"
