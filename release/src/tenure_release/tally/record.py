"""Counts a candidate's vote by its own signed rules, and saves the count in its record."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from tenure_release.candidate.manifest import MANIFEST, POLICY, ROSTER
from tenure_release.errors import CheckFailed
from tenure_release.evidence.records import read_record, write_record
from tenure_release.settings.policy import load_policy
from tenure_release.settings.roster import load_roster
from tenure_release.system.files import digest, write_atomic
from tenure_release.tally.counting import count
from tenure_release.tally.result import Outcome, Tally
from tenure_release.tally.result_mail import draft_result_mail
from tenure_release.tally.rulings import load_rulings

RULINGS = "rulings.toml"
_TALLY = "tally.json"


@dataclass(frozen=True)
class _Recorded:
    outcome: Outcome
    reason: str


def count_candidate(
    candidate: Path, record: Path, thread: Path, *, now: datetime, rulings: Path | None
) -> Tally:
    """If `rulings` is None, use the rulings in the record."""
    if rulings is None and (record / RULINGS).exists():
        rulings = record / RULINGS
    tally = count(
        thread,
        load_roster(candidate / ROSTER),
        load_policy(candidate / POLICY).vote,
        now=now,
        manifest_sha256=digest(candidate / MANIFEST),
        rulings=load_rulings(rulings) if rulings else (),
    )
    if tally.outcome != Outcome.CANCELLED and (record / _TALLY).exists():
        earlier = read_record(record / _TALLY, _Recorded)
        if earlier.outcome == Outcome.CANCELLED:
            raise CheckFailed(
                f"an earlier count found that {earlier.reason}, and {thread} does not show it",
                tip=f"Export the whole thread. If that count was wrong, remove {record / _TALLY}",
            )
    return tally


def save_count(record: Path, tally: Tally) -> None:
    """Save the count, the thread that it came from, and the result mail if there is a result."""
    write_atomic(record / f"counted{tally.source.suffix}", tally.source.content)
    write_record(record / _TALLY, tally.to_json())
    if draft := draft_result_mail(tally):
        write_atomic(record / "result.eml", draft.as_mail())
        write_atomic(record / "result.md", draft.as_markdown())
    else:
        for name in ("result.eml", "result.md"):
            (record / name).unlink(missing_ok=True)
