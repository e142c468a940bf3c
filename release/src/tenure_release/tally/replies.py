"""Which mails belong to a vote, how surely, and in what order."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from heapq import heappop, heappush

from tenure_release.errors import BadInput
from tenure_release.settings.roster import Voter, senders
from tenure_release.tally.copies import Copies
from tenure_release.tally.mail import LAST, Mail
from tenure_release.tally.naming import manifests, other_in
from tenure_release.tally.subject import keeps, names_call, stop_words, tags, topic, versions, words

NOBODY = Voter("", "", (), binding=False)  # of a mail that does not say who wrote it

_CLOCK_SKEW = timedelta(hours=1)


class Thread:
    """All that descends from a vote's calls, or from a mail that only its subject ties to them."""

    def __init__(self, chosen: list[Mail], calls: list[Mail], roster: Sequence[Voter]) -> None:
        self.call, self.chosen, self.calls = chosen[0], dict.fromkeys(chosen), set(calls)
        if not self.call.date:
            raise BadInput(
                f"the call {self.call.id!r} has no usable Date header",
                tip="The vote's time runs from it. Export the thread again, with its full headers.",
            )
        self.opened, self.roster, self.owners = self.call.date, set(roster), senders(roster)
        self.copies = Copies(self.call.writing)
        self.topics = {topic(call.subject) for call in chosen}
        self.rivals = {topic(call.subject) for call in calls if call not in self.chosen}

    def replies(self, mails: list[Mail], duration: timedelta) -> Iterator["Reply"]:
        """With the call; by date, undated last, and each after its parent whatever its clock."""
        children, pending = defaultdict(list), list[tuple[datetime, int, str]]()
        for position, mail in enumerate(mails):
            turn = (self.date(mail) or LAST, position)
            # A call for the next rc that answers this thread may end this vote.
            if mail not in self.calls or versions(mail.subject) & versions(self.call.subject):
                children[mail.parent].append(turn)
            if mail in self.chosen or self._names_call(mail):
                heappush(pending, (*turn, self._tie(mail)))
        seen = set()
        while pending:
            _, position, doubt = heappop(pending)
            if (mail := mails[position]) in seen:
                continue
            seen.add(mail)
            yield (reply := Reply(mail, doubt, self, duration))
            if reply.mention and not doubt:
                doubt = f"it descends from {mail.id}, which names {reply.mention}"
            for turn in children[mail]:
                heappush(pending, (*turn, doubt))

    def date(self, mail: Mail) -> datetime | None:
        """None also if it is well before the call's."""
        return mail.date if mail.date and self.opened - mail.date <= _CLOCK_SKEW else None

    def _tie(self, mail: Mail) -> str:
        """Why a mail may not belong to the vote, if it answers no mail of the thread."""
        same = tags(mail.subject) and topic(mail.subject) in self.topics - self.rivals
        sure = same and not mail.parents and (mail.date or LAST) >= self.opened
        return "" if sure or mail in self.chosen else "only its subject ties it to this vote"

    def _names_call(self, mail: Mail) -> bool:
        """Whether a mail brings a new subject, and names the call in it."""
        call, subject, stops = self.call, mail.subject, _stops(mail, self.call)
        if mail.date != self.date(mail):  # it is older than the call
            return False
        if mail.parent and not stops and words(subject) == words(mail.parent.subject):
            return False
        if mail in self.calls:  # without a manifest, it may be a reply that lost its "Re:"
            if manifests(mail) or not manifests(call):
                return False
        elif topic(subject) in self.rivals and words(subject) != words(call.subject):
            return False
        of_vote = tags(subject) - {"DISCUSS"} or (stops and mail.sender == call.sender)
        return names_call(subject, call.subject, bool(of_vote))

    def identify(self, mail: Mail) -> Voter:
        """Someone who is not on the roster goes by their address, if any, and does not bind."""
        plain = mail.sender.removesuffix(".invalid")  # which lists append to get past DMARC
        guest = Voter(plain, plain, (), binding=False)
        return self.owners.get(mail.sender) or self.owners.get(plain, guest)


class Reply:
    """A mail of the vote, and where it stands in it."""

    def __init__(self, mail: Mail, doubt: str, thread: Thread, duration: timedelta) -> None:
        self.mail, call, subject = mail, thread.call, mail.subject
        self.writing = thread.copies.without(mail.writing, (mail.parent or call).writing)
        self.opens, self.is_call = mail is call, mail in thread.chosen
        self.voter = voter = thread.identify(mail)
        self.by_caller = bool(voter.id) and voter == thread.identify(call)
        # An address that is not on the roster may be the caller's.
        self.by_other = voter in thread.roster and call.sender and not self.by_caller
        self.date = thread.date(mail)
        self.early = (self.date or thread.opened) - thread.opened < duration
        self.new_tags = tags(subject) - tags(mail.parent.subject if mail.parent else "")
        self.stops = "CANCEL" in self.new_tags or _stops(mail, call)  # by its subject
        self.mention = "" if self.opens else other_in(mail, call)  # of another candidate
        if "CANCEL" in self.new_tags:
            kept = topic(subject) not in thread.rivals - thread.topics
        else:
            kept = any(keeps(subject, each) for each in thread.topics)
        # Why it may not be the sender's word on this vote, if so.
        self.doubt = mail.suspicion or doubt or ("" if kept else "its subject was changed")

    def answers(self, other: "Reply") -> bool:
        return other.mail.id in self.mail.parents

    def follows(self, other: "Reply") -> bool:
        """Whether it is known to be later than a mail that comes before it in the thread."""
        return self.answers(other) or bool(self.date and other.date and self.date >= other.date)


def _stops(mail: Mail, call: Mail) -> bool:
    """Whether its sender added a word such as "cancelled" to the subject."""
    answered = f"{call.subject} {(mail.parent or call).subject}"
    return bool(stop_words(mail.subject) - stop_words(answered))
