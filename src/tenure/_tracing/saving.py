"""Saves a report to a file."""

import json
from pathlib import Path

from tenure._errors import InvalidValue
from tenure._tracing.page import HEADER, as_page
from tenure._tracing.report import FORMAT, Report
from tenure._util.new_files import NewFile, require_absent
from tenure._util.paths import PathLike, absolute_path
from tenure._util.user_files import open_regular, read_at

_HEADERS = HEADER.encode(), f'{{"format": "{FORMAT}"'.encode()


def checked_path(path: PathLike) -> str:
    """Return `path` as an absolute path, or raise if a report must not be saved there.

    Only an earlier report may be replaced, or an empty file such as `mkstemp` creates.
    """
    name = absolute_path("a report's name", path)
    if Path(name).suffix.lower() not in (".html", ".htm", ".json"):
        raise InvalidValue(f"a report's name must end with .html or .json, not {name}")
    if Path(name).is_file() and not Path(name).is_symlink():
        with open_regular(name) as file:
            first = read_at(file, name, 0, len(HEADER))
        if not first or first.startswith(_HEADERS):
            return name
    require_absent(name)
    return name


def save(report: Report, path: PathLike) -> None:
    name = checked_path(path)
    text = json.dumps(report) + "\n" if name.lower().endswith(".json") else as_page(report)
    with NewFile(name) as new:
        new.write(text.encode(), 0)
        new.flush()
        new.replace()
