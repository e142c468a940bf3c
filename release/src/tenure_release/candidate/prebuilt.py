"""Takes an sdist and wheels that were built elsewhere. Their folder is only ever read."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tenure_release.errors import BadInput
from tenure_release.evidence.artifacts import wheel_identity
from tenure_release.evidence.results import (
    PREBUILT,
    BuildEvidence,
    MatrixEvidence,
    SourceEvidence,
    find_evidence,
    save_evidence,
)
from tenure_release.matrix.history import add_run
from tenure_release.output.console import listed
from tenure_release.settings.project import Project, sdist_identity
from tenure_release.system.files import copy_atomic, digest

_PACKAGES = (".whl", ".tar.gz")
# Leaving one of these out in silence could leave a platform without its wheels.
_OTHER_ARCHIVES = (".zip", ".egg", ".tar", ".tgz", ".tar.bz2", ".tar.xz")


@dataclass(frozen=True)
class Wheelhouse:
    folder: Path
    sdist: Path
    wheels: tuple[Path, ...]  # a wheel that is in several subfolders is listed for each


def read_wheelhouse(folder: Path, out: Path) -> Wheelhouse:
    """Find the files, also in subfolders, since a CI service gives each job's files their own."""
    if not folder.is_dir():
        raise BadInput(f"{folder} is not a folder", tip="Give --from the folder of built files.")
    given, working = folder.resolve(), (out / PREBUILT).resolve()
    if (
        (out / "rc").resolve().is_relative_to(given)
        or working.is_relative_to(given)
        or given.is_relative_to(working)
    ):
        raise BadInput(
            f"making the candidate in {out} would change {folder}, which --from only reads",
            tip="Choose another folder for the candidate with --dist, or move the files.",
        )
    files = list(_files(folder))
    if others := [file.name for file in files if file.name.endswith(_OTHER_ARCHIVES)]:
        raise BadInput(
            f"{folder} holds an archive that is neither a wheel nor a .tar.gz: {listed(others)}",
            tip="Unpack it there if it holds wheels, and then remove it.",
        )
    packages = [file for file in files if file.name.endswith(_PACKAGES)]
    _require_one_version(folder, packages)

    sdists = {file.name: file for file in packages if file.suffix != ".whl"}
    wheels = tuple(file for file in packages if file.suffix == ".whl")
    if len(sdists) != 1 or not wheels:
        found = f"several sdists: {listed(sdists)}" if sdists else "no sdist"
        raise BadInput(
            f"{folder} has {'no wheel' if len(sdists) == 1 else found}",
            tip="A candidate is one sdist, and the wheels that were built from the same source.",
        )
    _require_one_name_each(packages)
    return Wheelhouse(folder, sdists.popitem()[1], wheels)


def _files(folder: Path) -> Iterator[Path]:
    """Hidden files are left out: macOS, for one, puts ._NAME beside each file that it copies."""
    for path in sorted(folder.rglob("*")):
        if not any(part.startswith(".") for part in path.relative_to(folder).parts):
            yield path


def _require_one_version(folder: Path, packages: list[Path]) -> None:
    versions: dict[str, set[str]] = {}
    for file in packages:
        _, version = wheel_identity(file) if file.suffix == ".whl" else sdist_identity(file)
        versions.setdefault(version, set()).add(file.name)
    if len(versions) > 1:
        lines = (f"  {version}: {listed(names)}" for version, names in versions.items())
        raise BadInput(
            "\n".join([f"{folder} holds files of several versions", *lines]),
            tip="Remove those that are not part of this release.",
        )


def _require_one_name_each(packages: list[Path]) -> None:
    """Evidence is kept by hash, so a renamed copy of a wheel would share the original's results."""
    hashes = {file: digest(file) for file in packages}
    by_name: dict[str, Path] = {}
    by_hash: dict[str, Path] = {}
    for file, sha256 in hashes.items():
        if hashes[other := by_name.setdefault(file.name, file)] != sha256:
            raise BadInput(
                f"{other} and {file} have the same name, and different contents",
                tip="Remove the one that is not part of this release.",
            )
    for file, sha256 in hashes.items():
        if (other := by_hash.setdefault(sha256, file)).name != file.name:
            raise BadInput(
                f"{other} and {file} have the same contents, and different names",
                tip="Remove one. To give a wheel other tags, use: python -m wheel tags",
            )


def import_wheelhouse(house: Wheelhouse, project: Project, commit: str, out: Path) -> Path:
    """Copy the files to a working folder in `out`, and return the sdist there.

    The folder keeps its evidence between runs, so that the tests are not repeated for the same
    files and no failure is forgotten.
    """
    own = {target.distribution for target in project.released}
    if strays := {each.name for each in house.wheels if wheel_identity(each)[0] not in own}:
        raise BadInput(
            f"{house.folder} holds wheels that {house.sdist.name} does not release: "
            f"{listed(strays)}",
            tip="Remove them from the folder.",
        )
    folder = out / PREBUILT / project.version
    for earlier in folder.glob("*"):
        if earlier.name.endswith(_PACKAGES):
            earlier.unlink()
    sdist = copy_atomic(house.sdist, folder)
    source = digest(sdist)
    save_evidence(folder, SourceEvidence(sdist.name, source, commit, dirty=False))
    for wheel in house.wheels:
        copy = copy_atomic(wheel, folder)
        prebuilt = BuildEvidence(copy.name, digest(copy), source, PREBUILT, "", {})
        save_evidence(folder, find_evidence(wheel, BuildEvidence) or prebuilt)
        _add_test_results(wheel, copy)
    return sdist


def _add_test_results(wheel: Path, copy: Path) -> None:
    """Keep what `tenure-release matrix` found on the machine that the wheel came from."""
    if theirs := find_evidence(wheel, MatrixEvidence):
        ours = find_evidence(copy, MatrixEvidence)
        same_files = ours and ours.tested_hashes == theirs.tested_hashes
        save_evidence(copy.parent, add_run(ours, theirs) if ours and same_files else theirs)
