"""Finds out which files an index has, from the same simple pages (PEP 503) that pip reads."""

import contextlib
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from html.parser import HTMLParser
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

import requests
from packaging.utils import canonicalize_name

from tenure_release.archives.reading import MAX_UNPACKED_BYTES
from tenure_release.errors import BadInput
from tenure_release.network import web
from tenure_release.network.retry import TransientError
from tenure_release.publish.credentials import basic_auth, credentials_error

_MAX_PAGE_BYTES = 64 * 2**20
_MAX_REDIRECTS = 5


@dataclass(frozen=True)
class Link:
    url: str
    sha256: str | None  # as the page states it
    has_provenance: bool = False  # whether the index offers attestations for the file (PEP 740)


@dataclass(frozen=True)
class Index:
    url: str  # of its simple pages; ends with a slash
    upload_url: str

    def files(self, project: str) -> dict[str, Link] | None:
        """Return the project's files by name, or None if the index has no such project."""
        url = f"{self.url}{canonicalize_name(project)}/"
        links, is_complete = self._page(url)
        if is_complete:
            return links
        again, is_complete = self._page(url)
        if not is_complete and _hashes(again) != _hashes(links):
            raise TransientError(f"the download of {url} was cut short")
        return again

    def _page(self, start: str) -> tuple[dict[str, Link] | None, bool]:
        """Return the page's links, and whether the page is known to be complete."""
        url = start
        for _ in range(_MAX_REDIRECTS):
            with contextlib.suppress(web.NotFound), self._get(url, redirects=False) as response:
                if not response.is_redirect:
                    return _links(response)
                url = urljoin(url, response.headers["location"])
                if _origin(url) == _origin(self.url):
                    continue
            return None, True  # not found, or redirected to another index
        raise BadInput(f"{start} redirects without end", tip="Name the pages with --index-url.")

    def sha256_of(self, link: Link) -> str:
        """Download the file and hash it, whatever hash the page states."""
        sha256 = hashlib.sha256()
        with self._get(link.url) as response:
            for chunk in web.chunks(response, MAX_UNPACKED_BYTES):
                sha256.update(chunk)
        return sha256.hexdigest()

    def exists(self) -> bool:
        with contextlib.suppress(web.NotFound), self._get(self.url, redirects=False) as response:
            return not response.is_redirect
        return False

    @contextlib.contextmanager
    def _get(self, url: str, *, redirects: bool = True) -> Iterator[requests.Response]:
        """The password goes only to the server that takes the upload, and only when it asks."""
        with contextlib.ExitStack() as stack:
            try:
                response = stack.enter_context(web.get(url, redirects=redirects))
            except web.AccessDenied:
                if _origin(url) != _origin(self.upload_url):
                    raise
                try:
                    response = stack.enter_context(
                        web.get(url, auth=basic_auth(), redirects=redirects)
                    )
                except web.AccessDenied as answer:
                    raise credentials_error(self.url, answer) from None
            yield response


def has_pypi_layout(upload_url: str) -> bool:
    return urlsplit(upload_url).path.rstrip("/") == "/legacy"


def find_index(upload_url: str, index_url: str | None) -> Index:
    """Find the simple pages. Recognise PyPI by its URL, and otherwise try devpi and pypiserver."""
    parts = urlsplit(upload_url)
    if has_pypi_layout(upload_url):
        # Without the last slash, twine does not recognise PyPI, and skips trusted publishing.
        upload_url = f"{upload_url.rstrip('/')}/"
        index_url = index_url or f"{parts.scheme}://{parts.netloc.removeprefix('upload.')}/simple/"
    if index_url:
        return Index(index_url, upload_url)
    for name in ("+simple", "simple"):
        if (index := Index(f"{upload_url.rstrip('/')}/{name}/", upload_url)).exists():
            return index
    raise BadInput(
        f"cannot find the simple pages of {upload_url}, to see which files it has",
        tip="Check the address, or add --index-url with the one that pip installs from.",
    )


def _origin(url: str) -> tuple[str, str]:
    return urlsplit(url)[:2]


class _Anchors(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[dict[str, str | None]] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and dict(attrs).get("href"):
            self.found.append(dict(attrs))


def _hashes(links: dict[str, Link] | None) -> dict[str, str | None]:
    return {name: link.sha256 for name, link in (links or {}).items()}


def _links(response: requests.Response) -> tuple[dict[str, Link], bool]:
    anchors, links = _Anchors(), {}
    page = b"".join(web.chunks(response, _MAX_PAGE_BYTES, decode=True)).decode(errors="replace")
    anchors.feed(page)
    for anchor in anchors.found:
        url, fragment = urldefrag(urljoin(response.url, anchor["href"]))
        kind, _, value = fragment.partition("=")
        name = unquote(urlsplit(url).path.rpartition("/")[2])
        sha256 = value.lower() if kind == "sha256" else None
        links[name] = Link(url, sha256, bool(anchor.get("data-provenance")))
    return links, web.has_known_length(response) or "</html>" in page.lower()
