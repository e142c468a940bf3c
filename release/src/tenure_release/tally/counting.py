"""Counts an exported thread, and decides the outcome by Apache's rules: enough binding +1 for a
quorum, more binding +1 than binding -1, and enough time."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

from tenure_release.errors import BadInput
from tenure_release.settings.policy import VoteRules
from tenure_release.settings.roster import Voter
from tenure_release.tally.ballots import BallotBox
from tenure_release.tally.calls import choose_calls, starts_vote
from tenure_release.tally.mentions import manifest_hashes
from tenure_release.tally.readers import read_source
from tenure_release.tally.replies import UNKNOWN_SENDER, Thread
from tenure_release.tally.result import Outcome, Tally
from tenure_release.tally.rulings import Ruling, check_rulings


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
    calls = list(filter(starts_vote, source.mails))
    vote = Thread(choose_calls(calls, thread, subject, manifest_sha256), calls, roster)
    replies = list(vote.replies(source.mails, rules.duration))
    check_rulings(rulings, [reply.mail for reply in replies], source.mails)
    box = BallotBox(roster, rulings)
    for reply in replies:
        box.add(reply)
    hashes = manifest_hashes(vote.call)
    return Tally(
        *_decide(box, rules, open_for=now - vote.opened),
        subject=vote.call.subject,
        message_id=vote.call.id,
        opened=vote.opened,
        manifest_sha256=min(hashes) if len(hashes) == 1 else None,
        ballots=tuple(box.ballots.values()),
        review=box.review(),
        rulings=tuple(rulings),
        source=source,
        remarks=tuple(box.remarks),
    )


def _decide(box: BallotBox, rules: VoteRules, open_for: timedelta) -> tuple[Outcome, str]:
    """The outcome, and the reason for it."""
    if box.cancellation:
        return Outcome.CANCELLED, box.cancellation

    def judge(votes: Counter[int]) -> Outcome:
        if votes[1] < rules.quorum or open_for < rules.duration:
            return Outcome.OPEN
        return Outcome.PASSED if votes[1] > votes[-1] else Outcome.FAILED

    binding = {voter: ballot.vote for voter, ballot in box.ballots.items() if voter.binding}
    votes, hours = Counter(binding.values()), max(0, open_for // timedelta(hours=1))
    outcome, reason = judge(votes), f"{votes[1]} binding +1 and {votes[-1]} binding -1"
    if votes[1] < rules.quorum:
        reason += f", {rules.quorum - votes[1]} short of the quorum of {rules.quorum}"
    if open_for < rules.duration:
        reason += f", open for {hours} of {rules.hours} hours"
    if outcome != Outcome.OPEN:
        reason += f" after {hours} hours"
    if outcome == Outcome.FAILED:
        reason += ", which is not a majority"
    elif box.cancel_doubts:
        return Outcome.NEEDS_REVIEW, f"{reason}; but a mail for review may cancel the vote"

    unsure = [voter for voter, doubts in box.doubts.items() if doubts and voter.binding]
    unknown = len(box.doubts[UNKNOWN_SENDER])  # each could replace anyone's ballot
    for vote in (1, -1):  # suppose that every doubtful mail is a +1, and then a -1
        votes = Counter((binding | dict.fromkeys(unsure, vote)).values())
        if judge(votes + Counter({vote: unknown, -vote: -unknown})) != outcome:
            return Outcome.NEEDS_REVIEW, f"{reason}; but a mail for review could change the outcome"
    return outcome, reason
