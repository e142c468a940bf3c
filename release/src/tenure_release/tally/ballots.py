"""Go through a thread in order, keeping each voter's latest ballot and their unsettled doubts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
from itertools import chain

from tenure_release.settings.roster import Voter, senders
from tenure_release.tally.naming import Mention
from tenure_release.tally.remarks import CONTINUES, continues, may_stop, sums_up
from tenure_release.tally.replies import Reply
from tenure_release.tally.result import Ballot, Doubt, Remark, shorten
from tenure_release.tally.rulings import CANCEL, VOTES, Ruling, bare, check_rulings
from tenure_release.tally.thread import Thread
from tenure_release.tally.wording import Reading, read_call, read_reply

_MAX_REMARK_CHARS = 600
_MAY_CANCEL = (
    "it may end the vote without a pass. The caller settles it, from the call's address: by "
    f"answering it with the line '{CONTINUES}', or the call with [CANCEL] in the subject"
)


def collect(
    thread: Thread, roster: Sequence[Voter], rulings: Sequence[Ruling], duration: timedelta
) -> "BallotBox":
    owners = senders(roster)
    box = BallotBox(roster, _identify(thread.call.sender, owners))
    by_id = {bare(ruling.message_id): ruling for ruling in rulings}
    check_rulings(by_id, [each.mail.id for each in thread.mails], thread.exported)
    for reply in thread.mails:
        voter, ruling = _identify(reply.mail.sender, owners), by_id.get(bare(reply.mail.id))
        early = not reply.date or reply.date - thread.opened < duration
        if reply.mail is not thread.call:
            box.take(reply, voter, ruling, early)
        elif reading := read_call(reply.writing):
            box.record(reply, voter, reading)
        if ruling:
            box.rule(reply, voter, ruling)
    for ruling in (ruling for ruling in rulings if ruling.means == CANCEL):
        box.cancel(f"the vote was cancelled in {ruling.message_id}, by a ruling")
    return box


class BallotBox:
    def __init__(self, roster: Sequence[Voter], caller: Voter | None) -> None:
        self.roster, self.caller = frozenset(roster), caller
        self.latest: dict[Voter | None, tuple[Reply, Ballot]] = {}
        self.doubts: defaultdict[Voter | None, list[tuple[Reply, Doubt]]] = defaultdict(list)
        self.stops: list[tuple[Reply, Doubt]] = []  # these doubt the vote, not one ballot
        self.remarks: list[Remark] = []
        self.cancellation: str | None = None  # who cancelled the vote, and where

    @property
    def ballots(self) -> list[Ballot]:
        return [ballot for _, ballot in self.latest.values()]

    @property
    def review(self) -> list[Doubt]:
        return [doubt for _, doubt in chain(self.stops, *self.doubts.values())]

    def take(self, reply: Reply, voter: Voter | None, ruling: Ruling | None, early: bool) -> None:
        mail, writing = reply.mail, reply.writing
        by_caller = voter is not None and voter == self.caller
        reading = read_call(writing) if by_caller and reply.is_call else read_reply(writing)
        if by_caller and "CANCEL" in reply.new_tags and not (reply.doubt or mail.suspicion):
            self.cancel(f"the caller cancelled the vote in {mail.id}")
            self._show(reply, voter, writing.prose)
            return
        if by_caller and continues(writing):
            settles = reply.answers if reply.doubt else reply.follows
            self.stops = [(old, doubt) for old, doubt in self.stops if not settles(old)]
        on_roster = voter in self.roster and self.caller is not None
        stop = may_stop(reply, reading, voter == self.caller, on_roster, early)
        if stop and not self.cancellation:
            self.stops.append((reply, _doubt(reply, voter, stop, _MAY_CANCEL)))
        standing = self._vote(voter)
        if reading and by_caller and sums_up(reply, reading, early):
            own = read_call(writing)
            reading = own if own and own.vote != 1 else None
        elif reading and standing is not None and reading.echoes in ({standing}, set()):
            reading = None
        elif reading and ruling and not stop:
            open_to_it = reading.doubt or ruling.may_decide(reading.vote, writing.prose)
            reading = Reading(reading.line, doubt="it has a ruling") if open_to_it else reading
        if reading or mail.body.defect:
            self.record(reply, voter, _in_thread(reply, reading))
        heard = not reading and voter and (voter.binding or standing is not None)
        if heard or (by_caller and not (reading and reading.line == writing.prose)):
            self._show(reply, voter, writing.prose)
        if reading and reading.other and not reading.doubt:
            self._show(reply, voter, reading.other)

    def record(self, reply: Reply, voter: Voter | None, reading: Reading) -> None:
        line, why = reading.line, reading.doubt or "its headers do not say who wrote it"
        if voter and reading.vote is not None:
            standing = self._vote(voter)
            if reply.mail.date and not reply.date:
                if standing == reading.vote and not reading.doubt:
                    return
                why = "it is dated well before the call"
            elif standing in (None, reading.vote) or reply.follows(self.latest[voter][0]):
                self._cast(reply, voter, reading.vote, line)
                if not reading.doubt:
                    return
                line = reading.other
            else:
                why = "it differs from the sender's other ballot, and may not be the later one"
        if voter:
            target = "the call" if reply.date else "it"
            why += f". The sender settles it by answering {target} with a plain +1, 0 or -1"
        else:
            why += ". Export it again with its full headers"
        self.doubts[voter].append((reply, _doubt(reply, voter, line, why)))

    def rule(self, reply: Reply, voter: Voter | None, ruling: Ruling) -> None:
        """Settle what the mail that was just taken means. A clear one cannot be overruled."""
        stop, doubt = _take_last(self.stops, reply), _take_last(self.doubts[voter], reply)
        shown = any(each.message_id == reply.mail.id for each in self.remarks[-1:])
        vote = VOTES.get(ruling.means)
        counted = voter in self.latest and self.latest[voter][0] is reply
        if ruling.means == CANCEL:
            clear = not (stop or shown or self.cancellation)
            if clear and voter in self.roster and voter != self.caller:
                raise ruling.error(f"nothing in {ruling.message_id} could cancel the vote")
        elif vote is not None and (doubt or (shown and not counted)):
            line = doubt.line if doubt else reply.writing.prose
            self._cast(reply, ruling.author(voter, self.roster), vote, line, ruled=True)
        elif vote is not None and stop:
            problem = f"the doubt is only whether {ruling.message_id} cancels the vote"
            raise ruling.error(problem, 'Rule "cancel" if it does, or "none".')
        elif not (doubt or stop or self.cancellation) and (counted or vote is not None):
            raise ruling.error(f"{ruling.message_id} is not in doubt", "Remove this ruling.")

    def cancel(self, how: str) -> None:
        self.cancellation = self.cancellation or how
        self.stops.clear()

    def _cast(self, reply: Reply, voter: Voter, vote: int, line: str, ruled: bool = False) -> None:
        if reply.date or ruled or self._vote(voter) != vote:
            ballot = Ballot(voter.id, vote, voter.binding, reply.mail.id, shorten(line), ruled)
            self.latest[voter] = (reply, ballot)
        self.doubts[voter] = [each for each in self.doubts[voter] if not reply.follows(each[0])]

    def _show(self, reply: Reply, voter: Voter | None, text: str) -> None:
        name, text = voter.id if voter else "", shorten(text, _MAX_REMARK_CHARS)
        self.remarks.append(Remark(name, voter == self.caller, reply.mail.id, text))

    def _vote(self, voter: Voter | None) -> int | None:
        return self.latest[voter][1].vote if voter in self.latest else None


def _identify(address: str, owners: Mapping[str, Voter]) -> Voter | None:
    """Someone who is not on the roster goes by their address, and does not bind."""
    if not address:
        return None
    plain = address.removesuffix(".invalid")  # which lists append to get past DMARC
    return owners.get(address) or owners.get(plain) or Voter(plain, plain, (plain,), binding=False)


def _take_last(doubts: list[tuple[Reply, Doubt]], reply: Reply) -> Doubt | None:
    return doubts.pop()[1] if doubts and doubts[-1][0] is reply else None


def _doubt(reply: Reply, voter: Voter | None, line: str, why: str) -> Doubt:
    name, binding = (voter.id, voter.binding) if voter else (None, False)
    return Doubt(name, binding, reply.mail.id, shorten(line), why, may_cancel=why == _MAY_CANCEL)


def _in_thread(reply: Reply, reading: Reading | None) -> Reading:
    """What the words are worth, given where the mail stands."""
    if reading is None:
        return Reading("", doubt=reply.mail.body.defect)
    if doubt := reply.mail.suspicion or reply.doubt:
        return Reading(reading.line, doubt=doubt)
    # A -1 often asks for the next rc.
    if reply.mention and (reading.vote != -1 or reply.mention is Mention.MANIFEST):
        return Reading(reading.line, doubt=f"it names {reply.mention.value}")
    return reading
