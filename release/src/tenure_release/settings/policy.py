"""release/policy.toml: what a candidate must pass, and how its vote is decided."""

import re
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path, PurePosixPath

from tenure_release.errors import BadInput
from tenure_release.network.urls import checked_base_url
from tenure_release.settings.table import Table

POLICY_FILE = PurePosixPath("release/policy.toml")

# As pip takes it, with any @TAG or #subdirectory, but with no password before the host.
_PIP_URL = re.compile(r"(git\+)?(https?|file)://[\w.:\[\]-]*/[!-~]+")


@dataclass(frozen=True)
class VoteRules:
    """The defaults are the Apache Software Foundation's."""

    quorum: int = 3  # binding +1 votes
    hours: int = 72

    @property
    def duration(self) -> timedelta:
        return timedelta(hours=self.hours)


@dataclass(frozen=True)
class MatrixRules:
    """The [tests] table. Only `leaks` and `known_leaks` apply to the cells of a ci/matrix.toml."""

    # These three replace cibuildwheel's test-command, test-requires and test-skip.
    command: str = ""
    requires: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    timeout: int = 3600
    memory_mib: int = 8192
    leaks: bool | None = None  # None to look for leaks unless the project has a ci/matrix.toml
    known_leaks: PurePosixPath | None = None


@dataclass(frozen=True)
class Policy:
    required_cells: tuple[str, ...] = ()
    max_file_bytes: int = 100 * 2**20  # PyPI's default limit
    vote: VoteRules = VoteRules()
    licences: tuple[str, ...] | None = None  # those that a wheel may hold; None allows any
    experimental_variants: tuple[str, ...] = ()  # those that candidates include
    keys_url: str | None = None  # where voters get KEYS
    generated: tuple[str, ...] = ()  # patterns for the sdist's files that git need not have
    tests: MatrixRules = MatrixRules()
    git_url: str | None = None  # where voters clone the project
    tool_url: str | None = None  # where voters get tenure-release, if not from their index
    external_libraries: tuple[str, ...] = ()  # patterns for those that users install themselves
    may_be_emulated: tuple[str, ...] = ()  # patterns for the required cells that need no real pass


def policy_of(root: Path) -> Policy:
    """Return the policy of the project in `root`, or the defaults if it has none."""
    return load_policy(root / POLICY_FILE) if (root / POLICY_FILE).exists() else Policy()


def load_policy(path: Path) -> Policy:
    keys = {
        "required-cells",
        "may-be-emulated",
        "max-file-mib",
        "licences",
        "experimental-variants",
        "keys-url",
        "git-url",
        "tool-url",
        "generated",
        "external-libraries",
        "tests",
        "vote",
    }
    policy = Table.load(path, keys)
    licences = tuple(policy.licence("licences", each) for each in policy.texts("licences", ()))
    vote = policy.table("vote", {"quorum", "hours"}, optional=True)
    default_mib = Policy.max_file_bytes // 2**20
    return Policy(
        required_cells=policy.texts("required-cells", ()),
        may_be_emulated=policy.texts("may-be-emulated", ()),
        max_file_bytes=policy.number("max-file-mib", default_mib, minimum=1, maximum=2**16) * 2**20,
        vote=VoteRules(
            quorum=vote.number("quorum", VoteRules.quorum, minimum=1, maximum=1000),
            hours=vote.number("hours", VoteRules.hours, minimum=0, maximum=24 * 365),
        ),
        licences=licences if "licences" in policy else None,
        experimental_variants=policy.texts("experimental-variants", ()),
        keys_url=_url(policy, "keys-url"),
        generated=policy.texts("generated", ()),
        external_libraries=policy.texts("external-libraries", ()),
        tests=_matrix_rules(policy),
        git_url=_url(policy, "git-url"),
        tool_url=_tool_url(policy),
    )


def _matrix_rules(policy: Table) -> MatrixRules:
    keys = {"command", "requires", "skip", "timeout-seconds", "memory-mib", "leaks", "known-leaks"}
    tests = policy.table("tests", keys, optional=True)
    known = PurePosixPath(tests.nonblank_text("known-leaks")) if "known-leaks" in tests else None
    if known and (known.is_absolute() or ".." in known.parts):
        raise tests.error("known-leaks must be a path inside the project", key="known-leaks")
    return MatrixRules(
        command=tests.text("command", ""),
        requires=_pip_arguments(tests, "requires"),
        skip=tests.texts("skip", ()),
        timeout=tests.number("timeout-seconds", MatrixRules.timeout, minimum=1, maximum=7 * 86400),
        memory_mib=tests.number("memory-mib", MatrixRules.memory_mib, minimum=1, maximum=2**24),
        leaks=tests.flag("leaks") if "leaks" in tests else None,
        known_leaks=known,
    )


def _pip_arguments(table: Table, key: str) -> tuple[str, ...]:
    """Each entry is a requirement, or `-r FILE`."""
    arguments: list[str] = []
    for text in table.texts(key, ()):
        words = text.split(maxsplit=1)
        arguments += words if words[:-1] == ["-r"] else [table.requirement(key, text)]
    return tuple(arguments)


def _url(policy: Table, key: str) -> str | None:
    if key not in policy:
        return None
    if "@" in policy.text(key):  # as in git's addresses for SSH
        raise policy.error(
            f"{key} cannot hold a user name or a password",
            tip="Give an https address that every voter can read.",
            key=key,
        )
    checked_base_url(policy.text(key), f"{policy.where(key)}: {key}")
    return policy.text(key)


def _tool_url(policy: Table) -> str | None:
    url = policy.text("tool-url") if "tool-url" in policy else None
    if url is not None and not _PIP_URL.fullmatch(url):
        raise BadInput(
            f"{policy.where('tool-url')}: tool-url must be a URL for pip, with no password",
            tip="Give the URL of a wheel, or git+https://HOST/PATH@TAG#subdirectory=release",
        )
    return url
