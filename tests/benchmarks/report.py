"""Targets and tables, printed as Markdown."""

from typing import NamedTuple


class Target(NamedTuple):
    promise: str
    measured: str
    met: bool | None
    """None if it could not be measured; `measured` then says why."""

    def row(self):
        return [*self[:2], "not run" if self.met is None else "met" if self.met else "MISSED"]


def at_most(promise, value, limit, unit=""):
    return Target(f"{promise}: at most {limit:g}{unit}", f"{value:.3g}{unit}", bool(value <= limit))


def print_table(title, header, rows):
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    print(f"\n{title}\n")
    for row in header, ["-" * width for width in widths], *rows:
        print("|", " | ".join(map(str.ljust, row, widths)), "|", flush=True)
