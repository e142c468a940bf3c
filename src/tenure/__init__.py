"""Memory-managed arrays under NumPy: scopes, workspaces, budgets and one native ledger."""

import importlib
from typing import TYPE_CHECKING

from tenure import _core, _pickles, cuda, linalg
from tenure._array import Array, array, empty, from_dlpack, full, locate, ones, zeros
from tenure._backends.config import show_config
from tenure._contexts import (
    Workspace,
    budget,
    carry,
    install,
    scope,
    scoped,
    stats,
    trim,
    uninstall,
    unmanaged,
)
from tenure._errors import DeviceLost, DisposedError, EscapeError, OutOfMemory, TenureError
from tenure._fusion import fuse
from tenure._pickles import reconstruct
from tenure._tracing import trace

if TYPE_CHECKING:
    from tenure import dask as dask
    from tenure import testing, tiled, vectors
else:

    def __getattr__(name: str) -> object:
        if name in ("dask", "testing", "tiled", "vectors"):  # which most programs never need
            return importlib.import_module(f"tenure.{name}")
        raise AttributeError(f"module 'tenure' has no attribute {name!r}")


__version__ = _core.VERSION

__all__ = [
    "Array",
    "DeviceLost",
    "DisposedError",
    "EscapeError",
    "OutOfMemory",
    "TenureError",
    "Workspace",
    "array",
    "budget",
    "carry",
    "cuda",
    "empty",
    "from_dlpack",
    "full",
    "fuse",
    "install",
    "linalg",
    "locate",
    "ones",
    "reconstruct",
    "scope",
    "scoped",
    "show_config",
    "stats",
    "testing",
    "tiled",
    "trace",
    "trim",
    "uninstall",
    "unmanaged",
    "vectors",
    "zeros",
]

_pickles.register(cuda.__name__)
_pickles.register(linalg.__name__)
_pickles.register(__name__)
