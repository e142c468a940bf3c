"""The result of a count, and its JSON and text forms."""

from dataclasses import asdict, dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

from tenure_release.output.console import one_line
from tenure_release.tally.readers import Source
from tenure_release.tally.rulings import Ruling

SCHEMA = 1
MAX_SHOWN_CHARS = 200


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    OPEN = "open"
    CANCELLED = "cancelled"
    NEEDS_REVIEW = "needs-review"


@dataclass(frozen=True)
class Ballot:
    voter: str  # the roster's id, or the address of someone who is not on it
    vote: int
    binding: bool
    message_id: str
    line: str
    ruled: bool = False

    @property
    def sign(self) -> str:
        return f"{self.vote:+}" if self.vote else "+0"


@dataclass(frozen=True)
class Doubt:
    """A mail that was not counted, and that a person should read."""

    voter: str | None  # None if its author cannot be told
    binding: bool
    message_id: str
    line: str
    reason: str
    may_cancel: bool


@dataclass(frozen=True)
class Remark:
    """Words that change no count, but that a person should read before publishing."""

    voter: str
    by_caller: bool
    message_id: str
    text: str


@dataclass(frozen=True)
class Tally:
    outcome: Outcome
    reason: str
    subject: str  # this and the next three are the call's
    message_id: str
    opened: datetime
    manifest_sha256: str | None
    ballots: tuple[Ballot, ...]
    review: tuple[Doubt, ...]
    rulings: tuple[Ruling, ...]
    source: Source = field(repr=False, compare=False)
    remarks: tuple[Remark, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "outcome": self.outcome.value,
            "reason": self.reason,
            "call": {
                "subject": self.subject,
                "message_id": self.message_id,
                "date": self.opened.isoformat(),
                "manifest_sha256": self.manifest_sha256,
            },
            "ballots": [asdict(ballot) for ballot in self.ballots],
            "review": [asdict(doubt) for doubt in self.review],
            "remarks": [asdict(remark) for remark in self.remarks],
            "rulings": [
                {name: value for name, value in asdict(ruling).items() if name != "where"}
                for ruling in self.rulings
            ],
        }

    def describe(self) -> str:
        lines = [self.subject, f"Called {self.opened:%Y-%m-%d %H:%M %Z} in {self.message_id}", ""]
        said = {each.message_id: each for each in self.remarks if not each.by_caller}

        def words(mail: Ballot | Doubt) -> list[str]:
            more = said.pop(mail.message_id, None)
            return [f"     | {text}" for text in (mail.line, more and more.text) if text]

        lines.append("Ballots:" if self.ballots else "No ballots.")
        for ballot in self.ballots:
            ruled = ", by a ruling" if ballot.ruled else ""
            lines += [f"  {ballot.sign} {_sender(ballot)}{ruled}", *words(ballot)]
        lines += ["", "Rulings:"] if self.rulings else []
        lines += [f"  {ruling.describe()}" for ruling in self.rulings]
        lines += ["", "For review, not counted:"] if self.review else []
        for doubt in self.review:
            lines += [f"   ? {_sender(doubt)}: {doubt.reason}", *words(doubt)]
        rest = [*said.values(), *(each for each in self.remarks if each.by_caller)]
        lines += ["", "Remarks, which change no count:"] if rest else []
        for each in rest:
            role = " (the caller)" if each.by_caller else ""
            lines += [f"     {each.voter}{role} in {each.message_id}", f"     | {each.text}"]
        lines += ["", f"Outcome: {self.outcome} ({self.reason})"]
        return "\n".join(map(one_line, lines))


def shorten(line: str, limit: int = MAX_SHOWN_CHARS) -> str:
    return line if len(line) <= limit else f"{line[: limit - 3]}..."


def _sender(mail: Ballot | Doubt) -> str:
    if mail.voter is None:
        return f"unknown sender in {mail.message_id}"
    return f"{mail.voter} ({'binding' if mail.binding else 'non-binding'}) in {mail.message_id}"
