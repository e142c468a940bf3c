"""Tenure's errors. Users catch the private ones by `TenureError` or by their built-in bases."""

from typing import Any

import numpy as np


class TenureError(Exception):
    """The base class of every error that Tenure raises.

    Where a built-in class fits, such as `ValueError` or `OSError`, the error is an instance of that
    class too.

    Examples
    --------
    >>> try:
    ...     tn.budget("lots")
    ... except tn.TenureError as error:
    ...     isinstance(error, ValueError)
    True
    """


class OutOfMemory(TenureError, MemoryError):
    """An allocation did not fit in a budget, a workspace, the system's memory or a GPU's.

    The message names the limit and the lines that hold the most memory. Existing arrays are not
    affected, and the program can carry on. Plain NumPy code raises NumPy's own `MemoryError`
    instead, so catch `MemoryError` for both.

    Examples
    --------
    >>> with tn.budget("1KiB"):  # doctest: +ELLIPSIS
    ...     tn.empty(1024)
    Traceback (most recent call last):
        ...
    tenure.OutOfMemory: cannot allocate 8 KiB on cpu: the budget of 1 KiB ...
    """

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Defined only so that tblib uses it.

        Otherwise tblib rebuilds the error with `MemoryError.__new__`, which fails for this class,
        and a Dask client receives a bare Exception.
        """
        return super().__reduce__()


class DisposedError(TenureError):
    """An `Array` was used after its scope ended, or after `Array.dispose`.

    The message names the lines that created it and that freed it.

    Examples
    --------
    >>> with tn.scope():
    ...     array = tn.ones(3)
    >>> array + 1  # doctest: +ELLIPSIS
    Traceback (most recent call last):
        ...
    tenure.DisposedError: this Array was ...
    """


class EscapeError(TenureError):
    """An export outlived a strict scope.

    The scope has ended as usual, and the export is still valid.

    Examples
    --------
    >>> with tn.scope(strict=True):  # doctest: +ELLIPSIS
    ...     array = tn.ones(3)
    ...     view = array.numpy()
    Traceback (most recent call last):
        ...
    tenure.EscapeError: 1 export outlived the scope at ...
    """


class DeviceLost(TenureError):
    """A CUDA context died, and all its memory was lost with it.

    Only a new process can use that GPU again.

    Examples
    --------
    >>> try:  # doctest: +SKIP
    ...     result = on_gpu.to("cpu")
    ... except tn.DeviceLost:
    ...     raise SystemExit("restart from the last checkpoint")
    """


class NoGpu(TenureError):
    """The CUDA plugin, the driver or the device is absent, as opposed to broken."""


class InvalidValue(TenureError, ValueError):
    pass


class InvalidType(TenureError, TypeError):
    pass


class NoPlanFits(OutOfMemory, ValueError):
    """No plan for a tiled job fits the limits that were given."""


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
    """Convert `error` to a TenureError that is still an instance of its built-in class."""
    kinds = (kind for kind in FileError.__subclasses__() if type(error) in kind.__bases__)
    return next(kinds, FileError)(error.errno, f"cannot {action}: {error.strerror}", path)


def mixed_devices(first: str, second: str) -> InvalidType:
    return InvalidType(
        f"this operation has arrays on both {first} and {second}.\nCopy one with .to({first!r})."
    )
