"""matmul, solve and cholesky on cuBLAS and cuSOLVER, with their scratch from the heap.

The operands' shapes have been checked, and their stacks broadcast against each other.
"""

import contextlib
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tenure._backends.blas import layout
from tenure._backends.cuda import CudaStream, Operand, Square, require_library, synchronize_on_error
from tenure._errors import DeviceLost, InvalidValue, TenureError
from tenure._storage.cuda import DeviceData, DeviceMemory, copy_in_c_order
from tenure._storage.protocol import Ints
from tenure._storage.strided import contiguous_strides

_MAX_ITEMS = 2**31 - 1  # along one axis: cuBLAS counts in ints

# cuBLAS needs a workspace of at least the minimum, and can use up to the maximum. Small operands
# get a small one, so that they fit a small budget.
_MIN_WORKSPACE, _MAX_WORKSPACE = 16 * 2**10, 32 * 2**20


class _Matrices(NamedTuple):
    """A stack of matrices in a layout that cuBLAS and cuSOLVER can read."""

    data: DeviceData
    by_rows: bool
    leading: int  # items from one row to the next, or one column
    steps: Ints  # bytes along each axis of the stack

    def at(self, index: Ints, *, transposed: bool, step: int = 0) -> Operand:
        """One matrix, or its transpose. To cuBLAS, a row-major matrix is already transposed."""
        offset = sum(i * stride for i, stride in zip(index, self.steps, strict=False))
        size = self.data.dtype.itemsize
        return self.data.address + offset, self.by_rows != transposed, self.leading, step // size


def cublas_workspace_size(operand_bytes: int) -> int:
    return min(max(operand_bytes, _MIN_WORKSPACE), _MAX_WORKSPACE)


def _indices(stack: Ints) -> Iterator[Ints]:
    return itertools.product(*map(range, stack))


def _matrices(data: DeviceData, dtype: np.dtype[Any], stack: Ints, stream: CudaStream) -> _Matrices:
    if max(*data.shape[-2:], math.prod(stack)) > _MAX_ITEMS:
        raise InvalidValue(f"cuBLAS takes at most {_MAX_ITEMS:,} along an axis, not {data.shape}")
    order = _layout(data) if data.dtype == dtype else None
    if order is None:
        data = copy_in_c_order(data, dtype, "converting a GPU array for cuBLAS")
        order = True, data.shape[-1]
    data.memory.record_use(stream, writes=False)
    own = zip(data.shape[:-2], data.strides, strict=False)
    steps = tuple(stride if length > 1 else 0 for length, stride in own)
    return _Matrices(data, *order, (0,) * (len(stack) - len(steps)) + steps)


def _layout(data: DeviceData) -> tuple[bool, int] | None:
    size = data.dtype.itemsize
    if any(number < 0 or number % size for number in (data.address, *data.strides)):
        return None
    found = layout(data.shape, data.strides, size)
    return found if found and found[1] <= _MAX_ITEMS else None


@contextlib.contextmanager
def using_libraries(stream: CudaStream, *libraries: str) -> Iterator[None]:
    """Load the libraries, and hold the lock on this GPU's handles for them."""
    for library in libraries:
        require_library(library)
    with stream.gpu.library_lock:
        try:
            yield
        except TenureError as error:
            error.__traceback__ = None  # or Python 3.12 makes a cycle; `with` puts it back
            if not isinstance(error, DeviceLost):
                stream.gpu.check_context()  # a library reports a lost device as any other failure
            raise


def expand_dims(vector: DeviceData, axis: int) -> DeviceData:
    """View a vector as one row if `axis` is -2, or as one column if it is -1."""
    (length,), (stride,) = vector.shape, vector.strides
    shape = (1, length) if axis == -2 else (length, 1)
    return DeviceData(vector.memory, shape, vector.dtype, (stride, stride), vector.address)


def squeeze(data: DeviceData, axis: int) -> DeviceData:
    shape, strides = list(data.shape), list(data.strides)
    del shape[axis], strides[axis]
    return DeviceData(data.memory, tuple(shape), data.dtype, tuple(strides), data.address)


def matmul(a: DeviceData, b: DeviceData, dtype: np.dtype[Any], stack: Ints) -> DeviceData:
    gpu, (m, k), n = a.gpu, a.shape[-2:], b.shape[-1]
    if not (a.size and b.size):
        return DeviceData.full(gpu, (*stack, m, n), np.zeros((), dtype))
    stream = gpu.current_stream()
    left, right = _matrices(a, dtype, stack, stream), _matrices(b, dtype, stack, stream)
    product = DeviceData.empty(stream, (*stack, m, n), dtype)
    work = DeviceMemory.allocate(stream, cublas_workspace_size(a.nbytes + b.nbytes))

    # One batched call covers as many of the stack's last axes as have a constant stride.
    outer, batch, steps = len(stack), 1, (0, 0)
    for axis in reversed(range(len(stack))):
        here = left.steps[axis], right.steps[axis]
        if batch > 1 and stack[axis] > 1 and here != (steps[0] * batch, steps[1] * batch):
            break
        outer, batch, steps = axis, batch * stack[axis], here if batch == 1 else steps

    with using_libraries(stream, "cuBLAS"):
        for number, index in enumerate(_indices(stack[:outer])):
            stream.enqueue(  # the transpose of the product, in column order, is the product by rows
                "multiply matrices",
                gpu.driver.gemm,
                dtype.char,
                (n, m, k, batch),
                (1, 0),
                right.at(index, transposed=True, step=steps[1]),
                left.at(index, transposed=True, step=steps[0]),
                product.address + number * batch * m * n * dtype.itemsize,
                (work.address, work.size),
            )
    return product


class _Factoring:
    """The scratch for factoring a stack of matrices, and the `info` of each. cuSOLVER requires
    both to be on the device."""

    def __init__(self, stream: CudaStream, example: Square, count: int) -> None:
        self._stream, self._count = stream, count
        sizes = stream.enqueue("size the scratch", stream.gpu.driver.factor_scratch, example)
        self._work = DeviceMemory.allocate_unspilled(stream, sizes[0])
        self.host_work = np.empty(sizes[1], np.uint8)
        infos = DeviceMemory.allocate_unspilled(stream, 4 * (count + 1))
        self._infos = DeviceData(infos, (count + 1,), np.dtype(np.int32))
        self.spare_info = self._infos.address + 4 * count

    def factor(self, number: int, matrix: Square, pivots: int) -> None:
        work, host = self._work, self.host_work
        scratch = (work.address, work.size), (host.ctypes.data, host.size)
        info = self._infos.address + 4 * number
        self._stream.enqueue(
            "factor", self._stream.gpu.driver.factor, matrix, pivots, *scratch, info
        )

    def first_failure(self) -> int | None:
        """Wait for the stream. After that, the scratch on the host can be freed."""
        infos = self._infos.to_host()[: self._count].tolist()
        return next((number for number, info in enumerate(infos) if info), None)


def _copy(stream: CudaStream, type_code: str, shape: Ints, matrix: Operand, to: int) -> None:
    rows, columns = shape[-2:]
    stream.enqueue(
        "copy a matrix", stream.gpu.driver.copy_matrix, type_code, rows, columns, matrix, to
    )


def solve(
    a: DeviceData, b: DeviceData, dtype: np.dtype[Any], stack: Ints
) -> tuple[DeviceData, int | None]:
    """Return the solutions, and the index of the first matrix that failed."""
    stream, (n, k), count = a.gpu.current_stream(), b.shape[-2:], math.prod(stack)
    shape, axes = (*stack, n, k), (len(stack), len(stack) + 1, *reversed(range(len(stack))))
    solution = DeviceData.empty(
        stream, shape, dtype, contiguous_strides(shape, dtype.itemsize, axes)
    )
    if not (n and count):
        return solution, None
    matrices = _matrices(a, dtype, stack, stream)
    rhs = _matrices(b, dtype, stack, stream) if k else None
    factors = DeviceMemory.allocate(stream, n * n * dtype.itemsize)
    pivots = DeviceMemory.allocate_unspilled(stream, n * 8)
    square, driver = (dtype.char, "G", n, factors.address), stream.gpu.driver
    with using_libraries(stream, "cuBLAS", "cuSOLVER"):
        factoring = _Factoring(stream, square, count)
        with synchronize_on_error(factoring.host_work):
            for number, index in enumerate(_indices(stack)):
                _copy(stream, dtype.char, a.shape, matrices.at(index, transposed=False), square[3])
                factoring.factor(number, square, pivots.address)
                if rhs:
                    x = solution.address + number * n * k * dtype.itemsize
                    _copy(stream, dtype.char, b.shape, rhs.at(index, transposed=False), x)
                    rest = pivots.address, k, x, factoring.spare_info
                    stream.enqueue("solve equations", driver.solve_factored, square, *rest)
            return solution, factoring.first_failure()


def cholesky(a: DeviceData, dtype: np.dtype[Any], upper: bool) -> tuple[DeviceData, int | None]:
    """Return the factors, and the index of the first matrix that failed."""
    stream, stack, n = a.gpu.current_stream(), a.shape[:-2], a.shape[-1]
    factors = DeviceData.empty(stream, a.shape, dtype)
    if not a.size:
        return factors, None
    matrices, count = _matrices(a, dtype, stack, stream), math.prod(stack)
    kind = dtype.char, "L" if upper else "U", n  # cuSOLVER sees each one's transpose
    with using_libraries(stream, "cuBLAS", "cuSOLVER"):
        factoring = _Factoring(stream, (*kind, factors.address), count)
        with synchronize_on_error(factoring.host_work):
            for number, index in enumerate(_indices(stack)):
                at = factors.address + number * n * n * dtype.itemsize
                _copy(stream, dtype.char, a.shape, matrices.at(index, transposed=True), at)
                factoring.factor(number, (*kind, at), 0)
            triangles = factors.address, count, n, dtype.itemsize // 4, not upper
            stream.enqueue("clear a triangle", stream.gpu.driver.clear_triangle, *triangles)
            return factors, factoring.first_failure()
