"""voters.toml: who votes, from which addresses, and whose vote binds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from tenure_release.settings.table import Table

ROSTER_FILE = PurePosixPath("release/voters.toml")

_ADDRESS = re.compile(r"[^\s@<>,;]+@[^\s@<>,;]+")
_LOGIN = re.compile(r"[a-z0-9][a-z0-9_-]{0,38}")


@dataclass(frozen=True)
class Voter:
    id: str
    name: str
    addresses: tuple[str, ...]  # in lower case
    binding: bool
    github: str = ""  # their login, in lower case


def senders(roster: Sequence[Voter]) -> dict[str, Voter]:
    """Map each address and `@login` to its voter. If no voter has a login, the ids are used."""
    named = any(voter.github for voter in roster)
    logins = {f"@{voter.github if named else voter.id.lower()}": voter for voter in roster}
    return logins | {address: voter for voter in roster for address in voter.addresses}


def load_roster(path: Path) -> tuple[Voter, ...]:
    voters: dict[str, Voter] = {}
    owners: dict[str, str] = {}
    keys = {"id", "name", "addresses", "binding", "github"}
    for entry in Table.load(path, {"voter"}).tables("voter", keys):
        voter = _voter(entry)
        if voter.id.lower() in voters:
            raise entry.error(f"the id {voter.id!r} is used twice", key="id")
        for address in (*voter.addresses, *([f"@{voter.github}"] if voter.github else [])):
            if owners.setdefault(address, voter.id) != voter.id:
                raise entry.error(f"{address} already belongs to {owners[address]!r}")
        voters[voter.id.lower()] = voter
    return tuple(voters.values())


def _voter(entry: Table) -> Voter:
    login = entry.text("github", "").strip().lower().removeprefix("@")
    if "github" in entry and not _LOGIN.fullmatch(login):
        raise entry.error(f"{login!r} is not a GitHub login", key="github")
    addresses = tuple(
        each.strip().lower() for each in entry.texts("addresses", () if login else None)
    )
    if not (addresses or login):
        tip = "List each address that this voter mails from."
        raise entry.error("addresses is empty", tip=tip, key="addresses")
    for address in addresses:
        if not _ADDRESS.fullmatch(address):
            problem = f"{address!r} is not a bare mail address, such as name@example.org"
            raise entry.error(problem, key="addresses")
    return Voter(
        entry.nonblank_text("id"), entry.text("name"), addresses, entry.flag("binding"), login
    )
