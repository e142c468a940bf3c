"""Where a report may be saved, and how the supervisor saves one."""

import errno
import os

from _tenure_run.report import FORMAT, PAGE_HEADER

_HEADERS = PAGE_HEADER.encode(), f'{{"format": "{FORMAT}"'.encode()


def check_name(name: str) -> None:
    if os.path.splitext(name)[1].lower() not in (".html", ".htm", ".json"):
        raise ValueError(f"a report's name must end with .html or .json, not {name}")


def is_replaceable(start: bytes) -> bool:
    """Only an earlier report may be replaced, or an empty file such as `mkstemp` creates."""
    return not start or start.startswith(_HEADERS)


def encode(report: dict[str, object], name: str) -> bytes:
    if name.lower().endswith(".json"):
        import json

        return json.dumps(report).encode() + b"\n"
    from _tenure_run.report.page import as_page

    return as_page(report).encode()


def _check_file(path: str) -> None:
    if os.path.isfile(path) and not os.path.islink(path):
        with open(path, "rb") as file:
            if is_replaceable(file.read(len(PAGE_HEADER))):
                return
    if os.path.lexists(path):
        reason = "cannot make a new file: it exists, and Tenure never overwrites a file"
        raise FileExistsError(errno.EEXIST, reason, path)


def _create_beside(path: str) -> tuple[int, str]:
    folder = os.path.dirname(path)
    name = f"{folder}/.tenure-{os.urandom(8).hex()}"
    try:
        return os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666), name
    except OSError as error:
        reason = f"cannot make a file in this folder: {error.strerror}"
        raise OSError(error.errno, reason, folder) from None


def check(path: str) -> None:
    """Raise ValueError or OSError if a report could not be saved at this absolute path."""
    check_name(path)
    _check_file(path)
    file, name = _create_beside(path)
    os.close(file)
    os.unlink(name)


def save(report: dict[str, object], path: str) -> None:
    """The file appears whole or not at all. The program may have taken the name meanwhile.

    It is not synced, because that can wait behind all that the program has written or spilled.
    """
    data = encode(report, path)
    descriptor, name = _create_beside(path)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
        _check_file(path)
        os.replace(name, path)
    except BaseException:
        os.unlink(name)
        raise
