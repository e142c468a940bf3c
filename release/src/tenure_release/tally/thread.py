"""Find the call for a vote, and the mails that answer it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from tenure_release.errors import BadInput
from tenure_release.tally.mail import Mail
from tenure_release.tally.quoting import split_writing
from tenure_release.tally.result import one_line
from tenure_release.tally.subject import contains, is_reply, tags, topic

_MANIFEST = re.compile(r"(?im)^manifest sha-?256:\s{0,2}([0-9a-f]{64})$")
_MAX_LISTED = 20


@dataclass(frozen=True)
class Reply:
    mail: Mail
    new_tags: frozenset[str]  # those that its sender added, rather than answered
    doubt: str  # why it may not be about this vote, if so


@dataclass(frozen=True)
class Thread:
    call: Mail
    opened: datetime
    replies: tuple[Reply, ...]  # by date; those without one last


def find_thread(
    mails: Sequence[Mail], where: str, subject: str | None, manifest_sha256: str | None
) -> Thread:
    by_id = {mail.id: mail for mail in reversed(mails)}
    parents = {
        mail: next((by_id[id] for id in mail.parents if id in by_id and id != mail.id), None)
        for mail in mails
    }
    calls = [mail for mail in mails if _is_call(mail, parents[mail])]
    call = _choose(calls, where, subject, manifest_sha256)
    if (opened := call.date) is None:
        raise BadInput(
            f"{where}: the call {_label(call)} has no usable Date header",
            tip="The vote's time runs from it. Export the thread again, with its full headers.",
        )
    found = {reply.mail: reply for reply in _replies(call, opened, calls, parents)}
    order = sorted(
        (mail for mail in mails if mail in found),
        key=lambda mail: (mail.date is None, mail.date or opened),
    )
    return Thread(call, opened, tuple(found[mail] for mail in order))


def manifests(mail: Mail) -> set[str]:
    """The hashes on the mail's own `Manifest SHA-256:` lines, which may be wrapped."""
    own = "\n".join(split_writing(mail.text).own)
    return {digest.lower() for digest in _MANIFEST.findall(own)}


def _is_call(mail: Mail, parent: Mail | None) -> bool:
    if tags(mail.subject) != {"VOTE"} or is_reply(mail.subject):
        return False
    if parent is None:
        return not mail.parents
    # A caller may start rc2 by answering the rc1 thread under a new subject.
    return "VOTE" not in tags(parent.subject) or not _is_about(mail, parent)


def _is_about(mail: Mail, other: Mail) -> bool:
    return contains(topic(mail.subject), topic(other.subject))


def _choose(calls: Sequence[Mail], where: str, subject: str | None, sha256: str | None) -> Mail:
    if not calls:
        raise BadInput(
            f"{where} holds no call for a vote: a mail with [VOTE] in its subject that is no reply",
            tip="Export the whole thread, from its first mail.",
        )
    chosen, wanted = calls, ""
    if subject is not None:
        chosen = [call for call in chosen if contains(call.subject, subject)]
        wanted += f" with {subject!r} in the subject"
    if sha256 is not None:
        chosen = [call for call in chosen if manifests(call) == {sha256.lower()}]
        wanted += f" with the line 'Manifest SHA-256: {sha256}'"
    if not chosen:
        raise BadInput(
            f"{where} holds no call{wanted}. Its calls are:{_listing(calls)}",
            tip="Export this candidate's vote, or correct what you asked for.",
        )
    if len(chosen) > 1:
        raise BadInput(
            f"{where} holds {len(chosen)} calls{wanted}:{_listing(chosen)}",
            tip="Pick one with --subject TEXT, or export only its thread.",
        )
    return chosen[0]


def _listing(calls: Sequence[Mail]) -> str:
    lines = [_label(call) for call in calls[:_MAX_LISTED]]
    if len(calls) > _MAX_LISTED:
        lines.append(f"and {len(calls) - _MAX_LISTED} more")
    return "".join(f"\n  {line}" for line in lines)


def _label(call: Mail) -> str:
    defect = f" ({call.defect})" if call.defect else ""
    return one_line(f"{call.subject} {call.id}") + defect


def _replies(
    call: Mail, opened: datetime, calls: Sequence[Mail], parents: dict[Mail, Mail | None]
) -> Iterator[Reply]:
    """All that descends from the call, or from a mail that only its subject ties to the call."""
    children: defaultdict[Mail | None, list[Mail]] = defaultdict(list)
    for mail, parent in parents.items():
        if not _is_call(mail, parent):
            children[parent].append(mail)
    topics = [topic(other.subject) for other in calls if other is not call]
    ours, others = topic(call.subject), frozenset(topics)

    pending = [(mail, "") for mail in children[call]]
    for mail in children[None]:
        if tags(mail.subject) and _is_about(mail, call) and (mail.date or opened) >= opened:
            certain = not mail.parents and topic(mail.subject) == ours and ours not in others
            pending.append((mail, "" if certain else "only its subject ties it to this vote"))
    seen = {call}
    while pending:
        mail, doubt = pending.pop()
        if mail not in seen:
            seen.add(mail)
            pending.extend((child, doubt) for child in children[mail])
            parent = parents[mail]
            new_tags = tags(mail.subject) - tags(parent.subject if parent else "")
            if "CANCEL" in new_tags:
                strayed = topic(mail.subject) in others - {ours}
            else:
                strayed = not _is_about(mail, call) or not tags(mail.subject) <= {"VOTE"}
                strayed = strayed or "was:" in topic(mail.subject).replace(ours, "")
            yield Reply(mail, new_tags, doubt or ("its subject was changed" if strayed else ""))
