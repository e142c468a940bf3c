"""What an index holds, by the same simple pages (PEP 503) that pip reads."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from html.parser import HTMLParser
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

import requests
from packaging.utils import canonicalize_name

from tenure_release import web
from tenure_release.archives import MAX_UNPACKED_BYTES
from tenure_release.errors import BadInput
from tenure_release.files import digest, scratch
from tenure_release.publish.credentials import basic_auth, refused

_MAX_PAGE_BYTES = 64 * 2**20
_MOST_REDIRECTS = 5


@dataclass(frozen=True)
class Link:
    url: str
    sha256: str | None  # as the page states it


@dataclass(frozen=True)
class Index:
    url: str  # of its simple pages; ends with a slash
    upload_url: str

    def files(self, project: str) -> dict[str, Link]:
        url = f"{self.url}{canonicalize_name(project)}/"
        for _ in range(_MOST_REDIRECTS):
            with contextlib.suppress(web.Absent), self._get(url, redirects=False) as response:
                if not response.is_redirect:
                    return _links(response)
                url = urljoin(url, response.headers["location"])
                if _origin(url) == _origin(self.url):
                    continue
            return {}  # it has no such project, or sends pip on to another index for it
        raise BadInput(f"{url} redirects without end", tip="Name the pages with --index-url.")

    def sha256_of(self, link: Link) -> str:
        """Of the bytes that it really serves."""
        with scratch() as work, self._get(link.url) as response:
            web.save(response, work / "file", MAX_UNPACKED_BYTES)
            return digest(work / "file")

    def exists(self) -> bool:
        with contextlib.suppress(web.Absent), self._get(self.url, redirects=False) as response:
            return not response.is_redirect
        return False

    @contextlib.contextmanager
    def _get(self, url: str, *, redirects: bool = True) -> Iterator[requests.Response]:
        """The password goes only to the server that takes the upload, and only when it asks."""
        with contextlib.ExitStack() as stack:
            try:
                response = stack.enter_context(web.get(url, redirects=redirects))
            except web.Denied:
                if _origin(url) != _origin(self.upload_url):
                    raise
                try:
                    response = stack.enter_context(
                        web.get(url, auth=basic_auth(), redirects=redirects)
                    )
                except web.Denied:
                    raise refused(url) from None
            yield response


def find_index(upload_url: str, index_url: str | None) -> Index:
    """PyPI's layout is known by its address. pypiserver's and devpi's are tried in turn."""
    parts = urlsplit(upload_url)
    if index_url:
        return Index(index_url, upload_url)
    if parts.path.rstrip("/") == "/legacy":
        return Index(f"{parts.scheme}://{parts.netloc.removeprefix('upload.')}/simple/", upload_url)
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
        self.targets: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (target := dict(attrs).get("href")):
            self.targets.append(target)


def _links(response: requests.Response) -> dict[str, Link]:
    anchors, links = _Anchors(), {}
    anchors.feed(response.raw.read(_MAX_PAGE_BYTES, decode_content=True).decode(errors="replace"))
    for target in anchors.targets:
        url, fragment = urldefrag(urljoin(response.url, target))
        kind, _, value = fragment.partition("=")
        name = unquote(urlsplit(url).path.rpartition("/")[2])
        links[name] = Link(url, value.lower() if kind == "sha256" else None)
    return links
