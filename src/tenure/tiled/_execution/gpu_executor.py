"""Holds tiles on a GPU and computes on them.

Uploads, computation and downloads each have their own stream, and events order them. A tile's
memory belongs to the upload stream, so that stream must wait for the tile's last use before the
memory is freed.
"""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenure._backends.cuda import (
    ADJOINT,
    PINNED,
    CudaStream,
    Event,
    Gpu,
    Operand,
    open_pinned,
    synchronize_on_error,
)
from tenure._backends.cuda.cupy import import_cupy
from tenure._storage.cuda import DeviceData, DeviceMemory, PinnedMemory, as_cupy, using_stream
from tenure.linalg._gpu import using_libraries
from tenure.tiled._execution.executor import HostIO, Traffic

# Pinned buffers of one tile each. The host fills one while the GPU reads another, and the third is
# for downloads.
STAGING_BUFFERS = 3


@dataclass(slots=True)
class _Tile:
    data: DeviceData
    ready: Event | None  # the end of its upload; None once the compute stream waits for that
    used: Event | None = None  # the end of the last task that used it

    def transpose(self, form: int = 0) -> Operand:
        """Return the tile as an operand of cuBLAS, which sees C order as the transpose."""
        return self.data.address, form, self.data.shape[1], 0


class _StagingBuffer:
    def __init__(self, size: int) -> None:
        self.contents = PinnedMemory(open_pinned(), size).host_bytes()
        self.address: int = self.contents.ctypes.data
        self.copied: Event | None = None

    def view_as(self, data: DeviceData) -> NDArray[Any]:
        return np.ndarray(data.shape, data.dtype, self.contents)


class GpuExecutor:
    def __init__(
        self, streams: Sequence[CudaStream], largest: int, scratch: int, traffic: Traffic
    ) -> None:
        self._compute, self._upload, self._download = streams
        self._gpu, self._traffic = self._compute.gpu, traffic
        self._download_buffer, *buffers = (_StagingBuffer(largest) for _ in range(STAGING_BUFFERS))
        self._upload_buffers = deque(buffers)
        self._scratch = DeviceMemory.allocate_unspilled(self._compute, scratch) if scratch else None

    def fetch(self, shape: tuple[int, int], dtype: np.dtype[Any], read: HostIO | None) -> _Tile:
        data = DeviceData.empty(self._upload, shape, dtype)
        if read is None:
            _zero(self._upload, data)
            return _Tile(data, self._upload.record())
        self._upload_buffers.rotate()
        buffer = self._upload_buffers[0]
        if buffer.copied:
            buffer.copied.synchronize()
        read(buffer.view_as(data))
        self._upload.copy(data.address, buffer.address, data.nbytes)
        self._traffic[PINNED, self._gpu.name] += data.nbytes
        buffer.copied = self._upload.record()
        return _Tile(data, buffer.copied)

    def release(self, tile: _Tile, write: HostIO | None) -> None:
        stream, data = self._download if write else self._upload, tile.data
        if tile.used:
            stream.wait_for(tile.used)
        if write:
            stream.download(self._download_buffer.address, data.address, data.nbytes)
            self._traffic[self._gpu.name, PINNED] += data.nbytes
            write(self._download_buffer.view_as(data))

    def begin(self, tiles: Sequence[_Tile]) -> None:
        for tile in tiles:
            if tile.ready:
                self._compute.wait_for(tile.ready)
            tile.ready = None

    def end(self, tiles: Sequence[_Tile]) -> None:
        done = self._compute.record()
        for tile in tiles:
            tile.used = done

    def clear(self, tile: _Tile) -> None:
        _zero(self._compute, tile.data)

    def call(
        self, fn: Callable[..., object], reads: Sequence[_Tile], writes: Sequence[_Tile]
    ) -> None:
        cupy = import_cupy("a function of tiles on a GPU")
        for tile in *reads, *writes:  # `fn` may keep a tile, and use it again in a later task
            tile.data.memory.record_use(self._compute, writes=None)
        with using_stream(cupy, self._compute):
            fn(*(as_cupy(cupy, tile.data, tile.data) for tile in (*reads, *writes)))

    def multiply(self, a: _Tile, b: _Tile, c: _Tile) -> None:
        self._gemm(1, b.transpose(), a, c)

    def downdate(self, a: _Tile, b: _Tile, c: _Tile) -> None:
        self._gemm(-1, b.transpose(ADJOINT), a, c)

    def solve(self, factor: _Tile, a: _Tile) -> None:
        (rows, side), typecode = a.data.shape, a.data.dtype.char
        arguments = typecode, side, rows, factor.data.address, a.data.address, self._workspace()
        with using_libraries(self._compute, "cuBLAS"):
            self._compute.enqueue("solve for a tile", self._gpu.driver.solve_triangle, *arguments)

    def factor(self, a: _Tile) -> int:
        stream, driver, data = self._compute, self._gpu.driver, a.data
        square = data.dtype.char, "U", data.shape[0], data.address
        with using_libraries(stream, "cuBLAS", "cuSOLVER"):
            on_device, on_host = stream.enqueue("size the scratch", driver.factor_scratch, square)
            # If cuSOLVER needs more scratch than the plan has, allocate it outside any budget.
            extra_size = on_device if on_device > self._workspace()[1] else 0
            extra, info = (
                DeviceMemory.allocate(stream, n, self._gpu.root) for n in (extra_size, 4)
            )
            host = _StagingBuffer(on_host)  # on error, the traceback keeps it until the GPU is idle
            work = (extra.address, extra_size) if extra_size else self._workspace()
            rest = work, (host.address, on_host), info.address
            stream.enqueue("factor a tile", driver.factor, square, 0, *rest)
            triangle = data.address, 1, data.shape[0], data.dtype.itemsize // 4, True
            stream.enqueue("clear a triangle", driver.clear_triangle, *triangle)
            return int(DeviceData(info, (), np.dtype(np.int32)).to_host())

    def close(self) -> None:
        """Free the buffers now, since a traceback can keep the executor alive."""
        del self._scratch, self._upload_buffers, self._download_buffer

    def _gemm(self, sign: int, first: Operand, a: _Tile, c: _Tile) -> None:
        (rows, columns), typecode = c.data.shape, c.data.dtype.char
        sizes = columns, rows, a.data.shape[1], 1
        arguments = (
            typecode,
            sizes,
            (sign, 1),
            first,
            a.transpose(),
            c.data.address,
            self._workspace(),
        )
        with using_libraries(self._compute, "cuBLAS"):
            self._compute.enqueue("multiply tiles", self._gpu.driver.gemm, *arguments)

    def _workspace(self) -> tuple[int, int]:
        return (self._scratch.address, self._scratch.size) if self._scratch else (0, 0)


def _zero(stream: CudaStream, data: DeviceData) -> None:
    width = min(data.dtype.itemsize, 16)
    stream.fill(data.address, data.nbytes // width, bytes(width))


@contextlib.contextmanager
def gpu_executor(gpu: Gpu, largest: int, scratch: int, traffic: Traffic) -> Iterator[GpuExecutor]:
    """Yield an executor. On exit, wait until the GPU has finished with all of its memory."""
    streams = [gpu.current_stream()]
    try:
        streams.extend(gpu.acquire_stream() for _ in range(2))
        executor = GpuExecutor(streams, largest, scratch, traffic)
        with contextlib.closing(executor), synchronize_on_error():
            yield executor
            gpu.synchronize()
    finally:
        gpu.idle_streams.extend(streams[1:])
