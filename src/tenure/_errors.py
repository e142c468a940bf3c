"""Tenure's errors. The private ones are caught by their bases."""

import numpy as np


class TenureError(Exception):
    """The base of every error that Tenure raises."""


class OutOfMemory(TenureError, MemoryError):
    """A budget, the system or a GPU had no room. Nothing was lost, and everything still works."""


class DisposedError(TenureError):
    """An `Array` was used after its scope ended, or after `dispose()`."""


class DeviceLost(TenureError):
    """A CUDA context died, and its memory with it. Only a new process can use that GPU again."""


class NoGpu(TenureError):
    """There is no plugin, driver or device, as opposed to a broken one."""


class InvalidValue(TenureError, ValueError):
    pass


class InvalidType(TenureError, TypeError):
    pass


class LinAlgError(TenureError, np.linalg.LinAlgError):
    pass
