"""Retries a request after a transient error, for a limited time."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

from tenure_release.errors import CheckFailed
from tenure_release.output.console import duration_text, progress

_Value = TypeVar("_Value")

# An attempt is abandoned if it stalls for all the time that is left, within these bounds.
MIN_STALL_SECONDS, MAX_STALL_SECONDS = 5, 60
_MIN_BYTES_PER_SECOND = 1024  # a slower transfer counts as stalled
_MAX_PAUSE_SECONDS = 30
# Until the server has answered once, a wrong address is more likely than an outage, so wait less.
_FIRST_CONTACT_SECONDS = 7

RETRY_TIP = "Check the address and the network, then run this again."


class TransientError(CheckFailed):
    """An error that a retry may not meet again. The server may have said how long to wait."""

    def __init__(self, message: str, *, tip: str = RETRY_TIP, retry_after: float = 0) -> None:
        super().__init__(message, tip=tip)
        self.retry_after = retry_after


class Unreachable(TransientError):
    """No connection could be made."""


def retry(
    stage: str, url: str, seconds: float, work: Callable[[], _Value], *, first_contact: bool = False
) -> _Value:
    """Call `work` until it raises no TransientError, or `seconds` have passed since the first call
    stopped making progress. A transfer that keeps moving is never cut off."""
    pause, since = 0.5, None
    while True:
        attempt = _Attempt(work)
        try:
            return attempt.finish(url, seconds - (time.monotonic() - since if since else 0))
        except TransientError as fault:
            since = since or attempt.progressed
            first_contact &= isinstance(fault, Unreachable)
            limit = min(seconds, _FIRST_CONTACT_SECONDS) if first_contact else seconds
            left = since + limit - time.monotonic()
            if fault.retry_after > max(left, 0):
                wait = f"it asks for a pause of {duration_text(fault.retry_after)}"
                tip = f"That is longer than this command waits. {fault.tip}"
                raise TransientError(f"{fault}; {wait}", tip=tip) from None
            if left <= 0:
                raise
            pause = max(min(2 * pause, _MAX_PAUSE_SECONDS, left), fault.retry_after)
            progress(stage, f"{fault}; trying again in {duration_text(pause)}")
            time.sleep(pause)


def count_progress(size: int) -> None:
    """Tell `retry` that `size` bytes were transferred. Raise if it has abandoned this attempt."""
    if isinstance(attempt := threading.current_thread(), _Attempt):
        if attempt.abandoned:
            raise TransientError("the attempt was abandoned")
        attempt.progressed = min(
            time.monotonic(), attempt.progressed + size / _MIN_BYTES_PER_SECOND
        )


class _Attempt(threading.Thread, Generic[_Value]):
    """Runs the work in a thread, since a socket's timeout covers neither a DNS lookup nor a very
    slow answer. An abandoned thread may keep running, so two attempts must not write one file."""

    def __init__(self, work: Callable[[], _Value]) -> None:
        super().__init__(daemon=True)
        self._work, self._outcome = work, Future[_Value]()
        self.progressed, self.abandoned = time.monotonic(), False

    def run(self) -> None:
        try:
            self._outcome.set_result(self._work())
        except Exception as error:  # noqa: BLE001 - `finish` raises it
            self._outcome.set_exception(error)

    def finish(self, url: str, seconds: float) -> _Value:
        stall = min(max(seconds, MIN_STALL_SECONDS), MAX_STALL_SECONDS)
        self.start()
        try:
            while self.is_alive():
                if (left := self.progressed + stall - time.monotonic()) <= 0:
                    raise TransientError(f"{url} has made no progress for {duration_text(stall)}")
                self.join(left)
        finally:
            self.abandoned = True
        return self._outcome.result()
