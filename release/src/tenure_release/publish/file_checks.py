"""Finds the sizes and names that an index would reject half-way through an upload."""

from collections.abc import Iterator
from pathlib import Path

from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from tenure_release.candidate.manifest import Distribution, Manifest
from tenure_release.output.console import size_text


def version_of(file: str) -> Version | None:
    try:
        return (parse_wheel_filename if file.endswith(".whl") else parse_sdist_filename)(file)[1]
    except ValueError:
        return None


def file_problems(candidate: Path, manifest: Manifest, max_bytes: int) -> Iterator[str]:
    for each in manifest.distributions:
        if (size := (candidate / each.file).stat().st_size) > max_bytes:
            yield f"{each.file} is {size_text(size)}, over the limit of {size_text(max_bytes)}"
        if problem := _misnamed(each, manifest.version):
            yield f"{each.file} {problem}"


def _misnamed(each: Distribution, expected: str) -> str:
    if (version := version_of(each.file)) is None:
        return "is not the name of a wheel or an sdist"
    if version.local:
        return "has a local version, which PyPI refuses"
    stem = f"{canonicalize_name(each.name).replace('-', '_')}-{expected}"
    if not (each.file == f"{stem}.tar.gz" or each.file.startswith(f"{stem}-")):
        return f"does not start with {stem}"
    if each.kind != "sdist" and any(
        tag.platform.startswith("linux_") for tag in parse_wheel_filename(each.file)[3]
    ):
        return "has a bare linux tag, which PyPI refuses"
    return ""
