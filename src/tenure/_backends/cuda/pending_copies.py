"""Keeps pinned memory until the copies that use it are done. The host, unlike a stream, cannot be
told to wait before it reuses memory."""

import collections
import contextlib
from typing import NamedTuple

from tenure._backends.cuda.cupy import hooks
from tenure._backends.cuda.places import Event, opened_gpus
from tenure._backends.cuda.runtime import forked
from tenure._errors import DeviceLost

# Past either, a new copy waits for the oldest.
_MAX_PENDING = 256
_MAX_STAGED = 64 * 2**20


class _PendingCopy(NamedTuple):
    end: Event
    memory: object
    staged: int  # its size, if Tenure took it only for the copy


_pending: collections.deque[_PendingCopy] = collections.deque()


def keep_alive(memory: object, end: Event, *, staged: int) -> None:
    _pending.append(_PendingCopy(end, memory, staged))


def release_completed(*, wait: bool) -> None:
    """Let go of what is done, oldest first, or with `wait` of everything."""
    if forked():
        return
    hooks.release_pinned()
    for gpu in list(opened_gpus.values()):
        gpu.release_deferred()
    copies = list(_pending)  # a copy: other threads change it
    staged, count = sum(copy.staged for copy in copies), len(copies)
    for copy in copies:
        with contextlib.suppress(DeviceLost):  # which ended the copy too
            if wait or staged >= _MAX_STAGED or count >= _MAX_PENDING:
                copy.end.synchronize()
            elif not copy.end.is_done():
                return
        with contextlib.suppress(ValueError):
            _pending.remove(copy)
        staged, count = staged - copy.staged, count - 1
