"""Finds the sizes and names that an index would reject half-way through an upload."""

from collections.abc import Iterator
from pathlib import Path

from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from tenure_release.candidate.manifest import Distribution, Manifest
from tenure_release.evidence.artifacts import wheel_platforms
from tenure_release.output.console import size_text


def version_of(file: str) -> Version | None:
    try:
        return (parse_wheel_filename if file.endswith(".whl") else parse_sdist_filename)(file)[1]
    except ValueError:
        return None


def file_problems(
    candidate: Path, manifest: Manifest, max_bytes: int, *, for_pypi: bool
) -> Iterator[str]:
    """Older build backends write names such as MarkupSafe-2.1.5.tar.gz. PyPI has stopped taking
    those, but other indexes still do."""
    for each in manifest.distributions:
        if (size := (candidate / each.file).stat().st_size) > max_bytes:
            yield f"{each.file} is {size_text(size)}, over the limit of {size_text(max_bytes)}"
        if problem := _misnamed(each, manifest.version, for_pypi=for_pypi):
            yield f"{each.file} {problem}"


def _misnamed(each: Distribution, expected: str, *, for_pypi: bool) -> str:
    if (version := version_of(each.file)) is None:
        return "is not the name of a wheel or an sdist"
    if version.local:
        return "has a local version, which PyPI refuses"
    if version != Version(expected):
        return f"is not of version {expected}"
    if each.kind != "sdist" and any(p.startswith("linux_") for p in wheel_platforms(each.file)):
        return "has a bare linux tag, which PyPI refuses"
    name = canonicalize_name(each.name).replace("-", "_")
    start = f"{name}-{version}.tar.gz" if each.kind == "sdist" else f"{name}-"
    if for_pypi and not each.file.startswith(start):
        return f"does not start with the normalized name {name}-{version}, as PyPI requires"
    return ""
