"""Targets and tables, printed as Markdown or saved as JSON."""

import json
from typing import NamedTuple


class Target(NamedTuple):
    promise: str
    measured: str
    met: bool | None
    """None if it could not be measured; `measured` then says why."""
    value: float | None = None
    limit: float | None = None
    """The figures, where the promise is about one."""

    def row(self):
        return [*self[:2], "not run" if self.met is None else "met" if self.met else "MISSED"]


def at_most(promise, value, limit, unit=""):
    words = f"{promise}: at most {limit:g}{unit}", f"{value:.3g}{unit}"
    return Target(*words, bool(value <= limit), float(value), limit)


def at_least(promise, value, limit):
    words = f"{promise}: at least {limit:g}", f"{value:.3f}"
    return Target(*words, bool(value >= limit), float(value), limit)


def write_json(path, targets):
    """`ratio` and `target` are null where there is no figure, and `met` where nothing was run."""
    keys = "name", "measured", "met", "ratio", "target"
    rows = [dict(zip(keys, target, strict=True)) for target in targets]
    path.write_text(json.dumps({"schema": 1, "targets": rows}, indent=2) + "\n")


def print_table(title, header, rows):
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    print(f"\n{title}\n")
    for row in header, ["-" * width for width in widths], *rows:
        print("|", " | ".join(map(str.ljust, row, widths)), "|", flush=True)
