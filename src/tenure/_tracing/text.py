"""Formats a report for the terminal."""

from tenure._tracing.layout import Table, curves, printable, tables
from tenure._tracing.report import Report
from tenure._util.sizes import format_size

_MAX_ROWS = 8


def as_text(report: Report) -> str:
    lines = [f"Trace of {printable(report['title'])}: {report['seconds']:.2f} s", ""]
    lines.append(f"{'':16}{'Most':>12}{'At the end':>12}")
    for name, meaning, values, end in curves(report):
        lines.append(f"{name:16}{format_size(max(values)):>12}{format_size(end):>12}  {meaning}")
    for table in tables(report):
        lines += "", table.title, *_rows(table)
    if report["error"]:
        lines += "", *map(printable, report["error"].splitlines())
    return "\n".join(lines)


def _rows(table: Table) -> list[str]:
    rows = table.first(_MAX_ROWS)
    width = max(len(row.line) for row in rows)
    return [
        f"{format_size(row.size):>12}  {row.line:{width}}  {row.detail}".rstrip()
        + f", via {row.via}" * bool(row.via)
        for row in rows
    ]
