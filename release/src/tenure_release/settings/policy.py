"""release/policy.toml: what a candidate must pass, and how its vote is decided."""

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path, PurePosixPath

from tenure_release.network.urls import checked_base_url
from tenure_release.settings.table import Table

POLICY_FILE = PurePosixPath("release/policy.toml")


@dataclass(frozen=True)
class VoteRules:
    """The defaults are the Apache Software Foundation's."""

    quorum: int = 3  # binding +1 votes
    hours: int = 72

    @property
    def duration(self) -> timedelta:
        return timedelta(hours=self.hours)


@dataclass(frozen=True)
class Policy:
    required_cells: tuple[str, ...] = ()
    max_file_bytes: int = 100 * 2**20  # PyPI's default limit
    vote: VoteRules = VoteRules()
    licences: tuple[str, ...] | None = None  # those that a wheel may hold; None allows any
    experimental_variants: tuple[str, ...] = ()  # those that candidates include
    keys_url: str | None = None  # where voters get KEYS
    generated: tuple[str, ...] = ()  # patterns for the sdist's files that git need not have


def policy_of(root: Path) -> Policy:
    """Return the policy of the project in `root`, or the defaults if it has none."""
    return load_policy(root / POLICY_FILE) if (root / POLICY_FILE).exists() else Policy()


def load_policy(path: Path) -> Policy:
    keys = {
        "required-cells",
        "max-file-mib",
        "licences",
        "experimental-variants",
        "keys-url",
        "generated",
        "vote",
    }
    policy = Table.load(path, keys)
    keys_url = policy.text("keys-url") if "keys-url" in policy else None
    if keys_url is not None:
        checked_base_url(keys_url, f"{policy.where('keys-url')}: keys-url")
    licences = tuple(policy.licence("licences", each) for each in policy.texts("licences", ()))
    vote = policy.table("vote", {"quorum", "hours"}, optional=True)
    default_mib = Policy.max_file_bytes // 2**20
    return Policy(
        required_cells=policy.texts("required-cells", ()),
        max_file_bytes=policy.number("max-file-mib", default_mib, minimum=1, maximum=2**16) * 2**20,
        vote=VoteRules(
            quorum=vote.number("quorum", VoteRules.quorum, minimum=1, maximum=1000),
            hours=vote.number("hours", VoteRules.hours, minimum=0, maximum=24 * 365),
        ),
        licences=licences if "licences" in policy else None,
        experimental_variants=policy.texts("experimental-variants", ()),
        keys_url=keys_url,
        generated=policy.texts("generated", ()),
    )
