"""The simulated machine, reached through NVIDIA's cuda-bindings and not through Tenure."""

import ctypes
import functools
import os
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from importlib.metadata import files
from pathlib import Path

import numpy as np
from cuda.bindings import driver as cu
from elftools.elf.elffile import ELFFile

MiB = 2**20
POISON = 0xA5
PINNED = cu.CU_MEMHOSTALLOC_PORTABLE | cu.CU_MEMHOSTALLOC_DEVICEMAP
LEGACY, PER_THREAD = 1, 2


class Refused(Exception):
    """The driver gave an error, whose name is the message."""


def ok(answer):
    """The values of a cuda-bindings call that succeeded."""
    result, *values = answer
    if result:
        raise Refused(result.name)
    return values[0] if len(values) == 1 else values


def outcome(answer):
    return answer[0].name.removeprefix("CUDA_").removeprefix("ERROR_")


def major():
    return int(os.environ["TENURE_CUDA"].removeprefix("cu"))


@functools.cache
def simulator():
    library = ctypes.CDLL("libcuda.so.1")
    library.tenure_simulator_count.restype = ctypes.c_long
    library.tenure_simulator_calls.restype = ctypes.c_long
    library.tenure_simulator_fail_nth.argtypes = ctypes.c_long, ctypes.c_int
    return library


def count(kind):
    return simulator().tenure_simulator_count(kind.encode())


class Companion:
    """One of the libraries beside the driver. A call takes every number as a machine word, and a
    NumPy array as its address."""

    def __init__(self, name):
        versions = {"cublas": major(), "cusolver": major() - 1, "nccl": 2, "nvidia-ml": 1}
        self.library = ctypes.CDLL(f"lib{name}.so.{versions[name]}")

    def __getattr__(self, name):
        def word(value):
            return ctypes.c_int64(
                value.ctypes.data if isinstance(value, np.ndarray) else int(value)
            )

        return lambda *arguments: self.library[name](*map(word, arguments))

    def create(self, name):
        handle = np.zeros(1, np.int64)
        assert getattr(self, name)(handle) == 0
        return int(handle[0])


def installed(distribution, pattern):
    (found,) = (each for each in files(distribution) if each.match(pattern))
    return Path(found.locate())


def plugin():
    return installed(f"tenure-cu{major()}", "_native*.so")


def plugin_section(name):
    with plugin().open("rb") as file:
        return ELFFile(file).get_section_by_name(name).data()


@contextmanager
def on(device):
    ok(cu.cuCtxPushCurrent(ok(cu.cuDevicePrimaryCtxRetain(device))))
    try:
        yield
    finally:
        ok(cu.cuCtxPopCurrent())
        ok(cu.cuDevicePrimaryCtxRelease(device))


def stream(blocking=False):
    return ok(cu.cuStreamCreate(0 if blocking else cu.CUstream_flags.CU_STREAM_NON_BLOCKING))


def record(where):
    event = ok(cu.cuEventCreate(0))
    ok(cu.cuEventRecord(event, where))
    return event


def allocate(size):
    return int(ok(cu.cuMemAlloc(size)))


def pinned(size):
    """Bytes that the host can read at any moment, and so a window on what has run."""
    address = ok(cu.cuMemHostAlloc(size, PINNED))
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))


def address_of(memory):
    return memory.ctypes.data if isinstance(memory, np.ndarray) else memory


def put(memory, value, where, size=1):
    ok(cu.cuMemsetD8Async(address_of(memory), value, size, where))


def copy(to, source, where, size=1):
    ok(cu.cuMemcpyAsync(address_of(to), address_of(source), size, where))


def upload(array):
    """To the current device, in column order."""
    data = np.asfortranarray(array)
    address = allocate(data.nbytes)
    copy(address, data, 0, data.nbytes)
    ok(cu.cuStreamSynchronize(0))
    return address


def download(address, like, where=0):
    data = np.empty_like(like, order="F")
    copy(data, address, where, data.nbytes)
    ok(cu.cuStreamSynchronize(where))
    return data


def kernel(name):
    module = ok(cu.cuModuleLoadData(plugin_section(".nv_fatbin")))
    return ok(cu.cuModuleGetFunction(module, name.encode()))


def launch(function, where, *values, grid=2):
    """cuda-bindings packs the arguments. Each is 64 bits wide unless it is a ctypes.c_uint."""
    types = tuple(type(v) if isinstance(v, ctypes.c_uint) else ctypes.c_uint64 for v in values)
    plain = tuple(getattr(v, "value", v) for v in values)
    return cu.cuLaunchKernel(function, grid, 1, 1, 32, 1, 1, 0, where, (plain, types), 0)


def python(code, **variables):
    """Run `code` in a new interpreter that has this module's names, with device 0 current."""
    start = "from abi.machine import *\nok(cu.cuInit(0))\n"
    start += "ok(cu.cuCtxSetCurrent(ok(cu.cuDevicePrimaryCtxRetain(0))))\n"
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])} | variables
    command = [sys.executable, "-c", start + textwrap.dedent(code)]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60, check=False)
