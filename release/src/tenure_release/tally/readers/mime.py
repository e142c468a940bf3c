"""Extracts the text that a mail program would show, from any MIME structure and encoding."""

import html
import re
from collections import Counter
from email import errors, message_from_bytes
from email.message import Message
from typing import cast

from tenure_release.tally.mail import MAX_TEXT_BYTES, Body
from tenure_release.tally.text.lines import parse_text

MAX_PARTS = 100  # this also limits how deeply they nest
# Mail programs often put one of these labels on text that is in its superset.
_SUPERSETS = {"us-ascii": "utf-8", "ascii": "utf-8", "iso-8859-1": "cp1252"}
MAX_TYPE_BYTES = 4096

_CONTENT_TYPE = re.compile(rb"^content-type:.*(?:\n[ \t].*){0,4096}", re.IGNORECASE | re.MULTILINE)
_BAD_BASE64 = errors.InvalidBase64CharactersDefect | errors.InvalidBase64LengthDefect

# html.parser takes quadratic time on unclosed tags in some supported Pythons.
_MARKUP = re.compile(r"<(/?)([A-Za-z][\w:]*+)[^<>]*>|([^<]+|<)")
_HEAD = re.compile(r"(?is)<!--.*?(?:-->|\Z)|<[!?][^<>]*>|<(style|script|title)\b.*?(?:/\1\s*>|\Z)")
_LINE_TAGS = {"blockquote", "div", "h1", "h2", "h3", "hr", "li", "pre", "td", "tr"}
_STRIKES = re.compile(r"(?i)^<(?:s|strike|del)\b|line-through|display: ?none")


class Unreadable(Exception):
    """A mail's text cannot be read. The message says why."""


def read_body(source: bytes) -> Body:
    types, asides = _CONTENT_TYPE.findall(source), list[str]()
    try:
        if any(len(each) > MAX_TYPE_BYTES for each in types):
            raise Unreadable(f"it has a Content-Type longer than {MAX_TYPE_BYTES} bytes")
        if len(types) > MAX_PARTS:
            raise Unreadable(f"it has more than {MAX_PARTS} MIME parts")
        text = _text(message_from_bytes(source), asides)
    except Unreadable as error:
        return Body("", defect=str(error))
    except (errors.MessageError, LookupError, RecursionError, TypeError, ValueError):
        return Body("", defect="its MIME structure is broken")
    return Body(text, asides, "" if text.strip() else "it has no text that can be read")


def _text(part: Message, asides: list[str], shown: bool = True) -> str:
    """Return the part's visible text, and append any other text in it to `asides`."""
    if not isinstance(payload := part.get_payload(), list):
        return _decoded(part, shown) if part.get_content_maintype() == "text" else ""
    texts = []
    for child in cast(list[Message], payload):
        is_file = child.get_filename() or child.get_content_disposition() == "attachment"
        if not is_file and re.match("text/plain|text/html|multipart", child.get_content_type()):
            texts.append(_text(child, asides, shown))
        else:
            asides.append(_text(child, asides, shown=False))
    asides.append(part.epilogue or "")
    if part.get_content_subtype() != "alternative":
        return "\n".join(texts)
    # Prefer the plain text, unless the HTML strikes something out, which plain text cannot show.
    text, *others = sorted(texts, key=lambda text: ("~~" not in text, not text.strip())) or [""]
    asides.extend(other for other in others if _signs(other) - _signs(text))
    return text


def _signs(text: str) -> Counter[str]:
    return Counter(mark.sign for mark in parse_text(text).marks)


def _decoded(part: Message, shown: bool) -> str:
    raw = cast(bytes, part.get_payload(decode=True))
    if shown and any(isinstance(each, _BAD_BASE64) for each in part.defects):
        raise Unreadable("its base64 is damaged")
    if shown and len(raw) > MAX_TEXT_BYTES:
        raise Unreadable(f"its text is larger than {MAX_TEXT_BYTES >> 20} MiB")
    charset = part.get_content_charset("utf-8")
    try:
        text = raw.decode(_SUPERSETS.get(charset, charset), "replace")
    except (LookupError, ValueError):  # the label names no character set
        text = raw.decode("utf-8", "replace")
    if shown and text and not any(map(str.isascii, text)):  # not even a space or a line break
        raise Unreadable("its text may not be in the character set that it declares")
    return _from_html(text) if part.get_content_subtype() == "html" else text


def _from_html(markup: str) -> str:
    """Plain text, with `>` before each quoted line and `~~` around what is struck out."""
    depth, pieces = Counter[str](), ["\n"]
    struck, by_class = None, re.search(r"\{[^{}]{0,300}line-through", markup)
    for token in _MARKUP.finditer(_HEAD.sub("", markup)):
        closing, tag, text = token[1], (token[2] or "").lower(), token[3]
        depth[tag] = max(0, depth[tag] + (-1 if closing else 1))
        if struck and depth[struck[0]] < struck[1]:
            struck = None
        elif not (closing or struck or tag in ("", "br", "hr", "img")):
            strikes = _STRIKES.search(token[0]) or (by_class and "class=" in token[0])
            struck = (tag, depth[tag]) if strikes else None
        in_line = pieces[-1] != "\n"
        if tag in ("br", "p") or (tag in _LINE_TAGS and in_line):
            pieces.append("\n")
        elif text and (in_line or text.strip()):
            quote = "> " if depth["blockquote"] else ""
            text = re.sub(r"\S.*", r"~~\g<0>~~", text) if struck else text
            text = re.sub(r"\r?\n", f"\n{quote}" if depth["pre"] else " ", text)
            pieces.append(html.unescape(text if in_line else quote + text))
    return "".join(pieces).replace("~~~~", "")
