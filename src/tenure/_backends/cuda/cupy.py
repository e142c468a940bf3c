"""CuPy, which Tenure imports only for maths on a GPU: its streams, and its allocator hooks."""

import contextlib
import contextvars
import functools
import gc
import importlib
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, TypeVar, TypeVarTuple

from tenure import _core
from tenure._backends.cuda.foreign_streams import PER_THREAD_STREAM, cupy_stream
from tenure._backends.cuda.places import CudaStream, Gpu, opened_gpus
from tenure._backends.cuda.runtime import get_runtime
from tenure._errors import TenureError

_Result = TypeVar("_Result")
_Arguments = TypeVarTuple("_Arguments")

Allocator = Callable[[int], Any]

# Older versions give wrong values for a sort that cannot allocate, and for a view over 2 GiB.
_MIN_VERSION = "14.1"


def import_unmanaged(name: str) -> Any:
    """Import outside all memory contexts, so that none is charged for the module's own arrays."""
    load = contextvars.Context().run
    module = load(importlib.import_module, name)
    load(vars, module)  # some of CuPy's modules are lazy, and load on first use
    return module


def import_cupy(purpose: str) -> Any:
    try:
        cupy = sys.modules.get("cupy") or import_unmanaged("cupy")
    except ImportError as error:
        problem = f"which cannot be imported: {error}"
    else:
        if _release(cupy.__version__) >= _release(_MIN_VERSION):
            return cupy
        problem = f"not {cupy.__version__}"
    raise TenureError(
        f"{purpose} needs CuPy {_MIN_VERSION} or later, {problem}.\n"
        f'Run: pip install "tenure[{get_runtime().variant}]"'
    )


@functools.cache
def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]


def is_cupy_array(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ()))


def free_cached_memory(gpu: Gpu) -> bool:
    """Empty the cache of CuPy's own pool. Return whether that freed anything."""
    cupy: Any = sys.modules.get("cupy")
    if not hasattr(cupy, "get_default_memory_pool") or gpu.is_capturing():
        return False
    with contextlib.suppress(cupy.cuda.runtime.CUDARuntimeError), cupy.cuda.Device(gpu.ordinal):
        pool = cupy.get_default_memory_pool()
        if pool.free_bytes():
            pool.free_all_blocks()
            return True
    return False


# Streams.


class _CupyStream(CudaStream):
    """Wraps a stream of CuPy's, and keeps it alive for as long as any memory that it has used.
    Its pool then goes to the next such stream."""

    def __init__(self, gpu: Gpu, cupy_object: Any) -> None:
        super().__init__(gpu, cupy_object.ptr)
        self._stream = cupy_object
        try:
            pool, last_use = gpu.idle_pools.pop()
        except IndexError:
            pool, last_use = _core.open_pool(gpu.root), None
        if last_use:
            self.wait_for(last_use)
        self.pool = pool

    def enqueue(
        self,
        action: str,
        function: Callable[[object, int, *_Arguments], _Result],
        *arguments: *_Arguments,
    ) -> _Result:
        """The garbage collector may finalize CuPy's stream, this object and its memory in any
        order. A finalizer that gets the error below waits for the whole device instead."""
        if gc.is_finalized(self._stream) or gc.is_finalized(self):
            raise TenureError(f"cannot {action} on {self.gpu.name}: CuPy's stream is gone.")
        return super().enqueue(action, function, *arguments)

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self.pool and not is_finalizing():
            with contextlib.suppress(TenureError):  # the pool then closes, and closing waits
                self.gpu.idle_pools.append((self.pool, self.record()))


def find_tenure_stream(gpu: Gpu, handle: int) -> CudaStream | None:
    """Return Tenure's stream with that handle, if there is one.

    The legacy stream stands in for the per-thread streams, which other threads cannot name. That is
    safe, since it waits for their earlier work, and their later work waits for it.
    """
    if handle <= PER_THREAD_STREAM:
        return gpu.default_stream
    return next((stream for stream in gpu.streams if stream.handle == handle), None)


def current_ordinal(cupy: Any) -> int:
    try:
        ordinal: int = cupy.cuda.runtime.getDevice()
    except cupy.cuda.runtime.CUDARuntimeError:  # it cannot start, and its next call says why
        return 0
    return ordinal


def current_stream(gpu: Gpu) -> CudaStream:
    """Return CuPy's current stream, which need not be Tenure's."""
    handle, cupy_object = cupy_stream(gpu.ordinal)
    stream = find_tenure_stream(gpu, handle) or gpu.foreign_streams.get(handle)
    return stream or gpu.foreign_streams.setdefault(handle, _CupyStream(gpu, cupy_object))


@contextlib.contextmanager
def using_stream_and_allocator(
    cupy: Any, stream: CudaStream, allocator: Allocator
) -> Iterator[None]:
    """CuPy keeps its device, stream and allocator for each thread, so the body must not await."""
    stream.gpu.check_not_capturing("compute with Arrays", stream.handle)
    with cupy.cuda.Device(stream.gpu.ordinal), cupy.cuda.using_allocator(allocator):
        previous = cupy.cuda.get_current_stream()  # `with` would forget one that was set by use()
        cupy.cuda.Stream.from_external(stream).use()
        try:
            yield
        finally:
            previous.use()


# Allocators.


class Hooks:
    """Replaces CuPy's device and pinned allocators when the first memory context opens. If CuPy has
    not been imported by then, this object waits for it as a finder on `sys.meta_path`."""

    device: Allocator
    pinned: Allocator
    """Either returns None to pass a request to the allocator that CuPy had before."""
    with_fast_path: Callable[[Any, Allocator], Allocator]
    """Given `cupy` and the device allocator, returns a faster one that falls back on it."""

    def __init__(self) -> None:
        self._unwatched = _core.make_immortal([True])  # only one thread can pop it
        self._cuda: Any = None
        self._installed: Allocator | None = None

    @_core.make_immortal
    def attach(self) -> None:
        if self._cuda:
            if self._cuda.get_allocator() is not self._installed:
                self._install(sys.modules["cupy"])
        elif self._unwatched:
            try:
                self._unwatched.pop()
            except IndexError:
                return
            if hasattr(cupy := sys.modules.get("cupy"), "get_default_pinned_memory_pool"):
                self._install(cupy)
            else:
                sys.meta_path.insert(0, self)

    def release_pinned(self) -> None:
        """CuPy releases the pinned memory of its finished copies only when it next allocates. It
        then queries their events, which during a graph capture needs the relaxed capture mode."""
        if self._cuda and (gpu := next(iter(opened_gpus.values()), None)):
            with contextlib.suppress(self._cuda.runtime.CUDARuntimeError, TenureError):
                gpu.call_on_device(functools.partial(self._cuda.alloc_pinned_memory, 0))

    def _install(self, cupy: Any) -> None:
        previous = cupy.cuda.get_allocator()

        def allocate(size: int) -> Any:
            pointer = self.device(size)
            try:
                return previous(size) if pointer is None else pointer
            except MemoryError:
                for gpu in list(opened_gpus.values()):
                    gpu.root.trim()
            return previous(size)

        def allocate_pinned(size: int) -> Any:  # CuPy has no getter for the previous one
            pointer = self.pinned(size) if size else None
            return pinned_pool.malloc(size) if pointer is None else pointer

        if not self._cuda:
            self._cuda, pinned_pool = cupy.cuda, cupy.get_default_pinned_memory_pool()
            cupy.cuda.set_pinned_memory_allocator(allocate_pinned)
        with contextlib.suppress(ValueError):  # raised inside using_allocator, which wins
            hook = self.with_fast_path(cupy, allocate)
            cupy.cuda.set_allocator(hook)
            self._installed = hook

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "cupy":
            return None
        others = [each for each in sys.meta_path if each is not self and hasattr(each, "find_spec")]
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        loader: Any = spec and spec.loader
        if loader:
            execute = loader.exec_module

            def execute_and_install(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:
                    self._install(module)

            loader.exec_module = execute_and_install
        return spec


hooks = _core.make_immortal(Hooks())
