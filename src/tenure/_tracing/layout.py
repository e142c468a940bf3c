"""The curves and tables of a report, shared by the text and the HTML versions."""

import contextlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tenure._contexts import CPU, FILE
from tenure._tracing.report import Report, peak_group
from tenure._util.sizes import format_size

_PACKAGES = re.compile(r".*/(?:site-packages|dist-packages|python3\.\d+)/")


class Curve(NamedTuple):
    name: str
    meaning: str
    values: list[int]
    end: int


class Row(NamedTuple):
    size: int
    line: str
    detail: str
    source: str = ""
    via: str = ""


class Table(NamedTuple):
    title: str
    rows: list[Row]

    def first(self, count: int) -> list[Row]:
        """The `count` largest rows, and one row that sums the rest."""
        rest = self.rows[count:]
        others = Row(sum(row.size for row in rest), f"{len(rest):,} more", "")
        return self.rows if len(rest) < 2 else [*self.rows[:count], others]


def printable(text: str) -> str:
    """Escape what is not printable: a file's name can hold terminal codes or invalid bytes."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def curves(report: Report) -> list[Curve]:
    live, cached = report["timeline"]["live"], report["timeline"]["cached"]
    places, resident = report["places"], report["timeline"]["resident"]
    files = format_size(max(report["timeline"]["resident_files"]))
    found = [
        Curve("Live", "arrays in RAM", live[CPU], places[CPU]["live"]),
        Curve("Cached", "freed, and kept for reuse", cached[CPU], places[CPU]["cached"]),
        Curve(
            "File-backed",
            "arrays in files, which can be paged out",
            live[FILE],
            places[FILE]["live"],
        ),
        Curve(
            "Resident",
            f"the whole process; up to {files} is mapped files",
            resident,
            report["resident"],
        ),
    ]
    for name in sorted(places.keys() - {CPU, FILE}):
        if any(live[name]) or any(cached[name]):
            found.append(Curve(f"Live, {name}", "arrays", live[name], places[name]["live"]))
            found.append(Curve(f"Cached, {name}", "freed", cached[name], places[name]["cached"]))
    return found


def tables(report: Report) -> list[Table]:
    return [table for table in _tables(report) if table.rows]


def _tables(report: Report) -> Iterator[Table]:
    lines = report["lines"]
    for group, peak in report["peaks"].items():
        where = "the host" if group == CPU else group
        title = f"Holders at the peak on {where}: {format_size(peak['bytes'])}"
        own = [row for row in lines if peak_group(row["place"]) == group]
        yield Table(f"{title} after {peak['seconds']:.2f} s", _by_line(own, "at_peak"))
    yield Table("Live at the end", _by_line(lines, "live", "blocks"))
    yield Table("Spilled", _by_line(lines, "spilled"))
    escaped = [
        Row(
            row["bytes"],
            _short_path(row["exported"]),
            f"{row['count']:,} made at {_short_path(row['made'])}",
        )
        for row in report["escaped"]
    ]
    yield Table("Exports that outlived their scope", escaped)
    transfers = [
        Row(
            row["bytes"],
            _short_path(row["line"]),
            f"{row['count']:,} from {row['from']} to {row['to']}",
        )
        for row in report["transfers"]
    ]
    yield Table("Transfers", transfers)
    yield Table("Allocated in all", _by_line(lines, "allocated", "allocations"))


def _by_line(rows: list[dict[str, Any]], figure: str, count: str | None = None) -> list[Row]:
    """One row for each line of the program, summed over places and over the packages it called."""
    groups = defaultdict(list)
    for row in rows:
        if row[figure]:
            groups[row["line"]].append(row)
    return sorted((_merged(each, figure, count) for each in groups.values()), reverse=True)


def _merged(rows: list[dict[str, Any]], figure: str, count: str | None) -> Row:
    places: Counter[str] = Counter()
    for row in rows:
        places[row["place"]] += row[figure]
    shares = [f"{format_size(size)} {place}" for place, size in places.most_common()]
    detail = " + ".join(shares if len(places) > 1 else places)
    if count:
        arrays = sum(row[count] for row in rows)
        detail += f", {arrays:,} array{'s' * (arrays != 1)}"
    largest = max(rows, key=lambda row: row[figure])
    via = largest["via"]
    via = (
        _short_path(via) if via and not via.startswith("<frozen ") else ""
    )  # hide the import system
    return Row(
        places.total(), _short_path(largest["line"]), detail, printable(largest["source"]), via
    )


def _short_path(line: str) -> str:
    """Make the path relative to the working directory, or to the folder of installed packages."""
    with contextlib.suppress(OSError):  # if the folder is gone
        line = line.removeprefix(f"{Path.cwd()}{os.sep}")
    return printable(_PACKAGES.sub("", line, count=1)) or "unknown lines"
