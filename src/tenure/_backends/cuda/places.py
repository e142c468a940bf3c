"""CUDA's places: each GPU with its streams, and pinned host memory."""

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TypeVar, TypeVarTuple

from tenure import _core
from tenure._backends.cuda.foreign_streams import LEGACY_STREAM, current_streams
from tenure._backends.cuda.libraries import require_library
from tenure._backends.cuda.runtime import (
    CAPTURING,
    OUT_OF_MEMORY,
    Runtime,
    check_process,
    forked,
    get_runtime,
    startup_lock,
)
from tenure._errors import DeviceLost, OutOfMemory, TenureError
from tenure._util.sizes import format_size

_Result = TypeVar("_Result")
_Arguments = TypeVarTuple("_Arguments")

PINNED = "pinned"

opened_gpus: "dict[int, Gpu]" = {}
"""The devices in use so far, by ordinal."""

stream_stack: ContextVar["tuple[CudaStream, ...]"] = ContextVar("tenure.streams", default=())
"""The streams of the open `with Stream():` statements, innermost first."""


class Gpu:
    """One device, with its primary CUDA context, its streams and the root of its ledger."""

    def __init__(self, cuda: Runtime, ordinal: int) -> None:
        self.name = f"cuda:{ordinal}"
        self.ordinal = ordinal
        self.driver = cuda.driver
        self._cuda = cuda
        action = f"open {self.name} ({cuda.describe(ordinal)})"
        self._device = cuda.call(action, self.driver.open_device, ordinal)
        self._lost = False
        self.root = _core.open_place(self._device)
        self.library_lock = threading.RLock()  # the device has one handle of each library
        self.default_stream = CudaStream(self, LEGACY_STREAM)
        self.streams = [self.default_stream]  # Tenure's own streams, by number
        self.idle_streams: list[CudaStream] = []
        self.idle_pools: list[tuple[_core.Pool, Event | None]] = []  # each with its last use
        self.foreign_streams: weakref.WeakValueDictionary[int, CudaStream] = (
            weakref.WeakValueDictionary()
        )
        self.deferred_frees: dict[object, object] = {}  # released once the device is idle
        self.driver.defer_region_frees(self._device, self.deferred_frees, self.release_deferred)

    def call(
        self,
        action: str,
        function: Callable[[object, *_Arguments], _Result],
        *arguments: *_Arguments,
    ) -> _Result:
        action = f"{action} on {self.name}"
        try:
            try:
                return self._cuda.call(action, function, self._device, *arguments)
            except OutOfMemory:  # the driver or a library needs memory of its own
                self.root.trim()
            return self._cuda.call(action, function, self._device, *arguments)
        except DeviceLost:
            self._lost = True
            raise

    def call_on_device(self, function: Callable[[], _Result]) -> _Result:
        """Call into another library while this device is current."""
        action = f"use {self.name}"
        return self._cuda.call(action, self.driver.call_on_device, self._device, function)

    def check_alive(self) -> None:
        """Raise after a fork or a lost device. Allocating from the cache would not notice them."""
        check_process()
        if self._lost:
            self.check_context()

    def check_context(self) -> None:
        """Raise DeviceLost if the CUDA context has died."""
        self.call("continue", self.driver.memory)

    def synchronize(self) -> None:
        """Wait until the device is idle, and release the frees that were deferred until then."""
        earlier = list(self.deferred_frees)
        self.check_not_capturing("finish the work")
        self.call("finish the work", self.driver.synchronize_device)
        # Remove them all before any is destroyed, since a finalizer may call this method again.
        [self.deferred_frees.pop(key, None) for key in earlier].clear()

    def release_deferred(self) -> None:
        """Release the deferred frees, unless it is still impossible to wait for the device."""
        if self.deferred_frees:
            try:
                self.synchronize()
            except DeviceLost:  # no work can be using the memory now
                self.deferred_frees.clear()
            except TenureError:
                pass

    def is_capturing(self, handle: int | None = None) -> bool:
        """Whether a graph is being captured on one stream, or by default on any known stream."""
        handles = (handle,) if handle else tuple(self._known_stream_handles())
        return self.call("look for a capture", self.driver.is_capturing, handles)

    def check_not_capturing(self, action: str, handle: int | None = None) -> None:
        """Raise before a call that the driver would reject only after invalidating the capture."""
        if self.is_capturing(handle):
            raise self._cuda.error(f"{action} on {self.name}", CAPTURING)

    def _known_stream_handles(self) -> set[int]:
        """CUDA reports a capture only for the stream that is queried. Querying the legacy stream,
        which is `default_stream`, also covers every blocking stream."""
        check_process()
        streams = *self.streams, *(link() for link in self.foreign_streams.valuerefs())
        return {*(stream.handle for stream in streams if stream), *current_streams(self.ordinal)}

    def current_stream(self) -> "CudaStream":
        for stream in stream_stack.get():
            if stream.gpu is self:
                return stream
        return self.default_stream

    def acquire_stream(self) -> "CudaStream":
        """Return an unused stream, which the caller must add to `idle_streams` afterwards. Streams
        are never destroyed, since freeing their pools would stall the device."""
        with contextlib.suppress(IndexError):
            return self.idle_streams.pop()
        stream = CudaStream(self, self.call("make a stream", self.driver.create_stream))
        stream.pool = _core.open_pool(self.root)
        self.streams.append(stream)
        stream.number = self.streams.index(stream)
        return stream

    def explain_failure(self, code: int) -> tuple[str, list[tuple[int, str]]]:
        """Say why an allocation failed, and who holds the memory. Raise if it was not full."""
        self.check_failure_code(code, self.name)
        free, total, held = self.call("ask for the free memory", self.driver.memory)
        live, own = self.root.stats()[0], self._held_by_this_process()
        shares = [(live, "Tenure's arrays"), (held - live, "Tenure's workspaces and gaps")]
        context = "this process's CUDA context and other libraries"
        if own is None:
            shares.append((total - free - held, f"{context}, and other processes"))
        else:
            shares += [(own - held, context), (total - free - own, "other processes")]
        return f"the device has {format_size(free)} free of {format_size(total)}", shares

    def check_failure_code(self, code: int, place: str) -> None:
        """Raise the driver's error if an allocation failed for any cause but a lack of memory."""
        if code > 0 and code != OUT_OF_MEMORY:
            if isinstance(self._cuda.error("", code), DeviceLost):
                self._lost = True
            raise self._cuda.error(f"allocate on {place}", code)

    def _held_by_this_process(self) -> int | None:
        try:
            require_library("NVML")
        except TenureError:
            return None
        return self.call("ask NVML", self.driver.process_memory)


class Event:
    """A point in a stream's work."""

    __slots__ = ("gpu", "native")

    def __init__(self, gpu: Gpu, native: object) -> None:
        self.gpu = gpu
        self.native = native

    def is_done(self) -> bool:
        return self.gpu.call(
            "query an event", self.gpu.driver.is_event_complete, self.native, False
        )

    def synchronize(self) -> None:
        self.gpu.call("wait for a copy", self.gpu.driver.is_event_complete, self.native, True)


class CudaStream:
    """A CUDA stream. Each has a pool, so that it seldom waits for another."""

    def __init__(self, gpu: Gpu, handle: int) -> None:
        self.gpu = gpu
        self.handle = handle
        self.pool: _core.Pool | None = None  # None means the device's default pool
        self.number = 0  # its index in `gpu.streams`, or 0 for another library's stream

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle

    def enqueue(
        self,
        action: str,
        function: Callable[[object, int, *_Arguments], _Result],
        *arguments: *_Arguments,
    ) -> _Result:
        return self.gpu.call(action, function, self.handle, *arguments)

    def copy(self, to: int, source: int, size: int) -> None:
        if _core.should_inject_fault():
            raise TenureError(f"cannot copy on {self.gpu.name}: sweep_failures chose it to fail.")
        self.enqueue("copy an array", self.gpu.driver.copy, to, source, size)

    def download(self, to: int, source: int, size: int, owner: object = None) -> None:
        """Copy to the host and wait. Unless `to` is pinned memory, pass its `owner`."""
        with synchronize_on_error(owner):
            self.copy(to, source, size)
            self.synchronize()

    def fill(self, to: int, count: int, item: bytes) -> None:
        """`item` is 1, 2, 4, 8 or 16 bytes."""
        high, low = divmod(int.from_bytes(item, "little"), 2**64)
        self.enqueue("fill an array", self.gpu.driver.fill, to, count, len(item), low, high)

    def record(self) -> Event:
        return Event(self.gpu, self.enqueue("record an event", self.gpu.driver.record_event))

    def wait_for(self, earlier: "CudaStream | Event") -> None:
        """Make later work wait for an event, or for the work now queued on another stream."""
        if earlier is not self:
            event = earlier.record() if isinstance(earlier, CudaStream) else earlier
            self.enqueue("order two streams", self.gpu.driver.wait_for_event, event.native)

    def synchronize(self) -> None:
        """Wait until its work is done."""
        self.enqueue("finish a stream's work", self.gpu.driver.synchronize_stream)


class Pinned:
    """Host memory that a GPU can copy to and from while the host goes on."""

    name = PINNED

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu  # the memory is allocated in this GPU's CUDA context
        self.root = _core.open_place(gpu.driver.pinned_source())

    def explain_failure(self, code: int) -> tuple[str, list[tuple[int, str]]]:
        self.gpu.check_failure_code(code, self.name)
        return f"the driver can pin no more, with {format_size(self.root.stats()[0])} live", []


CudaPlace = Gpu | Pinned

_pinned: list[Pinned] = []


def open_gpu(ordinal: int) -> Gpu:
    cuda = get_runtime()
    if ordinal not in opened_gpus:
        cuda.check_ordinal(ordinal)
        with startup_lock:
            if ordinal not in opened_gpus:
                opened_gpus[ordinal] = Gpu(cuda, ordinal)
    return opened_gpus[ordinal]


def open_pinned() -> Pinned:
    check_process()
    if not _pinned:
        with startup_lock:
            if not _pinned:
                _pinned.append(Pinned(open_gpu(next(iter(opened_gpus), 0))))
    return _pinned[0]


def opened_places() -> list[CudaPlace]:
    """Return the places that are in use. Never starts CUDA."""
    return [*opened_gpus.values(), *_pinned]


def synchronize_after_error(owner: object) -> None:
    """Wait for every GPU, since an error may have left work queued on memory that will be freed.

    If that wait fails too, or would invalidate a capture, keep `owner` alive until a later wait
    succeeds. All CUDA memory that is freed in the meantime is kept as well.
    """
    gpus = [] if forked() else list(opened_gpus.values())
    for gpu in gpus:
        gpu.deferred_frees[object()] = owner
    for gpu in gpus:
        gpu.release_deferred()


@contextlib.contextmanager
def synchronize_on_error(owner: object = None) -> Iterator[None]:
    """Wrap GPU work on host memory that an exception would free. If any of that memory is not
    pinned, pass its `owner`."""
    try:
        yield
    except BaseException:
        synchronize_after_error(owner)
        raise
