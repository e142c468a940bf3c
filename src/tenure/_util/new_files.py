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

_UNSUPPORTED = errno.EOPNOTSUPP, errno.EISDIR, errno.EPERM  # each can mean "not supported here"
_CHUNK = 2**19


def require_absent(path: str) -> None:
    if os.path.lexists(path):
        error = FileExistsError(errno.EEXIST, "it exists, and Tenure never overwrites a file")
        raise file_error(error, "make a new file", path)


class NewFile:
    """A file that has no name until `publish`, so that even `kill -9` leaves nothing behind.

    On a file system without O_TMPFILE, such as NFS, it has a hidden temporary name until then.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self._temporary_path: str | None = None
        self._creator_pid = os.getpid()
        self._reserved = 0
        self._published: Status | None = None
        self._folder = str(Path(path).parent)
        with file_operation("make a file in this folder", self._folder):
            try:
                self.file = open_file(self._folder, os.O_TMPFILE | os.O_RDWR)
            except OSError as error:
                if error.errno not in _UNSUPPORTED:
                    raise
                self.file = open_file(
                    self._choose_temporary_path(), os.O_CREAT | os.O_EXCL | os.O_RDWR
                )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.file.close()
        if self._temporary_path:
            _remove(self._temporary_path, self._creator_pid)
            self._removal.detach()

    def reserve(self, size: int) -> None:
        """Make the file at least `size` bytes long, and allocate the disk space."""
        with file_operation(f"reserve {format_size(size)}", self.path):
            start = max(self._reserved, Status(*self.file.status()).size)
            disk = os.statvfs(self._folder)
            # Check first: if asked for too much, a file system fills up before it fails.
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
        """Start writing a finished range to disk, so that `flush` has less to wait for."""
        with contextlib.suppress(OSError):
            self.file.start_sync(offset, size)

    def flush(self) -> None:
        with file_operation("write", self.path):
            self.file.sync()

    def replace(self) -> None:
        """Give the file its name, replacing any file that has that name."""
        with file_operation("replace this file", self.path):
            if not (temporary := self._temporary_path):
                self.file.link(temporary := self._choose_temporary_path())
            os.replace(temporary, self.path)  # noqa: PTH105

    def publish(self) -> None:
        """Give the file its name, which must not exist yet."""
        with file_operation("make a new file", self.path):
            self._published = Status(*self.file.status())
            if not self._temporary_path:
                self.file.link(self.path)
                return
            try:
                os.link(self._temporary_path, self.path)
            except OSError as error:
                if error.errno not in _UNSUPPORTED:
                    raise
                if os.path.lexists(self.path):
                    raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST)) from None
                os.rename(self._temporary_path, self.path)  # noqa: PTH104

    def unpublish(self) -> bool:
        """Undo `publish`, even after the file is closed. Returns whether it removed the file."""
        with contextlib.suppress(OSError):
            found = os.lstat(self.path)
            version = found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns
            if self._published and self._published.version == version:
                os.unlink(self.path)  # noqa: PTH108
                return True
        return False

    def _choose_temporary_path(self) -> str:
        """Choose a hidden name, which is removed even if Ctrl-C keeps `__exit__` from running.

        It is a str because Python 3.12 never frees the names that a Path has held.
        """
        name = f"{self._folder}/.tenure-{os.urandom(8).hex()}"
        self._removal = weakref.finalize(self, _remove, name, self._creator_pid)
        self._temporary_path = name
        return name


def _remove(name: str, creator_pid: int) -> None:
    if os.getpid() == creator_pid:  # a forked child must not remove its parent's file
        with contextlib.suppress(OSError):
            os.unlink(name)  # noqa: PTH108
