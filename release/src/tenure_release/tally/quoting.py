"""Tell what a sender wrote from what they quoted or pasted."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

GAP = ">"  # the line that stands where a quotation or a paste was left out

_LOOKALIKES = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-")  # hyphens, dashes and the minus sign
    | dict.fromkeys("\u200b\u200e\u200f\u2060\ufeff")  # characters without width
    | {"\u2019": "'"}
    | {chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F)}  # full-width ASCII
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # pasted from a terminal
_BANNER = re.compile(
    r"(?i)-{2,} ?(?:original|forwarded|reply message|replied|ursprüngliche|weitergeleitete"
    r"|message d'origine|mensa[gj]em? original|messaggio originale|oorspronkelijk|原始|回复的)"
    r".{0,40}--|begin forwarded message:"
)
_FROM_FIELD = re.compile(r"(?i)\*?(?:from|von|de|da|van|från|fra|od|от|发件人|差出人) ?:")
_NEXT_FIELD = re.compile(
    r"(?i)\*?(?:sent|date|datum|to|subject|gesendet|envoyé|enviad[oa](?: e[lm])?|inviato|verzonden"
    r"|skickat|sendt|odesláno|отправлено|发送时间|日期|送信日時) ?:"
)
_ATTRIBUTION = re.compile(
    r"(?i)(?:\b(?:wrote|writes|schrieb|schreef|skrev|écrit|escribió|escreveu|scritto|napisał|пишет)"
    r"\b.{0,120}|写道|@\S{1,80}>):$|^(?:-{2,} .*|\S+(?: \S+)?) wrote(?: -{2,})?$"
)
_FOOTER = re.compile(
    r"(?i)confidentiality notice|this (?:e-?mail|message|communication)\b.{0,80}\bconfidential"
)
_LABEL = re.compile(r"\*?[^\W\d][\w -]{0,19}[:\uff1a]")
_COPIED_SENDER = re.compile(rf"{_LABEL.pattern}.{{0,100}}\w@\w")
_COPIED_SUBJECT = re.compile(rf"(?i){_LABEL.pattern}.{{0,40}}\[vote\]")
_HEADER_LINES = 6  # of a copied block, below its first
_FULL_LINE = re.compile(r">.{55,}[\w,]$")  # which a mail program may have broken
_PROMPT = re.compile(r">>> .{0,200}\w[(\[]|\$ ")
_OUTPUT = re.compile(r"-[\d.]+")
_QUOTED_TICK = re.compile(r"(?i)> ?(?:[*-] )?\[ ?[x*✓✔] ?\] ?[+-]?[01]\b")


@dataclass(frozen=True)
class Writing:
    own: tuple[str, ...]  # lines, with their white space collapsed
    unsure: tuple[str, ...]  # a signature, or what may be a quotation without marks
    loose: frozenset[str]  # lines of `own` that may belong to the quotation or the prompt above
    ticked: str  # a quoted line with a ticked box


def split_writing(text: str) -> Writing:
    text = _COLOUR.sub("", text).translate(_LOOKALIKES)
    lines = [" ".join(line.split()) for line in _without_pastes(text.splitlines())]
    written = [line for line in lines if line]
    own: list[str] = []
    unsure: list[str] = []
    current = own
    passed = 0  # of the written lines
    for line in lines:
        if not line or (line[0] == ">" and not line.startswith(">From ")):  # as most lines are
            current.append(line and GAP)
            passed += bool(line)
            continue
        above = written[passed - 1] if passed else ""
        below = written[passed + 1 : passed + 1 + _HEADER_LINES]
        passed += 1
        if _BANNER.match(line) or _starts_header_block(line, below):
            break
        quote_follows = bool(below) and below[0].startswith(">")
        if line.startswith(">From ") and not (above.startswith(">") or above.endswith(":")):
            # An mbox escapes "From " so; only its neighbours tell it from a quotation.
            (unsure if quote_follows else current).append(line[1:])
        elif line.startswith(">"):
            current.append(GAP)
        else:
            if _FOOTER.match(line):
                current = unsure
            current.append(line)
            if line == "--" or (_ATTRIBUTION.search(line[-200:]) and not quote_follows):
                current = unsure
    triples = zip(lines, lines[1:], [*lines[2:], ""], strict=False)
    loose = frozenset(line for above, line, below in triples if _runs_on(above, line, below))
    return Writing(tuple(own), tuple(unsure), loose, next(filter(_QUOTED_TICK.match, written), ""))


def _runs_on(above: str, line: str, below: str) -> bool:
    """Whether it may be the end of a quoted line that was wrapped, or what a prompt printed."""
    if not line or line[0] == ">":
        return False
    if below.startswith(">") and _FULL_LINE.match(above):
        return True
    return bool(_PROMPT.match(above) and _OUTPUT.fullmatch(line))


def _starts_header_block(line: str, below: list[str]) -> bool:
    """Outlook quotes a mail under a copy of its headers, with no other mark."""
    if _FROM_FIELD.match(line) and any(map(_NEXT_FIELD.match, below[:2])):
        return True
    if not _COPIED_SENDER.match(line):
        return False
    # In any language: labelled lines, from an address down to the vote's subject.
    return any(map(_COPIED_SUBJECT.match, takewhile(_LABEL.match, below)))


def _without_pastes(lines: list[str]) -> Iterator[str]:
    """Leave out fenced code, the hunks of a diff and PGP signatures."""
    fences = sum(map(_is_fence, lines))
    inside = ""
    for line in lines:
        if _is_fence(line):
            fences -= 1
            inside = "fence" if inside != "fence" and fences else ""
            yield GAP
        elif inside == "fence" or (inside == "hunk" and line.startswith(("+", "-", " "))):
            continue
        elif inside == "pgp":
            inside = "" if line.startswith("-----END PGP") else inside
        elif line.startswith(("@@ -", "+++ b/")):
            inside = "hunk"
            yield GAP
        elif line.startswith("-----BEGIN PGP SIGNATURE"):
            inside = "pgp"
        else:
            inside = ""
            yield line[2:] if line.startswith("- -") else line  # PGP's escape of a dash


def _is_fence(line: str) -> bool:
    return "```" in line and line.lstrip().startswith("```") and line.count("```") == 1
