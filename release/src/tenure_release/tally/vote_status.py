"""Recognises what a mail says about the vote itself: it is cancelled, has passed or goes on."""

import re

from tenure_release.tally.mentions import LATER_RC, OTHER_MANIFEST
from tenure_release.tally.replies import Reply
from tenure_release.tally.text.lines import ParsedText
from tenure_release.tally.text.wording import Reading, pattern

CONTINUES = "The vote continues."

_CALLS_OFF = pattern(
    r"\b(?:i cancel|cancell?ing|withdrawing) (?:the|this) (?:vote|rc|candidate|release)",
    r"\b(?:vote|rc ?\d*|candidate) (?:is |has been )?(?:cancell?ed|withdrawn)",
)
_CANCEL_WORDS = pattern(
    r"\b(?:cancel|withdr[ae]w|retract|rescind|abandon|supersed|re-?spin|re-?roll)\w*\b(?! my [+-])",
    r"\b(?:abort|pull|stop)\w* (?:the|this) (?:vote|rc|candidate|release)",
    r"\bcall\w* (?:\w+ ){0,3}off\b|\b(?:new|another) (?:rc|candidate|vote)\b",
    r"\bvote (?:is |has )?(?:off|void|aborted|failed|fails)\b",
)
# The same words, in a clause that neither denies nor supposes them.
ASKS_TO_CANCEL = pattern(
    rf"(?:^|[.,;!] )(?:(?!\bnot?\b|n't|\bif\b)[^.,;!])*(?:{_CANCEL_WORDS.pattern})"
)
_CLOSES = pattern(
    r"\b(?:closing|ending) (?:this|the vote)|\bvotes? again\b|\bre-?vote\b",
    r"\bvote (?:is |has )?(?:now )?(?:closed|over|passed)\b",
)
_PASS = pattern(r"\b(?:pass(?:es|ed)|approved|accepted|carrie[sd]|succe(?:ssful|eded))\b")
_NO_PASS = pattern(r"\b(?:fail(?:s|ed)|rejected|but|however)\b|(?:not|n't) (?:\w+ )?pass")


def continues(parsed: ParsedText) -> bool:
    return any(re.fullmatch(r"(?i)th(?:e|is) vote continues[.!]?", line) for line in parsed.own)


def may_end_vote(reply: Reply, reading: Reading) -> str:
    """Return the words in a mail that may end the vote, or "" if there are none.

    Any hint from the caller is enough. Other voters must say outright that the vote is cancelled.
    """
    mail, parsed = reply.mail, reply.parsed
    if reply.is_first_call:
        return ""
    if words := mail.subject if reply.subject_cancels else parsed.search(_CALLS_OFF):
        return words
    if reply.by_other_voter or reply.is_call or continues(parsed):
        return ""
    if reply.by_caller and (
        mail.body.defect or reply.other_candidate in (OTHER_MANIFEST, LATER_RC)
    ):
        return mail.body.defect or parsed.prose or mail.subject
    if "RESULT" in reply.new_tags and not _reports_pass(reply):
        return parsed.prose or mail.subject
    closing = parsed.search(_CLOSES) if reply.by_caller and reply.is_early else ""
    return closing or ("" if reading.vote == 1 else parsed.search(_CANCEL_WORDS))


def reports_result(reply: Reply, reading: Reading) -> bool:
    """Whether a mail of the caller's gives the result, so that its marks are other people's."""
    of_vote = reading.vote is None and "vote" in reply.parsed.prose.lower()
    return bool(reply.new_tags & {"RESULT", "CANCEL"}) or (of_vote and _reports_pass(reply))


def _reports_pass(reply: Reply) -> bool:
    """Whether it comes once the time is up, and says that the vote passed or only lists votes."""
    parsed, text = reply.parsed, f"{reply.mail.subject} {reply.parsed.prose}"
    only_lists = parsed.own and all(re.match(r"(?:[*-] )?[+-][01]", line) for line in parsed.own)
    return bool(only_lists or _PASS.search(text)) and not (reply.is_early or _NO_PASS.search(text))
