"""Keeps pinned memory alive until the copies that use it are done. A stream can be told to wait
before it reuses freed memory, but the host cannot."""

import collections
import contextlib
from typing import NamedTuple

from tenure._backends.cuda.cupy import hooks
from tenure._backends.cuda.places import Event, opened_gpus
from tenure._backends.cuda.runtime import forked
from tenure._errors import DeviceLost

# Past either limit, a new copy waits for the oldest.
_MAX_PENDING = 256
_MAX_STAGED = 64 * 2**20


class _PendingCopy(NamedTuple):
    end: Event
    memory: object
    staged: int  # the size of a staging buffer, or 0 for an array's memory


_pending: collections.deque[_PendingCopy] = collections.deque()


def keep_alive(memory: object, end: Event, *, staged: int) -> None:
    _pending.append(_PendingCopy(end, memory, staged))


def release_completed(*, wait: bool) -> None:
    """Release the memory of completed copies, oldest first. With `wait`, complete them all."""
    if forked():
        return
    hooks.release_pinned()
    for gpu in list(opened_gpus.values()):
        gpu.release_deferred()
    copies = _pending.copy()  # a snapshot, since other threads change the deque
    staged, count = sum(copy.staged for copy in copies), len(copies)
    for copy in copies:
        with contextlib.suppress(DeviceLost):  # the copy died with the device
            if wait or staged >= _MAX_STAGED or count >= _MAX_PENDING:
                copy.end.synchronize()
            elif not copy.end.is_done():
                return
        with contextlib.suppress(ValueError):
            _pending.remove(copy)
        staged, count = staged - copy.staged, count - 1
