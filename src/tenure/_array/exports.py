"""How a handle shares its memory with other libraries. Each export holds a lease."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tenure._array.leases import Leases
from tenure._contexts import Escape, managed
from tenure._core import Handle
from tenure._storage import Data, storage_of


class Exports(Handle):
    """A base of Array, which provides `_live` and `_host`.

    There is no buffer protocol and no `__array_interface__`: their users can keep a bare pointer.
    """

    __slots__ = ()

    if TYPE_CHECKING:

        def _live(self) -> Data: ...
        def _host(self) -> NDArray[Any]: ...

    def numpy(self) -> NDArray[Any]:
        """Return a NumPy view of this array, without a copy.

        Returns
        -------
        numpy.ndarray
            An export, which cannot be revoked. It keeps the memory for as long as it or any view of
            it lives, even after the scope ends.

        Raises
        ------
        TypeError
            If the array is on a GPU. Call ``to("cpu")`` first.

        Examples
        --------
        >>> a = tn.zeros(3)
        >>> a.numpy()[0] = 7
        >>> a
        Array([7., 0., 0.])
        """
        return self._get_leases().export(self._host(), self)

    def to_numpy(self, dtype: DTypeLike | None = None, copy: bool = True) -> NDArray[Any]:
        """Return a NumPy copy. Matplotlib and pandas look for a method of this name.

        Parameters
        ----------
        dtype : data-type, optional
            The type of the result's items. The default is this array's.
        copy : bool, optional
            If False, the result is an export, as from `numpy`, unless the dtype differs.

        Returns
        -------
        numpy.ndarray
            A plain array, which no scope revokes.
        """
        return self.__array__(dtype, copy or None)

    @managed
    def cupy(self) -> Any:
        """Return a CuPy view of an array on a GPU, without a copy.

        Returns
        -------
        cupy.ndarray
            An export that is ready for use on CuPy's current stream. It keeps the memory for as
            long as it or any view of it lives, even after the scope ends.

        Raises
        ------
        TypeError
            If the array is not on a GPU, or its items are not numbers in native byte order.
        TenureError
            If CuPy 14.1 or later is not installed.

        Examples
        --------
        >>> tn.ones(3, device="cuda:0").cupy().get()  # doctest: +SKIP
        array([1., 1., 1.])
        """
        data = self._live()
        return storage_of(data).to_cupy(data, self._lease)

    @property
    def __cupy_get_ndarray__(self) -> Callable[[], Any]:
        if not storage_of(self._live()).is_cuda:
            raise AttributeError("__cupy_get_ndarray__")  # so that CuPy copies it from the host
        return self.cupy

    @property
    def _typ(self) -> str:
        """pandas takes only a few types as masks, and would read any other as the positions 0 and
        1. This is how it knows a wrapper of an ndarray, which it then opens with `to_numpy`."""
        data = self._data
        if data is None or data.dtype != bool or len(data.shape) != 1:
            raise AttributeError("_typ")
        return "npy_extension"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype, copy=copy)

    @managed
    def __dlpack__(self, **options: Any) -> Any:
        data = self._live()
        if (storage := storage_of(data)).host_accessible:
            return self.numpy().__dlpack__(**options)
        return storage.to_dlpack(data, self._lease, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return storage_of(self._live()).dlpack_device()

    def _get_leases(self) -> Leases:
        return self._leases or self._set_leases_once(Leases())

    def _lease(self, data: Data) -> object:
        return self._get_leases().grant(data, self)

    def _exports(self) -> list[Escape]:
        leases = self._leases.alive() if self._leases else []
        return [Escape(self._made, lease.line, lease.nbytes) for lease in leases]
