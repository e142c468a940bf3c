"""Decides whether a mark is a ballot: it must be in a ticked box, or be a line or clause by itself.

Any other mark is listed for review. The few English words that are matched here either send more
mails to review, or show that a vote is the sender's own ("I vote").
"""

import re
from dataclasses import dataclass

from tenure_release.tally.text.lines import MARK_CONTEXT, MAX_MARKS, TICK, Mark, Origin, ParsedText


def pattern(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives), re.IGNORECASE)


_BINDING = r"(?:[ ,(\[]*(?:non[- ]?)?binding\b[)\]]?)"
_CONDITION = r"(?:if|unless|once|when|until|after|assuming|provided|pending|subject to)\b"

# Patterns for Mark.matches, in which \n stands for the mark.
_CODE = pattern(r"[\w)\]](?<!vote)(?:[\[=]|\((?:[\w.-]+, ?)*)\n")
_EMPTY_BOX = pattern(r"(?:\[[ _]*\]|\( \)|☐) ?\n")
_FIRST = pattern(rf"^(?:[*•-] |#+ )?(?:{TICK} ?|[*_\[(]*(?:(?:an? )?(?:big|strong|late) )?)\n")
_CLAUSE = pattern(
    r"(?:[.!]|(?:^|[.!] )[^:.!\n]*(?:[a-z][,;]| -|\bso|\blgtm)) [*_]*\n"
    rf"(?:{_BINDING}|[*_]*(?:$|[.,;!](?: |$)))"
)
_MINE = pattern(
    r"\b(?:i am|i'm|i(?: have to| must)? vote|a?m voting|my vote(?: is)?(?: still)?):? \n",
    r"^vote: \n",
    r"(?:^|\b(?:is|here's|add|adding|with|cast) )my \n|\bchang\w+ my \S+ (?:from \S+ )?to \n",
    rf"\n{_BINDING}? from (?:me|my side)\b",
)
_FORMER = pattern(r"(?:\b(?:withdraw|retract)\w* my|\bvote from|\w{3}'s) \n")
_PERSONAL = pattern(r"(?:\b(?:i|my|no|not)\b|n't).*\n")
_HEDGED = pattern(
    rf"\b(?:{_CONDITION}|(?:otherwise|would|maybe|said|says|voted)\b)[^.!]*\n",
    r"(?:\b(?:no|not|cannot|never)|n't) (?:(?!so )[^.,;!])*\n",
    rf"\n(?:[\w ()]{{0,12}}\?|'s| ?=| (?:is|was|or|than|votes)\b|{_BINDING}? from (?!m[ey]\b))",
)
_NOUN = re.compile(  # the next word makes it a quantity or a noun: "-1 test", "my +1 lapses"
    r"\n (?!(?:binding|non|because|until|as|since|due|for|from|on|to|it|the|this|sorry)\b)[a-z\d]"
)
_WITH_RESERVATION = pattern(
    rf"\n(?:{_BINDING}?[ ,(]*(?:only |but )?{_CONDITION}| (?:\(?\d|more\b|from me \w))",
    r"\n.*\b(?:crash|segfault|idea)\b",
    r"\n(?:(?![.!] ).)*\b(?:(?<!checked )if|unless|once|but|should|fails|broken)\b",
    r"\n (?:to|on|for|with) (?!(?:the |this )?(?:releas|rc|candidate|package|me\b|v?\d|this\W*$))",
)

# Patterns for whole lines.
_RUNS_ON = pattern(r"\b(?:an?|my|the|is|then|than|of|to|three|binding|please vote)$")
_INTRODUCES = pattern(r"^(?!hi\b|hello|dear).*(?<!vote)(?<!vote is):$")
_RETRACTS = (
    r"\b(?:withdraw|retract|rescind|ignore|disregard)\w* my (?:\w+ )?(?:vote|mail|approval)\b"
    r"|\b(?:tak\w+ (?:it |that |this |my \w+ )?back|scratch that|wrong (?:thread|vote))\b"
)
_QUALIFIES = pattern(
    _RETRACTS,
    r"\b(?:only (?:if|once)|conditional (?:up)?on|provided that|behalf|(?:his|her|their) vote)\b",
)
_OBJECTS = pattern(
    _RETRACTS,
    r"\b(?:i (?:object|vote|no longer)|veto|abstain|minus one)\b|👎",
    r"\bmy (?:vote|mind)\b(?! stands| is binding)",
    r"(?:\bnot|n't) (?:be )?(?:release|ship)|\bhold (?:off|the|this)\b|(?<!not )\ba blocker\b",
    r"\b(?:wheel|sdist|candidate|release|rc ?\d*)s? (?:is broken|are broken|crash|segfault)",
    rf"^(?:-\d{{1,4}}|0|(?:.*\bbut )?no){_BINDING}?[.!]*$|\bdisapprove",
)
_APPROVES = pattern(
    r"\b(?:lgtm|looks? (?:good|fine)|ship it|i approve|plus one)\b|👍",
    rf"^(?:\+\d+|yes|approved?){_BINDING}?[.!]*$|^{TICK} ?(?:release|approve|yes)\b",
)


@dataclass(frozen=True)
class Reading:
    """What one mail's words mean. It is false if they hold neither a vote nor a doubt."""

    line: str = ""  # the line that the vote or the doubt comes from
    vote: int | None = None
    doubt: str = ""  # why there is no vote, or why `other` needs review beside it
    other: str = ""  # a line with a mark that differs from the vote
    mentioned: set[int] | None = None  # the votes in it, if it only quotes or discusses them

    def __bool__(self) -> bool:
        return bool(self.line or self.doubt)


def read_reply(parsed: ParsedText) -> Reading | None:
    """A vote, a doubt, or None if the reply holds neither."""
    if len(parsed.marks) > MAX_MARKS:
        return Reading(doubt=f"it holds more than {MAX_MARKS:,} numbers that look like votes")
    marks = [mark for mark in parsed.marks if not mark.matches(_CODE)]
    chosen = [mark for mark in marks if not mark.matches(_EMPTY_BOX)]
    if ballot := next((mark for mark in chosen if _is_plain(parsed, mark)), None):
        return _check_rest(parsed, ballot, chosen)
    if line := parsed.search(_OBJECTS):
        return Reading(line, doubt="it may object to the release, or take a vote back")
    if marks:
        worst = min(chosen or marks, key=lambda mark: mark.vote)
        why = "is not a plain ballot" if worst.is_own else "is outside the sender's own words"
        cast = any(mark.is_own and not _is_mention(mark) for mark in chosen)
        mentioned = None if cast else {mark.vote for mark in chosen}
        return Reading(worst.line.text, doubt=f"its {worst.sign} {why}", mentioned=mentioned)
    if line := parsed.search(_APPROVES):
        return Reading(line, doubt="it gives an opinion, but no +1, 0 or -1", mentioned={1})
    return None


def read_call(parsed: ParsedText) -> Reading | None:
    """The caller's explicit vote, if any. A call's other marks are its rules and choices."""
    marks = [mark for mark in parsed.marks if mark.is_own]
    own = [mark for mark in marks if mark.matches(_MINE)] or list(filter(_is_bare, marks))
    if len({mark.vote for mark in own}) != 1:
        return None
    line, vote = own[0].line.text, own[0].vote
    return (
        Reading(line, vote)
        if _is_plain(parsed, own[0])
        else Reading(line, doubt="it is not a plain ballot")
    )


def _is_mention(mark: Mark) -> bool:
    return not mark.matches(_FIRST, _CLAUSE, _MINE, _FORMER, _PERSONAL)


def _is_bare(mark: Mark) -> bool:
    return mark.matches(_FIRST) and bool(re.fullmatch(f"(?i){_BINDING}?", mark.after))


def _is_plain(parsed: ParsedText, mark: Mark) -> bool:
    """Whether a mark is positioned as a ballot, and the words around it do not hedge it."""
    odd = re.match(r"[^-+0]|.[ +-]|.10", mark.sign)  # a garbled sign, "+ 1", "--1" or "+100"
    if odd or not (mark.is_own and mark.matches(_FIRST, _CLAUSE, _MINE)) or mark.matches(_HEDGED):
        return False
    mine = mark.matches(_MINE)
    above, below = parsed.lines[mark.row - 1], parsed.lines[mark.row + 1]
    if above.origin is Origin.OWN and not mark.before:
        runs_on = not mark.line.starts_paragraph and _RUNS_ON.search(above.text[-MARK_CONTEXT:])
        if runs_on or (not mine and _INTRODUCES.search(above.text)):
            return False
    if mark.vote < 0:  # "-1 until..." is a -1 today
        return mine or not mark.matches(_NOUN)
    goes_on = below.origin is Origin.OWN and not below.starts_paragraph
    conditional = goes_on and re.match(rf"(?i)(?:but )?{_CONDITION}[^?]*$", below.text)
    return not (conditional or mark.matches(_WITH_RESERVATION) or (mine and mark.matches(_NOUN)))


def _check_rest(parsed: ParsedText, ballot: Mark, marks: list[Mark]) -> Reading:
    """Check that the rest of the mail does not contradict a plain ballot."""
    line, vote = ballot.line.text, ballot.vote
    differing = [mark for mark in marks if mark.vote != vote]
    if any(map(_QUALIFIES.search, parsed.own)):
        return Reading(line, doubt="its vote may be conditional, taken back, or somebody else's")
    if (
        vote >= 0
        and sum(mark.is_own and mark.matches(_FIRST) for mark in marks) > 1
        and not _is_bare(ballot)
    ):
        return Reading(line, doubt="it may list other people's votes")
    if any(mark.is_own and not mark.matches(_FORMER) for mark in differing):
        return Reading(line, doubt="it holds two different votes")
    answered = {mark.vote for mark in (parsed.parent or parsed).marks if mark.is_own}
    if line == "+1" and answered == {-1} and parsed.lines[ballot.row - 1].origin is Origin.QUOTED:
        return Reading(line, doubt="it may only agree with the -1 that it quotes")
    for mark in differing:
        if not (mark.is_own or (mark.line.origin is Origin.ASIDE and _is_mention(mark))):
            why = f"it also holds a {mark.sign}, outside the sender's own words"
            return Reading(line, vote, why, mark.line.text)
    logged = (mark.line.text[:MARK_CONTEXT] for mark in differing if not mark.is_own)
    return Reading(line, vote, other=" / ".join(logged))
