"""A run as one HTML page."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tenure_release.evidence.results import CellResult, LeakVerdict
from tenure_release.matrix.run import Run, labels
from tenure_release.matrix.tags import short_tag, system_name
from tenure_release.output.console import duration_text
from tenure_release.output.pages import document, text

_MARKS = {"passed": "✓", "failed": "✗", "not run": "○"}
_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 420, 130, 62, 8, 20


class _Link(NamedTuple):
    file: str
    cell: CellResult
    html: str


def page(run: Run) -> str:
    title = f"{run.project} {run.version}: test matrix, {run.profile}"
    verdict = "failed" if run.count("failed") or (run.merged and run.missing) else ""
    order = ("failed", "passed", "not run")
    cells = sorted(run.labelled().items(), key=lambda item: order.index(item[1].status))
    cards = "\n".join(_card(label, cell) for label, cell in cells if cell.status != "not run")
    wheels = "".join(
        f"<li>{text(each.file)}<br><code>{text(each.sha256)}</code></li>" for each in run.evidence
    )
    missing = f"<p>Not in this run: {text(', '.join(run.missing))}.</p>" if run.missing else ""
    body = f"""\
<p class="summary {verdict}">{text(run.summary)}</p>
{grid(run)}
{missing}
{leaks(run)}
<h2>Cells</h2>
<p class="note">Each curve is the resident memory of the cell's processes together.</p>
<div class="cards">
{cards}
</div>
{_not_run(run)}
<h2>The wheels, by SHA-256</h2>
<ul>{wheels}</ul>"""
    return document(title, body)


def _status(cell: CellResult) -> str:
    style, note = cell.status.replace(" ", "-"), " <small>emulated</small>" * cell.emulated
    return f'<span class="{style}">{_MARKS[cell.status]} {cell.status}</span>{note}'


def grid(run: Run, details: str = "") -> str:
    """Return tables of the run's results. Each links to its cell on the page `details`."""
    links = [
        _Link(file, cell, f'<a href="{details}#{text(label)}">{_status(cell)}</a>')
        for label, file, cell in labels(run.evidence)
    ]
    if all(each.cell.name.endswith(short_tag(each.file)) for each in links):
        return _grid_of_wheels(links)
    names = {each.file.partition("-")[0] for each in run.evidence}
    return _grid_of_modes(links, with_tags=len(names) < len(run.evidence))


def _grid_of_wheels(links: list[_Link]) -> str:
    """Each wheel has one cell. There is a row for each system, and a column for each Python."""

    def row_of(link: _Link) -> tuple[str, ...]:
        return (text(system_name(short_tag(link.file).rpartition("-")[2])),)

    def column_of(link: _Link) -> tuple[object, ...]:
        python, abi = short_tag(link.file).split("-")[-3:-1]
        name = abi if abi.startswith(python) else f"{python}-{abi}"
        return name[:2], len(python), name, text(name)

    return _table("<th>System</th>", sorted(links, key=row_of), row_of, column_of)


def _grid_of_modes(links: list[_Link], *, with_tags: bool) -> str:
    """There is a row for each family and mode, and a column for each Python and set of
    dependencies."""

    def row_of(link: _Link) -> tuple[str, ...]:
        tag = f" <small>{text(short_tag(link.file))}</small>" if with_tags else ""
        note = " <small>rebuilt</small>" if link.cell.rebuilt else ""
        return text(link.cell.family) + tag, text(link.cell.mode) + note

    def column_of(link: _Link) -> tuple[object, ...]:
        cell = link.cell
        named = re.search(r"-py(3\.(\d+)t?)", cell.name)
        python, minor = (named[1], int(named[2])) if named else ("default", 0)
        return minor, f"{python}<small>{text(cell.dependencies or 'pinned')}</small>"

    corner = '<th colspan="2">Python<small>dependencies</small></th>'
    return _table(corner, links, row_of, column_of)


def _table(
    corner: str,
    links: list[_Link],
    row_of: Callable[[_Link], tuple[str, ...]],
    column_of: Callable[[_Link], tuple[object, ...]],
) -> str:
    """`row_of` gives a row's headings. `column_of` gives a sort key that ends with the heading."""
    columns = sorted(set(map(column_of, links)))
    boxes = defaultdict(list)
    for link in links:
        boxes[row_of(link), column_of(link)].append(link.html)
    head = "".join(f"<th>{column[-1]}</th>" for column in columns)
    body = "\n".join(
        f"<tr>{''.join(f'<th>{each}</th>' for each in row)}"
        + "".join(f"<td>{' '.join(boxes[row, column])}</td>" for column in columns)
        + "</tr>"
        for row in dict.fromkeys(map(row_of, links))
    )
    return (
        f'<div class="grid"><table>\n<thead><tr>{corner}{head}</tr></thead>\n{body}\n</table></div>'
    )


def leaks(run: Run) -> str:
    """Return a section with the verdicts of `pytest --leaks`, or "" if no cell asked for them."""
    checks = {label: cell.leaks for label, cell in run.labelled().items() if cell.leaks}
    if not checks:
        return ""
    styles = {"clean": "passed", "leak": "failed", "known": "known", "not checked": "not-run"}
    rows = "\n".join(
        f"<tr><th>{text(label)}</th>"
        f'<td class="{styles[each.status]}">{text(each.summary)}</td></tr>'
        for label, each in checks.items()
    )
    # A test that leaks in several cells is shown once, and tests that leak at one place together.
    tests = {(test.verdict, test.id): test for each in checks.values() for test in each.leaks}
    places = defaultdict(list)
    for test in sorted(tests.values(), key=lambda test: test.verdict != "leak"):
        places[test.verdict, test.where or test.id].append(test)
    findings = "\n".join(map(_leak, places.values()))
    return f"""\
<h2>Leaks</h2>
<p class="note"><code>pytest --leaks</code> repeats each test to see whether it leaks.</p>
<div class="grid"><table>
{rows}
</table></div>
{findings}"""


def _leak(tests: list[LeakVerdict]) -> str:
    first, new = tests[0], tests[0].verdict == "leak"
    others = f" and {len(tests) - 1} more" if tests[1:] else ""
    kind = '<span class="failed">New</span>' if new else '<span class="known">Known</span>'
    lines = "\n".join([*(f"{test.id}: {test.reason}" for test in tests), "", *first.where])
    return (
        f'<details class="leak"{" open" if new else ""}>'
        f"<summary>{kind}: {text(first.id)}{others}</summary>"
        f"<pre>{text(lines.strip())}</pre></details>"
    )


def _not_run(run: Run) -> str:
    rows = "\n".join(
        f'<li id="{text(label)}"><b>{text(label)}</b>: {text(cell.detail)}</li>'
        for label, cell in run.labelled().items()
        if cell.status == "not run"
    )
    return f"<h2>Not run</h2>\n<ul>\n{rows}\n</ul>" if rows else ""


def _card(label: str, cell: CellResult) -> str:
    headline, _, rest = cell.detail.partition("\n")
    parts = [f"<h3>{text(label)} {_status(cell)}</h3>", f"<p>{text(headline)}</p>"]
    if rest:
        parts.append(f"<pre>{text(rest)}</pre>")
    if cell.repeat:
        parts.append(f'<p>To repeat it:</p><pre class="command">{text(cell.repeat)}</pre>')
    if cell.memory:
        file, colons, name = cell.peak_test.partition("::")
        during = f", in {file.rpartition('/')[2]}{colons}{name}" if file else ""
        peak = f"Peak {cell.peak_mib} MiB{during}"
        parts += [_curve(cell.memory, peak), f'<p class="note">{text(peak)}</p>']
    parts.append(f'<p class="note">{text(" · ".join(_facts(cell)))}</p>')
    if cell.command:
        parts.append(_folded("Command", cell.command))
    if cell.leaks and (notes := cell.leaks.notes):
        parts.append(_folded("What the leak check left out", "\n".join(notes)))
    if cell.packages:
        versions = ", ".join(f"{name} {version}" for name, version in cell.packages.items())
        parts.append(_folded("Packages", versions))
    wide = ' class="wide"' if cell.status == "failed" else ""
    return f'<section id="{text(label)}"{wide}>{"".join(parts)}</section>'


def _folded(title: str, words: str) -> str:
    lines = "<br>".join(map(text, words.splitlines()))
    return f'<details class="note"><summary>{title}</summary>{lines}</details>'


def _facts(cell: CellResult) -> Iterator[str]:
    yield "rebuilt from the sdist, not the wheel" if cell.rebuilt else "the wheel"
    yield f"{cell.hardware} device"
    if cell.machine or cell.python:
        yield cell.machine or f"Python {cell.python}"
    yield f"tests from the {cell.source}"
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
