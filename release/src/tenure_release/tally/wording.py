"""Read a vote from a sender's own words.

Each signed number is a mark, judged by the words around it: no vote at all, a vote in one of the
forms listed here, or else doubtful. So a form that is not listed reaches a person, not the count.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from tenure_release.tally.quoting import Writing

MAX_MARKS = 10_000
_REACH = 120  # characters read on each side of a mark, which keeps a long line linear


def _pattern(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives), re.IGNORECASE | re.ASCII)


_BINDING = r"[ ,(\[]*(?:non[- ]?)?binding\b[)\]]?"
_TICK = r"[\[(] ?[x*✓✔] ?[\])] ?|[☑☒] ?"
_EMPTY_BOX = _pattern(r"(?:[*-] )?(?:\[[ _]*\]|\( \)|☐) ?")
_CONDITION = r"(?:if|unless|once|when|until|assuming|provided|pending|as long as|subject to)\b"
_MARK = _pattern(
    r"(?<![a-z0-9+\-/=<>^~%$#&\\])[+-](?:0?\.\d+|[01](?:\.0)?)(?![a-z0-9%]|[.,:/-]\d)",
    rf"^0(?={_BINDING})|(?<=[\])] )0(?![\w.]|,\d)",
)

# Patterns named BEFORE are searched in the text before a mark; AFTER must match just after it.
_EMPTY_BOX_BEFORE = _pattern(rf"(?:{_EMPTY_BOX.pattern})$")
_NO_VOTE_BEFORE = _pattern(
    r"\b(?:(?:least|needs?) (?:\d|one|two)|three|more|than) (?:binding |p?pmc )*$",  # the rules
    r"\b(?:tel|phone|mobile|fax|gmt|utc)[.:]? ?$",
    r"\b(?:code|status|errno|exit|return(?:s|ed)?|got|expected|ls|head|tail|log):? $",
    r"^\$ |^\[?\d\d(?:\d\d-|:)\d\d|[=`] ?$|[\w)\]]\[$|\w\((?:[\w.-]+, ?)+$",  # logs and code
)
_NO_VOTE_AFTER = _pattern(
    r" ?(?:=(?!>)|\[ ?\]|means\b|than\b|'s\b)",
    rf"(?:{_BINDING})?(?: p?pmc)? votes\b",
    r"[ -]?\(?\d{3}\)?[ .-]?\d{3}",  # a telephone number
)
_START = _pattern(r"(?:[*•-] )?[*_\[(]*")
_PERSONAL_BEFORE = _pattern(
    rf"^(?:[*-] )?(?:{_TICK})$",
    r"\b(?:i am|i'm|i vote|i'm voting|i am voting|my vote is|my vote)(?: now| also| still)?:? $",
    r"(?:^|[.,!] |\b(?:here is|here's|add|adding|with|have|cast|casting) )my (?:own )?$",
    r"\b(?:change|changing|switch|switching) (?:my vote |my [+-][01] )?(?:from [+-][01] )?to $",
)
_PERSONAL_AFTER = _pattern(rf"(?:{_BINDING})?(?: vote)? from (?:me|my side)\b")
_CLAUSE_BEFORE = _pattern(r"(?:[,.;!]| -|\b(?:so|thus|hence|therefore|now|lgtm)|^vote:) [*_]*$")
_CLAUSE_AFTER = _pattern(rf"{_BINDING}|[*_]*(?:$|[.,;!](?: |$))")
_HEDGE_BEFORE = _pattern(
    rf"\b(?:{_CONDITION}|(?:otherwise|else|would|maybe|said|says|wrote|voted)\b)[^.!]*$",
    r"(?:\b(?:no|not|cannot|never|before)|n't) (?:(?!so |but )[^.,;!])*$",
)
_HEDGE_AFTER = _pattern(
    r"[^.,;!]*\?",
    rf"(?:{_BINDING})? (?:from|by|on behalf of) (?!me\b|my side\b)",
    r" (?:to|on|for) (?!(?:the |this )?(?:releas|rc|candidate)|me\b|now\b)",
    r" (?:is|was|were|would|does|means|or)\b",
)
_CONDITION_AFTER = _pattern(
    rf"(?:{_BINDING})?(?:[^.,;!]*[ (]|[^.,;!]*[,;] (?:but )?(?:only )?){_CONDITION}"
)
_PAST_BEFORE = _pattern(
    r"(?:\b(?:earlier|previous|your|their|the|from|of)|\w{3}'s) $",
    r"\b(?:withdraw|retract|chang|switch)\w* my $",
)
_OPEN_ENDED = _pattern(
    r"\b(?:an?|my|your|their|as|be|not|give|three|more|than|of|to)$",
    r"\b(?:three|\d|more) binding$",
)
_CONTINUATION = re.compile(rf"{_CONDITION}|from\b|votes\b")  # in lower case only

_OPINION = _pattern(
    r"\b(?:lgtm|looks? (?:\w+ )?(?:good|fine|great|ok)|(?:fine|good|ok|okay) (?:by|with|for) me)\b",
    r"\b(?:ship it|go ahead|i (?:dis)?approve|i object|i vote|veto|abstain|(?:plus|minus) one)\b",
    r"(?:\bnot|n't) (?:be )?(?:release|ship)|\bblocker\b|👍|👎",
    rf"^(?:{_TICK})(?:release|approve|disapprove|yes|no)\b",
    rf"^(?:[+-]+ ?\d+|0|yes|no|approved?)(?:{_BINDING})?[.!]*$",
)
_RETRACTION = _pattern(r"\b(?:withdraw|retract|rescind|ignore|disregard|tak\w+ back).{0,30}\bvote")


@dataclass(frozen=True)
class Reading:
    line: str
    vote: int | None = None  # None if doubtful
    doubt: str = ""


@dataclass(frozen=True)
class _Mark:
    line: str
    sign: str
    before: str
    after: str
    wrapped: bool  # `before` is the line above, which may or may not run on

    @property
    def vote(self) -> int:
        return int(float(self.sign))  # a fraction is 0

    @property
    def is_no_vote(self) -> bool:
        if _EMPTY_BOX_BEFORE.search(self.before):
            return True
        if self.is_personal:
            return False
        if _NO_VOTE_AFTER.match(self.after):
            return True
        if self.wrapped or re.match(_BINDING, self.after, re.IGNORECASE):
            return False
        return bool(_NO_VOTE_BEFORE.search(self.before))

    @property
    def is_past(self) -> bool:
        """Whether it only refers to a vote: the sender's earlier one, or somebody else's."""
        return bool(_PAST_BEFORE.search(self.before)) and not self.is_personal

    @property
    def is_personal(self) -> bool:
        if self.sign != "0" and _PERSONAL_AFTER.match(self.after):
            return True
        return bool(_PERSONAL_BEFORE.search(self.before))

    @property
    def is_bare(self) -> bool:
        return bool(_START.fullmatch(self.before) and re.fullmatch(rf"(?:{_BINDING})?", self.after))

    @property
    def is_clear(self) -> bool:
        if _HEDGE_BEFORE.search(self.before) or _HEDGE_AFTER.match(self.after):
            return False
        if self.vote > 0 and _CONDITION_AFTER.match(self.after):  # "-1 until..." is a -1 today
            return False
        if self.is_personal or _START.fullmatch(self.before):
            return True
        return bool(_CLAUSE_BEFORE.search(self.before) and _CLAUSE_AFTER.match(self.after))


def read_reply(writing: Writing) -> Reading | None:
    """A vote, a doubt, or None if the reply holds neither."""
    marks = list(islice(_marks(writing.own), MAX_MARKS + 1))
    if len(marks) > MAX_MARKS:
        return Reading("", doubt=f"it holds more than {MAX_MARKS:,} numbers that look like votes")
    marks = [mark for mark in marks if not mark.is_no_vote]
    if line := _search(_RETRACTION, writing.own):
        return Reading(line, doubt="it may withdraw a vote")
    if ballot := next((mark for mark in marks if mark.is_clear), None):
        for other in marks:
            if other.vote != ballot.vote and not other.is_past:
                lines = " / ".join(dict.fromkeys((ballot.line, other.line)))
                return Reading(lines, doubt="it holds two different votes")
        return Reading(ballot.line, ballot.vote)
    if marks:
        return Reading(marks[0].line, doubt=f"its {marks[0].sign} may not be the sender's vote")
    if line := _search(_OPINION, [line for line in writing.own if not _EMPTY_BOX.match(line)]):
        return Reading(line, doubt="it gives an opinion, but no +1, 0 or -1")
    for mark in islice(_marks(writing.unsure), MAX_MARKS):
        if not mark.is_no_vote:
            return Reading(mark.line, doubt=f"its {mark.sign} may be in a quotation or a signature")
    return None


def read_call(writing: Writing) -> Reading | None:
    """The caller's explicit vote, if any. A call's other marks are its rules and choices."""
    marks = list(islice(_marks(writing.own), MAX_MARKS))
    own = [mark for mark in marks if mark.is_personal] or [mark for mark in marks if mark.is_bare]
    if len({mark.vote for mark in own}) != 1:
        return None
    if own[0].is_clear:
        return Reading(own[0].line, own[0].vote)
    return Reading(own[0].line, doubt=f"its {own[0].sign} may not be the sender's vote")


def _marks(lines: Sequence[str]) -> Iterator[_Mark]:
    for index, line in enumerate(lines):
        # A sentence that was wrapped beside its mark still governs it.
        above = lines[index - 1][-_REACH:] if index else ""
        below = lines[index + 1][:_REACH] if index + 1 < len(lines) else ""
        for match in _MARK.finditer(line):
            start, end = match.span()
            before, after = line[max(0, start - _REACH) : start], line[end : end + _REACH]
            if wrapped := bool(not before and _OPEN_ENDED.search(above)):
                before = f"{above} "
            if _CONTINUATION.match(below):
                after = f"{after} {below}"
            if match[0] != "0" or not start or re.fullmatch(_TICK, before, re.IGNORECASE):
                yield _Mark(line, match[0], before, after, wrapped)


def _search(pattern: re.Pattern[str], lines: Sequence[str]) -> str:
    return next(filter(pattern.search, lines), "")
