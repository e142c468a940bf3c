"""Finds the call to vote, among all the calls in an export."""

from pathlib import Path

from tenure_release.errors import BadInput
from tenure_release.output.console import one_line
from tenure_release.tally.mail import UNDATED, Mail
from tenure_release.tally.mentions import manifest_hashes
from tenure_release.tally.text.subject import contains, differ, is_call, tags, topic


def starts_vote(mail: Mail) -> bool:
    """A reply can start a vote too: a caller may send rc2 in rc1's thread, under a new subject."""
    if not (is_call(mail.subject) and mail.parent):
        return is_call(mail.subject) and not mail.parents
    answered = mail.parent.subject
    return not ("VOTE" in tags(answered) and contains(topic(mail.subject), topic(answered)))


def choose_calls(
    calls: list[Mail], where: Path, subject: str | None, sha256: str | None
) -> list[Mail]:
    """Return the calls of one vote, earliest first. Calls for the same manifest are one vote."""
    if not calls:
        raise BadInput(
            f"{where} holds no call for a vote: a mail that starts a thread tagged [VOTE]",
            tip="Export the whole thread, from its first mail.",
        )
    chosen, wanted = calls, ""
    if subject is not None:
        exact = [call for call in chosen if topic(call.subject) == topic(subject)]
        chosen = exact or [call for call in chosen if contains(call.subject, subject)]
        wanted += f" with {subject!r} in the subject"
    if sha256 is not None:
        chosen = [call for call in chosen if manifest_hashes(call) == {sha256.lower()}]
        wanted += f" with the line 'Manifest SHA-256: {sha256}'"
    if not chosen:
        raise BadInput(
            f"{where} holds no call{wanted}. Its calls are:{_listing(calls)}",
            tip="Export this candidate's vote, or correct what you asked for.",
        )
    same, hashes, title = chosen[:1], manifest_hashes(chosen[0]), chosen[0].subject
    if len(hashes) == 1:  # a call with another rc's subject has this hash only by mistake
        same = [
            call
            for call in calls
            if manifest_hashes(call) == hashes and not differ(title, call.subject)
        ]
    if not set(chosen) <= set(same):
        remedy = "Export" if sha256 else "Pick one with --subject TEXT, or export"
        raise BadInput(
            f"{where} holds {len(chosen)} calls{wanted}:{_listing(chosen)}",
            tip=f"{remedy} only the right call's thread.",
        )
    return sorted(same, key=lambda call: call.date or UNDATED)


def _listing(calls: list[Mail]) -> str:
    return "".join("\n  " + one_line(f"{call.subject} {call.id}") for call in calls)
