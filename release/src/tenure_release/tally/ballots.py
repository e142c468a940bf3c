"""Go through a thread in order, keeping each voter's latest ballot and their unsettled doubts."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tenure_release.errors import suggest
from tenure_release.settings.roster import Voter, senders
from tenure_release.tally import remarks
from tenure_release.tally.naming import Mention
from tenure_release.tally.quoting import Writing
from tenure_release.tally.replies import Reply
from tenure_release.tally.result import Ballot, Doubt, shorten
from tenure_release.tally.rulings import CANCEL, VOTES, Ruling, bare
from tenure_release.tally.thread import Thread
from tenure_release.tally.wording import Reading, read_call, read_reply

_AFTERWORD = "it follows the sender's +1, and may take it back"


@dataclass(frozen=True)
class BallotBox:
    ballots: tuple[Ballot, ...]
    review: tuple[Doubt, ...]
    cancellation: str | None = None  # who cancelled the vote, and where


def collect(thread: Thread, roster: Sequence[Voter], rulings: Sequence[Ruling]) -> BallotBox:
    owners = senders(roster)
    clerk = _Clerk(roster, thread.call.id, caller=_identify(thread.call.sender, owners))
    by_id = {bare(ruling.message_id): ruling for ruling in rulings}
    _check_rulings(by_id, thread)
    for reply in thread.mails:
        voter = _identify(reply.mail.sender, owners)
        if reply.mail is thread.call:
            clerk.record(reply, voter, read_call(reply.mail.writing))
        else:
            clerk.take(reply, voter)
        if ruling := by_id.get(bare(reply.mail.id)):
            clerk.rule(reply, voter, ruling)
    return clerk.box()


def _check_rulings(rulings: Mapping[str, Ruling], thread: Thread) -> None:
    mails = Counter(bare(reply.mail.id) for reply in thread.mails)
    for name, ruling in rulings.items():
        if not mails[name]:
            tip = "Copy the id from the list of mails for review."
            raise ruling.error(f"this vote has no mail {ruling.message_id}", tip)
        if mails[name] > 1:
            tip = "Ask the senders for plain ballots."
            raise ruling.error(f"{mails[name]} senders used the id {ruling.message_id}", tip)


class _Clerk:
    def __init__(self, roster: Sequence[Voter], call_id: str, caller: Voter | None) -> None:
        self.roster, self.call_id, self.caller = frozenset(roster), call_id, caller
        self.names = frozenset(word for voter in roster for word in voter.name.lower().split())
        self.ballots: dict[Voter | None, tuple[Reply, Ballot]] = {}
        self.doubts: defaultdict[Voter | None, list[tuple[Reply, Doubt]]] = defaultdict(list)
        self.stops: list[tuple[Reply, Doubt]] = []  # these doubt the vote, not one ballot
        self.cancellation: str | None = None

    def box(self) -> BallotBox:
        doubts = [entry for unsettled in self.doubts.values() for entry in unsettled]
        return BallotBox(
            ballots=tuple(ballot for _, ballot in self.ballots.values()),
            review=tuple(doubt for _, doubt in self.stops + doubts),
            cancellation=self.cancellation,
        )

    def take(self, reply: Reply, voter: Voter | None) -> None:
        by_caller = voter is not None and voter == self.caller
        if by_caller and "CANCEL" in reply.new_tags and not (reply.doubt or reply.mail.suspicion):
            self._cancel(f"the caller cancelled the vote in {reply.mail.id}")
            return
        writing = reply.mail.writing
        reading = read_call(writing) if by_caller and reply.is_call else read_reply(writing)
        if not reading and writing.ticked and reply.mail.parents[:1] == (self.call_id,):
            reading = Reading(writing.ticked, doubt="it may have ticked a box in the quoted call")
        if by_caller and remarks.continues(writing):
            self.stops = [
                (old, doubt)
                for old, doubt in self.stops
                if not (reply.answers(old) or (reply.follows(old) and not reply.doubt))
            ]
        stop = "" if self.cancellation else self._may_stop(reply, voter, writing, reading)
        if stop:
            why = (
                "it may cancel the vote. The caller settles it, from the call's address: by "
                f"answering it with the line '{remarks.CONTINUES}', or the call with [CANCEL] "
                "in the subject"
            )
            self.stops.append((reply, _doubt(reply, voter, stop, why, may_cancel=True)))
        if by_caller and "RESULT" in reply.new_tags:  # it lists other people's votes
            if not stop:
                self._settle(reply, voter, only=_AFTERWORD)
        elif reading or reply.mail.defect:
            self.record(reply, voter, _in_thread(reply, reading))
        elif self._vote(voter) == 1 and not (reply.mail.automatic or (by_caller and reply.is_call)):
            line = remarks.beyond_courtesy(writing, self.names)
            self.record(reply, voter, None if line is None else Reading(line, doubt=_AFTERWORD))

    def record(self, reply: Reply, voter: Voter | None, reading: Reading | None) -> None:
        if reading is None:
            return
        why = reading.doubt or "its headers do not say who wrote it"
        if voter and reading.vote is not None:
            standing = self._vote(voter)
            if reply.mail.date and not reply.date:
                if standing == reading.vote:
                    return
                why = "it is dated well before the call"
            elif standing in (None, reading.vote) or reply.follows(self.ballots[voter][0]):
                line = shorten(reading.line)
                ballot = Ballot(voter.id, reading.vote, voter.binding, reply.mail.id, line)
                if reply.date or standing != reading.vote:
                    self.ballots[voter] = (reply, ballot)
                self._settle(reply, voter)
                return
            else:
                why = "it differs from the sender's other ballot, and may not be the later one"
        if voter:
            target = "the call" if reply.date else "it"
            why += f". The sender settles it by answering {target} with a plain +1, 0 or -1"
        else:
            why += ". Export it again with its full headers"
        self.doubts[voter].append((reply, _doubt(reply, voter, reading.line, why)))

    def rule(self, reply: Reply, voter: Voter | None, ruling: Ruling) -> None:
        """Settle the doubts about the mail that was just taken. A clear one cannot be overruled."""
        stop, doubt = _take_last(self.stops, reply), _take_last(self.doubts[voter], reply)
        if not (stop or doubt or self.cancellation):
            raise ruling.error(f"{ruling.message_id} is not in doubt", "Remove this ruling.")
        author = self._author(voter, ruling)
        if ruling.means == CANCEL:
            if not (stop or self.cancellation):
                raise ruling.error(f"nothing in {ruling.message_id} could cancel the vote")
            self._cancel(f"the vote was cancelled in {reply.mail.id}, by a ruling")
        elif ruling.means in VOTES and doubt:
            if author is None:
                tip = "Add voter, with the id that the roster has for its author."
                raise ruling.error(f"{ruling.message_id} does not say who wrote it", tip)
            vote = VOTES[ruling.means]
            ballot = Ballot(author.id, vote, author.binding, reply.mail.id, doubt.line, ruled=True)
            self.ballots[author] = (reply, ballot)
            self._settle(reply, author)
        elif ruling.means in VOTES and stop:
            tip = 'Rule "cancel" if it does, or "none".'
            raise ruling.error(
                f"the doubt is only whether {ruling.message_id} cancels the vote", tip
            )

    def _author(self, voter: Voter | None, ruling: Ruling) -> Voter | None:
        if ruling.voter is None:
            return voter
        if voter and voter.id != ruling.voter:
            raise ruling.error(f"{ruling.message_id} is from {voter.id}, not from {ruling.voter}")
        known = {each.id: each for each in self.roster}
        if not voter and ruling.voter not in known:
            raise ruling.error(f"the roster has no {ruling.voter!r}", suggest(ruling.voter, known))
        return voter or known[ruling.voter]

    def _cancel(self, how: str) -> None:
        self.cancellation = self.cancellation or how
        self.stops.clear()

    def _vote(self, voter: Voter | None) -> int | None:
        return self.ballots[voter][1].vote if voter in self.ballots else None

    def _settle(self, reply: Reply, voter: Voter | None, only: str = "") -> None:
        self.doubts[voter] = [
            (old, doubt)
            for old, doubt in self.doubts[voter]
            if not (reply.follows(old) and doubt.reason.startswith(only))
        ]

    def _may_stop(
        self, reply: Reply, voter: Voter | None, writing: Writing, reading: Reading | None
    ) -> str:
        """The words in which a mail may end the vote. An unlisted address may be the caller's."""
        subject = reply.mail.subject
        if reply.stops:
            return subject
        if line := remarks.calls_off(writing):
            return line
        by_caller = voter == self.caller
        if (voter in self.roster and not by_caller and self.caller) or reply.is_call:
            return ""
        if remarks.continues(writing):
            return ""
        if by_caller and (reply.mail.defect or reply.mention in (Mention.MANIFEST, Mention.LATER)):
            return reply.mail.defect or remarks.first_line(writing) or subject
        if "RESULT" in reply.new_tags and not remarks.reports_pass(subject, writing):
            return remarks.first_line(writing) or subject
        approves = reading is not None and reading.vote == 1 and "RESULT" not in reply.new_tags
        return "" if approves else remarks.speaks_of_stopping(writing)


def _identify(address: str, owners: Mapping[str, Voter]) -> Voter | None:
    """Someone who is not on the roster goes by their address, and does not bind."""
    if not address:
        return None
    plain = address.removesuffix(".invalid")  # which lists append to get past DMARC
    return owners.get(address) or owners.get(plain) or Voter(plain, plain, (plain,), binding=False)


def _take_last(doubts: list[tuple[Reply, Doubt]], reply: Reply) -> Doubt | None:
    return doubts.pop()[1] if doubts and doubts[-1][0] is reply else None


def _doubt(
    reply: Reply, voter: Voter | None, line: str, why: str, may_cancel: bool = False
) -> Doubt:
    name, binding = (voter.id, voter.binding) if voter else (None, False)
    return Doubt(name, binding, reply.mail.id, shorten(line), why, may_cancel)


def _in_thread(reply: Reply, reading: Reading | None) -> Reading:
    """What the words are worth, given where the mail stands."""
    if reading is None:
        return Reading("", doubt=reply.mail.defect)
    if reply.mail.automatic:
        return Reading(reading.line, doubt="it was sent automatically")
    if doubt := reply.mail.suspicion or reply.doubt:
        return Reading(reading.line, doubt=doubt)
    # A -1 often asks for the next rc.
    if reply.mention and (reading.vote != -1 or reply.mention is Mention.MANIFEST):
        return Reading(reading.line, doubt=f"it names {reply.mention.value}")
    return reading
