"""One allocation on a GPU, and the order of the streams that use it.

Each pool has a *home* lane, on which its free memory is always safe to use. Another lane waits for
the home when it allocates, and the home waits for every lane that used the memory when it is freed.
So a lane that keeps to its own pool never waits, and the host never does.
"""

import sys
from collections.abc import Callable

from tenure import _core, _device_guard
from tenure._backends.cupy import free_cached_memory
from tenure._backends.gpu import Lane, finish_after_error
from tenure._blocks import current_account
from tenure._frames import calling_line
from tenure._refusals import last_refusal, source_refused


class DeviceMemory:
    """Freed, or given back to its owner, when this object dies."""

    def __init__(self, lane: Lane, address: int, size: int, owner: object) -> None:
        """Memory that is ready for `lane`, and is another library's."""
        self._owner = owner
        self._home: Lane | None = None
        self._line: str | None = None  # where it was made, if it has canaries
        self._users = {lane}  # all that ever did
        self._writer = lane
        self._current = {lane}  # those that are known to come after the writer
        self._recent = {lane}  # those that a writer must wait for
        self._lent: frozenset[Lane] = frozenset()  # CuPy's, which may use it at any time
        self._exported = False
        self.gpu, self.address, self.size = lane.gpu, address, size

    @classmethod
    def allocate(
        cls, lane: Lane, size: int, account: _core.Account | None = None
    ) -> "DeviceMemory":
        """By default from the blocks that are open."""
        gpu = lane.gpu
        gpu.check_alive()
        gpu.settle()
        account = account or current_account(gpu)
        return cls.adopt(lane, size, _take(lane, size, account) or retry(lane, size, account))

    @classmethod
    def adopt(cls, lane: Lane, size: int, buffer: _core.Buffer) -> "DeviceMemory":
        """A buffer that was just taken for `lane`."""
        self = cls(lane, buffer.address, size, buffer)
        self._home = lane if buffer.home < 0 else lane.gpu.lanes[buffer.home]
        lane.follow(self._home)
        if _core.GUARDED:
            _device_guard.arm(lane, self.address, size)
            self._line = calling_line()
        return self

    @classmethod
    def unspilled(cls, lane: Lane, size: int) -> "DeviceMemory":
        """On the device itself, even if that takes it past a budget that spills."""
        memory, root = cls.allocate(lane, size), lane.gpu.root
        return memory if root.pool_at(memory.address) else cls.allocate(lane, size, root)

    def use(self, lane: Lane, *, writes: bool | None) -> None:
        """Put `lane` after the work that its next depends on, or would disturb. `writes` is None
        if that work may write, or may be one of several threads' reads, of which none can be
        forgotten: it may not be queued yet."""
        self._users.add(lane)
        if writes is False:
            earlier = set() if lane in self._current else {self._writer}
        else:
            earlier = set(self._recent)
        for other in earlier | self._lent:
            lane.follow(other)
        if writes is not False:
            self._writer, self._current = lane, set()
        if writes:
            self._recent = set()
        self._current.add(lane)
        self._recent.add(lane)

    def export(self, lane: Lane | None, *, lasting: bool) -> None:
        """Hand it to a consumer that works on `lane`. If that is `lasting`, later uses wait for it.
        Neither CuPy nor DLPack says when the consumer is done, or which other streams it uses."""
        self._exported = True
        if lane:
            for other in self._recent | self._lent:
                lane.follow(other)
            self._lent |= {lane} if lasting else set()

    def __del__(self, ending: Callable[[], bool] = sys.is_finalizing) -> None:
        if ending():  # modules may be gone, and nothing will reuse the memory
            return
        try:
            if self._exported:
                self.gpu.finish()
            for lane in self._users:
                if self._home:
                    self._home.follow(lane)
                else:
                    lane.finish()
            if self._home and self._line:
                _device_guard.check(self._home, self.address, self.size, self._line)
            safe = not self.gpu.put_off
        except BaseException:  # noqa: BLE001  # Ctrl-C too, which a finalizer cannot pass on
            safe = False
        if not safe:
            finish_after_error(self._owner)


def _take(lane: Lane, size: int, account: _core.Account) -> _core.Buffer | None:
    try:
        return account.allocate(size, lane.pool, lane.number)
    except MemoryError:
        return None


def retry(lane: Lane, size: int, account: _core.Account) -> _core.Buffer:
    """After a refusal, which it raises unless CuPy's own pool can make room."""
    if source_refused() and free_cached_memory(lane.gpu) and (buffer := _take(lane, size, account)):
        return buffer
    raise last_refusal(lane.gpu)
