"""Formats a report as self-contained HTML. All text from the program goes through `escape`."""

from html import escape
from importlib.resources import files

from tenure._tracing.layout import Curve, Row, Table, curves, printable, tables
from tenure._tracing.report import FORMAT, Report
from tenure._util.sizes import format_size

_MAX_ROWS = 20
_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'"

HEADER = f'<!doctype html>\n<meta charset="utf-8">\n<meta name="generator" content="{FORMAT}">\n'


def as_page(report: Report) -> str:
    return (
        f'{HEADER}<meta http-equiv="Content-Security-Policy" content="{_SECURITY_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta name="color-scheme" content="light dark">\n'
        f"<title>Memory of {escape(printable(report['title']))}</title>\n{as_fragment(report)}\n"
    )


def as_fragment(report: Report) -> str:
    """The body of the page. Its styles affect nothing else in a notebook."""
    style = files(__package__).joinpath("page.css").read_text()
    error = "\n".join(map(printable, report["error"].splitlines()))
    found = curves(report)
    # The first four curves are the host's, and share one scale. The devices' share another.
    scales = [
        max((max(each.values) for each in part), default=0) for part in (found[:4], found[4:])
    ]
    seconds = f"{report['seconds']:.2f} s"
    parts = [
        f'<div class="tenure-trace" lang="en"><style>{style}</style>',
        f"<h1>Memory of <code>{escape(printable(report['title']))}</code></h1>",
        f'<pre class="error">{escape(error)}</pre>' * bool(error),
        '<div class="curves">',
        *(_figure(each, scales[number >= 4], seconds) for number, each in enumerate(found)),
        "</div>",
        *map(_table, tables(report)),
        "</div>",
    ]
    return "\n".join(filter(None, parts))


def _figure(curve: Curve, scale: int, seconds: str) -> str:
    steps = "".join(f"V{100 - 100 * value / (scale or 1):.1f}h1" for value in curve.values)
    most = format_size(max(curve.values))
    return (
        f"<figure><figcaption><b>{curve.name}</b> <span>{curve.meaning}</span></figcaption>"
        f"<p><strong>{most}</strong> at most, {format_size(curve.end)} at the end</p>"
        f'<svg viewBox="0 0 {len(curve.values)} 100" preserveAspectRatio="none" role="img" '
        f'aria-label="{curve.name} over time"><path d="M0 100{steps}V100z"/></svg>'
        f"<footer><span>0 s</span><span>{seconds}</span></footer></figure>"
    )


def _table(table: Table) -> str:
    rows = table.first(_MAX_ROWS)
    largest = max(row.size for row in rows) or 1
    body = "\n".join(_row(row, 100 * row.size / largest) for row in rows)
    return f"<h2>{escape(table.title)}</h2>\n<table>{body}</table>"


def _row(row: Row, share: float) -> str:
    detail = row.detail + f", via {row.via}" * bool(row.via)
    return (
        f'<tr><th>{format_size(row.size)}<i style="width:{share:.0f}%"></i></th>'
        f"<td><b>{escape(row.line)}</b> <code>{escape(row.source)}</code>"
        f"<span>{escape(detail)}</span></td></tr>"
    )
