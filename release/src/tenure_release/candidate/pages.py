"""Writes a candidate's static pages: index.html and matrix.html for people, and simple/ for pip."""

from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from tenure_release.candidate.manifest import MANIFEST, POLICY, ROSTER, Distribution, Manifest
from tenure_release.candidate.summary import audits, matrix_run, untested
from tenure_release.evidence.results import AuditEvidence, wheels_by_finding
from tenure_release.matrix.page import grid, leaks, page
from tenure_release.matrix.run import Run
from tenure_release.output.console import counted, listed, size_text
from tenure_release.output.pages import document, text
from tenure_release.system.files import digest, write_atomic
from tenure_release.system.git import Changes

_MATRIX = "matrix.html"
_MAX_CHANGES = 500


def write_pages(folder: Path, manifest: Manifest, changes: Changes | None) -> None:
    if run := matrix_run(folder, manifest):
        write_atomic(folder / _MATRIX, page(run).encode())
    _write(folder, manifest.title, _overview(folder, manifest, run, changes))
    names = sorted({each.name for each in manifest.distributions})
    _write(folder / "simple", "Simple index", _items(_link(f"{name}/", name) for name in names))
    for name in names:
        files = [each.file for each in manifest.distributions if each.name == name]
        links = (_link(f"../../{file}", file, f"#sha256={digest(folder / file)}") for file in files)
        _write(folder / "simple" / name, name, _items(links))


def _overview(folder: Path, manifest: Manifest, run: Run | None, changes: Changes | None) -> str:
    status = "A rehearsal: not for release." if manifest.rehearsal else "Not yet a release."
    dirty = ", with uncommitted changes" if manifest.dirty else ""
    rows = "\n".join(_row(folder, each) for each in manifest.distributions)
    return f"""\
<p class="summary">{status}</p>
<p>Its source is commit <code>{text(manifest.commit or "unknown")}</code>{dirty}. The signed
{_link(MANIFEST, MANIFEST)} has the hash of every file here, and the call to vote states the
manifest's own hash. The vote follows {_link(ROSTER, ROSTER)} and {_link(POLICY, POLICY)}.
pip installs from {_link("simple/index.html", "simple/")}.</p>
<p>{_origin(manifest)}</p>
<h2>Not tested</h2>
{_items(map(text, untested(folder, manifest) or ["Every cell of the matrix ran."]))}
{_tests(run) if run else ""}
<h2>Audit</h2>
{_audit(audits(folder, manifest))}
<h2>Files</h2>
<div class="grid"><table class="files">
<thead><tr><th>File and SHA-256</th><th>Size</th><th>Tests passed on</th><th>Rebuild</th>
<th>Check by hand</th></tr></thead>
{rows}
</table></div>
{_changes(changes)}"""


def _origin(manifest: Manifest) -> str:
    others = sum(not each.reproducible for each in manifest.wheels)
    if not others:
        return "A second build of the sdist gave the same bytes for every wheel."
    which = "the wheels" if others == len(manifest.wheels) else f"{others} of the wheels"
    return f"No rebuild has shown that {which} came from this source, so voters cannot check that."


def _tests(run: Run) -> str:
    return f"""\
<h2>Test matrix</h2>
<p>{text(run.summary)} {_link(_MATRIX, "Each cell")} that ran has its memory curve.</p>
{grid(run, _MATRIX)}
{leaks(run)}"""


def _audit(results: list[AuditEvidence]) -> str:
    wheels = wheels_by_finding(results)
    warnings = sum(each.severity == "warning" for result in results for each in result.findings)
    passed = sum(result.passed for result in results)
    rest = f" {len(results) - passed} could not be checked in full." * (passed < len(results))
    items = (
        f"{text(what)}<br><small>{text(listed(names))}</small>" for what, names in wheels.items()
    )
    summary = f"{counted(passed, 'wheel')} passed, with {counted(warnings, 'warning')}.{rest}"
    return f"<p>{summary}</p>\n{_items(items) if wheels else ''}"


def _row(folder: Path, each: Distribution) -> str:
    systems = "<br>".join(map(text, each.tested_on or ()))
    rebuild = "same bytes" if each.reproducible else '<span class="not-run">not shown</span>'
    cells = (
        f"{_link(each.file, each.file)}<small>{digest(folder / each.file)}</small>",
        size_text(each.size),
        systems or '<span class="not-run">not tested</span>' * (each.kind != "sdist"),
        "" if each.kind == "sdist" else rebuild,
        " ".join(_link(each.file + suffix, suffix) for suffix in (".asc", ".sha512")),
    )
    return f"<tr>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"


def _changes(changes: Changes | None) -> str:
    if changes is None:
        return "<h2>Changes</h2>\n<p>Unknown: it was not built from a git checkout.</p>"
    notes = [f"{counted(len(changes.commits), 'commit')}."]
    notes += [] if changes.since else ["No earlier release has a tag."]
    notes += ["The clone was shallow, so there may be more."] if changes.partial else []
    notes += [f"These are the last {_MAX_CHANGES}."] if changes.commits[_MAX_CHANGES:] else []
    commits = (
        f"<code>{text(commit)}</code> {text(subject)}"
        for commit, subject in changes.commits[:_MAX_CHANGES]
    )
    heading = f"Changes since {changes.since}" if changes.since else "Changes"
    return f"<h2>{text(heading)}</h2>\n<p>{' '.join(notes)}</p>\n{_items(commits, 'changes')}"


def _link(path: str, words: str, fragment: str = "") -> str:
    return f'<a href="{quote(path)}{fragment}">{text(words)}</a>'


def _items(items: Iterable[str], style: str = "") -> str:
    start = f'<ul class="{style}">' if style else "<ul>"
    return "\n".join([start, *(f"<li>{item}</li>" for item in items), "</ul>"])


def _write(folder: Path, title: str, body: str) -> None:
    write_atomic(folder / "index.html", document(title, body).encode())
