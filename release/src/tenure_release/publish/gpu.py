"""Requires a pass on a real GPU, or a waiver, for each GPU wheel. A failure cannot be waived."""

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
class SignedReport:
    """A report from `verify` whose signature has been traced to a voter."""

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


def read_reports(
    candidate: Path, record: Path, keys: Path, more: Sequence[Path]
) -> list[SignedReport]:
    """Read the reports in the record, and `more`. A bad one raises, since it may hold a failure."""
    kept = (each for each in sorted((record / _REPORTS).glob("[!.]*")) if each.suffix != ".asc")
    voters, reports = senders(load_roster(candidate / ROSTER)), []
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
            reports.append(SignedReport(voter.id, file, report.matrix))
    return reports


def save_reports(record: Path, reports: Sequence[SignedReport]) -> None:
    """Name each copy by its hash, since every voter's file is called report.json."""
    for file in (each.file for each in reports if each.file.parent != record / _REPORTS):
        kept = record / _REPORTS / f"{digest(file)[:16]}.json"
        write_atomic(Path(f"{kept}.asc"), Path(f"{file}.asc").read_bytes())
        write_atomic(kept, file.read_bytes())


def read_waivers(record: Path, manifest: Manifest, more: Mapping[str, str]) -> tuple[Waiver, ...]:
    """Return the waivers in the record, followed by the new ones in `more`."""
    variants = {each.variant for each in manifest.distributions if each.gpu}
    for variant in more.keys() - variants:
        raise BadInput(f"{variant!r} is not a GPU variant", tip=suggest(variant, variants))
    path = record / _WAIVERS
    kept = read_record(path, _Waivers).waivers if path.exists() else ()
    known = {each.variant: each.reason for each in kept}
    new = (Waiver(*pair, datetime.now(UTC)) for pair in more.items() if pair not in known.items())
    return (*kept, *new)


def save_waivers(record: Path, waivers: tuple[Waiver, ...]) -> None:
    if waivers:
        write_record(record / _WAIVERS, _Waivers(waivers))


def require_gpu_evidence(
    candidate: Path, manifest: Manifest, reports: Sequence[SignedReport], waivers: Sequence[Waiver]
) -> dict[str, str]:
    """Return the reason why each GPU wheel may be published, or raise if one has none.

    A pass counts only for the wheel that was tested. A waiver covers every wheel of its variant.
    """
    waived = {each.variant: f"waived: {each.reason}" for each in waivers}
    wheels = [each for each in manifest.distributions if each.gpu]
    reasons = {each.file: waived[each.variant] for each in wheels if each.variant in waived}
    for wheel in wheels:
        for source, evidence in _results(candidate, manifest, wheel, reports):
            for cell in evidence.cells:
                if (cell.device, cell.status) == ("real", "failed"):
                    raise CheckFailed(
                        f"{cell.name} failed on a real GPU, in {source}: {cell.detail}",
                        tip="That cannot be waived. Fix it, and make the next candidate.",
                    )
            if evidence.passed and evidence.passed_on("real"):
                reasons[wheel.file] = f"passed on a real GPU, in {source}"
    if unproven := [each for each in wheels if each.file not in reasons]:
        options = " ".join(dict.fromkeys(f"--waive {each.variant}=REASON" for each in unproven))
        names = " or ".join(f"{each.variant} ({each.file})" for each in unproven)
        voters = ", ".join(dict.fromkeys(each.voter for each in reports))
        detail = f": no report from {voters} holds a pass on one" if voters else ""
        raise CheckFailed(
            f"no real GPU has tested {names}{detail}",
            tip=f"Give a voter's signed --report FILE, or record why not with: {options}",
        )
    return reasons


def _results(
    candidate: Path, manifest: Manifest, wheel: Distribution, reports: Sequence[SignedReport]
) -> Iterator[tuple[str, MatrixEvidence]]:
    if manifest.matrix:
        yield "the candidate's evidence", load_evidence(candidate / wheel.file, MatrixEvidence)
    for report in reports:
        for evidence in report.matrix:
            if evidence.sha256 == manifest.files[wheel.file]:
                yield f"{report.voter}'s signed report", evidence
