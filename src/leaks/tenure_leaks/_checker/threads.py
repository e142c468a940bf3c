"""Waits for threads that a test has joined, and that the system has not yet ended.

Before Python 3.13, `join` returns while the thread is still exiting. Its memory then counts as in
use, and on a busy machine that noise can look like steady growth.
"""

from __future__ import annotations

import _thread
from time import sleep

from .._engine import Counter, Kind, process_counters

_POLL_SECONDS, _MAX_POLLS = 0.001, 250


def _count_native() -> int:
    """Count the threads that run no Python code."""
    return process_counters()[Counter(Kind.THREADS)]() - _thread._count() - 1


_lasting = [_count_native()]  # such as a library's pool, which is waited for only once


def wait_for_exiting_threads() -> None:
    for _ in range(_MAX_POLLS):
        if (count := _count_native()) <= _lasting[0]:
            break
        sleep(_POLL_SECONDS)
    _lasting[0] = count
