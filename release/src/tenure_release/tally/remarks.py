"""What a mail says of the vote itself: that it ends, has passed or goes on."""

import re

from tenure_release.tally.naming import Mention
from tenure_release.tally.quoting import Writing
from tenure_release.tally.replies import Reply
from tenure_release.tally.wording import Reading

CONTINUES = "The vote continues."

_CONTINUES = re.compile(r"(?i)(?:the|this) vote continues[.!]?")
_CALLS_OFF = re.compile(
    r"(?i)\b(?:i cancel|cancell?ing|withdrawing) (?:the|this) (?:vote|rc|candidate|release)"
    r"|\b(?:vote|rc ?\d*|candidate) (?:is |has been )?(?:cancell?ed|withdrawn)"
)
_STOPPING = re.compile(
    r"(?i)\b(?:cancel|withdr[ae]w|abandon|supersed|re-?spin|re-?roll)\w*\b(?! my )"
    r"|\b(?:abort|retract|pull|stop)\w* (?:the|this) (?:vote|rc|candidate|release)"
    r"|\bcall\w* (?:\w+ ){0,3}off\b|\b(?:new|another) (?:rc|candidate|vote)\b"
    r"|\bvote (?:is |has )?(?:off|void|aborted|failed|fails)\b"
)
_CLOSING = re.compile(
    r"(?i)\b(?:closing|ending) (?:this|the vote)|\bvotes? again\b|\bre-?vote\b"
    r"|\bvote (?:is |has )?(?:now )?(?:closed|over|passed)\b"
)
_PASS = re.compile(r"(?i)\b(?:pass(?:es|ed)|approved|accepted|carrie[sd]|succe(?:ssful|eded))\b")
_NO_PASS = re.compile(
    r"(?i)\b(?:fail(?:s|ed)|rejected|cancel\w*|but|however)\b|(?:not|n't) (?:\w+ )?pass"
)


def continues(writing: Writing) -> bool:
    return any(map(_CONTINUES.fullmatch, writing.own))


def may_stop(
    reply: Reply, reading: Reading | None, by_caller: bool, on_roster: bool, early: bool
) -> str:
    """The words in which a mail may end the vote. An unlisted address may be the caller's."""
    mail, writing = reply.mail, reply.writing
    if words := mail.subject if reply.stops else writing.search(_CALLS_OFF):
        return words
    if (on_roster and not by_caller) or reply.is_call or continues(writing):
        return ""
    if by_caller and (mail.body.defect or reply.mention in (Mention.MANIFEST, Mention.LATER)):
        return mail.body.defect or writing.prose or mail.subject
    if "RESULT" in reply.new_tags:
        return "" if _reports_pass(reply) and not early else writing.prose or mail.subject
    closing = writing.search(_CLOSING) if by_caller and early else ""
    return closing or ("" if reading and reading.vote == 1 else writing.search(_STOPPING))


def sums_up(reply: Reply, reading: Reading, early: bool) -> bool:
    """Whether a mail of the caller's gives the result, so that its marks are other people's."""
    of_vote = reading.vote is None and "vote" in reply.writing.prose.lower()
    return "RESULT" in reply.new_tags or (of_vote and not early and _reports_pass(reply))


def _reports_pass(reply: Reply) -> bool:
    """Whether it says that the vote passed, or only lists the votes."""
    writing, text = reply.writing, f"{reply.mail.subject} {reply.writing.prose}"
    listing = {mark.line.text for mark in writing.marks if mark.before in ("", "* ", "- ")}
    only_lists = bool(writing.own) and listing.issuperset(writing.own)
    return (only_lists or bool(_PASS.search(text))) and not _NO_PASS.search(text)
