"""Makes the one file that goes to the GPU machine: a zip of built files that Python can run."""

import sys
import zipfile
from pathlib import Path

from gpu_check import built
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.evidence.results import SourceEvidence, load_evidence
from tenure_release.matrix.plan import Request
from tenure_release.matrix.pythons import Python
from tenure_release.matrix.under_test import BuildUnderTest, open_build
from tenure_release.output.console import progress, show, size_text
from tenure_release.settings.matrix import load_matrix
from tenure_release.system import process
from tenure_release.system.files import atomic_path, scratch

MAX_BYTES = 20 * 2**20

_CI = Path(__file__).parents[1]
_PLATFORMS = ("manylinux_2_28_x86_64", "manylinux2014_x86_64")
# Wheels that fit every Python from 3.11, wherever Tenure's own do.
_ANY_MACHINE = (
    *("--only-binary=:all:", "--implementation=cp", "--python-version=3.11", "--abi=abi3"),
    *(f"--platform={each}" for each in _PLATFORMS),
)


def pack(dist: Path, variant: str | None, output: Path) -> None:
    sdist = built.sdist(dist)
    with open_build(sdist, Request("release")) as build, scratch() as work:
        wheels = {each for name in _variants(dist, variant) for each in packed_wheels(build, name)}
        if load_evidence(sdist, SourceEvidence).dirty:
            progress("pack", "these files have uncommitted changes, so no candidate will match")
        files = [sdist, built.source_evidence(dist), *sorted(wheels)]
        members = {str(file.relative_to(dist)): file for file in files}
        members |= {f"{built.TOOLS}/{file.name}": file for file in _download_tools(build, work)}
        write_pack(members, output)
    show(f"{output}: {size_text(output.stat().st_size)}")
    show(f"On the GPU machine, run: python {output.name} --out FOLDER")


def packed_wheels(build: BuildUnderTest, variant: str) -> list[Path]:
    """Return the wheels that the GPU machine installs for the variant. Its own is the last."""
    python = Python(Path(), "3.11.0", free_threaded=False, pypy_abi="", platforms=_PLATFORMS)
    wheels = []
    for target in build.project.installed_with(build.project.target(variant)):
        if not (wheel := python.choose(build.wheels(target.name))):
            raise BadInput(f"{target.name} has no wheel for {python.description}")
        wheels.append(wheel)
    return wheels


def write_pack(files: dict[str, Path], output: Path) -> None:
    """Zip `files` together with this program."""
    members = files | {f"gpu_check/{file.name}": file for file in _CI.glob("gpu_check/*.py")}
    members["__main__.py"] = _CI / "gpu-check"
    with atomic_path(output) as partial:
        with zipfile.ZipFile(partial, "w", strict_timestamps=False) as archive:
            for name, file in sorted(members.items()):
                archive.write(file, name)
        if (size := partial.stat().st_size) >= MAX_BYTES:
            largest = max(members.values(), key=lambda file: file.stat().st_size)
            raise CheckFailed(
                f"the pack would be {size_text(size)}, and must be under {size_text(MAX_BYTES)}",
                tip=f"Its largest file is {largest.name}: {size_text(largest.stat().st_size)}.",
            )


def _variants(dist: Path, variant: str | None) -> list[str]:
    """The given variant, or else every variant that has a wheel in `dist`."""
    found = [each for each in built.VARIANTS if any(dist.glob(f"tenure_{each}-*.whl"))]
    return [variant] if variant else found or list(built.VARIANTS)


def _download_tools(build: BuildUnderTest, folder: Path) -> list[Path]:
    matrix = load_matrix(build.project)
    pins = build.project.root / matrix.pins
    pip = (sys.executable, "-m", "pip", "download", "--no-input", "--disable-pip-version-check")
    process.run(
        [*pip, *_ANY_MACHINE, "--dest", folder, "-c", pins, *matrix.requires],
        to="download the test tools",
        error=BadInput,
    )
    return list(folder.glob("*.whl"))
