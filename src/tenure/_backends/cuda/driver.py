"""A CUDA plugin's native module, as the library sees it."""

from collections.abc import Callable
from typing import Protocol, TypeVar

_Result = TypeVar("_Result")

Operand = tuple[int, int, int, int]
"""A column-major matrix: its address; 0, or 1 to transpose it, or ADJOINT; its leading dimension;
and the number of items from one matrix of a batch to the next."""

ADJOINT = 2

Square = tuple[str, str, int, int]
"""A matrix to factor: NumPy's type code; "G" for LU, or "L" or "U" for Cholesky in that triangle;
its number of rows; and its address."""

Scratch = tuple[int, int]
"""An address and a size."""

Tensor = tuple[
    object,
    int,
    tuple[int, int],
    tuple[int, int, int],
    tuple[int, ...],
    tuple[int, ...] | None,
    bool,
]
"""From DLPack: its owner, address, device, type, shape, strides, and whether it is read-only."""


class Driver(Protocol):
    """A function that takes a stream only queues its work, and fails if that stream is capturing a
    graph. No function changes the thread's current CUDA context."""

    DriverError: type[Exception]
    """Its argument is a CUresult."""
    LibraryError: type[Exception]
    """Its arguments are a message, and whether the cause was a lack of memory."""
    CUDA_VERSION: int  # of the headers, as 1000 * major + 10 * minor
    ARCHITECTURES: str

    def load(self) -> int:
        """Load libcuda.so.1, or raise OSError. Return the newest CUDA version that it supports."""

    def start(self) -> int:
        """Initialise the driver, and return the number of devices."""

    def explain(self, code: int, /) -> str: ...

    def describe(self, ordinal: int, /) -> tuple[str, int, int]:
        """A device's name, architecture and bytes of memory. Creates no CUDA context."""

    def open_device(self, ordinal: int, /) -> object:
        """Create the CUDA context and load the kernels. The result is also a source of memory."""

    def pinned_source(self) -> object: ...

    def defer_region_frees(
        self,
        device: object,
        deferred_frees: dict[object, object],
        release_deferred: Callable[[], None],
        /,
    ) -> None:
        """Defer the freeing of regions. From now on, a source adds each region that it releases to
        `deferred_frees`, as an object that frees it when destroyed, and calls `release_deferred`.
        """

    def call_on_device(self, device: object, function: Callable[[], _Result], /) -> _Result:
        """Call `function` with the device's CUDA context current, in the relaxed capture mode."""

    def memory(self, device: object, /) -> tuple[int, int, int]:
        """The device's free and total bytes, and those that Tenure holds."""

    def load_library(self, name: str, path: bytes, /) -> tuple[int, int]:
        """Load cuBLAS, cuSOLVER, NCCL or NVML, or raise OSError. Return its major and minor.
        This also starts NVML, for the life of the process."""

    def process_memory(self, device: object, /) -> int | None:
        """The bytes that this process holds on the device, or None if NVML cannot tell."""

    # Streams and events.

    def create_stream(self, device: object, /) -> int: ...
    def synchronize_stream(self, device: object, stream: int, /) -> None: ...
    def synchronize_device(self, device: object, /) -> None: ...
    def is_capturing(self, device: object, streams: tuple[int, ...], /) -> bool: ...
    def record_event(self, device: object, stream: int, /) -> object: ...
    def wait_for_event(self, device: object, stream: int, event: object, /) -> None: ...
    def is_event_complete(self, device: object, event: object, wait: bool, /) -> bool: ...

    # Copies, between any two kinds of memory, and the kernels of kernels.cu.

    def copy(self, device: object, stream: int, to: int, source: int, size: int, /) -> None: ...

    def fill(
        self, device: object, stream: int, to: int, count: int, width: int, low: int, high: int, /
    ) -> None: ...

    def clear_triangle(
        self, device: object, stream: int, at: int, count: int, side: int, words: int, above: int, /
    ) -> None: ...

    def check_bytes(
        self, device: object, stream: int, at: int, count: int, expected: int, found: int, /
    ) -> None: ...

    # cuBLAS and cuSOLVER. One thread at a time may call them for a device.

    def gemm(
        self,
        device: object,
        stream: int,
        type_code: str,
        m_n_k_batch: tuple[int, int, int, int],
        alpha_beta: tuple[float, float],
        a: Operand,
        b: Operand,
        product: int,
        work: Scratch,
        /,
    ) -> None: ...

    def copy_matrix(
        self, device: object, stream: int, type_code: str, m: int, n: int, a: Operand, to: int, /
    ) -> None: ...

    def solve_triangle(
        self,
        device: object,
        stream: int,
        type_code: str,
        n: int,
        k: int,
        u: int,
        b: int,
        work: Scratch,
        /,
    ) -> None:
        """b = H(u)^-1 b, where `b` has `k` columns and H(u) is the adjoint of an upper triangle."""

    def factor_scratch(self, device: object, stream: int, a: Square, /) -> tuple[int, int]:
        """The bytes that `factor` needs on the device, and on the host."""

    def factor(
        self,
        device: object,
        stream: int,
        a: Square,
        pivots: int,
        work: Scratch,
        host_work: Scratch,
        info: int,
        /,
    ) -> None: ...

    def solve_factored(
        self, device: object, stream: int, a: Square, pivots: int, k: int, b: int, info: int, /
    ) -> None: ...

    # NCCL.

    def connect(self, device: object, ordinals: tuple[int, ...], /) -> list[int]:
        """Create a communicator for each device. They last for the life of the process."""

    def collective(
        self,
        device: object,
        ranks: tuple[tuple[int, int, int], ...],
        count: int,
        type_code: str,
        root: int,
        /,
    ) -> None:
        """Broadcast in place, or sum in place if `root` is negative. Each rank is a communicator,
        a stream and an address."""

    # DLPack.

    def export_tensor(
        self,
        owner: object,
        address: int,
        device: tuple[int, int],
        code_and_bits: tuple[int, int],
        shape_and_strides: tuple[int, ...],
        versioned: bool,
        copied: bool,
        /,
    ) -> object: ...

    def import_tensor(self, capsule: object, /) -> Tensor: ...
