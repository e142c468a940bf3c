"""Read a vote from a sender's own words.

Each signed number is a mark, judged by the words around it: no vote at all, a vote in one of the
forms listed here, or else doubtful. So a form that is not listed reaches a person, not the count.
A -1 is held to less than the others: misreading one cannot release anything.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from tenure_release.tally.quoting import Writing

MAX_MARKS = 10_000
_REACH = 120  # characters read on each side of a mark, which keeps a long line linear
_NEAR_LINES = 6  # read above and below a mark, blank ones included


def _pattern(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives), re.IGNORECASE | re.ASCII)


_BINDING = r"[ ,(\[]*(?:non[- ]?)?binding\b[)\]]?"
_TICK = r"[\[(] ?[x*✓✔] ?[\])] ?|[☑☒] ?"
_TICKED = _pattern(rf"^(?:[*-] )?(?:{_TICK})$")
_EMPTY_BOX = _pattern(r"(?:[*-] )?(?:\[[ _]*\]|\( \)|☐) ?")
_CONDITION = r"(?:if|unless|once|when|until|assuming|provided|pending|as long as|subject to)\b"
_TROUBLE = r"(?:crash|segfault|fail|error|problem|issue|bug|leak)"
_MARK = _pattern(
    r"(?<![a-z0-9+\-/=<>^~%$#&\\])[+-](?:0?\.(?:9+|\d\d?)|[01](?:\.0)?)"
    r"(?![a-z0-9%]|[.,:/-]\d)",
    rf"^0(?={_BINDING})|(?<=[\])] )0(?![\w.]|,\d)",
)
_DIGIT = re.compile(r"\d")

# Patterns named BEFORE are searched in the text before a mark; AFTER must match just after it.
_EMPTY_BOX_BEFORE = _pattern(rf"(?:{_EMPTY_BOX.pattern})$")
_NO_VOTE_BEFORE = _pattern(
    r"\b(?:(?:least|needs?) (?:\d|one|two)|three|more|than) (?:binding |p?pmc )*$",  # the rules
    r"\b(?:tel|phone|mobile|fax|gmt|utc)[.:]? ?$",
    r"\b(?:code|status|errno|exit|return(?:s|ed)?|got|expected|ls|head|tail|log):? $",
    r"^\$ |^\[?\d\d(?:\d\d-|:)\d\d|= ?$|.` ?$|[\w)\]]\[$|\w\((?:[\w.-]+, ?)+$",  # logs and code
)
_NO_VOTE_AFTER = _pattern(
    r" ?(?:=(?!>)|\[ ?\]|means\b|than\b|'s\b)",
    rf"(?:{_BINDING})?(?: p?pmc)? votes\b",
    r"[ -]?\(?\d{3}\)?[ .-]?\d{3}",  # a telephone number
)
_START = _pattern(r"(?:[*•-] )?[*_\[(]*(?:(?:an? )?(?:big|strong|late|belated) )?")
_PERSONAL_BEFORE = _pattern(
    _TICKED.pattern,
    r"\b(?:i am|i'm|i (?:have to |must )?vote|i'm voting|i am voting|my vote is|my vote)"
    r"(?: now| also| still)?:? $",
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
    r" (?:is|was|were|would|does|means|or)\b",
)
# All that may follow a +1 or a 0 in its clause. Any other word may be a name or a condition.
_PLAIN_AFTER = _pattern(
    rf"(?:{_BINDING})?(?: vote)?(?: from (?:me|my side))?(?: (?:to|on|for)(?: the| this)?)?"
    rf"(?: (?:releas(?:e|ing)(?: it| this(?: package)?)?|rc ?\d*|candidate|me))?(?:{_BINDING})?"
    r"[*_\])]*(?::?$|[.,;!]| --? | \((?!\d)| [^\w\s]+$|:? (?:i |all )?(?:checked|verified|tested"
    r"|built|ran|lgtm|looks good|thanks?|approve|no opinion)\b)"
)
# Searched in the prose around a mark.
_RESERVATION = _pattern(
    rf"(?<!checked )(?<!check )\b{_CONDITION}",
    r"\b(?:after|first|but|however|except|should|must|needs?|cancel\w*|broken|hold|wait)\b",
    r"\b(?:votes|tally)\b|\?(?: |$)",
    # It may agree with something other than the release.
    rf"\b(?:same|(?:reproduce|confirm|see|get|hit)\w* (?:the|this|that)) (?:\w+ )?{_TROUBLE}",
    r"\b(?:good (?:idea|catch|point)|extend\w* the vote)\b",
)
# Searched in the whole mail, so nothing that a log or a list of checks would say.
_CONDITIONAL = _pattern(
    r"\b(?:only (?:if|once|when|after)|(?:conditional|contingent) (?:up)?on|on condition)\b",
    r"\b(?:provided that|as long as|vote is conditional|take (?:it|that) back|scratch that)\b",
    r"\b(?:never ?mind|wrong (?:thread|vote|list))\b",
    r"(?:^|[.!] )(?:(?-i:If|Once|Unless|Provided|Assuming|Subject to)|but if) ",
    rf"^[*-] {_CONDITION}",
    r"\b(?:hold|stop|cancel|block) (?:off|(?:the|this) (?:release|vote|rc))",
)
_SECOND_HAND = _pattern(
    r"\b(?:his|her|their|\w{1,40}(?<!\blet)(?<!\bhere)'s) (?:vote\b|\+1)",
    r"\b(?:behalf|by proxy|asked me to|(?:votes?|tally|count) so far)\b",
    r"\b(?:forward|relay|pass)(?:ing|ed)? (?:on )?(?:an?|the|this) (?:vote\b|\+1)",
)
_LEAD_IN = _pattern(r"(?:^|\bmy )vote(?: is)?:$")
_NO_PROSE = _pattern(r"^[^a-z(]|::|[=_]|\w/\w")  # an item of a list, a log or a gap
_PAST_BEFORE = _pattern(
    r"(?:\b(?:earlier|previous|your|their|the|from|of)|\w{3}'s) $",
    r"\b(?:withdraw|retract|chang|switch)\w* my $",
)
_OPEN_ENDED = _pattern(
    r"\b(?:an?|my|your|their|as|be|not|give|three|more|than|of|to)$",
    r"\b(?:three|\d|more) binding$",
    r"\b(?:is|was|returns|returned|gives|prints|please vote)$",
)
_CONTINUATION = re.compile(r"from\b|votes\b")  # in lower case only

_OPINION = _pattern(
    r"\b(?:lgtm|looks? (?:\w+ )?(?:good|fine|great|ok)|(?:fine|good|ok|okay) (?:by|with|for) me)\b",
    r"\b(?:ship it|go ahead|i (?:dis)?approve|i object|i vote|veto|abstain|(?:plus|minus) one)\b",
    r"(?:\bnot|n't) (?:be )?(?:release|ship)|\bblocker\b|👍|👎",
    rf"^(?:{_TICK})(?:release|approve|disapprove|yes|no)\b",
    rf"^(?:[+-]+ ?\d+|0|yes|no|approved?)(?:{_BINDING})?[.!]*$",
    r"^-\d{1,4},? [a-z]|^- 1 from me",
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
    above: tuple[str, ...]  # the nearest lines with text, nearest first
    below: tuple[str, ...]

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
    def starts_line(self) -> bool:
        return bool(_START.fullmatch(self.before))

    @property
    def is_qualified(self) -> bool:
        """Whether the words around it may make it less than the sender's whole vote."""
        lead = self.above[0] if self.above else ""
        if lead.endswith(":") and not self.is_personal and not _LEAD_IN.search(lead):
            return True
        near = (*_prose(self.above), self.before, self.after, *_prose(self.below))
        plain = _TICKED.match(self.before) or _PLAIN_AFTER.match(self.after)  # a box has any label
        return not plain or bool(_search(_RESERVATION, near))

    @property
    def is_clear(self) -> bool:
        if _HEDGE_BEFORE.search(self.before) or _HEDGE_AFTER.match(self.after):
            return False
        if self.vote >= 0 and self.is_qualified:  # "-1 until..." is a -1 today
            return False
        if self.is_personal or self.starts_line:
            return True
        return bool(_CLAUSE_BEFORE.search(self.before) and _CLAUSE_AFTER.match(self.after))

    def doubted(self) -> Reading:
        return Reading(self.line, doubt=f"its {self.sign} may be conditional, or not the sender's")


def read_reply(writing: Writing) -> Reading | None:
    """A vote, a doubt, or None if the reply holds neither."""
    marks = list(islice(_marks(writing.own), MAX_MARKS + 1))
    if len(marks) > MAX_MARKS:
        return Reading("", doubt=f"it holds more than {MAX_MARKS:,} numbers that look like votes")
    marks = [mark for mark in marks if not mark.is_no_vote]
    if line := _search(_RETRACTION, writing.own):
        return Reading(line, doubt="it may withdraw a vote")
    clear = (mark for mark in marks if mark.is_clear and mark.line not in writing.loose)
    if ballot := next(clear, None):
        return _in_context(ballot, marks, writing.own)
    if marks:
        return marks[0].doubted()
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
    return own[0].doubted()


def _in_context(ballot: _Mark, marks: Sequence[_Mark], lines: Sequence[str]) -> Reading:
    """A mark that is clear where it stands can still be undone by the rest of the mail."""

    def doubt(line: str, why: str) -> Reading:
        return Reading(" / ".join(dict.fromkeys((ballot.line, line))), doubt=why)

    for other in marks:
        if other.vote != ballot.vote and not other.is_past:
            return doubt(other.line, "it holds two different votes")
        if ballot.vote >= 0 and other is not ballot and other.starts_line:
            return doubt(other.line, "it may list other people's votes")
    if line := _search(_SECOND_HAND, lines):
        return doubt(line, "it may pass on somebody else's vote")
    if ballot.vote >= 0 and (line := _search(_CONDITIONAL, lines)):
        return doubt(line, "its vote may be conditional")
    return Reading(ballot.line, ballot.vote)


def _prose(lines: Sequence[str]) -> Iterator[str]:
    """The lines up to the first list or log."""
    for line in lines:
        if _NO_PROSE.search(line):
            return
        yield line
        if line.endswith(":"):
            return


def _marks(lines: Sequence[str]) -> Iterator[_Mark]:
    for index, line in enumerate(lines):
        if not _DIGIT.search(line):  # which is much quicker to tell
            continue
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
                yield _Mark(line, match[0], before, after, wrapped, *_neighbours(lines, index))


def _neighbours(lines: Sequence[str], index: int) -> tuple[tuple[str, ...], tuple[str, ...]]:
    above = reversed(lines[max(0, index - _NEAR_LINES) : index])
    below = lines[index + 1 : index + 1 + _NEAR_LINES]
    return (
        tuple(line[-_REACH:] for line in above if line),
        tuple(line[:_REACH] for line in below if line),
    )


def _search(pattern: re.Pattern[str], lines: Sequence[str]) -> str:
    return next(filter(pattern.search, lines), "")
