"""HTTP requests, and what their failures mean."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

import requests
import urllib3
from requests.auth import HTTPBasicAuth

from tenure_release.errors import BadInput, CheckFailed, ReleaseError
from tenure_release.network import responses
from tenure_release.network.retry import (
    MAX_STALL_SECONDS,
    RETRY_TIP,
    TransientError,
    Unreachable,
    count_progress,
)
from tenure_release.network.urls import is_loopback
from tenure_release.output.console import size_text

# `retry` notices a hang first. This timeout only ends an attempt that it has abandoned.
TIMEOUT_SECONDS = 2 * MAX_STALL_SECONDS
_CHUNK_BYTES = 2**14
_BROKEN = (requests.ConnectionError, requests.Timeout, urllib3.exceptions.HTTPError)


class NotFound(CheckFailed):
    """The server says that there is no such file."""


class AccessDenied(BadInput):
    """The server wants a password, or another one."""


class Adapter(requests.adapters.HTTPAdapter):
    """Adds each request to `sent`, so that its credentials can be removed from errors."""

    def __init__(self, sent: list[requests.PreparedRequest]) -> None:
        super().__init__()
        self._sent = sent

    def send(self, request: Any, *arguments: Any, **options: Any) -> requests.Response:
        self._sent.append(request)
        return super().send(request, *arguments, **options)


@contextmanager
def get(
    url: str, *, auth: tuple[bytes, bytes] | None = None, redirects: bool = True
) -> Iterator[requests.Response]:
    """Yield a successful response, or a redirect if `redirects` is false. Its body is unread."""
    # Some servers would unpack a .tar.gz on the way, and a cache could hide a new file.
    headers = {
        "Accept": "text/html, */*;q=0.1",
        "Accept-Encoding": "identity",
        "Cache-Control": "max-age=0",
    }
    problem = f"cannot download {url}"
    with without_secrets() as sent, network_errors(problem), requests.Session() as session:
        session.mount(url.partition(":")[0] + "://", Adapter(sent))
        session.trust_env = not is_loopback(url)  # no proxy can reach it
        with session.get(
            url,
            headers=headers,
            auth=HTTPBasicAuth(*auth) if auth else None,
            allow_redirects=redirects,
            stream=True,
            timeout=TIMEOUT_SECONDS,
        ) as response:
            if not response.ok:
                raise error_for(problem, response)
            yield response


def chunks(response: requests.Response, limit: int, *, decode: bool = False) -> Iterator[bytes]:
    """Yield the body as it was sent. With `decode`, undo its Content-Encoding."""
    size = 0
    # `read` would wait for a whole chunk, and so make a slow download look like a hang.
    while chunk := response.raw.read1(_CHUNK_BYTES, decode_content=decode):
        count_progress(len(chunk))
        if (size := size + len(chunk)) > limit:
            raise CheckFailed(f"{response.url} is larger than {size_text(limit)}")
        yield chunk


def has_known_length(response: requests.Response) -> bool:
    """Whether the response marks its end. If not, a broken connection looks like the end."""
    return "Content-Length" in response.headers or bool(response.raw.chunked)


def error_for(
    problem: str, response: requests.Response, tip: str = RETRY_TIP
) -> CheckFailed | BadInput:
    """Return the exception for an error response, with the server's own reason."""
    status, message = response.status_code, f"{problem}: it answers {responses.reason(response)}"
    if status >= 500 or status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS):
        return TransientError(message, tip=tip, retry_after=responses.retry_after(response))
    if status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
        return NotFound(message, tip=tip)
    denied = status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
    return (AccessDenied if denied else BadInput)(message, tip=tip)


@contextmanager
def without_secrets() -> Iterator[list[requests.PreparedRequest]]:
    """Yield the list for an Adapter, and remove those requests' credentials from any error."""
    sent: list[requests.PreparedRequest] = []
    try:
        yield sent
    except ReleaseError as error:
        error.args = (responses.secrets_of(sent).sub("***", str(error)),)
        raise


@contextmanager
def network_errors(problem: str, tip: str = RETRY_TIP) -> Iterator[None]:
    """Turn the exceptions of requests and urllib3 into ours."""
    try:
        yield
    except (requests.RequestException, urllib3.exceptions.HTTPError, ValueError) as error:
        causes = list(_causes(error))  # the innermost has the clearest message
        message = f"{problem}: {str(causes[-1]) or type(causes[-1]).__name__}"

        def caused_by(*kinds: type[BaseException]) -> bool:
            return any(isinstance(each, kinds) for each in causes)

        if caused_by(urllib3.exceptions.NewConnectionError):
            raise Unreachable(message, tip=tip) from None
        # A connection that is cut during the TLS handshake is not a certificate error.
        permanent = caused_by(requests.exceptions.SSLError) and not caused_by(ssl.SSLEOFError)
        if permanent or isinstance(error, ValueError) or not caused_by(*_BROKEN):
            raise BadInput(message, tip=tip) from None
        raise TransientError(message, tip=tip) from None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error and not isinstance(error, ReleaseError):  # ours come from an earlier request
        yield error
        error = error.__cause__ or error.__context__
