"""From an exported thread to its outcome, by Apache's rules: a quorum of binding +1, more of them
than binding -1, and enough time."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

from tenure_release.errors import BadInput
from tenure_release.settings.policy import VoteRules
from tenure_release.settings.roster import Voter
from tenure_release.tally.ballots import BallotBox, collect
from tenure_release.tally.naming import manifests
from tenure_release.tally.result import Outcome, Tally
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
    box = collect(vote, roster, rulings, rules.duration)
    hashes = manifests(vote.call)
    outcome, reason = decide(box, rules, open_for=now - vote.opened)
    return Tally(
        outcome=outcome,
        reason=reason,
        subject=vote.call.subject,
        message_id=vote.call.id,
        opened=vote.opened,
        manifest_sha256=min(hashes) if len(hashes) == 1 else None,
        ballots=tuple(box.ballots),
        review=tuple(box.review),
        rulings=tuple(rulings),
        source=source,
        remarks=tuple(box.remarks),
    )


def decide(box: BallotBox, rules: VoteRules, open_for: timedelta) -> tuple[Outcome, str]:
    """The outcome, and the reason for it."""
    if box.cancellation:
        return Outcome.CANCELLED, box.cancellation
    votes = Counter(ballot.vote for ballot in box.ballots if ballot.binding)
    outcome, reason = _apply(votes[1], votes[-1], rules, open_for)
    if outcome != Outcome.FAILED and any(doubt.may_cancel for doubt in box.review):
        return Outcome.NEEDS_REVIEW, f"{reason}; but a mail for review may cancel the vote"
    if any(_apply(*extreme, rules, open_for)[0] != outcome for extreme in _extremes(box)):
        return Outcome.NEEDS_REVIEW, f"{reason}; but a mail for review could change the outcome"
    return outcome, reason


def _apply(ayes: int, nays: int, rules: VoteRules, open_for: timedelta) -> tuple[Outcome, str]:
    votes = f"{ayes} binding +1 and {nays} binding -1"
    hours = max(0, open_for // timedelta(hours=1))
    lacks = []
    if ayes < rules.quorum:
        lacks.append(f"{rules.quorum - ayes} short of the quorum of {rules.quorum}")
    if open_for < rules.duration:
        lacks.append(f"open for {hours} of {rules.hours} hours")
    if lacks:
        return Outcome.OPEN, ", ".join([votes, *lacks])
    if ayes <= nays:
        return Outcome.FAILED, f"{votes} after {hours} hours, which is no majority"
    return Outcome.PASSED, f"{votes} after {hours} hours"


def _extremes(box: BallotBox) -> list[tuple[int, int]]:
    """The binding +1 and -1 if every doubt went for the release, and if every one went against."""
    doubts = [doubt for doubt in box.review if not doubt.may_cancel]
    unsure = {doubt.voter for doubt in doubts if doubt.binding}
    sure = Counter(each.vote for each in box.ballots if each.binding and each.voter not in unsure)
    # A mail without an author could be from anyone, and so replace any ballot.
    anonymous = sum(doubt.voter is None for doubt in doubts)
    swing = len(unsure) + anonymous
    return [
        (sure[1] + swing, max(0, sure[-1] - anonymous)),
        (max(0, sure[1] - anonymous), sure[-1] + swing),
    ]
