"""Each GPU wheel needs a pass on a real GPU, or a waiver. A failure on one stops it for good."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parseaddr
from pathlib import Path

from tenure_release.candidate.manifest import MANIFEST, ROSTER, Distribution, Manifest
from tenure_release.errors import BadInput, CheckFailed, suggest
from tenure_release.evidence.records import read_record, write_record
from tenure_release.evidence.results import MatrixEvidence, load_evidence
from tenure_release.settings.roster import load_roster, senders
from tenure_release.system.files import digest, write_atomic
from tenure_release.system.gpg import private_keyring
from tenure_release.verify import Report

_REPORTS, _WAIVERS = "reports", "waivers.json"


@dataclass(frozen=True)
class Witness:
    """A voter's signed report."""

    voter: str
    file: Path
    matrix: tuple[MatrixEvidence, ...]


@dataclass(frozen=True)
class Waiver:
    variant: str
    reason: str
    time: datetime


@dataclass(frozen=True)
class _Waivers:
    waivers: tuple[Waiver, ...] = ()


def read_reports(candidate: Path, record: Path, keys: Path, more: Sequence[Path]) -> list[Witness]:
    """Those in the record, and `more`. A bad one is never passed over: it may hold a failure."""
    kept = (each for each in sorted((record / _REPORTS).glob("[!.]*")) if each.suffix != ".asc")
    voters, witnesses = senders(load_roster(candidate / ROSTER)), []
    with private_keyring() as keyring:
        keyring.import_keys(keys)
        for file in (*kept, *more):
            report = read_record(file, Report)
            signer = keyring.signer(file)
            addresses = [parseaddr(each)[1].lower() for each in keyring.identities(signer)]
            if not (voter := next((voters[each] for each in addresses if each in voters), None)):
                raise CheckFailed(
                    f"{file} is signed by {signer}, a key that has no address of a voter",
                    tip=f"One of its user ids must have an address in the candidate's {ROSTER}.",
                )
            if report.manifest_sha256 != digest(candidate / MANIFEST):
                raise CheckFailed(f"{file} is about another candidate: {report.candidate}")
            witnesses.append(Witness(voter.id, file, report.matrix))
    return witnesses


def keep_reports(record: Path, witnesses: Sequence[Witness]) -> None:
    """By their hash, since every voter's is called report.json."""
    for file in (each.file for each in witnesses if each.file.parent != record / _REPORTS):
        kept = record / _REPORTS / f"{digest(file)[:16]}.json"
        write_atomic(Path(f"{kept}.asc"), Path(f"{file}.asc").read_bytes())
        write_atomic(kept, file.read_bytes())


def read_waivers(record: Path, manifest: Manifest, more: Mapping[str, str]) -> tuple[Waiver, ...]:
    """Those in the record, and then the new ones."""
    variants = [each.variant for each in manifest.distributions if each.gpu]
    for variant in more.keys() - variants:
        raise BadInput(f"{variant!r} is not a GPU variant", tip=suggest(variant, variants))
    path = record / _WAIVERS
    kept = read_record(path, _Waivers).waivers if path.exists() else ()
    known = {each.variant: each.reason for each in kept}
    new = (Waiver(*pair, datetime.now(UTC)) for pair in more.items() if pair not in known.items())
    return (*kept, *new)


def keep_waivers(record: Path, waivers: tuple[Waiver, ...]) -> None:
    if waivers:
        write_record(record / _WAIVERS, _Waivers(waivers))


def clear_gpu_wheels(
    candidate: Path, manifest: Manifest, witnesses: Sequence[Witness], waivers: Sequence[Waiver]
) -> dict[str, str]:
    """Why each GPU variant may be published."""
    grounds = {each.variant: f"waived: {each.reason}" for each in waivers}
    wheels = [each for each in manifest.distributions if each.gpu]
    for wheel in wheels:
        for source, evidence in _results(candidate, manifest, wheel, witnesses):
            for cell in evidence.cells:
                if (cell.device, cell.status) == ("real", "failed"):
                    raise CheckFailed(
                        f"{cell.name} failed on a real GPU, in {source}: {cell.detail}",
                        tip="That cannot be waived. Mend it, and make the next candidate.",
                    )
            if evidence.passed and evidence.passed_on("real"):
                grounds[wheel.variant] = f"passed on a real GPU, in {source}"
    if unproven := [each.variant for each in wheels if each.variant not in grounds]:
        options = " ".join(f"--waive {variant}=REASON" for variant in unproven)
        voters = ", ".join(dict.fromkeys(each.voter for each in witnesses))
        reports = f": no report from {voters} holds a pass on one" if voters else ""
        raise CheckFailed(
            f"no real GPU has tested {' or '.join(unproven)}{reports}",
            tip=f"Give a voter's signed --report FILE, or record why not with: {options}",
        )
    return grounds


def _results(
    candidate: Path, manifest: Manifest, wheel: Distribution, witnesses: Sequence[Witness]
) -> Iterator[tuple[str, MatrixEvidence]]:
    yield "the candidate's evidence", load_evidence(candidate / wheel.file, MatrixEvidence)
    for witness in witnesses:
        for evidence in witness.matrix:
            if evidence.sha256 == manifest.files[wheel.file]:
                yield f"{witness.voter}'s signed report", evidence
