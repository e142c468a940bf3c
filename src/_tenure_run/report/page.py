"""Formats a report as self-contained HTML. All text from the program goes through `escape`."""

import os
from typing import Any

from _tenure_run.mounts import read
from _tenure_run.report import PAGE_HEADER, layout
from _tenure_run.report.layout import Curve, Row, Table, curves, printable, short_size, tables
from _tenure_run.report.trace import Report, for_display
from _tenure_run.sizes import format_size

_MAX_ROWS = 20
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&#x27;"})
_STYLE = read(os.path.join(os.path.dirname(__file__), "page.css"))
_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def escape(text: str) -> str:
    """As `html.escape`, whose module takes long to import."""
    return text.translate(_ENTITIES)


def as_page(report: Report) -> str:
    title = for_display(report)["title"]
    return (
        f'{PAGE_HEADER}<meta http-equiv="Content-Security-Policy" content="{_SECURITY_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta name="color-scheme" content="light dark">\n'
        f"<title>Memory of {escape(printable(title))}</title>\n{as_fragment(report)}\n"
    )


def as_fragment(report: Report) -> str:
    """The body of the page. Its styles affect nothing else in a notebook."""
    report = for_display(report)
    error = "\n".join(map(printable, report["error"].splitlines()))
    parts = [
        f'<div class="tenure-trace" lang="en"><style>{_STYLE}</style>',
        f"<h1>Memory of <code>{escape(printable(report['title']))}</code></h1>",
        f'<pre class="error">{escape(error)}</pre>' * bool(error),
        *(_tree(report) if "tree" in report else _trace(report)),
        "</div>",
    ]
    return "\n".join(filter(None, parts))


def _trace(report: Report) -> list[str]:
    found, host = curves(report), layout.host_curves(report)
    # The host's curves share one scale. The devices' share another.
    scales = [
        max((max(each.values) for each in part), default=0) for part in (found[:host], found[host:])
    ]
    seconds = f"{report['seconds']:.2f} s"
    return [
        '<div class="curves">',
        *(_figure(each, scales[number >= host], seconds) for number, each in enumerate(found)),
        "</div>",
        *map(_table, tables(report)),
    ]


def _tree(report: Report) -> list[str]:
    tree, holders = report["tree"], layout.holders(report)
    # These are not in the tree's own tables, so they must not be hidden.
    has_devices = len(curves(report)) > layout.host_curves(report)
    is_open = has_devices or report["escaped"] or report["transfers"]
    return [
        _obituary(process) if (process := layout.casualty(report)) else "",
        *(f"<p>Some memory has no line, because {escape(why)}.</p>" for why in tree["no_lines"]),
        f'<div class="glance"><dl>{"".join(_headlines(report))}</dl>{_timeline(tree)}</div>',
        _table(holders, whole=tree["peak"]["bytes"], legend=_legend(holders)),
        _processes(tree),
        f"<details{' open' * bool(is_open)}><summary>The main process in detail</summary>",
        "<p><span>These sizes are of the blocks that Tenure served, touched or not.</span></p>",
        *_trace(report),
        "</details>",
    ]


def _obituary(process: dict[str, Any]) -> str:
    text = layout.obituary(process)
    source = f"<br><code>{escape(printable(process['source']))}</code>" * bool(process["source"])
    return f'<p class="error"><b>{escape(text[0].upper() + text[1:])}</b>{source}</p>'


def _headlines(report: Report) -> list[str]:
    tree = report["tree"]
    peak, limit = tree["peak"], tree["limit"]
    in_ram = tree["peak_anonymous"]["bytes"]
    note = "anonymous memory, in all processes"
    if limit:
        note += f"; {'over' if in_ram > limit else 'under'} the limit of {format_size(limit)}"
    found = [("Most in RAM", short_size(in_ram), note)]
    if peak["spilled"]:
        note = f"{short_size(peak['anonymous'])} in RAM and {short_size(peak['spilled'])} spilled"
        found.insert(0, ("Most needed", short_size(peak["bytes"]), note))
    if top := layout.top_line(report):
        note = f"{layout.held(top)}, {top['bytes'] / peak['bytes']:.0%} of the peak"
        found.append(("Top line", os.path.basename(layout.short_path(top["line"])), note))
    return [
        f"<div><dt>{name}</dt><dd><strong>{escape(value)}</strong> <span>{note}</span></dd></div>"
        for name, value, note in found
    ]


def _area(values: list[int], scale: float, kind: str = "") -> str:
    steps = "".join(f"V{100 - 100 * value / (scale or 1):.1f}h1" for value in values)
    return f'<path class="{kind}" d="M0 100{steps}V100z"/>'


def _timeline(tree: dict[str, Any]) -> str:
    timeline, peak, limit = tree["timeline"], tree["peak"], tree["limit"] or 0
    count = len(timeline["bytes"])
    limit = limit if limit <= 3 * peak["bytes"] else 0  # it would flatten the curve
    scale = 1.18 * max(peak["bytes"], limit, 1)
    across = 100 * (peak["seconds"] // timeline["step"] + 0.5) / count
    side = f"left:{across:.1f}%" if across < 50 else f"right:{100 - across:.1f}%"
    when = _duration(peak["seconds"])
    marks = [
        f'<div class="peak{" late" * (across >= 50)}" style="{side}">peak, after {when}</div>',
    ]
    if limit:
        up, label = 100 * limit / scale, f"limit, {format_size(limit)}"
        marks.append(f'<div class="limit" style="bottom:{up:.1f}%">{label}</div>')
    has_spilled = timeline["bytes"] != timeline["anonymous"]
    spilled = _area(timeline["bytes"], scale, "spilled") * has_spilled
    keys = _keys({"ram": "in RAM"} | ({"spilled": "spilled"} if has_spilled else {}))
    return (
        f'<figure class="timeline"><div><svg viewBox="0 0 {count} 100" preserveAspectRatio="none" '
        f'role="img" aria-label="Memory over time">{spilled}'
        f"{_area(timeline['anonymous'], scale, 'ram')}</svg>{''.join(marks)}</div>"
        f"<footer><span>0 s</span>{keys}<span>{_duration(tree['seconds'])}</span></footer></figure>"
    )


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.{2 if seconds < 10 else 0}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _keys(names: dict[str, str]) -> str:
    keys = "".join(f'<i class="{kind}"></i>{name}' for kind, name in names.items())
    return f'<span class="keys">{keys}</span>'


def _legend(table: Table) -> str:
    used = {kind for row in table.rows for kind, size in row.parts if size > row.size // 100}
    names = {
        "ram": "measured, in RAM",
        "spilled": "spilled to a file",
        "estimated": "estimated from samples",
        "other": "not a line",
    }
    return _keys({kind: name for kind, name in names.items() if kind in used})


def _processes(tree: dict[str, Any]) -> str:
    main, *others = tree["processes"]
    others.sort(key=lambda each: ("lack of memory" not in each["ending"], -each["peak"]))
    rest = sum(each["count"] for each in others[_MAX_ROWS:])
    rows = [_process(each) for each in (main, *others[:_MAX_ROWS])]
    rows += [f"<tr><th></th><td>{rest:,} more</td></tr>"] * bool(rest)
    return f"<h2>Processes, each at its own peak</h2>\n<table>{''.join(rows)}</table>"


def _process(process: dict[str, Any]) -> str:
    count, ending = process["count"], process["ending"]
    if process["pid"] is None:
        name, detail = f"{count:,} more: {process['role']}", "the largest of them"
    else:
        name = f"{process['role'].capitalize()}, pid {process['pid']}"
        ending += f" after {_duration(process['ended'])}" if process["ended"] is not None else ""
        if "killed" in ending and process["line"]:
            ending += f", last seen at {layout.short_path(process['line'])}"
        detail = f"{short_size(process['at_peak'])} at the job's peak; " * bool(process["at_peak"])
        detail += ending
    cell = _cell(Row(process["peak"], name, detail, printable(process["command"])))
    return f"<tr><th>{short_size(process['peak'])}</th>{cell}</tr>"


def _figure(curve: Curve, scale: int, seconds: str) -> str:
    most = format_size(max(curve.values))
    return (
        f"<figure><figcaption><b>{curve.name}</b> <span>{curve.meaning}</span></figcaption>"
        f"<p><strong>{most}</strong> at most, {format_size(curve.end)} at the end</p>"
        f'<svg viewBox="0 0 {len(curve.values)} 100" preserveAspectRatio="none" role="img" '
        f'aria-label="{curve.name} over time">{_area(curve.values, scale)}</svg>'
        f"<footer><span>0 s</span><span>{seconds}</span></footer></figure>"
    )


def _table(table: Table, whole: int = 0, legend: str = "") -> str:
    """With `whole`, each row also gives its share of that."""
    rows = table.first(_MAX_ROWS)
    largest = max((row.size for row in rows), default=0) or 1
    body = "\n".join(_row(row, largest, whole) for row in rows)
    kind = ' class="holders"' * bool(whole)
    return f"<h2>{escape(table.title)} {legend}</h2>\n<table{kind}>{body}</table>"


def _row(row: Row, largest: int, whole: int) -> str:
    parts = row.parts or (("other" if whole else "ram", row.size),)
    bar = "".join(
        f'<i class="{kind}" style="width:{100 * size / largest:.1f}%"></i>'
        for kind, size in parts
        if size
    )
    size = (
        f"{short_size(row.size)} <span>{row.size / whole:.0%}</span>"
        if whole
        else format_size(row.size)
    )
    return f'<tr><th>{size}<div class="bar">{bar}</div></th>{_cell(row)}</tr>'


def _cell(row: Row) -> str:
    detail = ", ".join(filter(None, [row.detail, f"via {row.via}" * bool(row.via)]))
    return (
        f"<td><b>{escape(row.line)}</b> <code>{escape(row.source)}</code>"
        f"<span>{escape(detail)}</span></td>"
    )
