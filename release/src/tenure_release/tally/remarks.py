"""What a mail says besides a ballot: that the vote ends, passes or goes on, or only thanks."""

import re

from tenure_release.tally.quoting import GAP, Writing

CONTINUES = "The vote continues."

_CONTINUES = re.compile(r"(?i)(?:the|this) vote continues[.!]?")
_STOP = r"(?:cancel|withdraw|abort|abandon|retract|pull|stopp?|call(?:ing)? off)"
_VOTE = r"(?:vote|rc ?\d{0,4}|candidate|release)\b"
_CALLS_OFF = re.compile(
    rf"(?i)\b(?:i|we)(?:'m|'ll|'re| am| are| will| have| hereby| now| going| to){{0,4}}"
    rf" {_STOP}\w{{0,4}} (?:(?:the|this) {_VOTE}|rc ?\d)"
    rf"|(?:^|[.,!] |\bso )(?:cancell?ing|withdrawing)(?:[.,!]|$| (?:the |this )?{_VOTE})"
    rf"|\b{_VOTE}(?: (?:is|has|been|now|hereby)){{0,4}} (?:cancell?ed|withdrawn|called off)"
)
_STOPPING = re.compile(
    r"(?i)\b(?:cancel(?:l?ed|l?ing|lation)?|withdr[ae]w(?:n|ing|al)?|abandon(?:ed|ing)?"
    r"|supersed\w{1,3}|re-?(?:spin|roll)\w{0,4}|call\w{0,3} (?:\w{1,9} ){0,3}off)\b(?!\smy\s[+-])"
    rf"|\b{_STOP}\w{{0,4}}\s(?:the|this)\s{_VOTE}|\b(?:new|another)\s(?:rc|candidate)\b"
    r"|\bvote\s(?:is\s|has\s)?(?:off|void|aborted|failed|fails)\b"
)
_PASS = re.compile(r"(?i)\b(?:pass(?:es|ed)|approved|accepted|carrie[sd]|succe(?:ssful|eded))\b")
_NO_PASS = re.compile(
    r"(?i)\b(?:fail(?:s|ed)|rejected|unsuccessful|but|however)\b"
    r"|(?:not|n't) (?:\w{1,12} ){0,2}(?:pass|approv|accept|carr|succe|releas|publish)"
)
_LISTED_VOTE = re.compile(r"(?:[*-] )?[+-][01]\b")

_FRAME = re.compile(  # what mail programs and lists add
    r"(?m)^On [^\n]{0,200}(?:\n[^\n]{0,100})??\swrote:$|^[-_]+$"
    r"|^(?:To unsubscribe|For additional commands), e-mail: \S+$"
)
_COURTESY = frozenset(
    re.findall(
        r"\w+",
        "thanks thank you many all everyone a lot very much for the this release vote running "
        "managing checking voting hi hello cheers best kind regards congrats congratulations "
        "great nice work",
    )
)


def continues(writing: Writing) -> bool:
    return any(map(_CONTINUES.fullmatch, writing.own))


def calls_off(writing: Writing) -> str:
    """The words that declare the vote cancelled, whoever says them."""
    return next(filter(_CALLS_OFF.search, writing.own), "")


def speaks_of_stopping(writing: Writing) -> str:
    """The line with any word for ending a vote, however it is meant."""
    text = "\n".join(writing.own + writing.unsure)
    if not (match := _STOPPING.search(text)):
        return ""
    return text[text.rfind("\n", 0, match.start()) + 1 :].partition("\n")[0]


def reports_pass(subject: str, writing: Writing) -> bool:
    """Whether a result mail says that the vote passed, or only lists the votes."""
    lines = _written(writing.own)
    text = " ".join((subject, *lines))
    only_lists = bool(lines) and all(map(_LISTED_VOTE.match, lines))
    return (only_lists or bool(_PASS.search(text))) and not _NO_PASS.search(text)


def beyond_courtesy(writing: Writing, names: frozenset[str]) -> str | None:
    """The first line that is more than thanks and `names`, or None if the mail is just that.

    A mail that seems to say nothing gives "": its words may be inside an unmarked quotation.
    """
    signed = "--" in writing.own[-1:]
    text = _FRAME.sub("", "\n".join(writing.own if signed else writing.own + writing.unsure))
    lines, harmless = _written(tuple(text.split("\n"))), _COURTESY | names
    for line in lines:
        said = {word.strip(",.!") for word in line.lower().split()}
        if not said <= harmless and not _CONTINUES.fullmatch(line):
            return line
    return None if lines else ""


def first_line(writing: Writing) -> str:
    return next(iter(_written(writing.own)), "")


def _written(lines: tuple[str, ...]) -> list[str]:
    return [line for line in lines if line not in ("", GAP)]
