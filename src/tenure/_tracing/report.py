"""A trace as plain data. docs/library/tracing.md gives the format."""

import linecache
import re
from typing import Any

from tenure import _core
from tenure._backends.cuda import opened_places
from tenure._contexts import CPU, FILE
from tenure._util.events import EventCounter, Listener

FORMAT, SCHEMA = "tenure-trace", 1

Report = dict[str, Any]

_FIGURES = "live", "blocks", "at_peak", "peak", "allocated", "allocations", "spilled"
_VIA = re.compile(r"(.*?:\d+) via (.*)", re.DOTALL)
_MAX_SOURCE_LENGTH = 200


def peak_group(place: str) -> str:
    """The place under which a peak is reported. File-backed memory counts with the host."""
    return CPU if place == FILE else place


def build(title: str, tracer: _core.Tracer, listener: Listener, error: str) -> Report:
    seconds, step, places, rows, count, samples, resident = tracer.read()
    known = {_core.host.id: CPU, _core.files.id: FILE}
    known |= {each.root.id: each.name for each in opened_places()}
    names = [known.get(place[0], "unknown") for place in places]
    figures = {name: _place(0, 0, 0) for name in (CPU, FILE)}
    peaks = {}
    for name, (_, live, peak, cached, group_peak, when) in zip(names, places, strict=True):
        figures[name] = _place(live, peak, cached)
        peaks[peak_group(name)] = {"bytes": group_peak, "seconds": when}
    lines = [_line(names[place], site, values) for place, site, *values in rows]
    return {
        "format": FORMAT,
        "schema": SCHEMA,
        "title": title,
        "seconds": seconds,
        "error": error,
        "resident": resident,
        "places": figures,
        "peaks": dict(sorted(peaks.items())),
        "lines": sorted(lines, key=lambda row: (-row["at_peak"], -row["peak"], row["line"])),
        "escaped": _event_rows(listener.escapes, "made", "exported"),
        "transfers": _event_rows(listener.transfers, "line", "from", "to"),
        "timeline": {"step": step, **_timeline(names, count, samples)},
    }


def _place(live: int, peak: int, cached: int) -> dict[str, int]:
    return {"live": live, "peak": peak, "cached": cached}


def _line(place: str, site: str, values: list[int]) -> dict[str, Any]:
    line, via = match.groups() if (match := _VIA.fullmatch(site)) else (site, "")
    file, _, number = line.rpartition(":")
    source = linecache.getline(file, int(number)) if number.isdigit() else ""
    where = {
        "line": line,
        "via": via,
        "source": source.strip()[:_MAX_SOURCE_LENGTH],
        "place": place,
    }
    return where | dict(zip(_FIGURES, values, strict=True))


def _event_rows(counter: EventCounter, *names: str) -> list[dict[str, Any]]:
    return [
        dict(zip(names, key, strict=True), bytes=size, count=counter.counts[key])
        for key, size in counter.sizes.most_common()
    ]


def _timeline(places: list[str], count: int, samples: bytes) -> dict[str, Any]:
    """`samples` holds `count` of the core's timeline structs, whose fields are 64-bit integers."""
    numbers = memoryview(samples).cast("Q")
    width = len(numbers) // count
    columns = [numbers[column::width].tolist() for column in range(width)]
    defaults = {name: [0] * count for name in (CPU, FILE)}
    return {
        "resident": columns[0],
        "resident_files": columns[1],
        "live": defaults | dict(zip(places, columns[2:], strict=False)),
        "cached": defaults | dict(zip(places, columns[1 + width // 2 :], strict=False)),
    }
