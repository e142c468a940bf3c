"""Checks the URLs at which a candidate is hosted, and to which a release is uploaded."""

import ipaddress
import urllib.request
from http.client import HTTPException
from urllib.parse import SplitResult, urlsplit

from tenure_release.errors import BadInput


def checked_base_url(url: str, what: str = "--base-url") -> str:
    parts = _split(url, what)
    web = parts.scheme in ("https", "http") and parts.hostname
    if not (web or (parts.scheme == "file" and parts.path)):
        raise BadInput(f"{what} must be an https, http or file URL, not {url!r}")
    return url if url.endswith("/") else f"{url}/"


def checked_upload_url(url: str, what: str = "--repository-url") -> str:
    parts = _split(url, what)
    if parts.scheme not in ("https", "http") or not parts.hostname:
        raise BadInput(f"{what} must be an https URL, not {url!r}")
    if parts.scheme == "http" and not is_loopback(url):
        raise BadInput(f"{url} would get the password in clear text", tip="Use https.")
    return url


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def page_contains(url: str, token: str) -> bool:
    """Whether the loopback page at `url` holds `token`. Proxies and redirects are not used."""
    if not is_loopback(url):
        return False
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.HTTPHandler())
    try:
        page = opener.open(url, timeout=10)
        if page is None:  # not http
            return False
        with page:
            return token.encode() in page.read(2**16)
    except (OSError, HTTPException):
        return False


def _split(url: str, option: str) -> SplitResult:
    # These messages leave the URL out, since it may hold a secret.
    try:
        parts = urlsplit(url)
        _ = parts.port
    except ValueError:
        raise BadInput(f"{option} is not a valid URL") from None
    if "@" in url or parts.query or parts.fragment or " " in url or not url.isprintable():
        raise BadInput(
            f"{option} cannot hold a password, a query, a fragment or white space",
            tip="Credentials go in TWINE_USERNAME and TWINE_PASSWORD.",
        )
    return parts
