"""One upload with twine, and what its failure means."""

import os
import re
import sys
from http import HTTPStatus
from pathlib import Path

from tenure_release import process, web
from tenure_release.errors import BadInput, CheckFailed, ReleaseError
from tenure_release.indexes import is_loopback
from tenure_release.publish.credentials import refused, without_secrets

_TWINE = (sys.executable, "-P", "-m", "twine", "--no-color", "upload")
_OPTIONS = ("--non-interactive", "--disable-progress-bar", "--config-file", os.devnull)

# twine has no time limit of its own.
_LEAST_SECONDS, _SLOWEST_BYTES_A_SECOND = 120, 50_000

_STYLE = re.compile(r"\x1b\[[\d;]*m")
_HTTP_ERROR = re.compile(r"HTTPError: (\d{3}) .*? from \S+ ?(.*)")
_BROKEN_LINE = re.compile(r"requests\.exceptions\.(?:Connect|Chunked|Proxy|ReadTimeout)")


def upload(file: Path, url: str, *, rehearsal: bool) -> None:
    variables = dict(os.environ)
    if rehearsal:  # real credentials have no business at a throwaway server
        variables = process.plain_environment()
        variables |= {"TWINE_USERNAME": "rehearsal", "TWINE_PASSWORD": "rehearsal"}
    if is_loopback(url):
        variables["no_proxy"] = "*"
    result = process.attempt(
        [*_TWINE, *_OPTIONS, "--repository-url", url, "--", file],
        env=variables | {"COLUMNS": "1000"},
        timeout=_LEAST_SECONDS + file.stat().st_size / _SLOWEST_BYTES_A_SECOND,
    )
    if not result.ok:
        raise _explain(result, file.name, url)


def _explain(result: process.Result, name: str, url: str) -> ReleaseError:
    lines = _STYLE.sub("", result.output).strip().splitlines() or [""]
    words, problem = " ".join(" ".join(lines).split()), f"cannot upload {name} to {url}"
    again = "Run this again: it skips the files that have arrived."
    if answer := _HTTP_ERROR.search(words):
        status, reason = int(answer[1]), without_secrets(answer[2])[:500]
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            denial = refused(url)
            return BadInput(f"{denial} for {name}: {status} {reason}", tip=denial.tip)
        kind = web.Passing if web.is_passing(status) else CheckFailed
        tip = again if kind is web.Passing else f"Once that is mended: {again.lower()}"
        return kind(f"{problem}: it answers {status} {reason}", tip=tip)
    if "NonInteractive" in words:
        return BadInput(
            f"{problem} without credentials", tip="Set TWINE_USERNAME and TWINE_PASSWORD."
        )
    if result.status is None or result.status < 0:
        return web.Passing(f"{problem}: twine {result.ending}", tip=again)
    if _BROKEN_LINE.match(lines[-1]):
        return web.Passing(f"{problem}: the connection failed", tip=again)
    last = without_secrets(words.rpartition("ERROR")[2] if "ERROR" in words else lines[-1])
    return CheckFailed(f"{problem}: {last.strip()[:500]}", tip=again)
