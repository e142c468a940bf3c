"""Opens and reads the files that users name.

Tenure's Python code never sees a file descriptor. A program may close or replace any of its
descriptors at any moment, so the core holds each `File` where the program cannot reach it.
"""

import errno
import os
from typing import Any, NamedTuple, Protocol, Self, cast

from tenure import _core
from tenure._errors import InvalidValue, NoFileSpace, file_error

_NO_SPACE = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


class File(Protocol):
    """An open regular file, implemented in the C core. It closes when it is collected.

    Every method but `close` raises EBADF in a forked child. On a system that cannot give the file a
    private descriptor table, they also raise it once the program has closed the descriptor.
    """

    def read(self, rows: object, offset: int, step: int = 0, /) -> int:
        """Fill a matrix in C order, whose rows are `step` bytes apart in the file.

        Any other buffer counts as one row. Returns the number of bytes read, which falls short only
        at the end of the file.
        """

    def write(self, rows: object, offset: int, step: int = 0, /) -> int: ...
    def status(self) -> tuple[int, int, int, int, int]:
        """The fields of a `Status`."""

    def allocate(self, offset: int, size: int, /) -> None: ...
    def truncate(self, size: int, /) -> None: ...
    def start_sync(self, offset: int, size: int, /) -> None: ...
    def sync(self) -> None: ...
    def set_time(self, seconds: int, /) -> None: ...
    def link(self, name: str, /) -> None: ...
    def map(self, size: int, writable: bool, /) -> Any:
        """Map the first `size` bytes. The mapping needs no descriptor, and can outlive the file."""

    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *error: object) -> None: ...


class Status(NamedTuple):
    device: int
    inode: int
    size: int
    modified: int  # in nanoseconds
    changed: int

    @property
    def version(self) -> tuple[int, ...]:
        """A value that changes when the file is written, or its path leads to another file."""
        return self[:4]


class file_operation:
    """A context manager that turns an OSError into Tenure's, naming the action and the path.

    It is a class because on Python 3.12 a generator that raises a new error creates a reference
    cycle, which keeps every caller's variables alive until the garbage collector runs.
    """

    def __init__(self, action: str, path: str) -> None:
        self._action, self._path = action, path

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not isinstance(error, OSError):
            return
        action, path = self._action, self._path
        if error.errno in _NO_SPACE:
            raise NoFileSpace(error.errno, f"cannot {action}: {error.strerror}", path) from None
        if error.errno == errno.EBADF:
            error = OSError(error.errno, "the program has closed Tenure's descriptor, or forked")
        raise file_error(error, action, path) from None


def open_file(path: str, flags: int) -> File:
    return cast("File", _core.open_file(path, flags))


def open_regular(path: str, access: int = os.O_RDONLY) -> File:
    """Open a regular file. A named pipe raises at once, instead of blocking."""
    with file_operation("read this file", path):
        try:
            return open_file(path, access | os.O_NONBLOCK | os.O_NOCTTY)
        except OSError as error:
            if error.errno != errno.ESPIPE:
                raise
    raise InvalidValue(f"{path} is not a regular file")


def read_at(file: File, path: str, offset: int, size: int) -> bytes:
    """Read `size` bytes, or fewer at the end of the file."""
    data = bytearray(size)
    with file_operation("read", path):
        return bytes(memoryview(data)[: file.read(data, offset)])


def status_of(file: File, path: str) -> Status:
    with file_operation("read", path):
        return Status(*file.status())
