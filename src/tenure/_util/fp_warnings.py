"""Arithmetic whose overflows and NaNs are results, not causes for a warning."""

import contextvars
from collections.abc import Callable
from typing import TypeVar

import numpy as np

_Result = TypeVar("_Result")


def without_fp_warnings(work: Callable[..., _Result], /, *args: object) -> _Result:
    """Ctrl-C can skip the exit of `np.errstate`, which would silence the caller's NumPy for good.
    NumPy keeps that state in a context variable, so a copy of the context needs no undoing."""
    context = contextvars.copy_context()
    context.run(np.seterr, all="ignore")
    return context.run(work, *args)
