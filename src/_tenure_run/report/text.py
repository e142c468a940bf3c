"""Formats a report for the terminal."""

from _tenure_run.report import layout
from _tenure_run.report.layout import Table, curves, printable, short_size, tables
from _tenure_run.report.trace import Report, for_display
from _tenure_run.sizes import format_size

_MAX_ROWS = 8


def summary(report: Report) -> str:
    """One line about a whole tree."""
    report = for_display(report)
    tree, parts = report["tree"], []
    if process := layout.casualty(report):
        parts.append(layout.obituary(process))
    limit = f" of a limit of {format_size(tree['limit'])}" if tree["limit"] else ""
    parts.append(f"peak {short_size(tree['peak_anonymous']['bytes'])}{limit}")
    if spilled := tree["peak"]["spilled"]:
        parts.append(
            f"needed {short_size(tree['peak']['bytes'])} with {short_size(spilled)} spilled"
        )
    elif limit:
        parts.append("nothing spilled")
    if top := layout.top_line(report):
        parts.append(f"{layout.short_path(top['line'])} {layout.held(top)}")
    parts += [f"some memory has no line, because {why}" for why in tree["no_lines"]]
    return "; ".join(parts)


def as_text(report: Report) -> str:
    report = for_display(report)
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
