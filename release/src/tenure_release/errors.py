"""Errors that end a command with one message. `cli.main` is the one place that catches them."""

import difflib
from collections.abc import Iterable


class ReleaseError(Exception):
    """What went wrong, and a tip that says how to mend it."""

    exit_code: int

    def __init__(self, message: str, *, tip: str = "") -> None:
        super().__init__(message)
        self.tip = tip


class CheckFailed(ReleaseError):
    """The command did its work and found something wrong: a failed build, test or vote."""

    exit_code = 1


class BadInput(ReleaseError):
    """The command could not do its work: a bad argument, setting or file, or a missing tool."""

    exit_code = 2


def suggest(word: str, choices: Iterable[str]) -> str:
    """A tip for a misspelt name."""
    known = sorted(choices)
    close = difflib.get_close_matches(word.lower(), known, n=1)
    guess = f"Did you mean {close[0]!r}? " if close else ""
    return f"{guess}The choices are: {', '.join(known)}."
