"""What `verify` checks, from the cheapest to the dearest."""

import platform
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tenure_release.archives import unpack_sdist
from tenure_release.artifacts import find_sdist
from tenure_release.audit import audit
from tenure_release.build import Engine, build_wheel, choose_engine
from tenure_release.cache import NO_CACHE
from tenure_release.candidate.assemble import sha512_line
from tenure_release.candidate.manifest import MANIFEST, POLICY, ROSTER, Manifest
from tenure_release.console import progress
from tenure_release.differences import differences
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.evidence import BuildEvidence, CellResult, load_evidence
from tenure_release.files import copy_whole, digest, kept_on_failure, scratch
from tenure_release.gpg import Keyring, private_keyring
from tenure_release.matrix import Request, run_matrix
from tenure_release.process import in_parallel
from tenure_release.records import read_record
from tenure_release.settings.project import Project, load_project


@dataclass(frozen=True)
class Verified:
    manifest: Manifest
    sha256: str  # of the manifest
    signer: str
    cells: tuple[CellResult, ...] | None  # None after a quick check
    profile: str = ""

    def describe(self) -> str:
        lines = [
            f"{self.manifest.title}{' (a rehearsal)' if self.manifest.rehearsal else ''} verifies.",
            f"Manifest SHA-256: {self.sha256}",
            f"Signed by: {self.signer}",
            f"Checked: signatures, the hashes of {len(self.manifest.files)} files, the audit.",
        ]
        if self.cells is None:
            lines.append("Not checked: a rebuild from the sdist, the matrix.")
        else:
            lines.append("Checked: every wheel rebuilds from the sdist to the same bytes.")
            lines.append(f"Checked: the matrix's {self.profile} profile, on this machine.")
            lines += [f"Matrix: {cell.name}: {cell.status}: {cell.detail}" for cell in self.cells]
        return "\n".join(lines)


def require_candidate(candidate: Path) -> None:
    if not (candidate / MANIFEST).is_file():
        raise BadInput(
            f"{candidate} is not a candidate's folder: it has no {MANIFEST}",
            tip="Name the folder VERSION-rcN itself.",
        )


def verify(
    candidate: Path,
    keys: Path,
    *,
    expect: str | None,
    quick: bool,
    profile: str = "quick",
    engine: str | None = None,
) -> Verified:
    """Unless `quick`, this runs the candidate's code, and only once its signatures have held."""
    require_candidate(candidate)
    sha256 = digest(candidate / MANIFEST)
    if expect is not None and expect != sha256:
        raise CheckFailed(f"{MANIFEST} has the SHA-256 {sha256}, not the expected {expect}")
    with private_keyring() as keyring:
        keyring.import_keys(keys)
        signer = keyring.signer(candidate / MANIFEST)
        manifest = read_record(candidate / MANIFEST, Manifest)
        _require(
            list(_compare_files(candidate, manifest)),
            tip="If your copy is at fault, fetch it again. If not, say so in the vote.",
        )
        _require(list(_check_signatures(candidate, manifest, keyring, signer)))
    progress("verify", f"signatures and the hashes of {len(manifest.files)} files hold")

    sdists = [candidate / each.file for each in manifest.distributions if each.kind == "sdist"]
    wheels = [candidate / each.file for each in manifest.distributions if each.kind != "sdist"]
    if len(sdists) != 1:
        raise CheckFailed(f"the manifest lists {len(sdists)} sdists, and there must be one")
    with scratch() as work:
        project = load_project(unpack_sdist(sdists[0], work))
        if not manifest.rehearsal:
            _require(list(_compare_rules(project, candidate)))
        _require([error for result in audit(wheels, project, sdists[0]) for error in result.errors])
        progress("verify", f"the audit of {len(wheels)} wheels passed")
        if quick:
            return Verified(manifest, sha256, signer, None)
        # The rebuilt wheels are the same bytes, in a folder that reports can be written to.
        with kept_on_failure() as rebuilt:
            _require(
                list(_compare_rebuilds(project, candidate, wheels, rebuilt, choose_engine(engine)))
            )
            outcome = run_matrix(copy_whole(sdists[0], rebuilt), Request(profile))
            outcome.require_pass()
    return Verified(manifest, sha256, signer, tuple(outcome.run.cells), profile)


def _require(problems: list[str], tip: str = "") -> None:
    if problems:
        raise CheckFailed("\n".join(["the candidate does not verify", *problems]), tip=tip)


def _compare_files(candidate: Path, manifest: Manifest) -> Iterator[str]:
    """Walks the folder, not the manifest, so that nothing unlisted is missed."""
    present = {
        path.relative_to(candidate).as_posix(): path
        for path in candidate.rglob("*")
        if path.is_symlink() or not path.is_dir()
    }
    for name in sorted(present.keys() | manifest.files.keys()):
        if name not in present:
            yield f"{name} is missing"
        elif present[name].is_symlink() or not present[name].is_file():
            yield f"{name} is not a plain file"
        elif name not in manifest.files:
            if name not in (MANIFEST, f"{MANIFEST}.asc"):
                yield f"{name} is not in the manifest"
        elif digest(present[name]) != manifest.files[name]:
            yield f"{name} has changed"


def _check_signatures(
    candidate: Path, manifest: Manifest, keyring: Keyring, signer: str
) -> Iterator[str]:
    """People also check these by hand, so they must hold on their own."""
    for each in manifest.distributions:
        file = candidate / each.file
        if not {each.file, f"{each.file}.asc", f"{each.file}.sha512"} <= manifest.files.keys():
            yield f"{each.file}, its .asc or its .sha512 is not in the manifest"
        elif keyring.signer(file) != signer:
            yield f"{each.file} is signed by another key than the manifest"
        elif (candidate / f"{each.file}.sha512").read_bytes() != sha512_line(file).encode():
            yield f"{each.file} does not match its .sha512"


def _compare_rules(project: Project, candidate: Path) -> Iterator[str]:
    for name, source in ((ROSTER, project.roster), (POLICY, project.policy)):
        if digest(candidate / name) != digest(source):
            yield f"{name} is not the one in the sdist"


def _compare_rebuilds(
    project: Project, candidate: Path, wheels: list[Path], out: Path, engine: Engine
) -> Iterator[str]:
    sdist = find_sdist(project, candidate)
    in_parallel(
        lambda target: build_wheel(project, target, sdist, out, engine=engine, cache=NO_CACHE),
        project.released,
    )
    for wheel in wheels:
        if not (ours := out / wheel.name).exists():
            yield f"{wheel.name} is not among the wheels that its sdist builds"
        elif found := differences(wheel, ours):
            yield f"{wheel.name} is not what its sdist builds{_python_hint(wheel)}."
            yield f"Between it and {ours}:"
            yield from (f"  {each}" for each in found)


def _python_hint(wheel: Path) -> str:
    """Python's headers are the one input to a build that is not pinned."""
    try:
        theirs, ours = load_evidence(wheel, BuildEvidence).python, platform.python_version()
    except CheckFailed:
        return ", and has no build evidence"
    return f" (it was built on Python {theirs}, and this is {ours})" if theirs != ours else ""
