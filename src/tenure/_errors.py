"""Tenure's errors. The private ones are caught by their bases."""

from typing import Any

import numpy as np


class TenureError(Exception):
    """The base of every error that Tenure raises."""


class OutOfMemory(TenureError, MemoryError):
    """A budget, the system or a GPU had no room. Nothing was lost, and everything still works."""

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Without one of its own, tblib makes it by MemoryError.__new__, which refuses. A Dask
        client would then get a bare Exception."""
        return super().__reduce__()


class DisposedError(TenureError):
    """An `Array` was used after its scope ended, or after `dispose()`."""


class EscapeError(TenureError):
    """Exports outlived a strict scope. It has ended as usual, and they are still valid."""


class DeviceLost(TenureError):
    """A CUDA context died, and its memory with it. Only a new process can use that GPU again."""


class NoGpu(TenureError):
    """There is no plugin, driver or device, as opposed to a broken one."""


class InvalidValue(TenureError, ValueError):
    pass


class InvalidType(TenureError, TypeError):
    pass


class NoPlanFits(OutOfMemory, ValueError):
    """No plan fits the limits that were given."""


class InvalidIndex(TenureError, IndexError):
    pass


class InvalidKey(TenureError, KeyError):
    pass


class CannotShare(TenureError, BufferError):
    pass


class LinAlgError(TenureError, np.linalg.LinAlgError):
    pass


class FileError(TenureError, OSError):
    pass


class NoFileSpace(OSError, OutOfMemory):
    """File-backed memory could not be reserved."""


class FileExists(FileError, FileExistsError):
    pass


class FileNotFound(FileError, FileNotFoundError):
    pass


class NotADirectory(FileError, NotADirectoryError):
    pass


class NoPermission(FileError, PermissionError):
    pass


def file_error(error: OSError, action: str, path: str) -> FileError:
    """`error` as a TenureError that its own built-in class still catches."""
    kinds = (kind for kind in FileError.__subclasses__() if type(error) in kind.__bases__)
    return next(kinds, FileError)(error.errno, f"cannot {action}: {error.strerror}", path)


def mixed_devices(first: str, second: str) -> InvalidType:
    return InvalidType(
        f"this operation has arrays on both {first} and {second}.\nCopy one with .to({first!r})."
    )
