"""Saves a report from inside a program, which may close any descriptor meanwhile."""

from pathlib import Path

from _tenure_run.report import PAGE_HEADER, saving
from _tenure_run.report.trace import Report
from tenure._errors import InvalidValue
from tenure._util.new_files import NewFile, require_absent
from tenure._util.paths import PathLike, absolute_path
from tenure._util.user_files import open_regular, read_at


def save(report: Report, path: PathLike) -> None:
    name = absolute_path("a report's name", path)
    try:
        saving.check_name(name)
    except ValueError as error:
        raise InvalidValue(str(error)) from None
    if not _is_replaceable(name):
        require_absent(name)
    with NewFile(name) as new:
        new.write(saving.encode(report, name), 0)
        new.flush()
        new.replace()


def _is_replaceable(name: str) -> bool:
    if not Path(name).is_file() or Path(name).is_symlink():
        return False
    with open_regular(name) as file:
        return saving.is_replaceable(read_at(file, name, 0, len(PAGE_HEADER)))
