"""The curves and tables of a report, shared by the text and the HTML versions."""

import contextlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from _tenure_run.report.trace import CPU, FILE, MALLOC, PACKAGES, Report, peak_group
from _tenure_run.sizes import format_size

# The name and the meaning of each kind of holder that is not a line.
_HOLDERS = {
    "imports": ("Imports", "modules, and what they set up"),
    "interpreter": ("Python itself", "the interpreter as it starts"),
    "cache": ("Tenure's cache", "freed, and kept for reuse"),
    "program": ("Other programs", "processes in which Tenure sees no lines"),
    "supervisor": ("Tenure's supervisor", "which measures the job"),
    "unattributed": ("Unattributed", "the rest of the measured peak"),
}
_COPIES = "with the pages that forked workers copied by writing to them"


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
    parts: tuple[tuple[str, int], ...] = ()  # how its bar is divided, by CSS class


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
    if MALLOC in places:
        meaning = "other libraries' large blocks"
        found.append(Curve("Live, malloc", meaning, live[MALLOC], places[MALLOC]["live"]))
    for name in sorted(places.keys() - {CPU, FILE, MALLOC}):
        if any(live[name]) or any(cached[name]):
            found.append(Curve(f"Live, {name}", "arrays", live[name], places[name]["live"]))
            found.append(Curve(f"Cached, {name}", "freed", cached[name], places[name]["cached"]))
    return found


def host_curves(report: Report) -> int:
    """How many of the curves are the host's. They come before those of the devices."""
    return 4 + (MALLOC in report["places"])


def tables(report: Report) -> list[Table]:
    return [table for table in _tables(report) if table.rows]


def short_size(count: int) -> str:
    """A sampled size, without the digits that mean nothing."""
    number, unit = format_size(count).split()
    return f"{float(number):.{3 if float(number) < 999 else 4}g} {unit}"


def holders(report: Report) -> Table:
    """What held the memory of the whole tree at its peak."""
    tree = report["tree"]
    notable = max(tree["peak"]["bytes"] // 1000, 1)
    rows = [row for row in tree["holders"] if row["bytes"] + row["untouched"] >= notable]
    rest = tree["peak"]["bytes"] - sum(row["bytes"] for row in rows)
    small = Row(rest, "Smaller holders", "", parts=(("other", rest),))
    has_forked = any(each["role"] == "forked worker" for each in tree["processes"])
    shown = [_holder(row, has_forked) for row in rows]
    return Table("What held memory at the peak", shown + [small] * (rest >= notable))


def _holder(row: dict[str, Any], has_forked: bool) -> Row:
    size, spilled, estimated = row["bytes"], row["spilled"], row["estimated"]
    facts = [f"in {row['processes']:,} processes"] * (row["processes"] > 1)
    if row["kind"] != "line":
        name, meaning = _HOLDERS[row["kind"]]
        facts += [_COPIES] * (has_forked and row["kind"] == "unattributed")
        return Row(size, name, ", ".join([meaning, *facts]), parts=(("other", size),))
    for part, word in (spilled, "spilled"), (estimated, "estimated"):
        if part > size // 100:
            facts.append(word if part > size * 0.99 else f"{short_size(part)} {word}")
    if row["untouched"] > max(size // 10, 2**20):
        facts.append(f"another {short_size(row['untouched'])} reserved but not touched")
    estimated = min(estimated, size - spilled)
    parts = ("ram", size - spilled - estimated), ("estimated", estimated), ("spilled", spilled)
    where = short_path(row["line"]), ", ".join(facts), printable(row["source"]), _via(row["via"])
    return Row(size, *where, parts)


def top_line(report: Report) -> dict[str, Any] | None:
    """The line that held the most at the peak, unless it held next to nothing."""
    tree = report["tree"]
    top = next((row for row in tree["holders"] if row["kind"] == "line"), None)
    return top if top and top["bytes"] >= tree["peak"]["bytes"] // 20 else None


def held(row: dict[str, Any]) -> str:
    about = "about " if row["estimated"] > row["bytes"] / 2 else ""
    return f"held {about}{short_size(row['bytes'])}"


def casualty(report: Report) -> dict[str, Any] | None:
    """The process whose death the user must hear of. A pool kills its own workers, for example."""
    main, *others = report["tree"]["processes"]
    starved = (each for each in (main, *others) if "lack of memory" in each["ending"])
    is_routine = main["ending"].endswith(("SIGINT", "SIGPIPE"))  # a shell does not mention these
    # A report of a program that is still running is the last only if the supervisor died with it.
    is_abrupt = "killed" in main["ending"] or main["ended"] is None
    return next(starved, main if is_abrupt and not is_routine else None)


def obituary(process: dict[str, Any]) -> str:
    who = "the program" if process["role"] == "main" else f"a {process['role']}"
    where = f", last seen at {short_path(process['line'])}" * bool(process["line"])
    return f"{who} was {process['ending']}{where}"


def _tables(report: Report) -> Iterator[Table]:
    lines = report["lines"]
    for group, peak in report["peaks"].items():
        where = {CPU: "on the host", MALLOC: "of malloc's large blocks"}.get(group, f"on {group}")
        title = f"Holders at the peak {where}: {format_size(peak['bytes'])}"
        own = [row for row in lines if peak_group(row["place"]) == group]
        yield Table(f"{title} after {peak['seconds']:.2f} s", _by_line(own, "at_peak"))
    yield Table("Live at the end", _by_line(lines, "live", "blocks"))
    yield Table("Spilled", _by_line(lines, "spilled"))
    escaped = [
        Row(
            row["bytes"],
            short_path(row["exported"]),
            f"{row['count']:,} made at {short_path(row['made'])}",
        )
        for row in report["escaped"]
    ]
    yield Table("Exports that outlived their scope", escaped)
    transfers = [
        Row(
            row["bytes"],
            short_path(row["line"]),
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
        detail += f", {arrays:,} {'block' if MALLOC in places else 'array'}{'s' * (arrays != 1)}"
    largest = max(rows, key=lambda row: row[figure])
    line, source = short_path(largest["line"]), printable(largest["source"])
    return Row(places.total(), line, detail, source, _via(largest["via"]))


def _via(line: str) -> str:
    return short_path(line) if line and not line.startswith("<frozen ") else ""  # importlib's


def short_path(line: str) -> str:
    """Make the path relative to the working directory, or to the folder of installed packages."""
    with contextlib.suppress(OSError):  # if the folder is gone
        line = line.removeprefix(f"{os.getcwd()}{os.sep}")
    return printable(PACKAGES.sub("", line, count=1)) or "unknown lines"
