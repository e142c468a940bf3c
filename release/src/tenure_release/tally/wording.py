"""Read a ballot from where a mark stands: in a ticked box, or as a line or a clause of its own.

Any other mark goes to a person. The few words that are matched here only send more mails that way,
or say that a vote is the sender's ("I vote").
"""

import re
from collections.abc import Set
from dataclasses import dataclass

from tenure_release.tally.quoting import MAX_MARKS, REACH, TICK, Mark, Place, Writing


def _pattern(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives), re.IGNORECASE)


_BINDING = r"(?:[ ,(\[]*(?:non[- ]?)?binding\b[)\]]?)"
_CONDITION = r"(?:if|unless|once|when|until|after|assuming|provided|pending|subject to)\b"

# Where a mark stands: the first of these to match its line, with a line break in place of the mark.
_POSITIONS = {
    "code": _pattern(r"[\w)\]](?<!vote)(?:[\[=/]|\((?:[\w.-]+, ?)*)\n"),
    "empty box": _pattern(r"(?:\[[ _]*\]|\( \)|☐) ?\n"),
    "ticked": _pattern(rf"^(?:[*-] )?{TICK} ?\n"),
    "mine": _pattern(
        r"(?:\b(?:i am|i'm|i(?: have to| must)? vote|'?m voting|my vote(?: is)?):?|^vote:) \n",
        r"(?:^|\b(?:is|here's|add|adding|with|cast) )my \n|\bchang\w+ my \S+ (?:from \S+ )?to \n",
        rf"\n{_BINDING}? from (?:me|my side)\b",
    ),
    "first": _pattern(r"^(?:[*•-] |#+ )?[*_\[(]*(?:(?:an? )?(?:big|strong|late|belated) )?\n"),
    "clause": _pattern(
        r"(?:[.!]|(?:^|[.!] )[^:.!\n]*(?:[a-z][,;]| -|\bso|\blgtm)) [*_]*\n"
        rf"(?:{_BINDING}|[*_]*(?:$|[.,;!](?: |$)))"
    ),
    "former": _pattern(r"(?:\b(?:withdraw|retract)\w* my|\bvote from|\w{3}'s) \n"),
}
_BALLOTS = ("ticked", "mine", "first", "clause")
_HEDGE = _pattern(  # in the same form
    rf"\b(?:{_CONDITION}|(?:otherwise|would|maybe|said|says|voted)\b)[^.!]*\n",
    r"(?:\b(?:no|not|cannot|never)|n't) (?:(?!so )[^.,;!])*\n",
    rf"\n(?:[\w ()]{{0,12}}\?|'s| ?=| (?:is|was|or|than|votes)\b|{_BINDING}? from (?!m[ey]\b))",
)
# These three are matched just after a mark.
_PHONE = _pattern(r"[ -]?\(?\d{3}\)?[ .-]?\d{3}")
_GOVERNS = re.compile(  # a word that makes it a quantity or a noun: "-1 test", "my +1 lapses"
    r" (?!(?:binding|non|because|until|as|since|due|for|from|on|to|it|the|this|sorry)\b)[a-z\d]"
)
_RESERVATION = _pattern(
    rf"{_BINDING}?[ ,(]*(?:only |but )?{_CONDITION}| (?:\(?\d|more\b|from me \w)",
    r".*\b(?:crash|segfault|idea)\b",
    r"(?:(?![.!] ).)*\b(?:(?<!checked )if|unless|once|but|should|fails|broken)\b",
    r" (?:to|on|for|with) (?!(?:the |this )?(?:releas|rc|candidate|package|me\b|v?\d|this\W*$))",
)
# The rest are searched in whole lines.
_RUNS_ON = _pattern(r"\b(?:an?|my|the|is|then|than|of|to|three|binding|please vote)$")
_INTRODUCES = _pattern(r"^(?!hi\b|hello|dear).*(?<!vote)(?<!vote is):$")
_RETRACTS = _pattern(
    r"\b(?:withdraw|retract|rescind|ignore|disregard)\w* my (?:\w+ )?(?:vote|mail|approval)\b",
    r"\b(?:tak\w+ (?:it |that |this |my \w+ )?back|scratch that|wrong (?:thread|vote))\b",
)
_QUALIFIES = _pattern(
    _RETRACTS.pattern,
    r"\b(?:only (?:if|once)|conditional (?:up)?on|provided that|behalf|(?:his|her|their) vote)\b",
)
_OBJECTS = _pattern(
    _RETRACTS.pattern,
    r"\b(?:i (?:object|disapprove|vote)|chang\w+ my (?:vote|mind)|veto|abstain|minus one)\b|👎",
    r"(?:\bnot|n't) (?:be )?(?:release|ship)|\bhold (?:off|the|this)\b|(?<!not )\ba blocker\b",
    r"\b(?:wheel|sdist|candidate|release|rc ?\d*)s? (?:is broken|are broken|crash|segfault)",
    rf"^(?:-\d{{1,4}}|0|(?:.*\bbut )?no){_BINDING}?[.!]*$",
)
_APPROVES = _pattern(
    r"\b(?:lgtm|looks? (?:good|fine)|ship it|i approve|plus one)\b|👍",
    rf"^(?:\+\d+|yes|approved?){_BINDING}?[.!]*$|^{TICK} ?(?:release|approve|yes)\b",
)


@dataclass(frozen=True)
class Reading:
    line: str
    vote: int | None = None
    doubt: str = ""  # why there is no vote, or why `other` needs review beside it
    other: str = ""  # a line with a mark that differs from the vote
    echoes: Set[int] | None = None  # the votes in it, if it only quotes them or speaks of them


def read_reply(writing: Writing) -> Reading | None:
    """A vote, a doubt, or None if the reply holds neither."""
    if len(writing.marks) > MAX_MARKS:
        return Reading("", doubt=f"it holds more than {MAX_MARKS:,} numbers that look like votes")
    marks = {mark: where for mark in writing.marks if (where := _position(mark)) != "code"}
    chosen = {mark: where for mark, where in marks.items() if where != "empty box"}
    if ballot := next((mark for mark in chosen if _is_plain(writing, mark, chosen[mark])), None):
        return _weigh(writing, ballot, chosen)
    if line := writing.search(_OBJECTS):
        return Reading(line, doubt="it may object to the release, or take a vote back")
    if marks:
        worst = min(chosen or marks, key=lambda mark: mark.vote)
        why = "is no plain ballot" if worst.is_own else "is outside the sender's own words"
        cast = any(mark.is_own and chosen[mark] != "mentioned" for mark in chosen)
        echoes = None if cast else {mark.vote for mark in chosen}
        return Reading(worst.line.text, doubt=f"its {worst.sign} {why}", echoes=echoes)
    if line := writing.search(_APPROVES):
        return Reading(line, doubt="it gives an opinion, but no +1, 0 or -1", echoes={1})
    return None


def read_call(writing: Writing) -> Reading | None:
    """The caller's explicit vote, if any. A call's other marks are its rules and choices."""
    marks = [mark for mark in writing.marks if mark.is_own]
    own = [mark for mark in marks if _position(mark) == "mine"] or list(filter(_is_bare, marks))
    if len({mark.vote for mark in own}) != 1:
        return None
    if _is_plain(writing, own[0], _position(own[0])):
        return Reading(own[0].line.text, own[0].vote)
    return Reading(own[0].line.text, doubt=f"its {own[0].sign} is no plain ballot")


def _position(mark: Mark) -> str:
    if mark.sign == "+1" and _PHONE.match(mark.after):
        return "code"
    line = f"{mark.before}\n{mark.after}"
    inside = "inside" if re.search(r"(?i)\b(?:i|my|no|not)\b|n't", mark.before) else "mentioned"
    return next((name for name, pattern in _POSITIONS.items() if pattern.search(line)), inside)


def _is_bare(mark: Mark) -> bool:
    return bool(re.fullmatch(f"(?i){_BINDING}?", mark.after)) and _position(mark) == "first"


def _is_plain(writing: Writing, mark: Mark, where: str) -> bool:
    if where not in _BALLOTS or not mark.is_own or re.match(r".[ +-]|.10", mark.sign):
        return False
    if _HEDGE.search(f"{mark.before}\n{mark.after}"):
        return False
    above, below = writing.lines[mark.row - 1], writing.lines[mark.row + 1 : mark.row + 2]
    if mark.row and above.place is Place.OWN and not mark.before:
        runs_on = not mark.line.starts_paragraph and _RUNS_ON.search(above.text[-REACH:])
        if runs_on or (where != "mine" and _INTRODUCES.search(above.text)):
            return False
    if where == ("first" if mark.vote < 0 else "mine") and _GOVERNS.match(mark.after):
        return False
    if mark.vote < 0:  # "-1 until..." is a -1 today
        return True
    goes_on = [line.text for line in below if line.place is Place.OWN and not line.starts_paragraph]
    conditional = re.match(rf"(?i)(?:but )?{_CONDITION}[^?]*$", "".join(goes_on))
    return not (conditional or _RESERVATION.match(mark.after))


def _weigh(writing: Writing, ballot: Mark, marks: dict[Mark, str]) -> Reading:
    """A mark that is plain where it stands can still be undone by the rest of the mail."""
    line, vote = ballot.line.text, ballot.vote

    def doubt(other: str, why: str) -> Reading:
        return Reading(" / ".join(dict.fromkeys((line, other))), doubt=why)

    if other := next(filter(_QUALIFIES.search, writing.own), ""):
        return doubt(other, "its vote may be conditional, taken back, or somebody else's")
    listed = [mark for mark in marks if mark.is_own and marks[mark] == "first"]
    if vote >= 0 and len(listed) > 1 and not _is_bare(ballot):
        return doubt(listed[1].line.text, "it may list other people's votes")
    differing = [mark for mark in marks if mark.vote != vote]
    for mark in differing:
        if mark.is_own and marks[mark] != "former":
            return doubt(mark.line.text, "it holds two different votes")
    for mark in differing:
        in_log = mark.line.place is Place.ASIDE and marks[mark] == "mentioned"
        if not (mark.is_own or in_log):
            why = f"it also holds a {mark.sign}, outside the sender's own words"
            return Reading(line, vote, why, mark.line.text)
    return Reading(line, vote, other=" / ".join(mark.line.text[:REACH] for mark in differing))
