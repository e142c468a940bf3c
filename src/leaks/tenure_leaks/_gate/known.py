"""The file of `--leaks-known`: one test id on each line, and comments that begin with `#`."""

from __future__ import annotations

import collections
import re
from collections.abc import Sequence
from pathlib import Path

import pytest

from .._messages import CLEAN, KNOWN, Result

FORMAT = 1
_HEADER = f"# Tests that pytest --leaks allows to leak. Format {FORMAT}."
_ANY_HEADER = re.compile(r"# Tests that pytest --leaks allows to leak\. Format (\w+)\.")


class KnownLeaks:
    def __init__(self, path: Path | None, *, may_be_new: bool) -> None:
        self.path = path
        self._lines = _read(path) if path and (path.exists() or not may_be_new) else []
        self._entries = dict.fromkeys(each for line in self._lines for each in _ids_in(line))

    def __contains__(self, test: object) -> bool:
        return test in self._entries or _without_parameters(str(test)) in self._entries

    def find_stale(self, results: Sequence[Result]) -> list[str]:
        """Return the entries whose tests were all clean. One that did not run may still leak."""
        functions = collections.defaultdict(list)
        for result in results:
            functions[_without_parameters(result.id)].append(result)
        clean = {result.id for result in results if result.verdict == CLEAN}
        for function, ran in functions.items():
            if all(each.verdict == CLEAN and each.cases <= len(ran) for each in ran):
                clean.add(function)
        return [entry for entry in self._entries if entry in clean]

    def updated(self, results: Sequence[Result]) -> str:
        """Return the text with the new leaks and without the stale entries. Comments are kept."""
        stale = set(self.find_stale(results))
        lines = [
            each for each in self._lines if stale.isdisjoint(_ids_in(each)) and each != _HEADER
        ]
        lines += sorted(r.id for r in results if r.verdict == KNOWN and r.id not in self)
        return "\n".join([_HEADER, *lines, ""])


def _without_parameters(test: str) -> str:
    """Return the entry that stands for all of the test's parameters."""
    file, separator, name = test.partition("::")
    return file + separator + name.partition("[")[0]


def _ids_in(line: str) -> list[str]:
    """Return the ids that a line may mean, since a `#` can begin a comment or be in a parameter."""
    line = line.strip()
    if not line or line.startswith("#"):
        return []
    return [*(line[: each.start()].rstrip() for each in re.finditer(r"\s#", line)), line]


def _read(path: Path) -> list[str]:
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except FileNotFoundError:
        tip = "To create it, add --leaks-accept."
        raise pytest.UsageError(f"--leaks-known: {path} does not exist. {tip}") from None
    except (OSError, UnicodeError) as error:
        raise pytest.UsageError(f"--leaks-known: cannot read {path} as UTF-8: {error}") from None
    for number, line in enumerate(lines, start=1):
        if (header := _ANY_HEADER.match(line.strip())) and header[1] != str(FORMAT):
            raise pytest.UsageError(
                f"--leaks-known: {path} has format {header[1]}, and this version of tenure-leaks "
                f"reads format {FORMAT}. Upgrade tenure-leaks."
            )
        if _ids_in(line) and not re.match(r'[^"{\0]*::', line):
            raise pytest.UsageError(
                f"--leaks-known: line {number} of {path} is not a test id, such as "
                f"tests/test_io.py::test_read: {line[:80]!r}"
            )
    return lines
