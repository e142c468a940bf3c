"""Go through a thread in order, keeping each voter's latest ballot and their unsettled doubts."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tenure_release.settings.roster import Voter
from tenure_release.tally.mail import Mail
from tenure_release.tally.quoting import split_writing
from tenure_release.tally.result import Ballot, Doubt, shorten
from tenure_release.tally.thread import Reply, Thread, manifests
from tenure_release.tally.wording import Reading, read_call, read_reply

_CALLED_OFF = re.compile(
    r"(?i)\b(?:cancel\w{0,4}|call(?:ing)? off) (?:the|this) (?:vote|rc|candidate|release)"
    r"|\b(?:vote|rc\d{0,3}|candidate) (?:is|has been) (?:\w{1,9} )?(?:cancel|withdrawn)"
)


@dataclass(frozen=True)
class BallotBox:
    ballots: tuple[Ballot, ...]
    review: tuple[Doubt, ...]
    cancellation: str | None = None  # the id of the mail in which the caller cancelled


def collect(thread: Thread, roster: Sequence[Voter]) -> BallotBox:
    owners = {address: voter for voter in roster for address in voter.addresses}
    caller = _identify(thread.call.sender, owners)
    called_on = manifests(thread.call)
    ballots: dict[Voter | None, Ballot] = {}
    doubts: defaultdict[Voter | None, list[Doubt]] = defaultdict(list)
    cancellation = None

    def record(mail: Mail, voter: Voter | None, reading: Reading, may_cancel: bool = False) -> None:
        line, why = shorten(reading.line), reading.doubt
        if voter and reading.vote is not None:
            if mail.date or voter not in ballots or ballots[voter].vote == reading.vote:
                ballots[voter] = Ballot(voter.id, reading.vote, voter.binding, mail.id, line)
                if mail.date:
                    doubts.pop(voter, None)
                return
            why = "it has no usable Date, and differs from the sender's other ballot"
        name, binding = (voter.id, voter.binding) if voter else (None, False)
        why = why or "its headers do not say who wrote it"
        doubts[voter].append(Doubt(name, binding, mail.id, line, why, may_cancel))

    if own_vote := read_call(split_writing(thread.call.text)):
        record(thread.call, caller, own_vote)
    for reply in thread.replies:
        mail = reply.mail
        voter = _identify(mail.sender, owners)
        by_caller = voter is not None and voter == caller
        if "CANCEL" in reply.new_tags:
            if by_caller and not reply.doubt:
                cancellation = cancellation or mail.id
            else:
                why = reply.doubt or "only the caller can cancel, and it is not from their address"
                may_cancel = by_caller or voter is None or caller is None
                record(mail, voter, Reading(mail.subject, doubt=why), may_cancel)
        elif by_caller and "RESULT" in reply.new_tags:
            continue  # it lists other people's votes
        elif by_caller and not cancellation and (line := _calls_off(mail)):
            why = "it may cancel the vote, but has no [CANCEL] in its subject"
            record(mail, voter, Reading(line, doubt=why), may_cancel=True)
        elif reading := _read(reply, called_on):
            record(mail, voter, reading)
    review = tuple(doubt for unsettled in doubts.values() for doubt in unsettled)
    return BallotBox(tuple(ballots.values()), review, cancellation)


def _identify(address: str, owners: Mapping[str, Voter]) -> Voter | None:
    """Someone who is not on the roster goes by their address, and does not bind."""
    if not address:
        return None
    plain = address.removesuffix(".invalid")  # which lists append to get past DMARC
    return owners.get(address) or owners.get(plain) or Voter(plain, plain, (plain,), binding=False)


def _calls_off(mail: Mail) -> str:
    return next(filter(_CALLED_OFF.search, split_writing(mail.text).own), "")


def _read(reply: Reply, called_on: set[str]) -> Reading | None:
    if reply.mail.defect:
        return Reading("", doubt=reply.mail.defect)
    reading = read_reply(split_writing(reply.mail.text))
    if reading and reply.doubt:
        return Reading(reading.line, doubt=reply.doubt)
    if reading and called_on and manifests(reply.mail) - called_on:
        return Reading(reading.line, doubt="it names another manifest than the call does")
    return reading
