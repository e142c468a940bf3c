"""Splits a mail into lines, decides who wrote each, and finds the marks that look like votes.

Every line is kept, so mistaking a line for a quotation cannot hide a vote.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, lru_cache
from itertools import filterfalse, islice, pairwise
from typing import NamedTuple

MAX_MARKS = 10_000
MARK_CONTEXT = 120  # characters kept on each side of a mark, so that long lines stay fast
TICK = r"(?:[\[(] ?[xX*✓✔] ?[\])]|[☑☒])"

_MARK = re.compile(
    r"(?=[-+0\ufffdâ])(?:(?<![A-Za-z0-9+-])"
    r"(?:[+-](?:0?\.(?:9+|\d\d?)|[01](?:\.0)?)|^(?:\+\+1|--1|[+-]10+|[+-] 1(?=$| \(| from))"
    r"|(?:\ufffd|â\S\S)1)"  # a typographic minus, in a mail that declares the wrong charset
    r"(?![a-z0-9%]|[A-Z](?![a-z])|[.,:/-]\d|/\w)"
    r"(?!(?<=\+1)[ -]?\(?\d{3}\)?[ .-]?\d{3})"  # a telephone number
    r"|^0(?=[ (]+(?:non-?)?binding)|(?<=[\])] )0(?![\w.]|,\d))"
)
_LOOKALIKES = str.maketrans(
    dict.fromkeys("\u02d7\u2010\u2011\u2012\u2013\u2014\u2015\u2043\u2212\u2796", "-")
    | dict.fromkeys("\xad\u200b\u200c\u200d\u200e\u200f\u2060\ufe0f\ufeff")  # these have no width
    | {"\u2019": "'", "\u2795": "+"}
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # pasted from a terminal
_STRUCK = re.compile(r"~~[^~]+~~|(?:.\u0336)+")
_PREFIX = re.compile(r" {0,3}(?:(?:[A-Za-z]{0,12}>|\|) ?)+")
_HEADING = re.compile(  # of a signature or a quotation: a banner, a copied header, an attribution
    r"(?i)--$|-{2,} ?(?!begin pgp)\w.{0,200}--$"
    r"|\*?(?:from:.*@|sent:)|.{0,24}:.{0,40}\[vote\]"
    r"|(?=.{0,300}:$).*(?:\bwrote|@\S{1,80}>|\d:\d\d)|(?:\S+ ){1,2}wrote$"
)
_BROKEN_HEADING = re.compile(r"\d:\d\d.{0,80}<\S{0,80}$")  # "wrote:" went to the next line
_FENCE = re.compile(r"(?m)^[ \t]*```+[^`\n]*$")
_PASTE = re.compile(r"\$ |>>> .{0,200}\w[(\[]|@@ -|\+\+\+ |-----BEGIN PGP SIGNATURE")
_NO_LETTER = re.compile(r"[^\w\[\]]+|_")
_FULL_LINE = re.compile(r".{55,}[\w,]$")  # so long that a mail program may have wrapped it


class Origin(Enum):
    """Where a line of a mail comes from."""

    OWN = auto()  # the sender's own words
    ASIDE = auto()  # pasted, attached or struck out
    QUOTED = auto()  # behind `>`, or in a blockquote
    BELOW = auto()  # below a heading such as "Original Message": either a quotation or a reply


class Line(NamedTuple):
    text: str  # without its `>`, and with its white space collapsed
    origin: Origin
    is_boundary: bool = False  # a heading or an attachment: quoted text starts after it
    starts_paragraph: bool = True


_EDGE = Line("", Origin.ASIDE, is_boundary=True)  # so that each mark has a line above and below it


@dataclass(frozen=True, eq=False)
class Mark:
    row: int
    line: Line
    before: str
    sign: str  # as written, such as "+1" or "-0.5"
    after: str

    @property
    def vote(self) -> int:
        """A fraction counts as 0, and a garbled sign as a minus."""
        number = re.sub(r"(?<=.)[-+ ]|(?<=1)0+", "", self.sign)[:9]
        return int(float(number)) if number.isascii() else -1

    @property
    def is_own(self) -> bool:
        return self.line.origin is Origin.OWN

    def matches(self, *positions: re.Pattern[str]) -> bool:
        """Search the mark's line, with a newline in place of the mark."""
        return any(each.search(f"{self.before}\n{self.after}") for each in positions)


@dataclass(frozen=True, eq=False)
class ParsedText:
    lines: Sequence[Line]  # without the empty ones
    marks: Sequence[Mark]  # at most one more than MAX_MARKS
    parent: "ParsedText | None" = None

    @cached_property
    def own(self) -> list[str]:
        """The lines that the sender wrote."""
        written = (
            line.text for line in self.lines if line.origin is Origin.OWN and not line.is_boundary
        )
        return list(filterfalse(_BROKEN_HEADING.search, written))

    @property
    def prose(self) -> str:
        return " ".join(self.own)

    @cached_property
    def comparable(self) -> str:
        return "".join(comparable(line.text) for line in self.lines)

    def search(self, pattern: re.Pattern[str]) -> str:
        """Return the first matching line that the sender wrote, or may have written."""
        unmarked = (line for line in self.lines if line.origin in (Origin.OWN, Origin.BELOW))
        for line in islice((line for line in unmarked if pattern.search(line.text)), 100):
            copied = line.is_boundary or (
                self.parent and comparable(line.text) in self.parent.comparable
            )
            if line.origin is Origin.OWN or not copied:
                return line.text
        return ""


@lru_cache(1024)  # replies quote the same lines
def comparable(text: str) -> str:
    """Keep what survives any style of quoting: letters, digits and tick boxes."""
    return _NO_LETTER.sub("", re.sub(TICK, "[x]", text)).lower()


def parse_text(text: str, asides: Sequence[str] = ()) -> ParsedText:
    """`asides` are the mail's other texts, such as its subject and its attachments."""
    hidden = (Line(line.text, Origin.ASIDE, True) for line in _lines("\n\n".join(asides)))
    lines = [_EDGE, *hidden, *_lines(text), _EDGE]
    return ParsedText(lines, list(islice(_marks(lines), MAX_MARKS + 1)))


def _marks(lines: list[Line]) -> Iterator[Mark]:
    for row, line in enumerate(lines):
        for mark in _MARK.finditer(line.text):
            start, end = mark.span()
            before, after = (
                line.text[max(0, start - MARK_CONTEXT) : start],
                line.text[end : end + MARK_CONTEXT],
            )
            yield Mark(row, line, before, mark[0], after)


def _lines(source: str) -> Iterator[Line]:
    source = _COLOUR.sub("", unicodedata.normalize("NFKC", source).translate(_LOOKALIKES))
    rows = [
        (row, not up.strip()) for up, row in pairwise(["", *source.splitlines()]) if row.strip()
    ]
    fences = len(_FENCE.findall(source)) // 2 * 2  # those still ahead: odd inside a code fence
    region, pasting, above = Origin.OWN, False, Line("", Origin.OWN)
    for (row, starts), (below, _) in pairwise([*rows, ("", True)]):
        line, is_fence = " ".join(row.split()), bool(fences and _FENCE.match(row))
        fences -= is_fence
        quote_above, quote_below = above.origin is Origin.QUOTED, _PREFIX.match(below)
        escaped = not (quote_above or quote_below) and line.startswith((">From ", "- -"))
        text, origin = line[1:].lstrip() if escaped else line, region  # mbox and PGP escape lines
        pasting = (pasting and not starts) or bool(not quote_above and _PASTE.match(text))
        if (pasting or is_fence or fences % 2) and region is Origin.OWN:
            origin = Origin.ASIDE
        elif prefix := _PREFIX.match(text):
            origin, text = Origin.QUOTED, text[prefix.end() :]
        elif quote_above and quote_below and not starts and _FULL_LINE.match(above.text):
            origin = Origin.QUOTED
        heading = (":" in text or text.endswith(("--", "wrote"))) and bool(_HEADING.match(text))
        if above.is_boundary and text and not (starts or above.text.endswith((":", "--"))):
            heading |= quote_above == (origin is Origin.QUOTED)  # copied headers fill a paragraph
        if origin is Origin.OWN and heading and not (quote_below and text.endswith(":")):
            region = Origin.BELOW
        if origin is Origin.OWN and ("~~" in text or "\u0336" in text):
            yield Line(re.sub("[~\u0336]", "", " ".join(_STRUCK.findall(text))), Origin.ASIDE)
            text = _STRUCK.sub("", text).strip()
        above = Line(text, origin, heading, starts)
        if text:
            yield above
