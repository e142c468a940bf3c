"""Which mails belong to a vote, how surely, and in what order."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from tenure_release.tally.mail import Mail
from tenure_release.tally.naming import Candidate, Mention, hashes_in
from tenure_release.tally.quoting import Writing
from tenure_release.tally.subject import contains, names, stop_words, tags, topic, words

CLOCK_SKEW = timedelta(hours=1)
LAST = datetime.max.replace(tzinfo=UTC)

_Calls = Mapping[Mail, set[str]]  # with the manifests that each one names
_Parents = Mapping[Mail, Mail | None]


@dataclass
class Reply:
    mail: Mail
    writing: Writing  # in a Thread, without the marks that it copied
    new_tags: frozenset[str]  # those that its sender added, rather than answered
    stops: bool  # whether they added a word such as "cancelled" to the subject
    doubt: str  # why it may not be about this vote, if so
    mention: Mention | None  # of another candidate, in its text
    is_call: bool
    date: datetime | None  # None also if it is well before the call's

    def answers(self, other: "Reply") -> bool:
        return other.mail.id in self.mail.parents

    def follows(self, other: "Reply") -> bool:
        """Whether it is known to be later than a mail that comes before it in the thread."""
        return self.answers(other) or bool(self.date and other.date and self.date >= other.date)


def in_order(replies: Sequence[Reply], parents: _Parents) -> tuple[Reply, ...]:
    """`replies` has each mail after its parent. A slow clock does not put it before."""
    in_file = {mail: position for position, mail in enumerate(parents)}
    keys: dict[Mail | None, tuple[datetime, int]] = {}
    for reply in replies:
        own = (reply.date or LAST, in_file[reply.mail])
        keys[reply.mail] = max(own, keys.get(parents[reply.mail], own))
    return tuple(sorted(replies, key=lambda reply: keys[reply.mail]))


class Walk:
    """All that descends from a vote's calls, or from a mail that only its subject ties to them."""

    def __init__(
        self, chosen: Sequence[Mail], opened: datetime, calls: _Calls, parents: _Parents
    ) -> None:
        self.call, self.opened, self.calls, self.parents = chosen[0], opened, calls, parents
        self.chosen = dict.fromkeys(chosen)
        self.candidate = Candidate.in_subject(self.call.subject, hashes_in(self.call))
        self.ours = {topic(call.subject) for call in chosen}
        self.rivals = {topic(call.subject) for call in calls if call not in self.chosen}
        self.children: defaultdict[Mail | None, list[Mail]] = defaultdict(list)
        for mail, parent in parents.items():
            if mail not in calls:
                self.children[parent].append(mail)

    def replies(self) -> list[Reply]:
        found: dict[Mail, Reply] = {}
        for start in self._starts():
            pending = [start]
            while pending:
                mail, doubt = pending.pop()
                if mail not in found:
                    reply = found[mail] = self._reply(mail, doubt)
                    if reply.mention and not doubt:
                        doubt = f"it descends from {mail.id}, which names {reply.mention.value}"
                    pending.extend((child, doubt) for child in self.children[mail])
        return list(found.values())

    def _starts(self) -> Iterator[tuple[Mail, str]]:
        yield from ((call, "") for call in self.chosen)
        for mail, parent in sorted(self.parents.items(), key=lambda pair: pair[1] is not None):
            if self._may_belong(mail, parent):
                certain = (
                    not mail.parents
                    and tags(mail.subject)
                    and topic(mail.subject) in self.ours - self.rivals
                    and (mail.date or self.opened) >= self.opened
                )
                yield mail, "" if certain else "only its subject ties it to this vote"

    def _may_belong(self, mail: Mail, parent: Mail | None) -> bool:
        """Whether a mail that brings a new subject names the call in it."""
        own, ours, stops = words(mail.subject), words(self.call.subject), self._stops(mail)
        if parent and not stops and own == words(parent.subject):
            return False
        if self._before_call(mail, timedelta() if parent else CLOCK_SKEW):
            return False
        if mail in self.calls:  # without a manifest, it may be a reply that lost its "Re:"
            if self.calls[mail] or not self.calls[self.call]:
                return False
        elif own != ours and topic(mail.subject) in self.rivals:
            return False
        named = Candidate.in_subject(mail.subject)
        if named.differs_from(self.candidate):
            return False
        own_names, our_names = names(mail.subject), names(self.call.subject)
        shares_name = bool(own_names & our_names)
        same_version = bool(named.versions & self.candidate.versions)
        same_rc = bool(named.numbers & self.candidate.numbers)
        if own >= ours or (same_rc and (same_version or shares_name)):
            return True
        # A subject about a vote may shorten the name, or add the reason for ending it.
        of_vote = tags(mail.subject) - {"DISCUSS"} or (stops and mail.sender == self.call.sender)
        return bool(of_vote) and (own_names <= our_names or (same_version and shares_name))

    def _stops(self, mail: Mail) -> bool:
        parent = self.parents[mail]
        answered = f"{self.call.subject} {parent.subject if parent else ''}"
        return bool(stop_words(mail.subject) - stop_words(answered))

    def _before_call(self, mail: Mail, margin: timedelta) -> bool:
        return mail.date is not None and self.opened - mail.date > margin

    def _reply(self, mail: Mail, doubt: str) -> Reply:
        parent, about = self.parents[mail], topic(mail.subject)
        new_tags = tags(mail.subject) - tags(parent.subject if parent else "")
        if "CANCEL" in new_tags:
            strayed = about in self.rivals and about not in self.ours
        else:
            strayed = not tags(mail.subject) <= {"VOTE"} or not any(
                contains(about, ours) and "was:" not in about.replace(ours, "")
                for ours in self.ours
            )
        return Reply(
            mail=mail,
            writing=mail.writing,
            new_tags=new_tags,
            stops="CANCEL" in new_tags or self._stops(mail),
            doubt=doubt or ("its subject was changed" if strayed else ""),
            mention=None if mail is self.call else self.candidate.other_in(mail),
            is_call=mail in self.chosen,
            date=None if self._before_call(mail, CLOCK_SKEW) else mail.date,
        )
