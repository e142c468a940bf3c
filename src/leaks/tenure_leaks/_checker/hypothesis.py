"""Lets a test that uses Hypothesis run many times, for which Hypothesis is not made."""

from __future__ import annotations

import contextlib
import sys
import weakref
from collections.abc import Iterator
from typing import Any

_SETTINGS = "_hypothesis_internal_use_settings"


@contextlib.contextmanager
def one_run_of(item: Any) -> Iterator[None]:
    test: Any = getattr(item, "function", None)
    if settings := getattr(test, _SETTINGS, None):
        # One of the health checks fails a method that is called with a second `self`.
        checks = list(sys.modules["hypothesis"].HealthCheck)
        setattr(test, _SETTINGS, type(settings)(settings, suppress_health_check=checks))
    try:
        yield
    finally:
        if settings:
            setattr(test, _SETTINGS, settings)
        # A weak table there gains an entry in each run, whose value keeps its key alive.
        if module := sys.modules.get("hypothesis.internal.conjecture.data"):
            for each in vars(module).values():
                if type(each) is weakref.WeakKeyDictionary:
                    each.clear()
