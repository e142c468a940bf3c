"""A candidate's static pages: index.html for people, and simple/ for pip."""

from collections.abc import Iterable
from html import escape
from pathlib import Path
from urllib.parse import quote

from tenure_release.candidate.manifest import MANIFEST, Manifest
from tenure_release.candidate.summary import HEADER, summary_rows, untested
from tenure_release.files import digest, write_whole

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 75rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; display: block; overflow-x: auto }
th, td { border-bottom: 1px solid #8886; padding: .4rem 1rem .4rem 0; text-align: left }
td:not(:last-child) { white-space: nowrap }
code, li { overflow-wrap: anywhere }
"""


def write_pages(folder: Path, manifest: Manifest) -> None:
    _write(folder, manifest.title, _overview(folder, manifest))
    names = sorted({each.name for each in manifest.distributions})
    _write(folder / "simple", "Simple index", _items(_link(f"{name}/", name) for name in names))
    for name in names:
        files = [each.file for each in manifest.distributions if each.name == name]
        links = (_link(f"../../{file}", file, f"#sha256={digest(folder / file)}") for file in files)
        _write(folder / "simple" / name, name, _items(links))


def _overview(folder: Path, manifest: Manifest) -> str:
    rows = ["".join(f"<th>{title}</th>" for title in HEADER)]
    for variant, file, *rest in summary_rows(folder, manifest):
        cells = [escape(variant), _link(file, file), *map(escape, rest)]
        rows.append("".join(f"<td>{cell}</td>" for cell in cells))
    hashes = (
        f"{escape(each.file)}<br><code>{digest(folder / each.file)}</code> "
        f"{_link(f'{each.file}.asc', 'signature')}"
        for each in manifest.distributions
    )
    status = "A rehearsal: not for release." if manifest.rehearsal else "Not yet a release."
    changes = " with uncommitted changes" if manifest.dirty else ""
    gaps = untested(folder, manifest) or ["Every cell of the matrix ran."]
    return f"""\
<p><strong>{status}</strong> Built from commit <code>{escape(manifest.commit or "unknown")}</code>\
{changes}. The signed {_link(MANIFEST, MANIFEST)} has the hash of every file here.</p>
<table>{"".join(f"<tr>{row}</tr>" for row in rows)}</table>
<h2>Not tested</h2>
{_items(map(escape, gaps))}
<h2>SHA-256</h2>
{_items(hashes)}"""


def _link(path: str, text: str, fragment: str = "") -> str:
    return f'<a href="{quote(path)}{fragment}">{escape(text)}</a>'


def _items(items: Iterable[str]) -> str:
    return "<ul>\n" + "".join(f"<li>{item}</li>\n" for item in items) + "</ul>"


def _write(folder: Path, title: str, body: str) -> None:
    page = f"""\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{escape(title)}</title>
<style>{_STYLE}</style>
<h1>{escape(title)}</h1>
{body}
</html>
"""
    write_whole(folder / "index.html", page.encode())
