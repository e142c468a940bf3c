"""The files of one run. A job can have any number of files, but only a few are open at once."""

import contextlib
import errno
import os
import resource
from collections import OrderedDict
from typing import Self

from tenure._errors import InvalidValue
from tenure._util.new_files import NewFile, require_absent
from tenure._util.user_files import File, file_operation, open_regular, status_of

_MAX_OPEN = 64  # inputs, and as many outputs


class Output:
    """An output that is written directly to its own new file."""

    def __init__(self, new: NewFile) -> None:
        self._new = new

    def contents(self) -> tuple[File, int]:
        """Return the file that currently holds the output, and the output's offset in it."""
        return self._new.file, 0

    def write(self, rows: object, offset: int, stride: int = 0) -> int:
        return self._new.write(rows, offset, stride)

    def start_flush(self, offset: int, size: int) -> None:
        self._new.start_flush(offset, size)

    def flush(self) -> None:
        self._new.flush()

    def publish(self) -> None:
        self._new.publish()

    def unpublish(self) -> bool:
        return self._new.unpublish()


class _ScratchFile:
    """An unnamed file that holds the staged outputs of one file system, end to end."""

    def __init__(self, new: NewFile) -> None:
        self.new = new
        self._end = self._largest = 0

    def add(self, size: int) -> int:
        """Reserve `size` bytes, and return their offset.

        Extra space is reserved too, so that the largest output can later be copied to its own file.
        """
        start, largest = self._end, max(self._largest, size)
        self.new.reserve(start + size + largest)
        self._end, self._largest = start + size, largest
        return start

    def copy_out(self, start: int, size: int, target: NewFile) -> None:
        """Move the last output to `target`, in the disk space that truncating this file frees."""
        assert start + size == self._end
        self.new.truncate(self._end)
        target.reserve(size)
        target.copy(self.new, start, size)
        self._end = start


class _StagedOutput(Output):
    """An output that is written to a scratch file, and copied to its own file when published.

    It cannot have its own file sooner: an unnamed file cannot be closed and reopened, and a file
    with a hidden name would be left behind by `kill -9`.
    """

    def __init__(self, scratch: _ScratchFile, path: str, size: int) -> None:
        super().__init__(scratch.new)
        self._scratch, self._path, self._size = scratch, path, size
        self._start = scratch.add(size)

    def contents(self) -> tuple[File, int]:
        return self._new.file, self._start

    def write(self, rows: object, offset: int, stride: int = 0) -> int:
        with file_operation("write", self._path):
            return self._new.file.write(rows, self._start + offset, stride)

    def start_flush(self, offset: int, size: int) -> None:
        """Do nothing, since only the published copy has to reach the disk."""

    def flush(self) -> None:
        require_absent(self._path)  # fail before any output has been copied

    def publish(self) -> None:
        with NewFile(self._path) as self._new:
            self._scratch.copy_out(self._start, self._size, self._new)
            super().flush()
            super().publish()


class OpenFiles:
    """Opens the inputs and outputs of a run, and closes them when the run ends.

    It is not thread-safe. Outputs must be published in the reverse order of their creation.
    """

    def __init__(self) -> None:
        # On some systems these files count against the program's limit, so use only a small share.
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._max_open = max(min(limit // 8, _MAX_OPEN), 1)
        self._inputs: OrderedDict[str, File] = OrderedDict()  # least recently used first
        self._versions: dict[str, tuple[int, ...]] = {}
        self._outputs = 0
        self._scratch: dict[int, _ScratchFile] = {}  # by file system
        self._new_files = contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._new_files:
            while self._inputs:
                self._inputs.popitem()[1].close()

    def input(self, path: str) -> File:
        """Return the open file at `path`. The next call may close it."""
        if path not in self._inputs:
            if len(self._inputs) >= self._max_open:
                self._inputs.popitem(last=False)[1].close()
            file = self._inputs[path] = open_regular(path)
            version = status_of(file, path).version
            if self._versions.setdefault(path, version) != version:
                raise InvalidValue(f"{path} was changed or replaced while it was being read")
        self._inputs.move_to_end(path)
        return self._inputs[path]

    def output(self, path: str, size: int) -> Output:
        """Allocate `size` bytes of zeros on disk, which `publish` will later put at `path`."""
        require_absent(path)
        self._outputs += 1
        if self._outputs > self._max_open and (staged := self._stage(path, size)):
            return staged
        new = self._new_files.enter_context(NewFile(path))
        new.reserve(size)
        return Output(new)

    def _stage(self, path: str, size: int) -> Output | None:
        """Return None if the scratch file would grow too large. The next call starts a new one."""
        folder = os.path.dirname(path)  # noqa: PTH120
        with file_operation("make a file in this folder", folder):
            device = os.stat(folder).st_dev  # noqa: PTH116
        if device not in self._scratch:
            self._scratch[device] = _ScratchFile(self._new_files.enter_context(NewFile(path)))
        try:
            return _StagedOutput(self._scratch[device], path, size)
        except OSError as error:
            if error.errno != errno.EFBIG:
                raise
        del self._scratch[device]
        return None
