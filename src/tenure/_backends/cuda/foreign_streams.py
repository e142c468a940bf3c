"""The handles of the default streams, and of the current streams of CuPy and PyTorch. This module
imports neither library."""

import sys
from collections.abc import Iterator
from typing import Any

# Tenure never passes 0, which can mean either of these, depending on how a library was built.
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2


def cupy_stream(ordinal: int) -> tuple[int, Any]:
    """The handle of CuPy's current stream in this thread, and the object that keeps it alive."""
    cuda = getattr(sys.modules.get("cupy"), "cuda", None)
    if not cuda:
        return LEGACY_STREAM, None
    try:
        stream = cuda.get_current_stream(ordinal)
    except cuda.runtime.CUDARuntimeError:  # its runtime cannot start, and its next call says why
        return LEGACY_STREAM, None
    return stream.ptr or cupy_default_stream(), stream


def cupy_default_stream() -> int:
    """The handle that `Stream.null` stands for. CUPY_CUDA_PER_THREAD_DEFAULT_STREAM chooses it."""
    handle: int = sys.modules["cupy_backends.cuda.stream"].get_default_stream_ptr()
    return handle


def current_streams(ordinal: int) -> Iterator[int]:
    """The streams on which CuPy or PyTorch could be capturing a graph that this thread began."""
    yield cupy_stream(ordinal)[0]
    torch: Any = sys.modules.get("torch.cuda")
    if hasattr(torch, "is_initialized") and torch.is_initialized():
        yield torch.current_stream(ordinal).cuda_stream or LEGACY_STREAM
