"""Writes the result mail. It joins the thread, and a recount must give the same outcome, so it
quotes everything that other people wrote."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tenure_release.output.messages import Draft, Facts, Part, Verbatim
from tenure_release.tally.result import Ballot, Outcome, Tally

_VERDICTS = {
    Outcome.PASSED: "The vote has passed",
    Outcome.FAILED: "The vote has failed",
    Outcome.CANCELLED: "The vote was cancelled",
}


def draft_result_mail(tally: Tally) -> Draft | None:
    """Return None if the vote has no result yet."""
    if tally.outcome not in _VERDICTS:
        return None
    parts: list[Part] = [f"{_VERDICTS[tally.outcome]}: {tally.reason}."]
    if tally.manifest_sha256:
        parts.append(Facts({"Manifest SHA-256": tally.manifest_sha256}))
    for binding, label in ((True, "Binding"), (False, "Non-binding")):
        if ballots := [each for each in tally.ballots if each.binding == binding]:
            votes = Counter(each.vote for each in ballots)
            sums = f"{votes[1]} for, {votes[-1]} against, {votes[0]} neutral"
            parts += [f"{label} ballots ({sums}):", Verbatim(_ballots(ballots))]
    if tally.rulings:
        rulings = (f"> {each.describe('ruled by')}" for each in tally.rulings)
        parts += ["Rulings on doubtful mails:", Verbatim(rulings)]
    if tally.review:
        doubts = (f"> {each.voter or 'unknown'} in {each.message_id}" for each in tally.review)
        parts += ["Doubtful, and left out of the count:", Verbatim(doubts)]
    return Draft(f"[RESULT]{tally.subject}", parts, answers=tally.message_id)


def _ballots(ballots: Sequence[Ballot]) -> Iterator[str]:
    for each in sorted(ballots, key=lambda each: -each.vote):
        yield f"{each.sign} {each.voter}" + (" (by a ruling)" if each.ruled else "")
        yield f"   > {each.line}"
