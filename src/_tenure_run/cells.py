"""Names the lines of IPython's cells as its own tracebacks do: "Cell In[3], line 2".

A cell's file name says little. It is "<ipython-input-3-HASH>" in a terminal, and
"/tmp/ipykernel_PID/HASH.py" in Jupyter, where only the running shell knows the cell's number.
"""

import linecache
import re
import sys
from collections.abc import Callable

_TERMINAL_CELL = re.compile(r"<ipython-input-(\d+)-\w+>")
_MAX_EXPORTED = 250_000  # characters of source text; the newest cells come first

Cells = dict[str, tuple[str, list[str]]]
"""Each cell's name and source lines, by its file."""


def cell_name(file: str) -> str | None:
    """The name of the cell that this file stands for, as far as this process can tell."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    ask = getattr(getattr(shell, "compile", None), "format_code_name", None)  # old shells lack it
    if ask and (words := ask(file)):
        return " ".join(words)
    match = _TERMINAL_CELL.fullmatch(file)
    return f"Cell In[{match[1]}]" if match else None


def name_line(line: str, name_of: Callable[[str], str | None] = cell_name) -> str:
    """Return "file:line" as it is, unless that file is a cell."""
    file, _, number = line.rpartition(":")
    name = name_of(file)
    return f"{name}, line {number}" if name else line


def quote_line(site: str) -> str:
    """Like `name_line`, with a cell's source text too, since there is no file to look it up in."""
    line, via, library = site.partition(" via ")
    if (name := name_line(line)) == line:
        return site
    file, _, number = line.rpartition(":")
    source = linecache.getline(file, int(number)).strip()
    text = source if len(source) <= 80 else f"{source[:77]}..."
    return f"{name}{via}{library}: {text}" if text and text.isprintable() else name + via + library


def export_cells() -> Cells:
    """This process's cells, for the supervisor, which can neither name nor read them."""
    cells, room = {}, _MAX_EXPORTED
    for file in reversed(list(linecache.cache)):
        if name := cell_name(file):
            source = linecache.getlines(file)
            size = sum(map(len, source))
            cells[file] = name, source if size <= room else []
            room -= size if size <= room else 0
    return cells


def import_cells(cells: Cells) -> dict[str, str]:
    """Make the sources known to linecache, and return the names by file."""
    linecache.cache.update({file: (0, None, source, file) for file, (_, source) in cells.items()})
    return {file: name for file, (name, _) in cells.items()}
