"""rulings.toml: what a person decided that each doubtful mail means, and why."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from tenure_release.errors import BadInput, suggest
from tenure_release.settings.roster import Voter
from tenure_release.settings.table import Table

VOTES = {"+1": 1, "0": 0, "-1": -1}
NONE, CANCEL = "none", "cancel"


@dataclass(frozen=True)
class Ruling:
    message_id: str
    means: str  # one of VOTES, NONE or CANCEL
    by: str
    reason: str
    voter: str | None  # for a mail whose headers do not say who wrote it
    where: str

    def error(self, problem: str, tip: str = "") -> BadInput:
        return BadInput(f"{self.where}: {problem}", tip=tip)

    def may_decide(self, vote: int | None, prose: str) -> bool:
        """It may confirm a ballot, or find that the words around a +1 or a 0 take it back."""
        lowers = vote in (0, 1) and self.means != "+1" and len(prose.split()) > 2
        return lowers or (vote is not None and vote == VOTES.get(self.means))

    def author(self, sender: Voter | None, roster: Collection[Voter]) -> Voter:
        if sender and self.voter not in (None, sender.id):
            raise self.error(f"{self.message_id} is from {sender.id}, not from {self.voter}")
        known = {each.id: each for each in roster}
        if author := sender or known.get(self.voter or ""):
            return author
        if self.voter:
            raise self.error(f"the roster has no {self.voter!r}", suggest(self.voter, known))
        tip = "Add voter, with the id that the roster has for its author."
        raise self.error(f"{self.message_id} does not say who wrote it", tip)


def load_rulings(path: Path) -> tuple[Ruling, ...]:
    rulings: dict[str, Ruling] = {}
    keys = {"message-id", "means", "by", "reason", "voter"}
    for entry in Table.load(path, {"ruling"}).tables("ruling", keys):
        ruling = Ruling(
            entry.words("message-id"),
            entry.choice("means", (*VOTES, NONE, CANCEL)),
            entry.words("by"),
            entry.words("reason"),
            entry.words("voter") if "voter" in entry else None,
            entry.where(),
        )
        if rulings.setdefault(bare(ruling.message_id), ruling) is not ruling:
            raise entry.error(f"{ruling.message_id} already has a ruling")
    return tuple(rulings.values())


def check_rulings(
    rulings: Mapping[str, Ruling], in_vote: Iterable[str], in_export: Iterable[str]
) -> None:
    """A mail outside the vote may have one, but not one that makes it a ballot."""
    mails, exported = Counter(map(bare, in_vote)), set(map(bare, in_export))
    for name, ruling in rulings.items():
        if not mails[name] and (name not in exported or ruling.means in VOTES):
            tip = "Copy the id from the list of mails for review."
            raise ruling.error(f"this vote has no mail {ruling.message_id}", tip)
        if mails[name] > 1:
            tip = "Ask the senders for plain ballots."
            raise ruling.error(f"{mails[name]} senders used the id {ruling.message_id}", tip)


def bare(message_id: str) -> str:
    """Mail programs show it with or without its brackets."""
    return message_id.removeprefix("<").removesuffix(">")
