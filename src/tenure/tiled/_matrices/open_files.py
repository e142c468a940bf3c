"""The files of one run. There can be any number, of which only a few are open at a time."""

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
    """A new file of its own."""

    def __init__(self, new: NewFile) -> None:
        self._new = new

    def contents(self) -> tuple[File, int]:
        """The file that holds them now, and where they start in it."""
        return self._new.file, 0

    def write(self, rows: object, offset: int, step: int = 0) -> int:
        return self._new.write(rows, offset, step)

    def start_flush(self, offset: int, size: int) -> None:
        self._new.start_flush(offset, size)

    def flush(self) -> None:
        self._new.flush()

    def publish(self) -> None:
        self._new.publish()

    def withdraw(self) -> bool:
        return self._new.unpublish()


class _Scratch:
    """A nameless file that the outputs on one file system share, end to end."""

    def __init__(self, new: NewFile) -> None:
        self.new = new
        self._end = self._largest = 0

    def add(self, size: int) -> int:
        """Returns where it starts. There is also room to copy any one output out."""
        start, largest = self._end, max(self._largest, size)
        self.new.reserve(start + size + largest)
        self._end, self._largest = start + size, largest
        return start

    def copy_out(self, start: int, size: int, target: NewFile) -> None:
        """The last must go first. Then each copy takes the room that the one before has left."""
        assert start + size == self._end
        self.new.truncate(self._end)
        target.reserve(size)
        target.copy(self.new, start, size)
        self._end = start


class _StagedOutput(Output):
    """It waits in a scratch file, and gets its own only to be published. A nameless file cannot be
    closed and opened again, and one with a hidden name would outlive `kill -9`."""

    def __init__(self, scratch: _Scratch, path: str, size: int) -> None:
        super().__init__(scratch.new)
        self._scratch, self._path, self._size = scratch, path, size
        self._start = scratch.add(size)

    def contents(self) -> tuple[File, int]:
        return self._new.file, self._start

    def write(self, rows: object, offset: int, step: int = 0) -> int:
        with file_operation("write", self._path):
            return self._new.file.write(rows, self._start + offset, step)

    def start_flush(self, offset: int, size: int) -> None:
        """Only the copy has to reach the disk."""

    def flush(self) -> None:
        require_absent(self._path)  # better known before any is copied

    def publish(self) -> None:
        with NewFile(self._path) as self._new:
            self._scratch.copy_out(self._start, self._size, self._new)
            super().flush()
            super().publish()


class OpenFiles:
    """One thread uses it at a time. Outputs must be published in the reverse of their order."""

    def __init__(self) -> None:
        # On some systems they count against the program's limit, and most of that is left to it.
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._most = max(min(limit // 8, _MAX_OPEN), 1)
        self._inputs: OrderedDict[str, File] = OrderedDict()  # the last to be used is at the end
        self._versions: dict[str, tuple[int, ...]] = {}
        self._outputs = 0
        self._scratch: dict[int, _Scratch] = {}  # by file system
        self._new_files = contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._new_files:
            while self._inputs:
                self._inputs.popitem()[1].close()

    def input(self, path: str) -> File:
        """It stays open at least until the next call."""
        if path not in self._inputs:
            if len(self._inputs) >= self._most:
                self._inputs.popitem(last=False)[1].close()
            file = self._inputs[path] = open_regular(path)
            version = status_of(file, path).version
            if self._versions.setdefault(path, version) != version:
                raise InvalidValue(f"{path} was changed or replaced while it was being read")
        self._inputs.move_to_end(path)
        return self._inputs[path]

    def output(self, path: str, size: int) -> Output:
        """`size` bytes of zeros, with real space, that `publish` will put at `path`."""
        require_absent(path)
        self._outputs += 1
        if self._outputs > self._most and (staged := self._stage(path, size)):
            return staged
        new = self._new_files.enter_context(NewFile(path))
        new.reserve(size)
        return Output(new)

    def _stage(self, path: str, size: int) -> Output | None:
        """None if the scratch file would pass the limit on a file's size. The next starts anew."""
        folder = os.path.dirname(path)  # noqa: PTH120
        with file_operation("make a file in this folder", folder):
            device = os.stat(folder).st_dev  # noqa: PTH116
        if device not in self._scratch:
            self._scratch[device] = _Scratch(self._new_files.enter_context(NewFile(path)))
        try:
            return _StagedOutput(self._scratch[device], path, size)
        except OSError as error:
            if error.errno != errno.EFBIG:
                raise
        del self._scratch[device]
        return None
