"""matmul, solve and cholesky on cuBLAS and cuSOLVER, with their scratch from the heap.

The operands' shapes have been checked, and their stacks broadcast against each other.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tenure._backends.blas import layout
from tenure._backends.driver import Operand, Square
from tenure._backends.gpu import Lane, finished_on_error
from tenure._backends.libraries import require
from tenure._cupy import compacted
from tenure._device_data import DeviceData, Ints, dense_strides
from tenure._device_memory import DeviceMemory
from tenure._errors import DeviceLost, InvalidValue, TenureError
from tenure._host_linalg import indices

_MOST_ITEMS = 2**31 - 1  # along one axis: cuBLAS counts in ints

# cuBLAS asks for the first, and can use up to the second. Small operands get less than that, so
# that they fit a small budget.
_LEAST_WORKSPACE, _MOST_WORKSPACE = 16 * 2**10, 32 * 2**20


class _Matrices(NamedTuple):
    """A stack that the libraries can read where it is."""

    data: DeviceData
    by_rows: bool
    leading: int  # items from one row to the next, or one column
    steps: Ints  # bytes along each axis of the stack

    def at(self, index: Ints, *, transposed: bool, step: int = 0) -> Operand:
        """The matrix, or its transpose. Read in column order, rows are the transpose already."""
        offset = sum(place * stride for place, stride in zip(index, self.steps, strict=False))
        size = self.data.dtype.itemsize
        return self.data.address + offset, self.by_rows != transposed, self.leading, step // size


def workspace_for(operands: int) -> int:
    return min(max(operands, _LEAST_WORKSPACE), _MOST_WORKSPACE)


def _matrices(data: DeviceData, dtype: np.dtype[Any], stack: Ints, lane: Lane) -> _Matrices:
    if max(*data.shape[-2:], math.prod(stack)) > _MOST_ITEMS:
        raise InvalidValue(f"cuBLAS takes at most {_MOST_ITEMS:,} along an axis, not {data.shape}")
    order = _layout(data) if data.dtype == dtype else None
    if order is None:
        data = compacted(data, dtype, "converting a GPU array for cuBLAS")
        order = True, data.shape[-1]
    data.memory.use(lane, writes=False)
    own = zip(data.shape[:-2], data.strides, strict=False)
    steps = tuple(stride if length > 1 else 0 for length, stride in own)
    return _Matrices(data, *order, (0,) * (len(stack) - len(steps)) + steps)


def _layout(data: DeviceData) -> tuple[bool, int] | None:
    size = data.dtype.itemsize
    if any(number < 0 or number % size for number in (data.address, *data.strides)):
        return None
    found = layout(data.shape, data.strides, size)
    return found if found and found[1] <= _MOST_ITEMS else None


@contextlib.contextmanager
def using(lane: Lane, *libraries: str) -> Iterator[None]:
    for library in libraries:
        require(library)
    with lane.gpu.library_lock:
        try:
            yield
        except TenureError as error:
            error.__traceback__ = None  # or Python 3.12 makes a cycle; `with` puts it back
            if not isinstance(error, DeviceLost):
                lane.gpu.check_context()  # a library reports a dead one as any other failure
            raise


def matmul(a: DeviceData, b: DeviceData, dtype: np.dtype[Any], stack: Ints) -> DeviceData:
    gpu, (m, k), n = a.place, a.shape[-2:], b.shape[-1]
    if not (a.size and b.size):
        return DeviceData.filled(gpu, (*stack, m, n), np.zeros((), dtype))
    lane = gpu.current_lane()
    left, right = _matrices(a, dtype, stack, lane), _matrices(b, dtype, stack, lane)
    product = DeviceData.empty(lane, (*stack, m, n), dtype)
    work = DeviceMemory.allocate(lane, workspace_for(a.nbytes + b.nbytes))

    # One call serves the last axes of the stack, for as long as they step evenly.
    outer, batch, steps = len(stack), 1, (0, 0)
    for axis in reversed(range(len(stack))):
        here = left.steps[axis], right.steps[axis]
        if batch > 1 and stack[axis] > 1 and here != (steps[0] * batch, steps[1] * batch):
            break
        outer, batch, steps = axis, batch * stack[axis], here if batch == 1 else steps

    with using(lane, "cuBLAS"):
        for number, index in enumerate(indices(stack[:outer])):
            lane.queue(  # the transpose of the product, in column order, is the product by rows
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

    def __init__(self, lane: Lane, example: Square, count: int) -> None:
        self._lane, self._count = lane, count
        sizes = lane.queue("size the scratch", lane.gpu.driver.factor_scratch, example)
        self._work = DeviceMemory.unspilled(lane, sizes[0])
        self.host_work = np.empty(sizes[1], np.uint8)
        infos = DeviceMemory.unspilled(lane, 4 * (count + 1))
        self._infos = DeviceData(infos, (count + 1,), np.dtype(np.int32))
        self.spare_info = self._infos.address + 4 * count

    def factor(self, number: int, matrix: Square, pivots: int) -> None:
        work, host = self._work, self.host_work
        scratch = (work.address, work.size), (host.ctypes.data, host.size)
        info = self._infos.address + 4 * number
        self._lane.queue("factor", self._lane.gpu.driver.factor, matrix, pivots, *scratch, info)

    def first_failure(self) -> int | None:
        """Waits, after which the host's scratch may go."""
        infos = self._infos.to_host()[: self._count].tolist()
        return next((number for number, info in enumerate(infos) if info), None)


def _copy(lane: Lane, letter: str, shape: Ints, matrix: Operand, to: int) -> None:
    rows, columns = shape[-2:]
    lane.queue("copy a matrix", lane.gpu.driver.copy_matrix, letter, rows, columns, matrix, to)


def solve(
    a: DeviceData, b: DeviceData, dtype: np.dtype[Any], stack: Ints
) -> tuple[DeviceData, int | None]:
    """The solutions, and the first matrix that failed, as on the host."""
    lane, (n, k), count = a.place.current_lane(), b.shape[-2:], math.prod(stack)
    shape, axes = (*stack, n, k), (len(stack), len(stack) + 1, *reversed(range(len(stack))))
    solution = DeviceData.empty(lane, shape, dtype, dense_strides(shape, dtype.itemsize, axes))
    if not (n and count):
        return solution, None
    matrices = _matrices(a, dtype, stack, lane)
    sides = _matrices(b, dtype, stack, lane) if k else None
    factors = DeviceMemory.allocate(lane, n * n * dtype.itemsize)
    pivots = DeviceMemory.unspilled(lane, n * 8)
    square, driver = (dtype.char, "G", n, factors.address), lane.gpu.driver
    with using(lane, "cuBLAS", "cuSOLVER"):
        factoring = _Factoring(lane, square, count)
        with finished_on_error(factoring.host_work):
            for number, index in enumerate(indices(stack)):
                _copy(lane, dtype.char, a.shape, matrices.at(index, transposed=False), square[3])
                factoring.factor(number, square, pivots.address)
                if sides:
                    x = solution.address + number * n * k * dtype.itemsize
                    _copy(lane, dtype.char, b.shape, sides.at(index, transposed=False), x)
                    rest = pivots.address, k, x, factoring.spare_info
                    lane.queue("solve equations", driver.solve_factored, square, *rest)
            return solution, factoring.first_failure()


def cholesky(a: DeviceData, dtype: np.dtype[Any], upper: bool) -> tuple[DeviceData, int | None]:
    """The factors, and the first matrix that failed, as on the host."""
    lane, stack, n = a.place.current_lane(), a.shape[:-2], a.shape[-1]
    factors = DeviceData.empty(lane, a.shape, dtype)
    if not a.size:
        return factors, None
    matrices, count = _matrices(a, dtype, stack, lane), math.prod(stack)
    kind = dtype.char, "L" if upper else "U", n  # cuSOLVER sees each one's transpose
    with using(lane, "cuBLAS", "cuSOLVER"):
        factoring = _Factoring(lane, (*kind, factors.address), count)
        with finished_on_error(factoring.host_work):
            for number, index in enumerate(indices(stack)):
                at = factors.address + number * n * n * dtype.itemsize
                _copy(lane, dtype.char, a.shape, matrices.at(index, transposed=True), at)
                factoring.factor(number, (*kind, at), 0)
            triangles = factors.address, count, n, dtype.itemsize // 4, not upper
            lane.queue("clear a triangle", lane.gpu.driver.clear_triangle, *triangles)
            return factors, factoring.first_failure()
