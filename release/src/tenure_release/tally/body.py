"""The text that a mail program would show, from any MIME structure and encoding."""

import html
import re
from email import errors, message_from_bytes
from email.message import Message

MAX_PARTS = 100  # which also bounds their nesting
MAX_TYPE_BYTES = 4096
MAX_TEXT_BYTES = 4 * 2**20

_CONTENT_TYPE = re.compile(rb"^content-type:.*(?:\n[ \t].*){0,4096}", re.IGNORECASE | re.MULTILINE)
_BAD_BASE64 = (errors.InvalidBase64CharactersDefect, errors.InvalidBase64LengthDefect)

# html.parser takes quadratic time on unclosed tags in some supported Pythons.
_MARKUP = re.compile(r"(?s)<!--.*?(?:-->|\Z)|<[!?][^<>]*>|<(/?)([A-Za-z][\w:]*+)[^<>]*>|([^<]+|<)")
_BREAKS = frozenset({"blockquote", "br", "div", "h1", "h2", "h3", "hr", "li", "p", "pre", "tr"})
_HIDDEN = ("style", "script", "title", "s", "strike", "del")


class Unreadable(Exception):
    """Says why a mail's text cannot be read."""


def read_body(source: bytes) -> str:
    for number, header in enumerate(_CONTENT_TYPE.finditer(source), 1):
        if number > MAX_PARTS:
            raise Unreadable(f"it has more than {MAX_PARTS} MIME parts")
        if len(header[0]) > MAX_TYPE_BYTES:
            raise Unreadable(f"it has a Content-Type longer than {MAX_TYPE_BYTES} bytes")
    try:
        text = _text(message_from_bytes(source))
    except (errors.MessageError, LookupError, RecursionError, TypeError, ValueError):
        raise Unreadable("its MIME structure is broken") from None
    if not text.strip():
        raise Unreadable("it has no text that can be read")
    return text


def decode(raw: bytes, charset: str | None = None) -> str:
    """Labels are often missing or wrong; the signs and digits of a vote survive the fallback."""
    for encoding in (charset or "utf-8", "utf-8"):
        try:
            return raw.decode(encoding)
        except (LookupError, ValueError):
            continue
    return raw.decode("cp1252", "replace")


def _text(part: Message) -> str:
    """Attachments and enclosed mails are not the sender's words."""
    if part.get_content_disposition() == "attachment":
        return ""
    payload = part.get_payload()
    if part.get_content_maintype() == "multipart" and isinstance(payload, list):
        children = [child for child in payload if isinstance(child, Message)]
        if part.get_content_subtype() != "alternative":
            return "\n".join(_text(child) for child in children if "name=" not in _labels(child))
        children.sort(key=lambda child: child.get_content_type() != "text/plain")
        return next(filter(str.strip, map(_text, children)), "")
    if part.get_content_type() not in ("text/plain", "text/html"):
        return ""
    raw = part.get_payload(decode=True)
    if not isinstance(raw, bytes) or any(isinstance(each, _BAD_BASE64) for each in part.defects):
        raise Unreadable("its base64 is damaged")
    if len(raw) > MAX_TEXT_BYTES:
        raise Unreadable(f"its text is larger than {MAX_TEXT_BYTES >> 20} MiB")
    text = decode(raw, part.get_content_charset())
    return _from_html(text) if part.get_content_subtype() == "html" else text


def _labels(part: Message) -> str:
    """The headers in which a part that is a file has its name."""
    return f"{part.get('content-type')} {part.get('content-disposition')}".lower()


def _from_html(markup: str) -> str:
    """Plain text, with `>` before each quoted line."""
    depth = dict.fromkeys(("blockquote", "pre", *_HIDDEN), 0)
    pieces = []
    for token in _MARKUP.finditer(markup):
        closing, tag, text = token[1], (token[2] or "").lower(), token[3]
        if tag in depth:
            depth[tag] = max(0, depth[tag] + (-1 if closing else 1))
        newline = "\n> " if depth["blockquote"] else "\n"
        if tag in _BREAKS:
            pieces.append(newline)
        elif tag == "td":
            pieces.append(" ")
        elif text and not any(depth[hidden] for hidden in _HIDDEN):
            pieces.append(re.sub(r"\r?\n", newline if depth["pre"] else " ", html.unescape(text)))
    return "".join(pieces)
