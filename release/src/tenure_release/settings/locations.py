"""Finds the line of a table or a key in a TOML file, for errors. tomllib does not report lines."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class Location:
    """Where a table starts. An inline table starts on the line of its key."""

    file: Path
    lines: list[str] = field(repr=False)
    label: str = ""
    start: int = 0  # the line that opens it, from 1; 0 at the top

    def describe(self, key: str = "") -> str:
        line = self._line_of(key)
        return ": ".join(filter(None, (str(self.file), f"line {line}" if line else "", self.label)))

    def table(self, key: str) -> Self:
        start = next(iter(self._headers(key)), 0) or self._line_of(key)
        return replace(self, label=f"{self.label} [{key}]".lstrip(), start=start)

    def tables(self, key: str, count: int) -> list[Self]:
        starts = self._headers(key)
        starts = starts if len(starts) == count else [self._line_of(key)] * count
        return [
            replace(self, label=f"{self.label} [[{key}]] number {number}".lstrip(), start=start)
            for number, start in enumerate(starts, 1)
        ]

    def _headers(self, key: str) -> list[int]:
        header = re.compile(rf"\s*\[\[? *(?:[\w.-]+\.)?{re.escape(key)} *\]")
        below = enumerate(self.lines[self.start :], self.start + 1)
        return [number for number, line in below if header.match(line)]

    def _line_of(self, key: str) -> int:
        """Return the key's line, or the table's first line if the key is not found."""
        assignment = re.compile(rf"""\s*["']?{re.escape(key)}["']?\s*[=.]""")
        for number, line in enumerate(self.lines[self.start :] if key else (), self.start + 1):
            if assignment.match(line):
                return number
            if line.lstrip().startswith("["):
                return next(iter(self._headers(key)), self.start)
        return self.start
