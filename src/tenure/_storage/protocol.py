"""`Storage`: all that `Array` asks of the place that holds its contents."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tenure._errors import CannotShare, InvalidType

Ints = tuple[int, ...]

DLPACK_HOST = (1, 0)  # kDLCPU
_DLPACK_OTHER = (12, 0)  # kDLExtDev


class Data(Protocol):
    """An array's contents: an ndarray on the host, and a class of the storage's own elsewhere. The
    memory stays valid for as long as this object lives."""

    @property
    def shape(self) -> Ints: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def size(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def strides(self) -> Ints: ...
    @property
    def flags(self) -> Any: ...


_Data = TypeVar("_Data", bound=Data)


class Storage(ABC, Generic[_Data]):
    """One place, such as "cuda:0": how to create, copy and share the arrays that are there.

    An Array holds only its `Data`, so that the native core finds a bare ndarray on the host.
    `storage_of` looks up the storage by the type of that data, on every use, so an instance must be
    cheap to get. Callers have already checked the shapes and dtypes that they pass.
    """

    data_type: ClassVar[type]
    """The class of an array's contents in this kind of place."""
    host_accessible: ClassVar[bool] = False
    """Whether NumPy can use the memory in place. If so, NumPy runs all operations on it."""
    view_base_type: ClassVar[type | None] = None
    """The class of the object at the end of the `base` chain of the views that `to_host` returns.
    Set it, and implement `from_host_view`, so that slices of an Array stay in this place."""
    is_cuda: ClassVar[bool] = False
    """Whether the data is a `DeviceData`, which CuPy and NVIDIA's libraries can use."""

    name: str
    """The value of `Array.device`."""

    # Required.

    @classmethod
    @abstractmethod
    def open(cls, name: str) -> Self:
        """Return the place of that name, started if need be. Raise if there is no such place."""

    @classmethod
    @abstractmethod
    def of(cls, data: _Data) -> Self:
        """Return the place that holds `data`."""

    @abstractmethod
    def address(self, data: _Data) -> int:
        """Return the address of the first item, which `locate` looks up."""

    @abstractmethod
    def from_host(self, host: NDArray[Any]) -> _Data:
        """Copy `host` to this place. The caller may change `host` as soon as this returns."""

    @abstractmethod
    def to_host(self, data: _Data) -> NDArray[Any]:
        """Return a view if `host_accessible`, or else a new copy. Wait for pending writes first."""

    # Creation and copies. The defaults go through the host.

    def empty(self, shape: Ints, dtype: np.dtype[Any]) -> _Data:
        return self.zeros(shape, dtype)

    def zeros(self, shape: Ints, dtype: np.dtype[Any]) -> _Data:
        return self.full(shape, np.zeros((), dtype), dtype)

    def full(self, shape: Ints, values: ArrayLike, dtype: np.dtype[Any]) -> _Data:
        """As `np.full`. Except on the host, `values` is already an ndarray of that dtype."""
        return self.from_host(np.full(shape, values, dtype))

    def direct_copy_from(self, data: Data) -> _Data | None:
        """Copy `data` here from any place, or return None if it must go through the host."""
        return None

    def direct_copy_to(self, data: _Data, target: "Storage[Any]") -> Data | None:
        """Copy `data` from here to `target`, or return None if it must go through the host."""
        return None

    # Operations.

    @classmethod
    def from_host_view(cls, base: Any, view: NDArray[Any]) -> _Data:
        """Describe the items of a NumPy view, given its `view_base_type` object. Never copies."""
        raise NotImplementedError

    def basic_view(self, data: _Data, key: Any) -> _Data | None:
        """A faster `data[key]` where the host has no access. None leaves it to `run`."""
        return None

    def run(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        make_handle: Callable[[_Data], Any],
        writes: bool | None,
        in_place: bool,
    ) -> Any:
        """Run an operator or a NumPy function on Arrays that the host cannot access.

        `make_handle` makes an Array of each new result. `writes` is False if the operation only
        reads its arguments, and None if it may write to them.
        """
        raise self.not_on_host()

    def not_on_host(self) -> InvalidType:
        return InvalidType(
            f"this Array is on {self.name}, and the operation needs it on the host.\n"
            'Copy it there with .to("cpu").'
        )

    # Exchange with other libraries. `lease(data)` returns the object that an export must hold.

    def to_cupy(self, data: _Data, lease: Callable[[_Data], object]) -> Any:
        raise InvalidType(f'this Array is on {self.name}: copy it with .to("cuda:0") first')

    def dlpack_device(self) -> tuple[int, int]:
        return DLPACK_HOST if self.host_accessible else _DLPACK_OTHER

    def to_dlpack(self, data: _Data, lease: Callable[[_Data], object], /, **options: Any) -> Any:
        """Return a capsule. NumPy makes it instead if the place is `host_accessible`."""
        raise CannotShare(f'DLPack cannot share an Array on {self.name}: copy it with .to("cpu")')

    @classmethod
    def from_dlpack(cls, producer: Any, device: tuple[int, int]) -> _Data | None:
        """Import a producer's memory, or return None if `device` is not this kind of place."""
        return None
