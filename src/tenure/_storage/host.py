"""The "cpu" place, where an array's contents are a plain ndarray."""

from typing import Any, final

import numpy as np
from numpy import empty, zeros  # without the GIL, threads take turns at an attribute of `np`
from numpy.typing import ArrayLike, NDArray

from tenure._contexts import CPU
from tenure._core import make_immortal
from tenure._storage.protocol import Ints, Storage


@final
class HostStorage(Storage[NDArray[Any]]):
    """NumPy allocates, through the handler of the current memory context."""

    data_type = np.ndarray
    host_accessible = True
    name = CPU

    @classmethod
    def open(cls, name: str) -> "HostStorage":
        return HOST

    @classmethod
    def of(cls, data: NDArray[Any]) -> "HostStorage":
        return HOST

    def address(self, data: NDArray[Any]) -> int:
        address: int = data.__array_interface__["data"][0]
        return address

    def from_host(self, host: NDArray[Any]) -> NDArray[Any]:
        return host.copy("K")

    def to_host(self, data: NDArray[Any]) -> NDArray[Any]:
        return data

    def empty(self, shape: Ints, dtype: np.dtype[Any]) -> NDArray[Any]:
        return empty(shape, dtype)

    def zeros(self, shape: Ints, dtype: np.dtype[Any]) -> NDArray[Any]:
        return zeros(shape, dtype)

    def full(self, shape: Ints, values: ArrayLike, dtype: np.dtype[Any]) -> NDArray[Any]:
        return np.full(shape, values, dtype)


HOST = make_immortal(HostStorage())
