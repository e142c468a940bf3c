"""New files that appear complete or not at all."""

import contextlib
import errno
import os
import weakref
from pathlib import Path
from typing import Self

from tenure import _core
from tenure._errors import file_error
from tenure._util.sizes import format_size
from tenure._util.user_files import Status, file_operation, open_file, read_at

_UNSUPPORTED = errno.EOPNOTSUPP, errno.EISDIR, errno.EPERM  # as file systems say that
_CHUNK = 2**19


def require_absent(path: str) -> None:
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
        with file_operation("make a file in this folder", self._folder):
            try:
                self.file = open_file(self._folder, os.O_TMPFILE | os.O_RDWR)
            except OSError as error:
                if error.errno not in _UNSUPPORTED:
                    raise
                self.file = open_file(self._hide(), os.O_CREAT | os.O_EXCL | os.O_RDWR)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.file.close()
        if self._hidden:
            _remove(self._hidden, self._owner)
            self._removal.detach()

    def reserve(self, size: int) -> None:
        """Make it at least that long, with real space."""
        with file_operation(f"reserve {format_size(size)}", self.path):
            start = max(self._reserved, Status(*self.file.status()).size)
            disk = os.statvfs(self._folder)
            # Asked for too much, a file system fills up before it refuses.
            free = disk.f_bavail * disk.f_frsize
            if _core.should_inject_fault() or (disk.f_blocks and size - start > free):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            if size > self._reserved:
                self.file.allocate(self._reserved, size - self._reserved)
                self._reserved = size

    def truncate(self, size: int) -> None:
        with file_operation("write", self.path):
            self.file.truncate(size)
        self._reserved = min(self._reserved, size)

    def write(self, rows: object, offset: int, step: int = 0) -> int:
        with file_operation("write", self.path):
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
        with file_operation("write", self.path):
            self.file.sync()

    def replace(self) -> None:
        """Give it its name, in place of whatever has that."""
        with file_operation("replace this file", self.path):
            if not (hidden := self._hidden):
                self.file.link(hidden := self._hide())
            os.replace(hidden, self.path)  # noqa: PTH105

    def publish(self) -> None:
        """Give it its name, which must be free."""
        with file_operation("make a new file", self.path):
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

    def unpublish(self) -> bool:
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
