"""One allocation of pinned memory, and the copies that the host must wait for."""

import contextlib
import sys
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenure import _core
from tenure._backends.cuda import (
    CudaStream,
    Event,
    Pinned,
    check_process,
    opened_gpus,
    pending_copies,
    synchronize_after_error,
    synchronize_on_error,
)
from tenure._contexts import current_account, last_failure
from tenure._storage.cuda import guard
from tenure._util.frames import calling_line


class PinnedViewBase:
    """The base of a NumPy view of pinned memory. While it lives, the host may write there."""

    __slots__ = ("__array_interface__", "__weakref__", "memory")

    def __init__(self, memory: "PinnedMemory") -> None:
        self.memory = memory
        layout = {"shape": (memory.size,), "typestr": "|u1", "version": 3}
        self.__array_interface__ = layout | {"data": (memory.address, False)}


class PinnedMemory:
    """The memory is freed when this object dies. A pending copy keeps the object alive."""

    _buffer: _core.Buffer | None = None
    _line: str | None = None  # the line that made it, in guard mode

    def __init__(self, place: Pinned, size: int, *, staging: bool = False) -> None:
        """A `staging` buffer serves one of Tenure's copies, and is in no budget or workspace."""
        self.place, self.size = place, size
        self._staging = staging
        self._buffer = _allocate(place, place.root if staging else current_account(place), size)
        self.address = self._buffer.address
        self._copies: set[Event] = set()
        self._view_bases: weakref.WeakSet[PinnedViewBase] = weakref.WeakSet()
        if _core.GUARDED:
            with synchronize_on_error():
                guard.arm(place.gpu.default_stream, self.address, size)
                place.gpu.default_stream.synchronize()
            self._line = calling_line()

    def host_bytes(self) -> NDArray[Any]:
        """Wait for the pending copies, and return a NumPy view of all the bytes."""
        check_process()  # a forked child may lack these pages
        base = PinnedViewBase(self)
        self._view_bases.add(base)  # first, so that another thread's new copy sees it
        for copy in list(self._copies):
            copy.synchronize()
            self._copies.discard(copy)
        return np.asarray(base)

    def copy(self, stream: CudaStream, to: int, source: int, size: int) -> None:
        """Queue a copy to or from this memory."""
        earlier = set(self._copies)
        for copy in earlier:
            stream.wait_for(copy)
        with synchronize_on_error():
            stream.copy(to, source, size)
            end = stream.record()
            pending_copies.keep_alive(self, end, staged=self.size if self._staging else 0)
            self._copies.add(end)
        self._copies -= earlier
        if self._view_bases:  # the host could use the memory through one at any time
            end.synchronize()

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if is_finalizing() or not self._buffer:
            return
        try:
            if self._line:
                stream = self.place.gpu.default_stream
                guard.check(stream, self.address, self.size, self._line)
            safe = not any(gpu.deferred_frees for gpu in list(opened_gpus.values()))
        except BaseException:  # noqa: BLE001  # as for DeviceMemory
            safe = False
        if not safe:
            synchronize_after_error(self._buffer)


def _allocate(place: Pinned, account: _core.Account, size: int) -> _core.Buffer:
    pending_copies.release_completed(wait=False)
    with contextlib.suppress(MemoryError):
        return account.allocate(size, None, 0)
    pending_copies.release_completed(wait=True)
    try:
        return account.allocate(size, None, 0)
    except MemoryError:
        raise last_failure(place) from None
