"""Decides which mails belong to a vote, how sure that is, and in what order to read them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from heapq import heappop, heappush

from tenure_release.errors import BadInput
from tenure_release.settings.roster import Voter, senders
from tenure_release.tally.mail import UNDATED, Mail
from tenure_release.tally.mentions import manifest_hashes, other_candidate
from tenure_release.tally.text.quotations import QuotationFilter
from tenure_release.tally.text.subject import (
    cancel_words,
    is_unchanged,
    names_call,
    tags,
    topic,
    versions,
    words,
)

UNKNOWN_SENDER = Voter("", "", (), binding=False)  # if the headers name no author

_CLOCK_SKEW = timedelta(hours=1)


class Thread:
    """One vote: its calls, the mails whose subject names them, and all replies to either."""

    def __init__(self, chosen: list[Mail], calls: list[Mail], roster: Sequence[Voter]) -> None:
        self.call, self.chosen, self.calls = chosen[0], dict.fromkeys(chosen), set(calls)
        if not self.call.date:
            raise BadInput(
                f"the call {self.call.id!r} has no usable Date header",
                tip="The vote's time runs from it. Export the thread again, with its full headers.",
            )
        self.opened, self.roster, self.owners = self.call.date, set(roster), senders(roster)
        self.quotations = QuotationFilter(self.call.parsed)
        self.topics = {topic(call.subject) for call in chosen}
        self.other_topics = {topic(call.subject) for call in calls if call not in self.chosen}

    def replies(self, mails: list[Mail], duration: timedelta) -> Iterator["Reply"]:
        """Yield the call and its replies by date, with undated mails last. A reply always comes
        after its parent, even if the sender's clock is wrong."""
        children, pending = defaultdict(list), list[tuple[datetime, int, str]]()
        for position, mail in enumerate(mails):
            entry = (self.date(mail) or UNDATED, position)
            # A call for the next rc that answers this thread may end this vote.
            if mail not in self.calls or versions(mail.subject) & versions(self.call.subject):
                children[mail.parent].append(entry)
            if mail in self.chosen or self._names_call(mail):
                heappush(pending, (*entry, self._thread_doubt(mail)))
        seen = set()
        while pending:
            _, position, doubt = heappop(pending)
            if (mail := mails[position]) in seen:
                continue
            seen.add(mail)
            yield (reply := Reply(mail, doubt, self, duration))
            if reply.other_candidate and not doubt:
                doubt = f"it descends from {mail.id}, which names {reply.other_candidate}"
            for entry in children[mail]:
                heappush(pending, (*entry, doubt))

    def date(self, mail: Mail) -> datetime | None:
        """The mail's date, or None if it has none or is dated well before the call."""
        return mail.date if mail.date and self.opened - mail.date <= _CLOCK_SKEW else None

    def _thread_doubt(self, mail: Mail) -> str:
        """Why a mail that was found by its subject may not belong to the vote, or "" if it does."""
        same = tags(mail.subject) and topic(mail.subject) in self.topics - self.other_topics
        sure = same and not mail.parents and (mail.date or UNDATED) >= self.opened
        return "" if sure or mail in self.chosen else "only its subject ties it to this vote"

    def _names_call(self, mail: Mail) -> bool:
        """Whether a mail starts a new subject that names the call."""
        call, subject, cancels = self.call, mail.subject, _adds_cancel_word(mail, self.call)
        if mail.date != self.date(mail):  # it is older than the call
            return False
        if mail.parent and not cancels and words(subject) == words(mail.parent.subject):
            return False
        if mail in self.calls:  # without a manifest, it may be a reply that lost its "Re:"
            if manifest_hashes(mail) or not manifest_hashes(call):
                return False
        elif topic(subject) in self.other_topics and words(subject) != words(call.subject):
            return False
        of_vote = tags(subject) - {"DISCUSS"} or (cancels and mail.sender == call.sender)
        return names_call(subject, call.subject, bool(of_vote))

    def identify(self, mail: Mail) -> Voter:
        """A sender who is not on the roster gets their address as an id, and is not binding."""
        plain = mail.sender.removesuffix(".invalid")  # which lists append to get past DMARC
        guest = Voter(plain, plain, (), binding=False)
        return self.owners.get(mail.sender) or self.owners.get(plain, guest)


class Reply:
    """A mail of the vote, with the facts about it that depend on the thread."""

    def __init__(self, mail: Mail, doubt: str, thread: Thread, duration: timedelta) -> None:
        self.mail, call, subject = mail, thread.call, mail.subject
        self.parsed = thread.quotations.remove_copies(mail.parsed, (mail.parent or call).parsed)
        self.is_first_call, self.is_call = mail is call, mail in thread.chosen
        self.voter = voter = thread.identify(mail)
        self.by_caller = bool(voter.id) and voter == thread.identify(call)
        # An address that is not on the roster may be the caller's.
        self.by_other_voter = voter in thread.roster and call.sender and not self.by_caller
        self.date = thread.date(mail)
        self.is_early = (self.date or thread.opened) - thread.opened < duration
        self.new_tags = tags(subject) - tags(mail.parent.subject if mail.parent else "")
        self.subject_cancels = "CANCEL" in self.new_tags or _adds_cancel_word(mail, call)
        self.other_candidate = "" if self.is_first_call else other_candidate(mail, call)
        if "CANCEL" in self.new_tags:
            kept = topic(subject) not in thread.other_topics - thread.topics
        else:
            kept = any(is_unchanged(subject, each) for each in thread.topics)
        # Why it may not be the sender's own answer to this call, or "" if it is.
        self.doubt = mail.doubt or doubt or ("" if kept else "its subject was changed")

    def answers(self, other: "Reply") -> bool:
        return other.mail.id in self.mail.parents

    def follows(self, other: "Reply") -> bool:
        """Whether this mail is known to have been sent after `other`, which was read first."""
        return self.answers(other) or bool(self.date and other.date and self.date >= other.date)


def _adds_cancel_word(mail: Mail, call: Mail) -> bool:
    """Whether its sender added a word such as "cancelled" to the subject."""
    answered = f"{call.subject} {(mail.parent or call).subject}"
    return bool(cancel_words(mail.subject) - cancel_words(answered))
