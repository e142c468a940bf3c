"""The checks, on each wheel and on the set."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from tenure_release.archives import open_wheel
from tenure_release.audit.binaries import Binary, read_binaries
from tenure_release.audit.platform import check_manylinux, glibc_of
from tenure_release.errors import BadInput
from tenure_release.evidence import AuditEvidence, Finding
from tenure_release.files import digest
from tenure_release.process import in_parallel
from tenure_release.settings.project import Project

_DRIVER = re.compile(r"libcuda(-[0-9a-f]+)?\.so(\.|$)")


@dataclass(frozen=True)
class Wheel:
    path: Path
    distribution: str
    platforms: frozenset[str]
    files: frozenset[str]
    binaries: tuple[Binary, ...]

    def error(self, check: str, message: str) -> Finding:
        return Finding(self.path.name, check, "error", message)


def audit(paths: Sequence[Path], project: Project | None = None) -> list[AuditEvidence]:
    """One result for each wheel. A project's own wheels are also held to its settings."""
    wheels = [_read(path) for path in paths]

    def examine(wheel: Wheel) -> AuditEvidence:
        findings = (
            *_check_platform(wheel),
            *_check_binaries(wheel),
            *_check_overlap(wheel, wheels),
            *(_check_settings(wheel, project) if project else ()),
        )
        return AuditEvidence(wheel.path.name, digest(wheel.path), findings)

    return in_parallel(examine, wheels)


def _read(path: Path) -> Wheel:
    try:
        distribution, _, _, tags = parse_wheel_filename(path.name)
    except InvalidWheelFilename as error:
        raise BadInput(f"{path} is not named like a wheel: {error}") from None
    with open_wheel(path) as archive:
        files = frozenset(name for name in archive.namelist() if not name.endswith("/"))
        binaries = tuple(read_binaries(archive))
    if not any(name.endswith(".dist-info/METADATA") for name in files):
        raise BadInput(f"{path} is not a wheel: it has no .dist-info/METADATA")
    platforms = frozenset(tag.platform for tag in tags)
    return Wheel(path.absolute(), distribution, platforms, files, binaries)


def _check_platform(wheel: Wheel) -> Iterator[Finding]:
    tags = ".".join(sorted(wheel.platforms))
    promised = min(filter(None, map(glibc_of, wheel.platforms)), default=None)
    if any(platform.startswith("linux_") for platform in wheel.platforms):
        yield wheel.error("platform-tag", f"{tags} promises no glibc, and PyPI refuses it")
    elif "any" in wheel.platforms:
        if wheel.binaries:
            message = f"it is tagged for any platform but holds {wheel.binaries[0].name}"
            yield wheel.error("platform-tag", message)
    elif not promised:
        message = f"{tags} was not checked: the audit knows manylinux only"
        yield Finding(wheel.path.name, "platform-tag", "warning", message)
    elif wheel.binaries:
        yield from itertools.starmap(wheel.error, check_manylinux(wheel.path, promised))


def _check_binaries(wheel: Wheel) -> Iterator[Finding]:
    for binary in wheel.binaries:
        if binary.executable_stack:
            message = f"{binary.name} asks for an executable stack, which newer glibc refuses"
            yield wheel.error("executable-stack", message)
        if _DRIVER.match(PurePosixPath(binary.name).name):
            message = f"{binary.name} would hide the user's own CUDA driver"
            yield wheel.error("bundled-driver", message)


def _check_overlap(wheel: Wheel, wheels: Sequence[Wheel]) -> Iterator[Finding]:
    for other in wheels:
        if other.distribution != wheel.distribution and (shared := wheel.files & other.files):
            more = f" and {len(shared) - 1} more" if len(shared) > 1 else ""
            yield wheel.error(
                "file-overlap", f"{other.path.name} also installs {min(shared)}{more}"
            )


def _check_settings(wheel: Wheel, project: Project) -> Iterator[Finding]:
    for variant in project.variants:
        if variant.distribution != wheel.distribution:
            continue
        if project.platform not in wheel.platforms:
            yield wheel.error("platform-tag", f"the project's wheels must be {project.platform}")
        built = {each for binary in wheel.binaries for each in binary.gpu_architectures}
        if missing := sorted(set(variant.gpu_architectures) - built):
            names = ", ".join(f"sm_{each}" for each in missing)
            yield wheel.error("gpu-architectures", f"it has no cubin for the declared {names}")
