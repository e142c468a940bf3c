"""The CUDA driver and its devices, with their failures put into words."""

import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar, TypeVarTuple

import numpy as np
from numpy.typing import NDArray

from tenure import _core
from tenure._backends.plugin import find_plugin
from tenure._errors import DeviceLost, InvalidValue, NoGpu, OutOfMemory, TenureError
from tenure._sizes import format_size

_Result = TypeVar("_Result")
_Arguments = TypeVarTuple("_Arguments")

_OLDEST_DRIVER = {12: 525, 13: 580}

# CUresult codes.
_OUT_OF_MEMORY = 2
_ABSENT = {34, 100}  # a toolkit's stub of the driver; no device
_NO_KERNEL_IMAGE = {209, 222}  # no cubin fits, and the PTX is too new for the GPU or the driver
_STICKY = {226, 700, 702, 710, *range(714, 720), 721, 810, 911}

_lock = threading.RLock()
_runtime: "Runtime | None" = None
_forked = False


def _after_fork() -> None:
    """A thread that held the lock was starting CUDA, and is not in this process to finish."""
    global _forked  # noqa: PLW0603
    if _runtime is None and _lock.acquire(blocking=False):
        _lock.release()
    else:
        _forked = True


os.register_at_fork(after_in_child=_after_fork)


def _check_process() -> None:
    if _forked:
        raise TenureError(
            "CUDA cannot be used in a process that was forked after its parent used it.\n"
            'Start workers with multiprocessing.get_context("spawn").'
        )


def version_text(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


class Runtime:
    """The chosen plugin over a driver that has started."""

    def __init__(self) -> None:
        self.variant, self.driver = find_plugin()
        self.opened: dict[int, Gpu] = {}
        major = self.driver.CUDA_VERSION // 1000
        needs = f"tenure-{self.variant} needs NVIDIA's driver {_OLDEST_DRIVER[major]} or later"
        try:
            self.version = self.call("load the driver", self.driver.load)
        except OSError as error:
            raise NoGpu(
                f"the NVIDIA driver is missing: {error}.\n{needs}. pip cannot install it; "
                "in a container, pass the GPU in (docker run --gpus all)."
            ) from None
        if self.version // 1000 < major:
            other = ', or install "tenure[cu12]"' if self.version // 1000 == 12 else ""
            raise TenureError(
                f"the NVIDIA driver is too old: it supports CUDA {version_text(self.version)}, "
                f"and {needs}.\nUpgrade the driver{other}."
            )
        self.count = self.call("start the driver", self.driver.start)

    def call(
        self, action: str, function: Callable[[*_Arguments], _Result], *arguments: *_Arguments
    ) -> _Result:
        _check_process()
        try:
            return function(*arguments)
        except self.driver.DriverError as error:
            code = error.args[0]
        raise self.error(action, code)

    def error(self, action: str, code: int) -> TenureError:
        message = f"cannot {action}: {self.driver.explain(code)}."
        if code in _ABSENT:
            return NoGpu(f"{message}\nCheck nvidia-smi and CUDA_VISIBLE_DEVICES.")
        if code in _NO_KERNEL_IMAGE:
            return TenureError(
                f"{message}\ntenure-{self.variant} has kernels for {self.driver.ARCHITECTURES}."
            )
        if code in _STICKY:
            return DeviceLost(f"{message}\nThe GPU's arrays are lost. Restart the process.")
        return OutOfMemory(message) if code == _OUT_OF_MEMORY else TenureError(message)

    def check_ordinal(self, ordinal: int) -> None:
        if ordinal >= self.count:
            found = ", ".join(f"cuda:{each}" for each in range(self.count)) or "none"
            raise InvalidValue(f"there is no cuda:{ordinal}. The GPUs here are: {found}.")

    def describe(self, ordinal: int) -> str:
        name, architecture, total = self.call(
            f"query cuda:{ordinal}", self.driver.describe, ordinal
        )
        return f"{name}, sm_{architecture}, {format_size(total)}"

    def open(self, ordinal: int) -> "Gpu":
        self.check_ordinal(ordinal)
        with _lock:
            if ordinal not in self.opened:
                self.opened[ordinal] = Gpu(self, ordinal)
            return self.opened[ordinal]


class Gpu:
    """One device with its pool. Each operation has finished when it returns."""

    def __init__(self, runtime: Runtime, ordinal: int) -> None:
        self.place = f"cuda:{ordinal}"
        self._runtime = runtime
        self._driver = runtime.driver
        action = f"open {self.place} ({runtime.describe(ordinal)})"
        self._device = runtime.call(action, self._driver.open_device, ordinal)
        self.root = _core.open_place(self._device)
        self._lost = False

    def check_alive(self) -> None:
        """Memory from the cache involves no driver call, so no error would come by itself."""
        if self._lost:
            self.synchronize()

    def upload(self, address: int, host: NDArray[Any]) -> None:
        self._copy("copy to", self._driver.upload, address, host)

    def download(self, address: int, host: NDArray[Any]) -> None:
        self._copy("copy from", self._driver.download, address, host)

    def fill(self, address: int, count: int, item: bytes) -> None:
        if count:
            action = f"fill an array on {self.place}"
            self._call(action, self._driver.fill, self._device, address, count, item)

    def synchronize(self) -> None:
        self._call(f"synchronize {self.place}", self._driver.synchronize, self._device)

    def explain_refusal(self, code: int) -> str:
        """Why the device gave no memory. Raises if the cause was not a lack of it."""
        if code not in (0, _OUT_OF_MEMORY):
            self._lost = self._lost or code in _STICKY
            raise self._runtime.error(f"allocate on {self.place}", code)
        free, total = self._call(f"query {self.place}", self._driver.memory, self._device)
        return f"the device has {format_size(free)} free of {format_size(total)}"

    def _call(
        self, action: str, function: Callable[[*_Arguments], _Result], *arguments: *_Arguments
    ) -> _Result:
        try:
            return self._runtime.call(action, function, *arguments)
        except DeviceLost:
            self._lost = True
            raise

    def _copy(
        self,
        verb: str,
        copy: Callable[[object, int, NDArray[Any]], None],
        address: int,
        host: NDArray[Any],
    ) -> None:
        """`host` is in C order. It goes as bytes, since not every dtype can be a buffer."""
        if host.nbytes:
            raw = host.reshape(-1).view(np.uint8)
            self._call(f"{verb} {self.place}", copy, self._device, address, raw)


def runtime() -> Runtime:
    """Start CUDA if it has not started. A failure is not remembered."""
    global _runtime  # noqa: PLW0603
    _check_process()
    if _runtime is None:
        with _lock:
            _runtime = _runtime or Runtime()
    return _runtime


def opened_gpus() -> list[Gpu]:
    """The devices in use so far. Never starts CUDA."""
    return list(_runtime.opened.values()) if _runtime else []
