"""Reads rulings.toml, in which a person records what each doubtful mail means, and why."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tenure_release.errors import BadInput
from tenure_release.settings.roster import Voter
from tenure_release.settings.table import Table
from tenure_release.tally.mail import Mail

VOTES = {"+1": 1, "0": 0, "-1": -1}
NONE, CANCEL = "none", "cancel"


@dataclass(frozen=True)
class Ruling:
    message_id: str
    means: str  # one of VOTES, NONE or CANCEL
    by: str
    reason: str
    voter: str | None  # for a mail whose headers do not say who wrote it
    where: str  # its position in rulings.toml, for error messages

    def describe(self, by: str = "by") -> str:
        return f"{self.message_id} means {self.means}, {by} {self.by}: {self.reason}"

    def error(self, problem: str, tip: str = "") -> BadInput:
        return BadInput(f"{self.where}: {problem}", tip=tip)

    def author(self, sender: Voter, roster: Sequence[Voter]) -> Voter:
        author = next((each for each in roster if each.id == self.voter), sender)
        if sender.id and self.voter not in (None, sender.id):
            raise self.error(f"{self.message_id} is from {sender.id}, not from {self.voter}")
        if not author.id:
            tip = "Set voter to the id that the roster has for its author."
            raise self.error(f"{self.message_id} does not say who wrote it", tip)
        return author


def load_rulings(path: Path) -> tuple[Ruling, ...]:
    rulings: dict[str, Ruling] = {}
    keys = {"message-id", "means", "by", "reason", "voter"}
    for entry in Table.load(path, {"ruling"}).tables("ruling", keys):
        ruling = Ruling(
            entry.nonblank_text("message-id"),
            entry.choice("means", (*VOTES, NONE, CANCEL)),
            entry.nonblank_text("by"),
            entry.nonblank_text("reason"),
            entry.nonblank_text("voter") if "voter" in entry else None,
            entry.where(),
        )
        if rulings.setdefault(bare_id(ruling.message_id), ruling) is not ruling:
            raise entry.error(f"{ruling.message_id} already has a ruling")
    return tuple(rulings.values())


def check_rulings(rulings: Sequence[Ruling], in_vote: list[Mail], in_export: list[Mail]) -> None:
    """Each ruling must name one mail of the export. Only a mail of this vote can be a ballot."""
    voted, exported = (Counter(bare_id(mail.id) for mail in each) for each in (in_vote, in_export))
    for ruling in rulings:
        name = ruling.message_id
        if not (voted if ruling.means in VOTES else exported)[bare_id(name)]:
            raise ruling.error(f"this vote has no mail {name}", "Copy the id from the tally.")
        if (senders := voted[bare_id(name)]) > 1:
            raise ruling.error(f"{senders} senders used the id {name}", "Ask for plain ballots.")


def bare_id(message_id: str) -> str:
    """Remove the angle brackets, which some mail programs show and others do not."""
    return message_id.removeprefix("<").removesuffix(">")
