"""Lets CuPy compute over the simulated driver, on which NVIDIA's runtime does not start.

CuPy's arrays, views, dispatch and allocator hooks stay its own. Its current device and stream are
replaced, and so are a few kernels: each reads its operands on the current stream, computes with
NumPy, and queues the writing of its results there. So it shows a wrong stream or a missing wait,
but nothing of CuPy's real kernels.
"""

import ctypes
import functools
import operator
import threading

import cupy
import numpy as np
from cupy_backends.cuda.stream import get_default_stream_ptr
from numpy.lib.array_utils import byte_bounds

from support.gpu import RawStream

FUNCTIONS = ["add", "multiply", "negative", "sqrt", "matmul", "sum", "concatenate", "copyto"]
FUNCTIONS += ["any", "divmod", "frexp", "modf"]
LINALG = ["inv", "lstsq", "qr", "eigh", "svd"]
METHODS = ["argmax", "astype", "clip", "copy", "cumsum", "dot", "fill", "sum"]
OPERATORS = ["add", "sub", "mul", "neg", "lt", "eq", "matmul", "iadd", "setitem"]


class State(threading.local):
    def __init__(self):
        self.ordinal, self.streams = 0, {}


state = State()


class Device:
    def __init__(self, ordinal):
        self.id = ordinal

    def __enter__(self):
        self._previous, state.ordinal = state.ordinal, self.id

    def __exit__(self, *error):
        state.ordinal = self._previous


class Stream(RawStream):
    def __init__(self, non_blocking=False, ptds=False, handle=None):
        super().__init__(state.ordinal, 2 if ptds else handle, flags=int(non_blocking))

    @property
    def handle(self):
        """CUPY_CUDA_PER_THREAD_DEFAULT_STREAM says which stream 0 is."""
        return ctypes.c_void_p(self.ptr or get_default_stream_ptr())

    @classmethod
    def from_external(cls, stream):
        return cls(handle=stream.__cuda_stream__()[1])

    def use(self):
        state.streams[state.ordinal] = self if self.ptr else None

    def __enter__(self):
        self._previous = get_current_stream()
        self.use()
        return self

    def __exit__(self, *error):
        self._previous.use()


def get_current_stream(ordinal=-1):
    ordinal = state.ordinal if ordinal < 0 else ordinal
    with Device(ordinal):
        return state.streams.get(ordinal) or Stream(ptds=get_default_stream_ptr() == 2, handle=0)


class Mirror:
    """A host copy of the bytes that an array spans."""

    def __init__(self, array):
        assert array.device.id == state.ordinal, "a kernel was given another device's array"
        layout = np.lib.stride_tricks.as_strided(
            np.empty(0, array.dtype), array.shape, array.strides
        )
        low, high = (bound - layout.ctypes.data for bound in byte_bounds(layout))
        self.array, self.start = array, array.data.ptr + low
        self.bytes = np.zeros(high - low if array.size else 0, np.uint8)
        stream = get_current_stream()
        stream.copy(self.bytes.ctypes.data, self.start, self.bytes.size)
        stream.synchronize()
        self.before = self.bytes.copy()
        self.host = np.ndarray(array.shape, array.dtype, self.bytes, -low, array.strides)

    def write_back(self):
        if not np.array_equal(self.bytes, self.before):
            get_current_stream().copy(self.start, self.bytes.ctypes.data, self.bytes.size)


def upload(host):
    host = np.array(host, order="C")
    array = cupy.empty(host.shape, host.dtype)
    get_current_stream().copy(array.data.ptr, host.ctypes.data, host.nbytes)
    return array


def kernel(function):
    @functools.wraps(function)
    def run(*args, **kwargs):
        mirrors = []

        def to_host(value):
            if isinstance(value, np.ndarray):
                raise TypeError("Unsupported type <class 'numpy.ndarray'>")
            if isinstance(value, cupy.ndarray):
                mirrors.append(Mirror(value))
                return mirrors[-1].host
            return type(value)(map(to_host, value)) if type(value) in (list, tuple) else value

        def to_device(value):
            if isinstance(value, tuple):
                return tuple(map(to_device, value))
            given = [mirror.array for mirror in mirrors if mirror.host is value]
            return given[0] if given else None if value is None else upload(value)

        try:
            result = function(*to_host(args), **{key: to_host(kwargs[key]) for key in kwargs})
            for mirror in mirrors:
                mirror.write_back()
            return to_device(result)
        finally:
            mirrors.clear()  # which the two functions above hold, in cycles

    return run


def sort(array):
    result = kernel(np.sort)(array)
    try:
        cupy.empty_like(array)
    except MemoryError:  # all that Thrust learns of its scratch is that there is none
        del result
    else:
        return result
    raise MemoryError("std::bad_alloc")


@functools.cache
def install():
    cupy.cuda.Device, cupy.cuda.Stream = Device, Stream
    cupy.cuda.get_current_stream = get_current_stream
    cupy.cuda.runtime.getDevice = lambda: state.ordinal
    Stream.null, Stream.ptds = Stream(handle=0), Stream(ptds=True)
    cupy.asarray, cupy.sort = upload, sort
    cupy.ndarray.get = lambda array: Mirror(array).host
    for kind in bool, int, float:
        setattr(cupy.ndarray, f"__{kind.__name__}__", lambda array, kind=kind: kind(array.get()))
    for name in FUNCTIONS:
        setattr(cupy, name, kernel(getattr(np, name)))
    for name in LINALG:
        setattr(cupy.linalg, name, kernel(getattr(np.linalg, name)))
    for name in METHODS:
        setattr(cupy.ndarray, name, kernel(getattr(np.ndarray, name)))
    for name in OPERATORS:
        setattr(cupy.ndarray, f"__{name}__", kernel(getattr(operator, name)))
    cupy.ndarray.__rmul__ = cupy.ndarray.__mul__
