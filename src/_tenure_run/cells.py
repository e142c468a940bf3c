"""Names the lines of IPython's cells as its own tracebacks do: "Cell In[3], line 2".

A cell's file name says little. It is "<ipython-input-3-HASH>" in a terminal, and
"/tmp/ipykernel_PID/HASH.py" in Jupyter, where only the running shell knows the cell's number.
"""

import linecache
import re
import sys
from collections.abc import Iterable, Mapping

_TERMINAL_CELL = re.compile(r"<ipython-input-(\d+)-\w+>")


def cell_names(lines: Iterable[str]) -> dict[str, str]:
    """Map the file of each "file:line" that is in a cell to that cell's name."""
    files = sorted({line.rpartition(":")[0] for line in lines})
    return {file: name for file in files if (name := _cell_name(file))}


def _cell_name(file: str) -> str | None:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    ask = getattr(getattr(shell, "compile", None), "format_code_name", None)  # old shells lack it
    if ask and (words := ask(file)):
        return " ".join(words)
    match = _TERMINAL_CELL.fullmatch(file)
    return f"Cell In[{match[1]}]" if match else None


def name_line(line: str, names: Mapping[str, str] | None = None) -> str:
    """Return "file:line" as it is, unless it is in one of these cells, or of this process's."""
    file, _, number = line.rpartition(":")
    name = _cell_name(file) if names is None else names.get(file)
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
