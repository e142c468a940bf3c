"""`Stream`, which chooses the CUDA stream that operations on Arrays are queued on."""

import weakref
from typing import Self

from tenure import _core
from tenure._backends.cuda import Gpu, pending_copies, stream_stack
from tenure._contexts import cuda_place
from tenure._errors import InvalidValue, TenureError


class Stream(_core.UninterruptibleExit):
    """A queue of work on one GPU, which can overlap with the work of other streams.

    Inside ``with stream:``, this thread or task queues its operations on that GPU's Arrays on the
    stream. An Array can be used and freed on any stream, and Tenure adds the waits. Plain CuPy code
    stays on CuPy's current stream: ``cupy.cuda.Stream.from_external(stream)`` gives it this one.

    Parameters
    ----------
    device : str, default "cuda:0"
        The GPU.

    Raises
    ------
    ValueError
        If `device` is not one of the GPUs.
    TenureError
        If there is no usable plugin or driver.

    Examples
    --------
    >>> with tn.cuda.Stream("cuda:0") as stream:  # doctest: +SKIP
    ...     batch = tn.ones(1000, device="pinned").to("cuda:0")
    >>> stream.synchronize()  # doctest: +SKIP
    """

    def __init__(self, device: str = "cuda:0") -> None:
        gpu = cuda_place(device)
        if not isinstance(gpu, Gpu):
            raise InvalidValue(f'a stream belongs to a GPU, such as "cuda:0", not to {device!r}')
        self._stream = gpu.acquire_stream()
        weakref.finalize(self, gpu.idle_streams.append, self._stream)

    @property
    def device(self) -> str:
        """The name of the stream's GPU, such as ``"cuda:0"``."""
        return self._stream.gpu.name

    def synchronize(self) -> None:
        """Wait until all the work that is queued on this stream is done."""
        self._stream.synchronize()
        pending_copies.release_completed(wait=False)

    def __enter__(self) -> Self:
        outer = stream_stack.get()
        try:
            _core.set_variable(stream_stack.set, (self._stream, *outer))
        except BaseException:  # such as Ctrl-C, after which `with` would not call __exit__
            _core.set_variable(stream_stack.set, outer)
            raise
        return self

    def _leave(self, error: BaseException | None) -> TenureError | None:
        streams = list(stream_stack.get())
        if self._stream not in streams:
            return TenureError(f"{self!r} must be exited in the thread or task that entered it")
        streams.remove(self._stream)
        _core.set_variable(stream_stack.set, tuple(streams))
        return None

    def __cuda_stream__(self) -> tuple[int, int]:
        """The CUDA stream protocol, as `cupy.cuda.Stream.from_external` takes it."""
        return self._stream.__cuda_stream__()

    def __repr__(self) -> str:
        return f"<Stream {self._stream.number} on {self.device}>"
