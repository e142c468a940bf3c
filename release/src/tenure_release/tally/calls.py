"""Find the call for a vote, among all the calls in an export."""

from pathlib import Path

from tenure_release.errors import BadInput
from tenure_release.output.console import one_line
from tenure_release.tally.mail import LAST, Mail
from tenure_release.tally.naming import manifests
from tenure_release.tally.subject import contains, differ, is_call, tags, topic


def calls_vote(mail: Mail) -> bool:
    """A caller may start rc2 by answering the rc1 thread under a new subject."""
    if not (is_call(mail.subject) and mail.parent):
        return is_call(mail.subject) and not mail.parents
    answered = mail.parent.subject
    return not ("VOTE" in tags(answered) and contains(topic(mail.subject), topic(answered)))


def choose(calls: list[Mail], where: Path, subject: str | None, sha256: str | None) -> list[Mail]:
    """The calls of one vote, earliest first. Those for the same manifest are one vote."""
    if not calls:
        raise BadInput(
            f"{where} holds no call for a vote: a mail with [VOTE] in its subject that is no reply",
            tip="Export the whole thread, from its first mail.",
        )
    chosen, wanted = calls, ""
    if subject is not None:
        exact = [call for call in chosen if topic(call.subject) == topic(subject)]
        chosen = exact or [call for call in chosen if contains(call.subject, subject)]
        wanted += f" with {subject!r} in the subject"
    if sha256 is not None:
        chosen = [call for call in chosen if manifests(call) == {sha256.lower()}]
        wanted += f" with the line 'Manifest SHA-256: {sha256}'"
    if not chosen:
        raise BadInput(
            f"{where} holds no call{wanted}. Its calls are:{_listing(calls)}",
            tip="Export this candidate's vote, or correct what you asked for.",
        )
    same, hashes, title = chosen[:1], manifests(chosen[0]), chosen[0].subject
    if len(hashes) == 1:  # under another rc's subject, the hash was copied by mistake
        same = [
            call for call in calls if manifests(call) == hashes and not differ(title, call.subject)
        ]
    if not set(chosen) <= set(same):
        mend = "Export" if sha256 else "Pick one with --subject TEXT, or export"
        raise BadInput(
            f"{where} holds {len(chosen)} calls{wanted}:{_listing(chosen)}",
            tip=f"{mend} only the right call's thread.",
        )
    return sorted(same, key=lambda call: call.date or LAST)


def _listing(calls: list[Mail]) -> str:
    return "".join("\n  " + one_line(f"{call.subject} {call.id}") for call in calls)
