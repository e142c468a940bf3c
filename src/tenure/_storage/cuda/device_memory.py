"""One allocation on a GPU, and the order of the streams that use it.

Each pool has a *home* stream, on which its free memory is always safe to use. Another stream waits
for the home when it allocates, and the home waits for every stream that used the memory when it is
freed. So a stream that keeps to its own pool never waits, and the host never does.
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
    """Freed, or given back to its owner, when this object dies."""

    def __init__(self, stream: CudaStream, address: int, size: int, owner: object) -> None:
        """Memory that is ready for `stream`, and is another library's."""
        self._owner = owner
        self._pool_stream: CudaStream | None = None
        self._line: str | None = None  # where it was made, if it has canaries
        self._users = {stream}  # all that ever did
        self._writer = stream
        self._current = {stream}  # those that are known to come after the writer
        self._recent = {stream}  # those that a writer must wait for
        self._lent: frozenset[CudaStream] = frozenset()  # CuPy's, which may use it at any time
        self._exported = False
        self.gpu, self.address, self.size = stream.gpu, address, size

    @classmethod
    def allocate(
        cls, stream: CudaStream, size: int, account: _core.Account | None = None
    ) -> "DeviceMemory":
        """By default from the blocks that are open."""
        gpu = stream.gpu
        gpu.check_alive()
        gpu.release_deferred()
        account = account or current_account(gpu)
        return cls.adopt(stream, size, _take(stream, size, account) or retry(stream, size, account))

    @classmethod
    def adopt(cls, stream: CudaStream, size: int, buffer: _core.Buffer) -> "DeviceMemory":
        """A buffer that was just taken for `stream`."""
        self = cls(stream, buffer.address, size, buffer)
        self._pool_stream = stream if buffer.home < 0 else stream.gpu.streams[buffer.home]
        stream.wait_for(self._pool_stream)
        if _core.GUARDED:
            guard.arm(stream, self.address, size)
            self._line = calling_line()
        return self

    @classmethod
    def allocate_unspilled(cls, stream: CudaStream, size: int) -> "DeviceMemory":
        """On the device itself, even if that takes it past a budget that spills."""
        memory, root = cls.allocate(stream, size), stream.gpu.root
        return memory if root.pool_at(memory.address) else cls.allocate(stream, size, root)

    def record_use(self, stream: CudaStream, *, writes: bool | None) -> None:
        """Put `stream` after the work that its next depends on, or would disturb. `writes` is None
        if that work may write, or may be one of several threads' reads, of which none can be
        forgotten: it may not be queued yet."""
        self._users.add(stream)
        if writes is False:
            earlier = set() if stream in self._current else {self._writer}
        else:
            earlier = set(self._recent)
        for other in earlier | self._lent:
            stream.wait_for(other)
        if writes is not False:
            self._writer, self._current = stream, set()
        if writes:
            self._recent = set()
        self._current.add(stream)
        self._recent.add(stream)

    def export(self, stream: CudaStream | None, *, lasting: bool) -> None:
        """Hand it to a consumer working on `stream`. If that is `lasting`, later uses wait for it.
        Neither CuPy nor DLPack says when the consumer is done, or which other streams it uses."""
        self._exported = True
        if stream:
            for other in self._recent | self._lent:
                stream.wait_for(other)
            self._lent |= {stream} if lasting else set()

    def __del__(self, ending: Callable[[], bool] = sys.is_finalizing) -> None:
        if ending():  # modules may be gone, and nothing will reuse the memory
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
        except BaseException:  # noqa: BLE001  # Ctrl-C too, which a finalizer cannot pass on
            safe = False
        if not safe:
            synchronize_after_error(self._owner)


def _take(stream: CudaStream, size: int, account: _core.Account) -> _core.Buffer | None:
    try:
        return account.allocate(size, stream.pool, stream.number)
    except MemoryError:
        return None


def retry(stream: CudaStream, size: int, account: _core.Account) -> _core.Buffer:
    """After a refusal, which it raises unless CuPy's own pool can make room."""
    if (
        source_failed()
        and free_cached_memory(stream.gpu)
        and (buffer := _take(stream, size, account))
    ):
        return buffer
    raise last_failure(stream.gpu)
