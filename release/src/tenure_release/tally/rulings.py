"""rulings.toml: what a person decided that each doubtful mail means, and why."""

from dataclasses import dataclass
from pathlib import Path

from tenure_release.errors import BadInput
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


def bare(message_id: str) -> str:
    """Mail programs show it with or without its brackets."""
    return message_id.removeprefix("<").removesuffix(">")
