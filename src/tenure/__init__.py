"""Memory-managed arrays under NumPy: scopes, budgets and one native ledger."""

from tenure import _core, cuda, linalg
from tenure._array import Array, array
from tenure._budget import budget
from tenure._config import show_config
from tenure._creation import empty, full, ones, zeros
from tenure._errors import DeviceLost, DisposedError, OutOfMemory, TenureError
from tenure._places import stats, trim
from tenure._scope import scope

__version__ = _core.VERSION

__all__ = [
    "Array",
    "DeviceLost",
    "DisposedError",
    "OutOfMemory",
    "TenureError",
    "array",
    "budget",
    "cuda",
    "empty",
    "full",
    "linalg",
    "ones",
    "scope",
    "show_config",
    "stats",
    "trim",
    "zeros",
]

# Pickles and tracebacks then hold these names by their public path, which is the one that stays.
for _public in (array, DeviceLost, DisposedError, OutOfMemory, TenureError):
    _public.__module__ = __name__
del _public
