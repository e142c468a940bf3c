"""Goes through a thread in order, keeping each voter's latest ballot and any unsettled doubts."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from tenure_release.settings.roster import Voter
from tenure_release.tally.mentions import OTHER_MANIFEST
from tenure_release.tally.replies import Reply
from tenure_release.tally.result import Ballot, Doubt, Remark, shorten
from tenure_release.tally.rulings import CANCEL, VOTES, Ruling, bare_id
from tenure_release.tally.text.wording import Reading, read_call, read_reply
from tenure_release.tally.vote_status import (
    ASKS_TO_CANCEL,
    CONTINUES,
    continues,
    may_end_vote,
    reports_result,
)

_MAY_CANCEL = (
    "it may end the vote without a pass. To settle it, the caller writes from the call's address, "
    f"and replies to this mail with the line '{CONTINUES}', or to the call with [CANCEL] in the "
    "subject"
)
_Doubts = dict[Reply, Doubt]


class BallotBox:
    def __init__(self, roster: Sequence[Voter], rulings: Sequence[Ruling]) -> None:
        self.roster, self.rulings = roster, {bare_id(each.message_id): each for each in rulings}
        self.ballots: dict[Voter, Ballot] = {}
        self.cast_in: dict[Voter, Reply] = {}
        self.doubts: defaultdict[Voter, _Doubts] = defaultdict(dict)
        self.cancel_doubts: _Doubts = {}  # mails that may cancel the whole vote
        self.remarks: list[Remark] = []
        ruled = (
            f"the vote was cancelled in {each.message_id}, by a ruling"
            for each in rulings
            if each.means == CANCEL
        )
        self.cancellation = next(ruled, "")  # who cancelled the vote, and where

    def review(self) -> tuple[Doubt, ...]:
        groups = ({} if self.cancellation else self.cancel_doubts, *self.doubts.values())
        return tuple(doubt for group in groups for doubt in group.values())

    def add(self, reply: Reply) -> None:
        if reply.by_caller and "CANCEL" in reply.new_tags and not reply.doubt:
            self.cancellation = f"the caller cancelled the vote in {reply.mail.id}"
        if reply.by_caller and continues(reply.parsed):
            _settle(self.cancel_doubts, reply.answers if reply.doubt else reply.follows)
        reading = self._read(reply)
        ending = may_end_vote(reply, reading)
        if reading and (why := self._context_doubt(reply, reading.vote)):
            reading = Reading(reading.line, doubt=why)
        if ruling := self.rulings.get(bare_id(reply.mail.id)):
            self._rule(reply, reading, ending, ruling)
        else:
            self._record(reply, reading, ending)
        if not reply.is_first_call:
            self._add_remark(reply, reading)

    def _read(self, reply: Reply) -> Reading:
        """Read a mail. The result is empty if it adds nothing to its sender's current ballot."""
        if reply.is_first_call or (reply.by_caller and reply.is_call):
            return read_call(reply.parsed) or Reading()
        reading = read_reply(reply.parsed) or Reading(doubt=reply.mail.body.defect)
        if reply.by_caller and reports_result(reply, reading):
            own = read_call(reply.parsed)
            return own if own and own.vote != 1 else Reading()
        current = self.ballots.get(reply.voter)
        if not current or (reading and reading.mentioned not in ({current.vote}, set())):
            return reading
        line = (
            reply.parsed.search(ASKS_TO_CANCEL) if reply.by_other_voter and current.vote > 0 else ""
        )
        return Reading(line, doubt=line and "it may take the sender's +1 back")

    def _context_doubt(self, reply: Reply, vote: int | None) -> str:
        """Why even a plain ballot in this mail would not count, or "" if it would."""
        current = self.ballots.get(reply.voter)
        if reply.doubt:
            return reply.doubt
        # A -1 often asks for the next rc.
        if reply.other_candidate and (vote != -1 or reply.other_candidate == OTHER_MANIFEST):
            return f"it names {reply.other_candidate}"
        if vote is None or (current and current.vote == vote):
            return ""
        if not reply.voter.id:
            return "its headers do not say who wrote it"
        if reply.mail.date and not reply.date:
            return "it is dated well before the call"
        if current and not reply.follows(self.cast_in[reply.voter]):
            return "it differs from the sender's other ballot, and may not be the later one"
        return ""

    def _record(self, reply: Reply, reading: Reading, ending: str = "") -> None:
        if ending:
            self.cancel_doubts[reply] = _doubt(reply, ending, _MAY_CANCEL)
        if reading.vote is not None:
            self._cast(reply, reading.vote, reading.line)
        if reading.doubt:
            target = "the call" if reply.date else "it"
            remedy = f"The sender settles it by answering {target} with a plain +1, 0 or -1"
            why = f"{reading.doubt}. {remedy if reply.voter.id else 'Export its full headers'}"
            self.doubts[reply.voter][reply] = _doubt(reply, reading.other or reading.line, why)

    def _rule(self, reply: Reply, reading: Reading, ending: str, ruling: Ruling) -> None:
        """Apply a ruling instead of the mail's own words. Raise if those words are clear."""
        name, vote = ruling.message_id, VOTES.get(ruling.means)
        if ruling.means == CANCEL:
            if reading and reply.by_other_voter and not ending:
                raise ruling.error(f"nothing in {name} could cancel the vote")
        elif ending and reading and not reading.doubt:
            if vote is not None:
                tip = 'Rule "cancel" if it does, or "none".'
                raise ruling.error(f"the doubt is only whether {name} cancels the vote", tip)
            self._record(reply, reading)
        elif not (self.cancellation or _ruling_allowed(reply, reading, vote)):
            raise ruling.error(f"{name} is not in doubt", "Remove this ruling.")
        elif vote is not None:
            reply.voter = ruling.author(reply.voter, self.roster)
            self._cast(reply, vote, reading.line or reply.parsed.prose, ruled=True)

    def _cast(self, reply: Reply, vote: int, line: str, ruled: bool = False) -> None:
        voter, line = reply.voter, shorten(line)
        self.cast_in[voter] = reply
        self.ballots[voter] = Ballot(voter.id, vote, voter.binding, reply.mail.id, line, ruled)
        _settle(self.doubts[voter], reply.follows)

    def _add_remark(self, reply: Reply, reading: Reading) -> None:
        """Keep whatever a mail says besides the line that was counted or listed."""
        shown = shorten(reading.line)
        prose = " ".join(line for line in reply.parsed.own if line != shown)
        logged = "" if reading.doubt else reading.other
        if text := f"{shorten(prose, 600 if reply.by_caller else 300)} {logged}".strip():
            self.remarks.append(Remark(reply.voter.id, reply.by_caller, reply.mail.id, text))


def _ruling_allowed(reply: Reply, reading: Reading, vote: int | None) -> bool:
    """A ruling may confirm a ballot, or find that the words around a +1 or a 0 take it back."""
    if not reading:
        return not reply.is_first_call
    lowers = reading.vote != -1 and vote != 1 and len(reply.parsed.prose.split()) > 2
    return bool(reading.doubt) or lowers or vote == reading.vote


def _settle(doubts: _Doubts, is_settled: Callable[[Reply], bool]) -> None:
    for old in list(filter(is_settled, doubts)):
        del doubts[old]


def _doubt(reply: Reply, line: str, why: str) -> Doubt:
    name, binding = reply.voter.id or None, reply.voter.binding
    return Doubt(name, binding, reply.mail.id, shorten(line), why, why == _MAY_CANCEL)
