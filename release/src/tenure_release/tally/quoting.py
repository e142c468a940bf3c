"""Tell what a sender wrote from what they quoted or pasted."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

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
    r"\b.{0,120}|写道|@\S{1,80}>):$"
)


@dataclass(frozen=True)
class Writing:
    own: tuple[str, ...]  # lines, with their white space collapsed
    unsure: tuple[str, ...]  # a signature, or what may be a quotation without marks


def split_writing(text: str) -> Writing:
    text = _COLOUR.sub("", text).translate(_LOOKALIKES)
    lines = [" ".join(line.split()) for line in _without_pastes(text.splitlines())]
    written = [line for line in lines if line]
    own: list[str] = []
    unsure: list[str] = []
    current = own
    passed = 0  # of the written lines
    for line in lines:
        if not line:
            current.append(line)
            continue
        above, below = written[passed - 1] if passed else "", written[passed + 1 : passed + 3]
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
            current.append(line)
            if line == "--" or (_ATTRIBUTION.search(line[-200:]) and not quote_follows):
                current = unsure
    return Writing(tuple(own), tuple(unsure))


def _starts_header_block(line: str, below: list[str]) -> bool:
    """Outlook quotes a mail under a copy of its headers, with no other mark."""
    return bool(_FROM_FIELD.match(line)) and any(map(_NEXT_FIELD.match, below))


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
    return line.lstrip().startswith("```") and line.count("```") == 1
