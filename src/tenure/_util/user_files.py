"""Files that users name: one to read, and a new one that appears whole or not at all.

All of Tenure's Python opens them here, and never sees a descriptor. A program may close or replace
any of its descriptors at any moment, so each `File` is held where the program cannot reach it.
"""

import contextlib
import errno
import os
import weakref
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self, cast

from tenure import _core
from tenure._errors import InvalidValue, NoFileSpace, file_error
from tenure._util.sizes import format_size

_NO_SPACE = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_UNSUPPORTED = errno.EOPNOTSUPP, errno.EISDIR, errno.EPERM  # as file systems say that
_CHUNK = 2**19


class File(Protocol):
    """An open regular file, from src/native/core/opening.c. It closes when it is dropped.

    Every method but `close` raises EBADF in a forked child. So it does on a system that gives the
    file no descriptor table of its own, once the program has closed the descriptor.
    """

    def read(self, rows: object, offset: int, step: int = 0, /) -> int:
        """Fill a matrix in C order, whose rows are `step` bytes apart in the file; any other buffer
        is one row. Returns the bytes that it moved, which are fewer only at the file's end."""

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
        """A buffer of the file's start. It needs no descriptor, and can outlive the `File`."""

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
        """What differs once a path leads to another file, or the file has been written."""
        return self[:4]


class explained:
    """Turns the system's errors into Tenure's.

    It is no generator, since on Python 3.12 one that raises a new error makes a cycle, which holds
    every caller's variables until the collector runs.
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


def _open(path: str, flags: int) -> File:
    return cast("File", _core.open_file(path, flags))


def open_regular(path: str, access: int = os.O_RDONLY) -> File:
    """A pipe is refused, and not waited for."""
    with explained("read this file", path):
        try:
            return _open(path, access | os.O_NONBLOCK | os.O_NOCTTY)
        except OSError as error:
            if error.errno != errno.ESPIPE:
                raise
    raise InvalidValue(f"{path} is not a regular file")


def read_at(file: File, path: str, offset: int, size: int) -> bytes:
    """Fewer bytes come only at the file's end."""
    data = bytearray(size)
    with explained("read", path):
        return bytes(memoryview(data)[: file.read(data, offset)])


def status_of(file: File, path: str) -> Status:
    with explained("read", path):
        return Status(*file.status())


def refuse_existing(path: str) -> None:
    if os.path.lexists(path):
        error = FileExistsError(errno.EEXIST, "it exists, and Tenure never overwrites a file")
        raise file_error(error, "make a new file", path)


class NewFile:
    """It has no name until `publish`, so that even `kill -9` leaves nothing. On a file system that
    cannot do that, such as NFS, it has a hidden one."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._hidden: str | None = None
        self._owner = os.getpid()
        self._reserved = 0
        self._published: Status | None = None
        self._folder = str(Path(path).parent)
        with explained("make a file in this folder", self._folder):
            try:
                self.file = _open(self._folder, os.O_TMPFILE | os.O_RDWR)
            except OSError as error:
                if error.errno not in _UNSUPPORTED:
                    raise
                self.file = _open(self._hide(), os.O_CREAT | os.O_EXCL | os.O_RDWR)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.file.close()
        if self._hidden:
            _remove(self._hidden, self._owner)
            self._removal.detach()

    def reserve(self, size: int) -> None:
        """Make it at least that long, with real space."""
        with explained(f"reserve {format_size(size)}", self.path):
            start = max(self._reserved, Status(*self.file.status()).size)
            disk = os.statvfs(self._folder)
            # Asked for too much, a file system fills up before it refuses.
            free = disk.f_bavail * disk.f_frsize
            if _core.fault_due() or (disk.f_blocks and size - start > free):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            if size > self._reserved:
                self.file.allocate(self._reserved, size - self._reserved)
                self._reserved = size

    def truncate(self, size: int) -> None:
        with explained("write", self.path):
            self.file.truncate(size)
        self._reserved = min(self._reserved, size)

    def write(self, rows: object, offset: int, step: int = 0) -> int:
        with explained("write", self.path):
            return self.file.write(rows, offset, step)

    def copy(self, source: "NewFile", start: int, size: int, *, to: int = 0) -> None:
        """Write `size` bytes of `source`, from `start`, at the offset `to`."""
        for done in range(0, size, _CHUNK):
            chunk = read_at(source.file, self.path, start + done, min(size - done, _CHUNK))
            self.write(chunk, to + done)

    def start_flush(self, offset: int, size: int) -> None:
        """Have the disk start on a part that is done, so that `flush` has less to wait for."""
        with contextlib.suppress(OSError):
            self.file.start_sync(offset, size)

    def flush(self) -> None:
        with explained("write", self.path):
            self.file.sync()

    def replace(self) -> None:
        """Give it its name, in place of whatever has that."""
        with explained("replace this file", self.path):
            if not (hidden := self._hidden):
                self.file.link(hidden := self._hide())
            os.replace(hidden, self.path)  # noqa: PTH105

    def publish(self) -> None:
        """Give it its name, which must be free."""
        with explained("make a new file", self.path):
            self._published = Status(*self.file.status())
            if not self._hidden:
                self.file.link(self.path)
                return
            try:
                os.link(self._hidden, self.path)
            except OSError as error:
                if error.errno not in _UNSUPPORTED:
                    raise
                if os.path.lexists(self.path):
                    raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST)) from None
                os.rename(self._hidden, self.path)  # noqa: PTH104

    def withdraw(self) -> bool:
        """Undo `publish`, even after the file is closed. Returns whether there was that to undo."""
        with contextlib.suppress(OSError):
            there = os.lstat(self.path)
            version = there.st_dev, there.st_ino, there.st_size, there.st_mtime_ns
            if self._published and self._published.version == version:
                os.unlink(self.path)  # noqa: PTH108
                return True
        return False

    def _hide(self) -> str:
        """Choose its hidden name, which is removed even if Ctrl-C keeps `__exit__` from running.

        It is no Path: Python 3.12 keeps every name that a Path has had, for good.
        """
        name = f"{self._folder}/.tenure-{os.urandom(8).hex()}"
        self._removal = weakref.finalize(self, _remove, name, self._owner)
        self._hidden = name
        return name


def _remove(name: str, owner: int) -> None:
    if os.getpid() == owner:  # and not a forked child, whose parent is still writing it
        with contextlib.suppress(OSError):
            os.unlink(name)  # noqa: PTH108
