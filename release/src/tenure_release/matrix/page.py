"""A run as one HTML page."""

import math
from collections.abc import Iterator

from tenure_release.evidence.results import CellResult
from tenure_release.matrix.run import Run
from tenure_release.output.console import duration_text
from tenure_release.output.pages import document, text

_MARKS = {"passed": "✓", "failed": "✗", "not run": "○"}
_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 420, 130, 62, 8, 20


def page(run: Run) -> str:
    title = f"{run.project} {run.version}: memory matrix, {run.profile}"
    verdict = "failed" if run.count("failed") or (run.merged and run.missing) else ""
    order = ("failed", "passed", "not run")
    cards = "\n".join(map(_card, sorted(run.cells, key=lambda cell: order.index(cell.status))))
    wheels = "".join(
        f"<li>{text(each.file)}<br><code>{text(each.sha256)}</code></li>" for each in run.evidence
    )
    missing = f"<p>Not in this run: {text(', '.join(run.missing))}.</p>" if run.missing else ""
    body = f"""\
<p class="summary {verdict}">{text(run.summary)}</p>
{grid(run.cells)}
{missing}
<h2>Cells</h2>
<p class="note">Each curve is the resident memory of the cell's processes together.</p>
<div class="cards">
{cards}
</div>
<h2>The wheels, by SHA-256</h2>
<ul>{wheels}</ul>"""
    return document(title, body)


def _status(cell: CellResult) -> str:
    return (
        f'<span class="{cell.status.replace(" ", "-")}">{_MARKS[cell.status]} {cell.status}</span>'
    )


def grid(cells: list[CellResult], details: str = "") -> str:
    """Return a table with a row for each family and mode, and a column for each Python and set of
    dependencies. Each result links to its cell on the page `details`."""

    def row_of(cell: CellResult) -> tuple[str, str, bool]:
        return cell.family, cell.mode, cell.rebuilt

    def column_of(cell: CellResult) -> tuple[int, str, str]:
        minor = cell.python.split(".")[1] if cell.dependencies and "." in cell.python else ""
        return len(minor), minor, cell.dependencies

    columns = sorted(set(map(column_of, cells)))
    head = "".join(
        f"<th>{text(f'3.{minor}') if minor else 'default'}"
        f"<small>{text(chosen or 'pinned')}</small></th>"
        for _, minor, chosen in columns
    )
    rows = []
    for family, mode, rebuilt in dict.fromkeys(map(row_of, cells)):
        own = [cell for cell in cells if row_of(cell) == (family, mode, rebuilt)]
        links = (
            " ".join(
                f'<a href="{details}#{text(cell.name)}">{_status(cell)}</a>'
                for cell in own
                if column_of(cell) == column
            )
            for column in columns
        )
        label = text(mode) + (" <small>rebuilt</small>" if rebuilt else "")
        boxes = "".join(f"<td>{each}</td>" for each in links)
        rows.append(f"<tr><th>{text(family)}</th><th>{label}</th>{boxes}</tr>")
    corner = '<th colspan="2">Python<small>dependencies</small></th>'
    body = "\n".join(rows)
    return (
        f'<div class="grid"><table>\n<thead><tr>{corner}{head}</tr></thead>\n{body}\n</table></div>'
    )


def _card(cell: CellResult) -> str:
    headline, _, rest = cell.detail.partition("\n")
    parts = [f"<h3>{text(cell.name)} {_status(cell)}</h3>", f"<p>{text(headline)}</p>"]
    if rest:
        parts.append(f"<pre>{text(rest)}</pre>")
    if cell.repeat:
        parts.append(f'<p>To repeat it:</p><pre class="command">{text(cell.repeat)}</pre>')
    if cell.memory:
        file, colons, name = cell.peak_test.partition("::")
        during = f", in {file.rpartition('/')[2]}{colons}{name}" if file else ""
        peak = f"Peak {cell.peak_mib} MiB{during}"
        parts += [_curve(cell.memory, peak), f'<p class="note">{text(peak)}</p>']
    if cell.status != "not run":
        parts.append(f'<p class="note">{text(" · ".join(_facts(cell)))}</p>')
    if cell.packages:
        versions = ", ".join(f"{name} {version}" for name, version in cell.packages.items())
        parts.append(f'<details class="note"><summary>Packages</summary>{text(versions)}</details>')
    wide = ' class="wide"' if cell.status == "failed" else ""
    return f'<section id="{text(cell.name)}"{wide}>{"".join(parts)}</section>'


def _facts(cell: CellResult) -> Iterator[str]:
    yield "rebuilt from the sdist, not the wheel" if cell.rebuilt else "the wheel"
    yield f"{cell.device} device"
    if cell.python:
        yield f"Python {cell.python}"
    yield f"seed {cell.seed}" + (f", the last of {cell.runs} runs" if cell.runs > 1 else "")


def _curve(points: tuple[tuple[float, int], ...], label: str) -> str:
    end = max(points[-1][0], 0.1)
    top = 1 << math.ceil(math.log2(max(*(mib for _, mib in points), 2)))
    floor = _HEIGHT - _BOTTOM

    def x(seconds: float) -> float:
        return round(_LEFT + seconds / end * (_WIDTH - _LEFT - 2), 1)

    def y(mib: float) -> float:
        return round(floor - mib / top * (floor - _TOP), 1)

    line = " ".join(f"{x(seconds)},{y(mib)}" for seconds, mib in points)
    scale = "".join(
        f'<line x1="{_LEFT}" x2="{_WIDTH}" y1="{y(mib)}" y2="{y(mib)}"/>'
        f'<text x="{_LEFT - 6}" y="{y(mib) + 4}">{mib} MiB</text>'
        for mib in (0, top // 2, top)
    )
    return (
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{text(label)}">{scale}'
        f'<polygon points="{x(points[0][0])},{floor} {line} {x(end)},{floor}"/>'
        f'<polyline points="{line}"/>'
        f'<text x="{_WIDTH}" y="{_HEIGHT - 4}">{duration_text(end)}</text></svg>'
    )
