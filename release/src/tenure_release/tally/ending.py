"""What a mail says of the vote itself: that it ends, has passed or goes on."""

import re

from tenure_release.tally.naming import LATER, OTHER_MANIFEST
from tenure_release.tally.quoting import Writing
from tenure_release.tally.replies import Reply
from tenure_release.tally.wording import Reading, pattern

CONTINUES = "The vote continues."

_CALLS_OFF = pattern(
    r"\b(?:i cancel|cancell?ing|withdrawing) (?:the|this) (?:vote|rc|candidate|release)",
    r"\b(?:vote|rc ?\d*|candidate) (?:is |has been )?(?:cancell?ed|withdrawn)",
)
_STOPS = pattern(
    r"\b(?:cancel|withdr[ae]w|retract|rescind|abandon|supersed|re-?spin|re-?roll)\w*\b(?! my [+-])",
    r"\b(?:abort|pull|stop)\w* (?:the|this) (?:vote|rc|candidate|release)",
    r"\bcall\w* (?:\w+ ){0,3}off\b|\b(?:new|another) (?:rc|candidate|vote)\b",
    r"\bvote (?:is |has )?(?:off|void|aborted|failed|fails)\b",
)
# The same words, in a clause that neither denies nor supposes them.
URGES_STOP = pattern(rf"(?:^|[.,;!] )(?:(?!\bnot?\b|n't|\bif\b)[^.,;!])*(?:{_STOPS.pattern})")
_CLOSES = pattern(
    r"\b(?:closing|ending) (?:this|the vote)|\bvotes? again\b|\bre-?vote\b",
    r"\bvote (?:is |has )?(?:now )?(?:closed|over|passed)\b",
)
_PASS = pattern(r"\b(?:pass(?:es|ed)|approved|accepted|carrie[sd]|succe(?:ssful|eded))\b")
_NO_PASS = pattern(r"\b(?:fail(?:s|ed)|rejected|but|however)\b|(?:not|n't) (?:\w+ )?pass")


def continues(writing: Writing) -> bool:
    return any(re.fullmatch(r"(?i)th(?:e|is) vote continues[.!]?", line) for line in writing.own)


def may_stop(reply: Reply, reading: Reading) -> str:
    """The words in which a mail may end the vote. Others can only say that it has ended."""
    mail, writing = reply.mail, reply.writing
    if reply.opens:
        return ""
    if words := mail.subject if reply.stops else writing.search(_CALLS_OFF):
        return words
    if reply.by_other or reply.is_call or continues(writing):
        return ""
    if reply.by_caller and (mail.body.defect or reply.mention in (OTHER_MANIFEST, LATER)):
        return mail.body.defect or writing.prose or mail.subject
    if "RESULT" in reply.new_tags and not _reports_pass(reply):
        return writing.prose or mail.subject
    closing = writing.search(_CLOSES) if reply.by_caller and reply.early else ""
    return closing or ("" if reading.vote == 1 else writing.search(_STOPS))


def sums_up(reply: Reply, reading: Reading) -> bool:
    """Whether a mail of the caller's gives the result, so that its marks are other people's."""
    of_vote = reading.vote is None and "vote" in reply.writing.prose.lower()
    return bool(reply.new_tags & {"RESULT", "CANCEL"}) or (of_vote and _reports_pass(reply))


def _reports_pass(reply: Reply) -> bool:
    """Whether it comes once the time is up, and says that the vote passed or only lists votes."""
    writing, text = reply.writing, f"{reply.mail.subject} {reply.writing.prose}"
    only_lists = writing.own and all(re.match(r"(?:[*-] )?[+-][01]", line) for line in writing.own)
    return bool(only_lists or _PASS.search(text)) and not (reply.early or _NO_PASS.search(text))
