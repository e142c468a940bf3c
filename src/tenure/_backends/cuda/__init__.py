"""The CUDA driver, its devices and streams, NVIDIA's libraries, and CuPy's hooks."""

from tenure._backends.cuda.driver import ADJOINT, Operand, Square
from tenure._backends.cuda.foreign_streams import (
    LEGACY_STREAM,
    PER_THREAD_STREAM,
    cupy_default_stream,
    cupy_stream,
)
from tenure._backends.cuda.libraries import require_library
from tenure._backends.cuda.places import (
    PINNED,
    CudaPlace,
    CudaStream,
    Event,
    Gpu,
    Pinned,
    open_gpu,
    open_pinned,
    opened_gpus,
    opened_places,
    stream_stack,
    synchronize_after_error,
    synchronize_on_error,
)
from tenure._backends.cuda.runtime import check_process, forked, get_runtime, version_text

__all__ = [
    "ADJOINT",
    "LEGACY_STREAM",
    "PER_THREAD_STREAM",
    "PINNED",
    "CudaPlace",
    "CudaStream",
    "Event",
    "Gpu",
    "Operand",
    "Pinned",
    "Square",
    "check_process",
    "cupy_default_stream",
    "cupy_stream",
    "forked",
    "get_runtime",
    "open_gpu",
    "open_pinned",
    "opened_gpus",
    "opened_places",
    "require_library",
    "stream_stack",
    "synchronize_after_error",
    "synchronize_on_error",
    "version_text",
]
