"""From an exported thread to its outcome."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from tenure_release.errors import BadInput
from tenure_release.settings.policy import VoteRules
from tenure_release.settings.roster import Voter
from tenure_release.tally.ballots import collect
from tenure_release.tally.naming import manifests
from tenure_release.tally.outcome import decide
from tenure_release.tally.result import Tally
from tenure_release.tally.rulings import Ruling
from tenure_release.tally.sources import read_source
from tenure_release.tally.thread import find_thread


def count(
    thread: Path,
    roster: Sequence[Voter],
    rules: VoteRules,
    *,
    now: datetime,
    subject: str | None = None,
    manifest_sha256: str | None = None,
    rulings: Sequence[Ruling] = (),
) -> Tally:
    """Count the one vote in `thread`, or the one that `subject` and `manifest_sha256` pick.

    `now` only measures how long the vote has been open: every mail of the thread is read.
    """
    if now.utcoffset() is None:
        raise BadInput(
            f"the time {now.isoformat()} has no time zone", tip="Add one, such as Z or +01:00."
        )
    source = read_source(thread)
    vote = find_thread(source.mails, str(thread), subject, manifest_sha256)
    box = collect(vote, roster, rulings)
    hashes = manifests(vote.call)
    outcome, reason = decide(box, rules, open_for=now - vote.opened)
    return Tally(
        outcome=outcome,
        reason=reason,
        subject=vote.call.subject,
        message_id=vote.call.id,
        opened=vote.opened,
        manifest_sha256=min(hashes) if len(hashes) == 1 else None,
        ballots=box.ballots,
        review=box.review,
        rulings=tuple(rulings),
        source=source,
    )
