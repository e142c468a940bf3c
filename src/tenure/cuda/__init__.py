"""NVIDIA GPUs, through the tenure-cu12 or tenure-cu13 plugin."""

import weakref
from typing import Self

from tenure import _core
from tenure._backends.cuda import Gpu, get_runtime, opened_gpus, pending_copies, stream_stack
from tenure._contexts import cuda_place
from tenure._errors import InvalidValue, NoGpu, TenureError
from tenure.cuda._collectives import all_reduce, broadcast

__all__ = ["Stream", "all_reduce", "broadcast", "devices", "synchronize"]


def devices() -> list[str]:
    """Return the GPUs' names, such as `["cuda:0"]`.

    The list is empty without a plugin, a driver or a GPU; `tn.show_config()` says which. A broken
    set-up, such as a stale plugin or a driver that is too old, raises instead.
    """
    try:
        return [f"cuda:{ordinal}" for ordinal in range(get_runtime().count)]
    except NoGpu:
        return []


def synchronize() -> None:
    """Wait until every GPU that Tenure has used is idle."""
    for gpu in list(opened_gpus.values()):
        gpu.synchronize()
    pending_copies.release_completed(wait=False)


class Stream(_core.UninterruptibleExit):
    """A queue of work on one GPU, which can overlap with others.

    Inside `with stream:`, in this thread or task, operations on that GPU's Arrays go to it. An
    `Array` can be used on any stream: Tenure adds the waits.
    """

    def __init__(self, device: str = "cuda:0") -> None:
        gpu = cuda_place(device)
        if not isinstance(gpu, Gpu):
            raise InvalidValue(f'a stream belongs to a GPU, such as "cuda:0", not to {device!r}')
        self._stream = gpu.acquire_stream()
        weakref.finalize(self, gpu.idle_streams.append, self._stream)

    @property
    def device(self) -> str:
        return self._stream.gpu.name

    def synchronize(self) -> None:
        """Wait until its work is done."""
        self._stream.synchronize()
        pending_copies.release_completed(wait=False)

    def __enter__(self) -> Self:
        around = stream_stack.get()
        try:
            _core.set_variable(stream_stack.set, (self._stream, *around))
        except BaseException:  # such as Ctrl-C, after which no one would leave the block
            _core.set_variable(stream_stack.set, around)
            raise
        return self

    def _leave(self, error: BaseException | None) -> TenureError | None:
        streams = list(stream_stack.get())
        if self._stream not in streams:
            return TenureError(f"{self!r} was left in another thread or task than it was entered")
        streams.remove(self._stream)
        _core.set_variable(stream_stack.set, tuple(streams))
        return None

    def __cuda_stream__(self) -> tuple[int, int]:
        """The CUDA stream protocol, as `cupy.cuda.Stream.from_external` takes it."""
        return self._stream.__cuda_stream__()

    def __repr__(self) -> str:
        return f"<Stream {self._stream.number} on {self.device}>"
