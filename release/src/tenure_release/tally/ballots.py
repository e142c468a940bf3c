"""Go through a thread in order, keeping each voter's latest ballot and their unsettled doubts."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from tenure_release.settings.roster import Voter
from tenure_release.tally.ending import CONTINUES, URGES_STOP, continues, may_stop, sums_up
from tenure_release.tally.naming import OTHER_MANIFEST
from tenure_release.tally.replies import Reply
from tenure_release.tally.result import Ballot, Doubt, Remark, shorten
from tenure_release.tally.rulings import CANCEL, VOTES, Ruling, bare
from tenure_release.tally.wording import Reading, read_call, read_reply

_MAY_CANCEL = (
    "it may end the vote without a pass. The caller settles it, from the call's address: by "
    f"answering it with the line '{CONTINUES}', or the call with [CANCEL] in the subject"
)
_Doubts = dict[Reply, Doubt]


class BallotBox:
    def __init__(self, roster: Sequence[Voter], rulings: Sequence[Ruling]) -> None:
        self.roster, self.rulings = roster, {bare(each.message_id): each for each in rulings}
        self.ballots: dict[Voter, Ballot] = {}
        self.cast_in: dict[Voter, Reply] = {}
        self.doubts: defaultdict[Voter, _Doubts] = defaultdict(dict)
        self.stops: _Doubts = {}  # these doubt the vote, not one ballot
        self.remarks: list[Remark] = []
        ruled = (
            f"the vote was cancelled in {each.message_id}, by a ruling"
            for each in rulings
            if each.means == CANCEL
        )
        self.cancellation = next(ruled, "")  # who cancelled the vote, and where

    def review(self) -> tuple[Doubt, ...]:
        groups = ({} if self.cancellation else self.stops, *self.doubts.values())
        return tuple(doubt for group in groups for doubt in group.values())

    def take(self, reply: Reply) -> None:
        if reply.by_caller and "CANCEL" in reply.new_tags and not reply.doubt:
            self.cancellation = f"the caller cancelled the vote in {reply.mail.id}"
        if reply.by_caller and continues(reply.writing):
            _settle(self.stops, reply.answers if reply.doubt else reply.follows)
        reading = self._read(reply)
        stop = may_stop(reply, reading)
        if reading and (why := self._hindrance(reply, reading.vote)):
            reading = Reading(reading.line, doubt=why)
        if ruling := self.rulings.get(bare(reply.mail.id)):
            self._rule(reply, reading, stop, ruling)
        else:
            self._record(reply, reading, stop)
        if not reply.opens:
            self._show(reply, reading)

    def _read(self, reply: Reply) -> Reading:
        """What a mail's words add to its sender's standing ballot, if anything."""
        if reply.opens or (reply.by_caller and reply.is_call):
            return read_call(reply.writing) or Reading()
        reading = read_reply(reply.writing) or Reading(doubt=reply.mail.body.defect)
        if reply.by_caller and sums_up(reply, reading):
            own = read_call(reply.writing)
            return own if own and own.vote != 1 else Reading()
        standing = self.ballots.get(reply.voter)
        if not standing or (reading and reading.echoes not in ({standing.vote}, set())):
            return reading
        line = reply.writing.search(URGES_STOP) if reply.by_other and standing.vote > 0 else ""
        return Reading(line, doubt=line and "it may take the sender's +1 back")

    def _hindrance(self, reply: Reply, vote: int | None) -> str:
        """Why even a plain ballot would not count, given where its mail stands."""
        standing = self.ballots.get(reply.voter)
        if reply.doubt:
            return reply.doubt
        # A -1 often asks for the next rc.
        if reply.mention and (vote != -1 or reply.mention == OTHER_MANIFEST):
            return f"it names {reply.mention}"
        if vote is None or (standing and standing.vote == vote):
            return ""
        if not reply.voter.id:
            return "its headers do not say who wrote it"
        if reply.mail.date and not reply.date:
            return "it is dated well before the call"
        if standing and not reply.follows(self.cast_in[reply.voter]):
            return "it differs from the sender's other ballot, and may not be the later one"
        return ""

    def _record(self, reply: Reply, reading: Reading, stop: str = "") -> None:
        if stop:
            self.stops[reply] = _doubt(reply, stop, _MAY_CANCEL)
        if reading.vote is not None:
            self._cast(reply, reading.vote, reading.line)
        if reading.doubt:
            target = "the call" if reply.date else "it"
            mend = f"The sender settles it by answering {target} with a plain +1, 0 or -1"
            why = f"{reading.doubt}. {mend if reply.voter.id else 'Export its full headers'}"
            self.doubts[reply.voter][reply] = _doubt(reply, reading.other or reading.line, why)

    def _rule(self, reply: Reply, reading: Reading, stop: str, ruling: Ruling) -> None:
        """A ruling takes the place of what its mail says, unless that is clear."""
        name, vote = ruling.message_id, VOTES.get(ruling.means)
        if ruling.means == CANCEL:
            if reading and reply.by_other and not stop:
                raise ruling.error(f"nothing in {name} could cancel the vote")
        elif stop and reading and not reading.doubt:
            if vote is not None:
                tip = 'Rule "cancel" if it does, or "none".'
                raise ruling.error(f"the doubt is only whether {name} cancels the vote", tip)
            self._record(reply, reading)
        elif not (self.cancellation or _yields(reply, reading, vote)):
            raise ruling.error(f"{name} is not in doubt", "Remove this ruling.")
        elif vote is not None:
            reply.voter = ruling.author(reply.voter, self.roster)
            self._cast(reply, vote, reading.line or reply.writing.prose, ruled=True)

    def _cast(self, reply: Reply, vote: int, line: str, ruled: bool = False) -> None:
        voter, line = reply.voter, shorten(line)
        self.cast_in[voter] = reply
        self.ballots[voter] = Ballot(voter.id, vote, voter.binding, reply.mail.id, line, ruled)
        _settle(self.doubts[voter], reply.follows)

    def _show(self, reply: Reply, reading: Reading) -> None:
        """Keep whatever a mail says besides the line that was counted or listed."""
        shown = shorten(reading.line)
        prose = " ".join(line for line in reply.writing.own if line != shown)
        logged = "" if reading.doubt else reading.other
        if text := f"{shorten(prose, 600 if reply.by_caller else 300)} {logged}".strip():
            self.remarks.append(Remark(reply.voter.id, reply.by_caller, reply.mail.id, text))


def _yields(reply: Reply, reading: Reading, vote: int | None) -> bool:
    """A ruling may confirm a ballot, or find that the words around a +1 or a 0 take it back."""
    if not reading:
        return not reply.opens
    lowers = reading.vote != -1 and vote != 1 and len(reply.writing.prose.split()) > 2
    return bool(reading.doubt) or lowers or vote == reading.vote


def _settle(doubts: _Doubts, is_settled: Callable[[Reply], bool]) -> None:
    for old in list(filter(is_settled, doubts)):
        del doubts[old]


def _doubt(reply: Reply, line: str, why: str) -> Doubt:
    name, binding = reply.voter.id or None, reply.voter.binding
    return Doubt(name, binding, reply.mail.id, shorten(line), why, why == _MAY_CANCEL)
