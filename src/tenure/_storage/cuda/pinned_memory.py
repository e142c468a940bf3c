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


class Window:
    """The base of a NumPy array over pinned memory. While it lives, the host may write there."""

    __slots__ = ("__array_interface__", "__weakref__", "memory")

    def __init__(self, memory: "PinnedMemory") -> None:
        self.memory = memory
        layout = {"shape": (memory.size,), "typestr": "|u1", "version": 3}
        self.__array_interface__ = layout | {"data": (memory.address, False)}


class PinnedMemory:
    """Freed when this object dies, which a copy in flight prevents."""

    _buffer: _core.Buffer | None = None
    _line: str | None = None  # where it was made, if it has canaries

    def __init__(self, place: Pinned, size: int, *, staging: bool = False) -> None:
        """`staging` is Tenure's own, for one copy, and so is in no budget or workspace."""
        self.place, self.size = place, size
        self._staging = staging
        self._buffer = _allocate(place, place.root if staging else current_account(place), size)
        self.address = self._buffer.address
        self._copies: set[Event] = set()
        self._windows: weakref.WeakSet[Window] = weakref.WeakSet()
        if _core.GUARDED:
            with synchronize_on_error():
                guard.arm(place.gpu.default_stream, self.address, size)
                place.gpu.default_stream.synchronize()
            self._line = calling_line()

    def host_bytes(self) -> NDArray[Any]:
        """Its bytes, once no copy is using them."""
        check_process()  # a forked child may lack these pages
        window = Window(self)
        self._windows.add(window)  # first, so that another thread's new copy sees it
        for copy in list(self._copies):
            copy.synchronize()
            self._copies.discard(copy)
        return np.asarray(window)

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
        if self._windows:  # through which the host could write, unseen, at any time
            end.synchronize()

    def __del__(self, ending: Callable[[], bool] = sys.is_finalizing) -> None:
        if ending() or not self._buffer:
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


def window_of(array: NDArray[Any]) -> Window | None:
    base: object = array
    while isinstance(base, np.ndarray):
        base = base.base
    return base if isinstance(base, Window) else None
