"""The CUDA driver as another library would use it, with streams of its own."""

import collections
import contextlib
import ctypes
import functools
from ctypes import byref, c_size_t, c_void_p

import tenure as tn

NON_BLOCKING = 1

_recent = collections.deque(maxlen=8)


@functools.cache
def driver():
    return ctypes.CDLL("libcuda.so.1")


def is_simulated():
    return hasattr(driver(), "tenure_simulator_fail")


def count(kind):
    """See docs/simulator.md."""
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


def call(ordinal, name, *arguments):
    assert driver().cuCtxPushCurrent_v2(_context(ordinal)) == 0
    try:
        assert driver()[name](*arguments) == 0, name
    finally:
        driver().cuCtxPopCurrent_v2(byref(c_void_p()))


class RawStream:
    """One that Tenure knows nothing of."""

    def __init__(self, ordinal, handle=None):
        made = c_void_p(handle)
        if handle is None:
            call(ordinal, "cuStreamCreate", byref(made), NON_BLOCKING)
        self.ordinal, self.ptr, self._owned = ordinal, made.value or 0, handle is None

    def copy(self, to, source, size):
        arguments = c_void_p(to), c_void_p(source), c_size_t(size), c_void_p(self.ptr)
        if size:
            call(self.ordinal, "cuMemcpyAsync", *arguments)

    def synchronize(self):
        call(self.ordinal, "cuStreamSynchronize", c_void_p(self.ptr))

    def __del__(self):
        if self._owned:
            with contextlib.suppress(Exception):  # at exit
                call(self.ordinal, "cuStreamDestroy_v2", c_void_p(self.ptr))


class Producer:
    """Hides that an array is Tenure's. An `old` one is from before DLPack 1.0."""

    def __init__(self, array, old=False):
        self.array, self.old, self.__dlpack_device__ = array, old, array.__dlpack_device__

    def __dlpack__(self, stream, **newer):
        if self.old and newer:
            raise TypeError("unexpected keyword")
        return self.array.__dlpack__(stream=stream, **newer)


def slow_stream(gpu):
    """A stream whose next work starts late. On the simulator, all work does."""
    stream = tn.cuda.Stream(gpu)
    _recent.append(stream)  # or the next Stream would be the same one, recycled
    if not is_simulated():
        with stream, tn.unmanaged():
            for _ in range(200):
                tn.ones(2**28, "u1", device=gpu)
    return stream


def ordinal_of(gpu):
    return int(gpu.removeprefix("cuda:"))
