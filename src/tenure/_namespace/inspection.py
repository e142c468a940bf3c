"""`__array_namespace_info__`, which NumPy 2.0 lacks and later versions answer for the host only."""

from typing import Any

import numpy as np

from tenure._contexts import CPU
from tenure._storage import open_storage
from tenure.cuda import devices

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_DTYPES = ["bool", *_INTEGERS, "float32", "float64", "complex64", "complex128"]
_DEFAULTS = {"real floating": float, "complex floating": complex, "integral": int, "indexing": int}


class Info:
    """What the namespace supports. Every device has the same dtypes."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> str:
        return CPU

    def devices(self) -> tuple[str, ...]:
        """Pinned memory is left out, because what is computed from it is on "cpu"."""
        return CPU, *devices()

    def default_dtypes(self, *, device: str | None = None) -> dict[str, np.dtype[Any]]:
        open_storage(CPU if device is None else device)
        return {kind: np.dtype(dtype) for kind, dtype in _DEFAULTS.items()}

    def dtypes(self, *, device: str | None = None, kind: Any = None) -> dict[str, np.dtype[Any]]:
        open_storage(CPU if device is None else device)
        dtypes = map(np.dtype, _DTYPES)
        return {each.name: each for each in dtypes if kind is None or np.isdtype(each, kind)}
