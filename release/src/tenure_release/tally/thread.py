"""Find the call for a vote, and the mails that answer it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from tenure_release.console import one_line
from tenure_release.errors import BadInput
from tenure_release.tally.copies import Copies
from tenure_release.tally.mail import Mail
from tenure_release.tally.naming import Candidate, manifests
from tenure_release.tally.replies import LAST, Reply, Walk, in_order
from tenure_release.tally.subject import contains, is_call, tags, topic

_MAX_LISTED = 20


@dataclass(frozen=True)
class Thread:
    call: Mail
    opened: datetime
    mails: tuple[Reply, ...]  # with the call; by date, undated last, and each after its parent
    exported: frozenset[str]  # the id of every mail, in the vote or not


def find_thread(
    mails: Sequence[Mail], where: str, subject: str | None, manifest_sha256: str | None
) -> Thread:
    by_id = {mail.id: mail for mail in reversed(mails)}
    parents = {
        mail: next((by_id[id] for id in mail.parents if id in by_id and id != mail.id), None)
        for mail in mails
    }
    calls = {mail: manifests(mail) for mail in mails if _is_call(mail, parents[mail])}
    chosen = _choose(calls, where, subject, manifest_sha256)
    call = chosen[0]
    if (opened := call.date) is None:
        raise BadInput(
            f"{where}: the call {_label(call)} has no usable Date header",
            tip="The vote's time runs from it. Export the thread again, with its full headers.",
        )
    copies = Copies(call.writing)
    replies = in_order(Walk(chosen, opened, calls, parents).replies(), parents)
    for reply in (reply for reply in replies if reply.mail is not call):
        reply.writing = copies.without(reply.writing, (parents[reply.mail] or call).writing)
    return Thread(call, opened, replies, frozenset(by_id))


def _is_call(mail: Mail, parent: Mail | None) -> bool:
    if not is_call(mail.subject):
        return False
    if parent is None:
        return not mail.parents
    # A caller may start rc2 by answering the rc1 thread under a new subject.
    same_topic = contains(topic(mail.subject), topic(parent.subject))
    return "VOTE" not in tags(parent.subject) or not same_topic


def _choose(
    calls: Mapping[Mail, set[str]], where: str, subject: str | None, sha256: str | None
) -> list[Mail]:
    """The calls of one vote, earliest first. Those for the same manifest are one vote."""
    if not calls:
        raise BadInput(
            f"{where} holds no call for a vote: a mail with [VOTE] in its subject that is no reply",
            tip="Export the whole thread, from its first mail.",
        )
    chosen, wanted = list(calls), ""
    if subject is not None:
        exact = [call for call in chosen if topic(call.subject) == topic(subject)]
        chosen = exact or [call for call in chosen if contains(call.subject, subject)]
        wanted += f" with {subject!r} in the subject"
    if sha256 is not None:
        chosen = [call for call in chosen if calls[call] == {sha256.lower()}]
        wanted += f" with the line 'Manifest SHA-256: {sha256}'"
    if not chosen:
        raise BadInput(
            f"{where} holds no call{wanted}. Its calls are:{_listing(list(calls))}",
            tip="Export this candidate's vote, or correct what you asked for.",
        )
    first, named = chosen[0], Candidate.in_subject(chosen[0].subject)
    same = [first]
    if len(calls[first]) == 1:  # under another rc's subject, the hash was copied by mistake
        same = [call for call in calls if calls[call] == calls[first]]
        same = [call for call in same if not Candidate.in_subject(call.subject).differs_from(named)]
    if not set(chosen) <= set(same):
        mend = "Export" if sha256 else "Pick one with --subject TEXT, or export"
        raise BadInput(
            f"{where} holds {len(chosen)} calls{wanted}:{_listing(chosen)}",
            tip=f"{mend} only the right call's thread.",
        )
    return sorted(same, key=lambda call: call.date or LAST)


def _listing(calls: Sequence[Mail]) -> str:
    lines = [_label(call) for call in calls[:_MAX_LISTED]]
    if len(calls) > _MAX_LISTED:
        lines.append(f"and {len(calls) - _MAX_LISTED} more")
    return "".join(f"\n  {line}" for line in lines)


def _label(call: Mail) -> str:
    defect = f" ({call.body.defect})" if call.body.defect else ""
    return one_line(f"{call.subject} {call.id}") + defect
