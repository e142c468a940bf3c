"""Files that users name: one to read, and a new one that appears whole or not at all."""

import contextlib
import errno
import io
import os
import stat
import weakref
from pathlib import Path
from typing import Self

from tenure import _core
from tenure._errors import InvalidValue, NoFileSpace, file_error
from tenure._sizes import format_size

_NO_SPACE = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_UNSUPPORTED = errno.EOPNOTSUPP, errno.EISDIR, errno.EPERM  # as file systems say that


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
        raise file_error(error, action, path) from None


def open_regular(path: str) -> io.FileIO:
    """To read. A pipe is refused, and not waited for."""
    with explained("read this file", path):
        file = _core.open_file(path, os.O_RDONLY | os.O_NONBLOCK)
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise InvalidValue(f"{path} is not a regular file")
    return file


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
        self._folder = str(Path(path).parent)
        with explained("make a file in this folder", self._folder):
            try:
                self._file = _core.open_file(self._folder, os.O_TMPFILE | os.O_RDWR)
            except OSError as error:
                if error.errno not in _UNSUPPORTED:
                    raise
                self._file = _core.open_file(self._hide(), os.O_CREAT | os.O_EXCL | os.O_RDWR)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()
        if self._hidden:
            _remove(self._hidden, self._owner)
            self._removal.detach()

    def fileno(self) -> int:
        return self._file.fileno()

    def reserve(self, size: int) -> None:
        """Make it at least that long, with real space."""
        with explained(f"reserve {format_size(size)}", self.path):
            disk, held = os.fstatvfs(self.fileno()), os.fstat(self.fileno()).st_blocks * 512
            # Asked for too much, a file system fills up before it refuses.
            if _core.fault_due() or (disk.f_blocks and size - held > disk.f_bavail * disk.f_frsize):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            os.posix_fallocate(self.fileno(), 0, size)

    def write(self, rows: object, offset: int, step: int = 0) -> int:
        with explained("write", self.path):
            return _core.move_rows(self.fileno(), True, rows, offset, step)

    def start_flush(self, offset: int, size: int) -> None:
        """Have the disk start on a part that is done, so that `flush` has less to wait for. Linux
        does that on this advice, and drops only the pages that are clean already."""
        with contextlib.suppress(OSError):
            os.posix_fadvise(self.fileno(), offset, size, os.POSIX_FADV_DONTNEED)

    def flush(self) -> None:
        with explained("write", self.path):
            os.fdatasync(self.fileno())

    def replace(self) -> None:
        """Give it its name, in place of whatever has that."""
        with explained("replace this file", self.path):
            if not (hidden := self._hidden):
                self._link(f"/proc/self/fd/{self.fileno()}", hidden := self._hide())
            os.replace(hidden, self.path)  # noqa: PTH105

    def publish(self) -> None:
        """Give it its name, which must be free."""
        with explained("make a new file", self.path):
            try:
                self._link(self._hidden or f"/proc/self/fd/{self.fileno()}", self.path)
            except OSError as error:
                if not self._hidden or error.errno not in _UNSUPPORTED:
                    raise
                if os.path.lexists(self.path):
                    raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST)) from None
                os.rename(self._hidden, self.path)  # noqa: PTH104

    def _link(self, source: str, name: str) -> None:
        os.link(source, name, src_dir_fd=self.fileno())  # unused, but makes Python follow a link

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
