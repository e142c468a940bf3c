"""voters.toml: who votes, from which addresses, and whose vote binds."""

import re
from dataclasses import dataclass
from pathlib import Path

from tenure_release.settings.table import Table

_ADDRESS = re.compile(r"[^\s@<>,;]+@[^\s@<>,;]+")


@dataclass(frozen=True)
class Voter:
    id: str
    name: str
    addresses: tuple[str, ...]  # in lower case
    binding: bool


def load_roster(path: Path) -> tuple[Voter, ...]:
    voters: dict[str, Voter] = {}
    owners: dict[str, str] = {}
    for entry in Table.load(path, {"voter"}).tables(
        "voter", {"id", "name", "addresses", "binding"}
    ):
        voter = _voter(entry)
        if voter.id in voters:
            raise entry.error(f"the id {voter.id!r} is used twice")
        for address in voter.addresses:
            if owners.setdefault(address, voter.id) != voter.id:
                raise entry.error(f"{address} already belongs to {owners[address]!r}")
        voters[voter.id] = voter
    return tuple(voters.values())


def _voter(entry: Table) -> Voter:
    addresses = tuple(address.strip().lower() for address in entry.texts("addresses"))
    if not addresses:
        raise entry.error("addresses is empty", tip="List each address that this voter mails from.")
    for address in addresses:
        if not _ADDRESS.fullmatch(address):
            raise entry.error(f"{address!r} is not a bare mail address, such as name@example.org")
    if not entry.text("id").strip():
        raise entry.error("id is empty")
    return Voter(entry.text("id"), entry.text("name"), addresses, entry.flag("binding"))
