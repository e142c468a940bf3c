"""The CUDA driver as another library would use it, with streams of its own."""

import collections
import contextlib
import ctypes
import functools
import os
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path

import tenure as tn

BLOCKING, NON_BLOCKING = 0, 1
GLOBAL, THREAD_LOCAL, RELAXED = range(3)  # the modes of a capture

_recent = collections.deque(maxlen=8)


@functools.cache
def driver():
    return ctypes.CDLL("libcuda.so.1")


def is_simulated():
    return hasattr(driver(), "tenure_simulator_fail")


def count(kind):
    """Return one of the simulator's counters, which docs/background/simulator.md lists."""
    return driver().tenure_simulator_count(kind.encode())


def fail_next(function, code):
    driver().tenure_simulator_fail(function.encode(), code)


def fail_nth(n, code=801):
    driver().tenure_simulator_fail_nth(ctypes.c_long(n), code)


@functools.cache
def _context(ordinal):
    context = c_void_p()
    assert driver().cuInit(0) == driver().cuDevicePrimaryCtxRetain(byref(context), ordinal) == 0
    return context


def current_device():
    """Return the device of this thread's CUDA context, or else 0, as NVIDIA's runtime does."""
    device = ctypes.c_int()
    return 0 if driver().cuCtxGetDevice(byref(device)) else device.value


def call(ordinal, name, *arguments):
    assert driver().cuCtxPushCurrent_v2(_context(ordinal)) == 0
    try:
        code = driver()[name](*arguments)
        assert code == 0, f"{name} gave {code}"
    finally:
        driver().cuCtxPopCurrent_v2(byref(c_void_p()))


class RawStream:
    """A CUDA stream that Tenure did not create."""

    def __init__(self, ordinal, handle=None, flags=NON_BLOCKING):
        made = c_void_p(handle)
        if handle is None:
            call(ordinal, "cuStreamCreate", byref(made), flags)
        self.ordinal, self.ptr, self._owned = ordinal, made.value or 0, handle is None

    @property
    def handle(self):
        return c_void_p(self.ptr)

    def copy(self, to, source, size):
        arguments = c_void_p(to), c_void_p(source), c_size_t(size), self.handle
        if size:
            call(self.ordinal, "cuMemcpyAsync", *arguments)

    def synchronize(self):
        call(self.ordinal, "cuStreamSynchronize", self.handle)

    def begin_capture(self, mode=RELAXED):
        call(self.ordinal, "cuStreamBeginCapture_v2", self.handle, mode)

    def end_capture(self):
        """Fails with 901 if the capture was invalidated."""
        call(self.ordinal, "cuStreamEndCapture", self.handle, byref(c_void_p()))

    def delay(self):
        """Have its next work start late. On the simulator, all work does. A sleep on the host takes
        no longer under compute-sanitizer, and needs no GIL."""
        microseconds = c_void_p(0 if is_simulated() else 20_000)
        call(self.ordinal, "cuLaunchHostFunc", self.handle, ctypes.CDLL(None).usleep, microseconds)

    def __del__(self):
        if self._owned:
            with contextlib.suppress(Exception):  # at exit
                call(self.ordinal, "cuStreamDestroy_v2", c_void_p(self.ptr))


class Producer:
    """Hides that an array is Tenure's. An `old` one is from before DLPack 1.0. As PyTorch does, it
    exports only from the current device."""

    def __init__(self, array, old=False):
        self.array, self.old, self.__dlpack_device__ = array, old, array.__dlpack_device__

    def __dlpack__(self, stream, **newer):
        if self.__dlpack_device__()[1] != current_device():
            raise BufferError("the array is not on the current device")
        if self.old and newer:
            raise TypeError("unexpected keyword")
        return self.array.__dlpack__(stream=stream, **newer)


def slow_stream(gpu):
    """A stream whose next work starts late."""
    stream = tn.cuda.Stream(gpu)
    _recent.append(stream)  # or the next Stream would be the same one, recycled
    RawStream(ordinal_of(gpu), stream.__cuda_stream__()[1]).delay()
    return stream


@contextlib.contextmanager
def capturing(stream, mode=RELAXED):
    """Capture a RawStream or a CuPy stream, and fail if the body invalidates the capture."""
    stream.begin_capture(mode)
    try:
        yield
    finally:
        stream.end_capture()


@contextlib.contextmanager
def cupy_allocating_elsewhere(cupy):
    """Lists the sizes that CuPy's own allocator is asked for. Their memory must not be touched."""
    asked, hook = [], cupy.cuda.get_allocator()

    def own(size):
        asked.append(size)
        memory = cupy.cuda.UnownedMemory(4096, size, None, cupy.cuda.runtime.getDevice())
        return cupy.cuda.MemoryPointer(memory, 0)

    cupy.cuda.set_allocator(own)
    try:
        yield asked
    finally:
        cupy.cuda.set_allocator(hook)


def importing_support():
    """The variables with which another Python can import this module, and the doubles."""
    folders = os.environ.get("PYTHONPATH"), str(Path(__file__).parents[1])
    return {"PYTHONPATH": os.pathsep.join(filter(None, folders))}


def ordinal_of(gpu):
    return int(gpu.removeprefix("cuda:"))
