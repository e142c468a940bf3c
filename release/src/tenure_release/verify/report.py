"""What `verify` found: as text for the voter's reply, and as a JSON report that they can sign."""

import platform
from dataclasses import dataclass, field
from datetime import UTC, datetime

from tenure_release.evidence.results import MatrixEvidence
from tenure_release.output.console import one_line

_MAX_NAMES = 20


def _machine() -> str:
    parts = (platform.system(), platform.machine(), " ".join(platform.libc_ver()).strip())
    return ", ".join([*filter(None, parts), f"Python {platform.python_version()}"])


def _some(names: list[str]) -> str:
    """The JSON report has them all."""
    more = len(names) - _MAX_NAMES
    return ", ".join(names[:_MAX_NAMES]) + (f" and {more} more" if more > 0 else "")


@dataclass
class Report:
    SCHEMA = MatrixEvidence.SCHEMA
    candidate: str
    manifest_sha256: str
    signer: str
    checked: list[str]
    failed: list[str]
    not_checked: list[str]
    matrix: tuple[MatrixEvidence, ...] = ()
    machine: str = field(default_factory=_machine)
    time: datetime = field(default_factory=lambda: datetime.now(UTC))
    incomplete: bool = False  # a check that was asked for could not be made
    # With --source, the sdist's files that are not the commit's and are no finding, by the reason.
    allowed: dict[str, list[str]] = field(default_factory=dict)
    # Tests that failed here, on wheels for which the candidate claims no pass.
    failed_unclaimed: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        if self.failed:
            return "does NOT verify"
        if self.incomplete:
            return "was not checked in full, so this is no verdict on it"
        if self.failed_unclaimed:
            return "verifies, but tests failed here on a wheel that it had left untested"
        return "verifies"

    def describe(self) -> str:
        """Voters paste this below their ballot, so nothing in it may read as a vote."""
        lines = [
            f"{self.candidate} {self.verdict}.",
            "",
            f"Manifest SHA-256: {self.manifest_sha256}",
            f"Signing key: {self.signer}",
            f"Machine: {self.machine}",
        ]
        lists = {
            "Failed": self.failed,
            "Failed, where the candidate claims no pass": self.failed_unclaimed,
            "Checked": self.checked,
            "Files of the sdist that differ from git, and were let through": [
                f"{reason}: {_some(names)}" for reason, names in self.allowed.items()
            ],
            "Not checked": self.not_checked,
        }
        for label, items in lists.items():
            lines += ["", f"{label}:", *(f"- {item}" for item in items)] if items else []
        return "\n".join(map(one_line, lines))
