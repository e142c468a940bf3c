"""The frame of every HTML page. A page is one file, with its styles inline and no script."""

from html import escape
from importlib.resources import files

from tenure_release.output.console import printable


def text(words: str) -> str:
    """Escape text for use between tags or in an attribute."""
    return escape(printable(words))


def document(title: str, body: str) -> str:
    return f"""\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{text(title)}</title>
<style>
{files(__package__).joinpath("page.css").read_text(encoding="utf-8")}</style>
<h1>{text(title)}</h1>
{body}
</html>
"""
