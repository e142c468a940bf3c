"""Reads a server's error response: its reason, with any secret removed, and when to retry."""

import base64
import contextlib
import html
import json
import os
import re
import time
from collections.abc import Iterable
from email.utils import mktime_tz, parsedate_tz
from html.parser import HTMLParser
from urllib.parse import quote, quote_plus

import requests
import urllib3

_MAX_BODY_BYTES = 2**16
_MAX_REASON_CHARS = 1000
_TOKENS = r"pypi-[\w-]{20,}|(?<=Basic )[\w+/=]{8,}"
_MAX_NAME_CHARS = 20  # some indexes take the token as the user's name
_EXHAUSTED_QUOTA = re.compile(r";\s*r=0;\s*t=([0-9]{1,9})\b")


def reason(response: requests.Response) -> str:
    """Return the status and the body's text on one line. An index may give its reason in either."""
    # Hide secrets before the text is shortened, which could leave half of one.
    secrets = secrets_of([response.request])
    body = secrets.sub("***", _body(response))
    if "html" in response.headers.get("Content-Type", "") or body.lstrip().startswith("<"):
        page = _Text()
        page.feed(body)
        page.close()
        body = secrets.sub("***", "".join(page.parts))
    phrase = secrets.sub("***", response.reason or "")
    status = f"{response.status_code} {phrase}".strip()
    lines = dict.fromkeys(" ".join(line.split()) for line in body.splitlines())
    text = " ".join(line for line in lines if line not in ("", phrase, status))
    return (f"{status}: {text}" if text else status)[:_MAX_REASON_CHARS]


def retry_after(response: requests.Response) -> float:
    """Return how many seconds the server asks us to wait, or 0.

    PyPI reports its limit on new projects only in the `RateLimit` header.
    """
    value = response.headers.get("Retry-After", "").strip()
    if re.fullmatch(r"[0-9]{1,12}", value):
        return int(value)
    if (then := _time(value)) is not None:  # a date: compare it with the server's own clock
        return max(0, then - (_time(response.headers.get("Date", "")) or time.time()))
    quotas = response.headers.get("RateLimit", "") if response.status_code == 429 else ""
    return max(map(int, _EXHAUSTED_QUOTA.findall(quotas)), default=0)


def _time(text: str) -> float | None:
    with contextlib.suppress(ValueError, OverflowError):
        return mktime_tz(fields) if (fields := parsedate_tz(text)) else None
    return None


def _body(response: requests.Response) -> str:
    with contextlib.suppress(urllib3.exceptions.HTTPError):  # the status is enough without a body
        body: bytes = response.raw.read(_MAX_BODY_BYTES, decode_content=True)
        return body.decode(errors="replace")
    return ""


def secrets_of(sent: Iterable[requests.PreparedRequest]) -> re.Pattern[str]:
    """Return a pattern for the credentials that were sent. A server may echo them in an error,
    escaped or split over lines."""
    words = [os.fsencode(os.environ.get("TWINE_PASSWORD", ""))]
    for request in sent:
        scheme, _, encoded = str(request.headers.get("Authorization", "")).partition(" ")
        if scheme == "Basic":
            name, _, password = base64.b64decode(encoded).partition(b":")
            words += [encoded.encode(), password, name if len(name) > _MAX_NAME_CHARS else b""]
    forms = {escape(word) for word in words for escape in (quote, quote_plus)}
    for text in {word.decode(code, "replace") for word in words for code in ("utf-8", "latin-1")}:
        forms |= {text, html.escape(text), json.dumps(text)[1:-1], repr(text)[1:-1]}
    compact = ("".join(each.split()) for each in sorted(forms, key=len, reverse=True))
    patterns = (r"\s*".join(map(re.escape, each)) for each in compact if each)
    return re.compile("|".join([_TOKENS, *patterns]))


class _Text(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._hidden = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._hidden = tag in ("script", "style", "title")
        self.parts.append("\n" if tag in ("br", "div", "h1", "h2", "li", "p", "pre") else "")

    def handle_endtag(self, tag: str) -> None:
        self.handle_starttag(tag, ())
        self._hidden = False

    def handle_data(self, data: str) -> None:
        self.parts.append("" if self._hidden else data)
