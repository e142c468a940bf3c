"""Errors that end a command with one message. `cli.main` is the one place that catches them."""

import difflib
import errno
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

_WRONG_PATH = (errno.ENOENT, errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG)


class ReleaseError(Exception):
    """What went wrong, and a tip that says how to fix it."""

    exit_code: int

    def __init__(self, message: str, *, tip: str = "") -> None:
        super().__init__(message)
        self.tip = tip

    @property
    def headline(self) -> str:
        return str(self).partition("\n")[0]


class CheckFailed(ReleaseError):
    """The command did its work and found something wrong: a failed build, test or vote."""

    exit_code = 1


class BadInput(ReleaseError):
    """The command could not do its work: a bad argument, setting or file, or a fault of this
    machine, such as a missing tool or a full disk. It is never a verdict on what was given."""

    exit_code = 2


class MachineFault(BadInput):
    """A program could not do its work on this machine, whatever it was given."""


@contextmanager
def as_finding() -> Iterator[None]:
    """Report unreadable input as a finding, unless this machine caused the error.

    Use it around code that reads only a candidate's hash-checked files: if one of those cannot be
    read, the candidate is at fault.
    """
    try:
        yield
    except MachineFault:
        raise
    except (BadInput, OSError) as error:
        cause = error if isinstance(error, OSError) else error.__context__
        if isinstance(cause, OSError) and cause.errno not in _WRONG_PATH:
            raise
        raise CheckFailed(
            str(from_os_error(error) if isinstance(error, OSError) else error)
        ) from None


class _SeveralErrors(BadInput):
    def __init__(self, errors: list[BadInput]) -> None:
        items = (f"- {error}\n{error.tip}".rstrip().replace("\n", "\n  ") for error in errors)
        super().__init__("\n".join(["several things need mending", *dict.fromkeys(items)]))
        self.errors = errors


def require_all(*checks: Callable[[], object]) -> list[Any]:
    """Run every check and return their results, or report all the bad input in one error."""
    results, errors = [], []
    for check in checks:
        try:
            results.append(check())
        except BadInput as error:
            errors += error.errors if isinstance(error, _SeveralErrors) else [error]
    if errors:
        raise errors[0] if len(errors) == 1 else _SeveralErrors(errors)
    return results


def from_os_error(error: OSError) -> BadInput:
    cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    return BadInput(cause, tip="Check the path, its permissions and the disk's free space.")


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a tip for a misspelt name."""
    known = sorted(choices)
    close = difflib.get_close_matches(word.lower(), known, n=1)
    guess = f"Did you mean {close[0]!r}? " if close else ""
    return f"{guess}The choices are: {', '.join(known)}."
