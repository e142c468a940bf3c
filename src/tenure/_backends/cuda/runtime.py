"""Starts the CUDA driver once, and turns its error codes into exceptions that say what to do."""

import os
import threading
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from tenure._backends.cuda.plugin import find_plugin
from tenure._errors import DeviceLost, InvalidValue, NoGpu, OutOfMemory, TenureError
from tenure._util.sizes import format_size

_Result = TypeVar("_Result")
_Arguments = TypeVarTuple("_Arguments")

_MIN_DRIVER = {12: 525, 13: 580}

# CUresult codes.
OUT_OF_MEMORY = 2
CAPTURING = 900
_ABSENT = {34, 100}  # a toolkit's stub of the driver; no device
_NO_KERNEL_IMAGE = {209, 222}  # no cubin fits, and the PTX is too new for the GPU or the driver
_STICKY = {226, 700, 702, 710, *range(714, 720), 721, 810, 911}

startup_lock = threading.RLock()
"""Held to start the driver, open a device or load a library."""

_runtime: "Runtime | None" = None
_forked = False


def _after_fork() -> None:
    """CUDA is unusable in the child if it had started, or if another thread was starting it."""
    global _forked  # noqa: PLW0603
    if _runtime is None and startup_lock.acquire(blocking=False):
        startup_lock.release()
    else:
        _forked = True


os.register_at_fork(after_in_child=_after_fork)


def forked() -> bool:
    return _forked


def check_process() -> None:
    if _forked:
        raise TenureError(
            "CUDA cannot be used in a process that was forked after its parent used it.\n"
            'Start workers with multiprocessing.get_context("spawn").'
        )


def version_text(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


class Runtime:
    """The chosen plugin, after it has loaded and started the driver."""

    def __init__(self) -> None:
        self.variant, self.driver = find_plugin()
        self.major = self.driver.CUDA_VERSION // 1000
        needs = f"tenure-{self.variant} needs NVIDIA's driver {_MIN_DRIVER[self.major]} or later"
        try:
            self.version = self.call("load the driver", self.driver.load)
        except OSError as error:
            raise NoGpu(
                f"the NVIDIA driver is missing: {error}.\n{needs}. pip cannot install it; "
                "in a container, pass the GPU in (docker run --gpus all)."
            ) from None
        if self.version // 1000 < self.major:
            other = ', or install "tenure[cu12]"' if self.version // 1000 == 12 else ""
            raise TenureError(
                f"the NVIDIA driver is too old: it supports CUDA {version_text(self.version)}, "
                f"and {needs}.\nUpgrade the driver{other}."
            )
        self.count = self.call("start the driver", self.driver.start)

    def call(
        self, action: str, function: Callable[[*_Arguments], _Result], *arguments: *_Arguments
    ) -> _Result:
        check_process()
        try:
            return function(*arguments)
        except self.driver.DriverError as error:
            raise self.error(action, error.args[0]) from None
        except self.driver.LibraryError as error:
            message, no_memory = error.args
            raise (OutOfMemory if no_memory else TenureError)(
                f"cannot {action}: {message}."
            ) from None

    def error(self, action: str, code: int) -> TenureError:
        message = f"cannot {action}: {self.driver.explain(code)}."
        if code in _ABSENT:
            return NoGpu(f"{message}\nCheck nvidia-smi and CUDA_VISIBLE_DEVICES.")
        if code in _NO_KERNEL_IMAGE:
            return TenureError(
                f"{message}\ntenure-{self.variant} has kernels for {self.driver.ARCHITECTURES}."
            )
        if code == CAPTURING:
            return TenureError(f"{message}\nDo this before the graph's capture, or after it.")
        if code in _STICKY:
            return DeviceLost(f"{message}\nThe GPU's arrays are lost. Restart the process.")
        return OutOfMemory(message) if code == OUT_OF_MEMORY else TenureError(message)

    def check_ordinal(self, ordinal: int) -> None:
        if ordinal >= self.count:
            found = ", ".join(f"cuda:{each}" for each in range(self.count)) or "none"
            raise InvalidValue(f"there is no cuda:{ordinal}. The GPUs here are: {found}.")

    def describe(self, ordinal: int) -> str:
        name, architecture, total = self.call(
            f"query cuda:{ordinal}", self.driver.describe, ordinal
        )
        return f"{name}, sm_{architecture}, {format_size(total)}"


def get_runtime() -> Runtime:
    """Start CUDA if it has not started. A failure is not remembered."""
    global _runtime  # noqa: PLW0603
    check_process()
    if _runtime is None:
        with startup_lock:
            _runtime = _runtime or Runtime()
    return _runtime
