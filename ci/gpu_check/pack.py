"""Makes the one file that goes to the GPU machine: a zip of built files that Python can run."""

import sys
import zipfile
from pathlib import Path

from gpu_check import built
from tenure_release.archives.manylinux import tags_up_to
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.evidence.results import SourceEvidence, load_evidence
from tenure_release.matrix.plan import Request
from tenure_release.matrix.under_test import BuildUnderTest, open_build
from tenure_release.output.console import progress, show, size_text
from tenure_release.settings.matrix import load_matrix
from tenure_release.settings.platforms import WheelTag
from tenure_release.system import process
from tenure_release.system.files import atomic_path, scratch

MAX_BYTES = 20 * 2**20

_CI = Path(__file__).parents[1]


def pack(
    dist: Path, variant: str | None, output: Path, platform: str | None, abi: str | None
) -> None:
    """Pack the wheels for one platform and ABI, by default those of this machine and Python."""
    sdist = built.sdist(dist)
    with open_build(sdist, Request("release")) as build, scratch() as work:
        names = ([each] if each else [] for each in (platform, abi))
        tag, *others = build.project.require_packaging().select_tags(*names)
        if others:
            raise BadInput("a pack is for one kind of machine", tip="Name one platform and ABI.")
        variants = _variants(dist, variant)
        wheels = {each for name in variants for each in packed_wheels(build, name, tag)}
        if load_evidence(sdist, SourceEvidence).dirty:
            progress("pack", "these files have uncommitted changes, so no candidate will match")
        files = [sdist, built.source_evidence(dist), *sorted(wheels)]
        members = {str(file.relative_to(dist)): file for file in files}
        members |= {
            f"{built.TOOLS}/{file.name}": file for file in _download_tools(build, tag, work)
        }
        write_pack(members, output)
    show(f"{output}: {size_text(output.stat().st_size)}")
    show(f"On the GPU machine, run: python {output.name} --out FOLDER")


def packed_wheels(build: BuildUnderTest, variant: str, tag: WheelTag) -> list[Path]:
    """Return the wheels that the GPU machine installs for the variant. Its own is the last."""
    packaging, wheels = build.project.require_packaging(), []
    for target in build.project.installed_with(build.project.target(variant)):
        fitting = (each for each in build.wheels(target.name) if packaging.tag_of(each.name) == tag)
        if not (wheel := next(fitting, None)):
            raise BadInput(f"{target.name} has no wheel for {tag}", tip="Build that wheel first.")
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


def _download_tools(build: BuildUnderTest, tag: WheelTag, folder: Path) -> list[Path]:
    """Download wheels that fit every Python and every system that Tenure's own wheel fits."""
    assert tag.abi
    fitting = [f"--platform={each}" for each in tags_up_to(tag.platform.tag)]
    fitting += [
        "--implementation=cp",
        f"--python-version=3.{tag.abi.minor}",
        f"--abi={tag.abi.name}",
    ]
    matrix = load_matrix(build.project)
    pins = build.project.root / matrix.pins
    pip = (sys.executable, "-m", "pip", "download", "--no-input", "--disable-pip-version-check")
    process.run(
        [*pip, "--only-binary=:all:", *fitting, "--dest", folder, "-c", pins, *matrix.requires],
        to="download the test tools",
        error=BadInput,
    )
    return list(folder.glob("*.whl"))
