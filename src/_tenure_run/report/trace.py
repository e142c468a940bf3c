"""A trace as plain data. docs/library/tracing.md gives the format."""

import linecache
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from _tenure_run.cells import cell_name, name_line
from _tenure_run.report import FORMAT
from _tenure_run.report.structs import FILES, HOST, Row, Tracer

CPU, FILE, MALLOC = "cpu", "file", "malloc"

SCHEMA = 1

Report = dict[str, Any]

PACKAGES = re.compile(r".*/(?:site-packages|dist-packages|python3\.\d+t?)/")

_VIA = re.compile(r"(.*?:\d+) via (.*)", re.DOTALL)
_LINE_KEYS = "title", "line", "made", "exported"
_MAX_SOURCE_LENGTH = 200


def peak_group(place: str) -> str:
    """The place under which a peak is reported. File-backed memory counts with the host."""
    return CPU if place == FILE else place


def build(title: str, tracer: Tracer, sites: Sequence[str], devices: Mapping[int, str]) -> Report:
    """`sites` names the tracer's rows, and `devices` its other places by their ids.

    The tracer knows nothing of errors, escapes and transfers, so those are left empty.
    """
    places = [place for at, place in enumerate(tracer.places) if place.place or at <= FILES]
    names = [
        MALLOC if each.is_malloc else devices.get(each.id, f"device {each.id}") for each in places
    ]
    names[HOST], names[FILES] = CPU, FILE
    figures, peaks = {}, {}
    for name, place, cached in zip(names, places, tracer.last.cached, strict=False):
        figures[name] = {"live": place.live, "peak": place.peak, "cached": cached}
        space = tracer.spaces[place.space]
        peaks[peak_group(name)] = {"bytes": space.peak, "seconds": space.peak_time}
    rows = zip(sites, tracer.rows, strict=False)
    lines = [
        locate(site) | {"place": names[row.place]} | _figures(tracer, row) for site, row in rows
    ]
    steps = tracer.intervals[: tracer.interval + 1]
    return {
        "format": FORMAT,
        "schema": SCHEMA,
        "title": title,
        "seconds": tracer.now,
        "error": "",
        "resident": tracer.last.resident,
        "places": figures,
        "peaks": dict(sorted(peaks.items())),
        "lines": sorted(lines, key=lambda row: (-row["at_peak"], -row["peak"], row["line"])),
        "escaped": [],
        "transfers": [],
        "timeline": {
            "step": tracer.width,
            "resident": [step.resident for step in steps],
            "resident_files": [step.resident_files for step in steps],
            "live": {name: [step.live[at] for step in steps] for at, name in enumerate(names)},
            "cached": {name: [step.cached[at] for step in steps] for at, name in enumerate(names)},
        },
    }


def split_site(site: str) -> tuple[str, str]:
    """The user's line, and the line of the package that it called, if any."""
    match = _VIA.fullmatch(site)
    return (match[1], match[2]) if match else (site, "")


def locate(site: str) -> dict[str, Any]:
    line, via = split_site(site)
    file, _, number = line.rpartition(":")
    is_stream = os.path.exists(file) and not os.path.isfile(file)  # reading it could block
    source = linecache.getline(file, int(number)) if number.isdecimal() and not is_stream else ""
    return {"line": line, "via": via, "source": source.strip()[:_MAX_SOURCE_LENGTH]}


def with_cells(report: Report, known: Mapping[str, str]) -> Report:
    """Add the names of the IPython cells that the report mentions, if it mentions any."""
    files: set[str] = set()
    _change_lines(report, lambda line: files.add(line.rpartition(":")[0]))
    names = {file: name for file in sorted(files) if (name := known.get(file) or cell_name(file))}
    return report | {"cells": names} if names else report


def for_display(report: Report) -> Report:
    """The report with each line of a cell named as IPython names it."""
    names = report.get("cells")
    return _change_lines(report, lambda line: name_line(line, names.get)) if names else report


def _change_lines(data: Any, change: Callable[[str], object]) -> Any:
    if isinstance(data, list):
        return [_change_lines(each, change) if isinstance(each, dict) else each for each in data]
    if isinstance(data, dict):
        return {
            key: change(value) if key in _LINE_KEYS else _change_lines(value, change)
            for key, value in data.items()
        }
    return data


def _figures(tracer: Tracer, row: Row) -> dict[str, Any]:
    return {
        "live": row.live,
        "blocks": row.blocks,
        "at_peak": tracer.at_peak(row),
        "peak": row.peak,
        "allocated": row.total,
        "allocations": row.count,
        "spilled": row.spilled,
    }
