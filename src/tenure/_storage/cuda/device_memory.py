"""One allocation on a GPU, and the order of the streams that use it.

Each pool belongs to one stream, which can always use the pool's free memory safely. Any other
stream waits for the pool's stream when it allocates there. When memory is freed, the pool's stream
waits for every stream that used it. So a stream that uses only its own pool never waits, and
neither does the host.
"""

import sys
from collections.abc import Callable

from tenure import _core
from tenure._backends.cuda import CudaStream, synchronize_after_error
from tenure._backends.cuda.cupy import free_cached_memory
from tenure._contexts import current_account, last_failure, source_failed
from tenure._storage.cuda import guard
from tenure._util.frames import calling_line


class DeviceMemory:
    """The memory is freed, or released to the library that owns it, when this object dies."""

    def __init__(self, stream: CudaStream, address: int, size: int, owner: object) -> None:
        """Wrap memory that `owner` keeps alive, and that `stream` can use without a wait."""
        self._owner = owner
        self._pool_stream: CudaStream | None = None  # None for another library's memory
        self._line: str | None = None  # the line that made it, in guard mode
        self._users = {stream}  # every stream that has used it
        self._writer = stream
        self._up_to_date = {stream}  # the streams that have waited for the last write
        self._recent_users = {stream}  # the streams that the next write must wait for
        self._consumers: set[CudaStream] = set()  # CuPy may use these at any time
        self._exported = False
        self.gpu, self.address, self.size = stream.gpu, address, size

    @classmethod
    def allocate(
        cls, stream: CudaStream, size: int, account: _core.Account | None = None
    ) -> "DeviceMemory":
        """Charge `account`, which by default is that of the open memory contexts."""
        gpu = stream.gpu
        gpu.check_alive()
        gpu.release_deferred()
        account = account or current_account(gpu)
        buffer = _try_allocate(stream, size, account) or retry_allocation(stream, size, account)
        return cls.adopt(stream, size, buffer)

    @classmethod
    def adopt(cls, stream: CudaStream, size: int, buffer: _core.Buffer) -> "DeviceMemory":
        """Take ownership of a buffer that was just allocated for `stream`."""
        self = cls(stream, buffer.address, size, buffer)
        self._pool_stream = (
            stream if buffer.pool_stream < 0 else stream.gpu.streams[buffer.pool_stream]
        )
        stream.wait_for(self._pool_stream)
        if _core.GUARDED:
            guard.arm(stream, self.address, size)
            self._line = calling_line()
        return self

    @classmethod
    def allocate_unspilled(cls, stream: CudaStream, size: int) -> "DeviceMemory":
        """Allocate on the device itself. If the budget would spill, go outside the budget."""
        memory, root = cls.allocate(stream, size), stream.gpu.root
        return memory if root.pool_at(memory.address) else cls.allocate(stream, size, root)

    def record_use(self, stream: CudaStream, *, writes: bool | None) -> None:
        """Make `stream` wait for the earlier work that conflicts with the use about to be queued.

        A read waits for the last write, and a write also waits for the reads since then. `writes`
        is None if the use could be either. It then waits as a write does, but the earlier readers
        stay on record: another thread may have announced a read and not yet queued it.
        """
        self._users.add(stream)
        if writes is False:
            earlier = set() if stream in self._up_to_date else {self._writer}
        else:
            earlier = set(self._recent_users)
        for other in earlier | self._consumers:
            stream.wait_for(other)
        if writes is not False:
            self._writer, self._up_to_date = stream, set()
        if writes:
            self._recent_users = set()
        self._up_to_date.add(stream)
        self._recent_users.add(stream)

    def export(self, stream: CudaStream | None, *, lasting: bool) -> None:
        """Hand the memory to a library that works on `stream`. If the export is `lasting`, every
        later use waits for that stream too.

        Neither CuPy nor DLPack says when the consumer is done, or which other streams it uses, so
        freeing exported memory waits for the whole device.
        """
        self._exported = True
        if stream:
            for other in self._recent_users | self._consumers:
                stream.wait_for(other)
            if lasting:
                self._consumers.add(stream)

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if is_finalizing():  # modules may be gone, and nothing will reuse the memory
            return
        try:
            if self._exported:
                self.gpu.synchronize()
            for stream in self._users:
                if self._pool_stream:
                    self._pool_stream.wait_for(stream)
                else:
                    stream.synchronize()
            if self._pool_stream and self._line:
                guard.check(self._pool_stream, self.address, self.size, self._line)
            safe = not self.gpu.deferred_frees
        except BaseException:  # noqa: BLE001  # a finalizer cannot raise, not even Ctrl-C
            safe = False
        if not safe:
            synchronize_after_error(self._owner)


def _try_allocate(stream: CudaStream, size: int, account: _core.Account) -> _core.Buffer | None:
    try:
        return account.allocate(size, stream.pool, stream.number)
    except MemoryError:
        return None


def retry_allocation(stream: CudaStream, size: int, account: _core.Account) -> _core.Buffer:
    """After an allocation failure, empty CuPy's own cache and try again, or raise the failure."""
    if (
        source_failed()
        and free_cached_memory(stream.gpu)
        and (buffer := _try_allocate(stream, size, account))
    ):
        return buffer
    raise last_failure(stream.gpu)
