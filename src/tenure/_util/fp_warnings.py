"""Runs arithmetic without NumPy's warnings about overflows and NaNs."""

import contextvars
from collections.abc import Callable
from typing import TypeVar

import numpy as np

_Result = TypeVar("_Result")


def without_fp_warnings(work: Callable[..., _Result], /, *args: object) -> _Result:
    """Call `work` with NumPy's floating-point errors ignored.

    Ctrl-C can skip the exit of `np.errstate`, which would silence the caller's NumPy permanently.
    NumPy keeps that state in a ContextVar, so a copy of the contextvars context needs no undoing.
    """
    context = contextvars.copy_context()
    context.run(np.seterr, all="ignore")
    return context.run(work, *args)
