"""The quick checks before a candidate is built: the checkout, the settings and the signing key."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from tenure_release.errors import BadInput, CheckFailed, require_all
from tenure_release.settings.packaging import load_packaging
from tenure_release.settings.policy import POLICY_FILE, Policy, policy_of
from tenure_release.settings.project import KEYS_FILE, require_source
from tenure_release.settings.roster import ROSTER_FILE, load_roster
from tenure_release.system.files import scratch
from tenure_release.system.git import read_checkout
from tenure_release.system.gpg import Keyring, private_keyring

_ADD_KEY = f"Add yours, and commit it: gpg --armor --export KEY >> {KEYS_FILE}"


def clean_commit(root: Path, outputs: Sequence[Path]) -> str:
    """Return the commit that is checked out. Only the folders in `outputs` may differ from it."""
    checkout = read_checkout(root)
    if checkout is None:
        raise BadInput(
            f"{root} is not a git checkout",
            tip="Run this in a clone: a candidate records its commit.",
        )
    top = root.resolve()
    folders = [each for each in map(Path.resolve, outputs) if not top.is_relative_to(each)]
    # git names only the top of an untracked folder, which may hold one of `outputs`.
    changes = [
        name
        for name in checkout.changes
        if not any(_overlap(top / name, folder) for folder in folders)
    ]
    if changes:
        raise BadInput(
            f"the checkout has uncommitted changes: {', '.join(changes[:5])}",
            tip="Commit or remove them: a candidate is built from exactly one commit.",
        )
    return checkout.commit


def _overlap(first: Path, second: Path) -> bool:
    return first.is_relative_to(second) or second.is_relative_to(first)


def check_settings(root: Path, base_url: str | None = None) -> None:
    """Raise one error for everything in the settings that would stop a candidate or its vote."""
    require_source(root)
    try:
        policy = policy_of(root)
    except BadInput:  # it is reported below, with the rest
        policy = Policy()
    require_all(
        lambda: _check_keys(root),
        lambda: _check_roster(root, policy),
        lambda: _check_keys_url(policy_of(root), base_url),
        lambda: load_packaging(root, policy),
    )


def require_committed(root: Path, clone: Path) -> None:
    """git does not report a file that it is told to ignore, but voters would not get that file."""
    for name in (KEYS_FILE, ROSTER_FILE, POLICY_FILE):
        if (root / name).exists() and not (clone / name).exists():
            raise BadInput(
                f"{name} is not in the commit, since git ignores it",
                tip=f"Add it with `git add --force {name}`, and commit it.",
            )


def _require_file(root: Path, name: PurePosixPath) -> Path:
    if not (root / name).exists():
        raise BadInput(f"{root} has no {name}", tip="Write it with: tenure-release init")
    return root / name


def _check_keys(root: Path) -> None:
    with private_keyring() as published:
        published.import_keys(_require_file(root, KEYS_FILE))


def _check_roster(root: Path, policy: Policy) -> None:
    roster = _require_file(root, ROSTER_FILE)
    binding = sum(voter.binding for voter in load_roster(roster))
    if binding < policy.vote.quorum:
        raise BadInput(
            f"{ROSTER_FILE} has {binding} binding voters, and the quorum is {policy.vote.quorum}",
            tip=f"Add the voters first, or lower the quorum in {POLICY_FILE}.",
        )


def _check_keys_url(policy: Policy, base_url: str | None) -> None:
    if base_url and policy.keys_url and policy.keys_url.startswith(base_url):
        raise BadInput(
            f"keys-url in {POLICY_FILE} is inside the candidate, which cannot vouch for itself",
            tip=f"Give the address of {KEYS_FILE} in the repository.",
        )


def signing_key(root: Path, wanted: str | None) -> str:
    """Return the fingerprint of the user's key, which voters must be able to find in KEYS."""
    with private_keyring() as published, scratch() as work:
        published.import_keys(root / KEYS_FILE)
        trusted = published.usable_keys()
        mine = Keyring().usable_keys(*([wanted] if wanted else []), secret=True)
        usable = [fingerprint for fingerprint in mine if fingerprint in trusted]
        if not usable:
            which = f"matches {wanted!r} and " if wanted else ""
            message = f"you have no signing key that {which}is in KEYS, unexpired and unrevoked"
            raise BadInput(message, tip=_ADD_KEY)
        if len(usable) > 1:
            raise BadInput(
                f"you have several keys: {', '.join(usable)}", tip="Pick one with --key."
            )

        # gpg signs with the newest subkey, which KEYS may lack, so try a signature now.
        trial = work / "a trial file"
        trial.touch()
        Keyring().sign(trial, usable[0])
        try:
            published.signer(trial)
        except CheckFailed as error:
            message = f"voters could not check your signature: {error}"
            raise BadInput(message, tip=_ADD_KEY) from None
    return usable[0]
