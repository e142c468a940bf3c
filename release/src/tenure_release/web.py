"""HTTP downloads, and waiting out the faults that pass."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar

import requests
import urllib3
from requests.auth import HTTPBasicAuth

from tenure_release.console import duration_text, progress, size_text
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.indexes import is_loopback

_Value = TypeVar("_Value")

_TIMEOUT_SECONDS = 60
_LONGEST_PAUSE = 30


class Passing(CheckFailed):
    """A fault that may be gone in a moment."""


class Absent(CheckFailed):
    """The server says that there is no such file."""


class Denied(BadInput):
    """The server wants a password, or another one."""


def is_passing(status: int) -> bool:
    return status >= 500 or status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


def patiently(stage: str, seconds: float, attempt: Callable[[], _Value]) -> _Value:
    """Try again after each passing fault, until the pauses add up to `seconds`."""
    pause = 0.5
    while True:
        try:
            return attempt()
        except Passing as fault:
            if seconds <= 0:
                raise
            pause = min(2 * pause, _LONGEST_PAUSE, seconds)
            progress(stage, f"{fault}; trying again in {duration_text(pause)}")
            time.sleep(pause)
            seconds -= pause


@contextmanager
def get(
    url: str, *, auth: tuple[bytes, bytes] | None = None, redirects: bool = True
) -> Iterator[requests.Response]:
    """Yields a success, or a redirect that was not to be followed. Its content is still unread."""
    # Some servers would unpack a .tar.gz on the way, and a cache could hide a new file.
    headers = {
        "Accept": "text/html, */*;q=0.1",
        "Accept-Encoding": "identity",
        "Cache-Control": "max-age=0",
    }
    tip = "Check the address and the network, then run this again."
    try:
        with requests.Session() as session:
            session.trust_env = not is_loopback(url)  # no proxy can reach it
            with session.get(
                url,
                headers=headers,
                auth=HTTPBasicAuth(*auth) if auth else None,
                allow_redirects=redirects,
                stream=True,
                timeout=_TIMEOUT_SECONDS,
            ) as response:
                _check_status(url, response.status_code, tip)
                yield response
    except requests.exceptions.SSLError as error:
        raise BadInput(f"cannot download {url}: {_cause(error)}", tip=tip) from None
    except (requests.ConnectionError, requests.Timeout, urllib3.exceptions.HTTPError) as error:
        raise Passing(f"cannot download {url}: {_cause(error)}", tip=tip) from None
    except (requests.RequestException, ValueError) as error:
        raise BadInput(f"cannot download {url}: {_cause(error)}", tip=tip) from None


def save(response: requests.Response, path: Path, limit: int) -> None:
    """The bytes as they were sent."""
    with path.open("wb") as file:
        for chunk in response.raw.stream(2**20, decode_content=False):
            file.write(chunk)
            if file.tell() > limit:
                raise CheckFailed(f"{response.url} is larger than {size_text(limit)}")


def _check_status(url: str, status: int, tip: str) -> None:
    problem = f"cannot download {url}: the server answers {status}"
    if status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
        raise Absent(problem, tip=tip)
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        raise Denied(problem, tip=tip)
    if status >= 400:
        raise (Passing if is_passing(status) else BadInput)(problem, tip=tip)


def _cause(error: BaseException) -> str:
    """The innermost error, which is the one in plain words."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return str(error) or type(error).__name__
