"""What `Array` needs for the array API and its users. The namespace is in `tenure._namespace`."""

import functools
import importlib
import sys
from collections.abc import Callable
from types import MethodType, ModuleType
from typing import Any, SupportsIndex

import numpy as np


def __array_namespace__(self: Any, /, *, api_version: str | None = None) -> ModuleType:
    """Return the functions of the array API standard, which take and return Arrays.

    Parameters
    ----------
    api_version : str, optional
        A revision of the standard, from ``"2021.12"`` to ``"2025.12"``.

    Returns
    -------
    module
        The same namespace for every Array, device and revision.

    Raises
    ------
    ValueError
        If there is no such revision.

    Examples
    --------
    >>> xp = tn.ones(3).__array_namespace__()
    >>> xp.sum(xp.arange(4))
    Array(6)
    """
    namespace: ModuleType = _package().namespace(api_version)
    return namespace


@functools.cache
def _package() -> Any:
    """That package is a layer above this one, and most programs never need it."""
    return importlib.import_module("tenure._namespace")


class ArrayNamespaceMethod:
    """The method, which is hidden from xarray's own code.

    xarray treats an array that has it as one that has only the standard's indexing. It then refuses
    pointwise indexing, and assigns `x[[0, 1], [0, 1]]` to the wrong items. Without it, xarray uses
    `__array_function__` and NumPy's indexing, and its results are Arrays all the same.
    """

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., ModuleType]:
        if instance is None:
            return __array_namespace__
        if _is_asked_by("xarray."):
            raise AttributeError("__array_namespace__")
        return MethodType(__array_namespace__, instance)


class DtypeRefusal:
    """`__numpy_dtype__`, which only `scipy.ndimage` sees.

    NumPy takes anything with a `dtype` for a dtype, so `np.finfo(a)` works. But for that reason
    `ndimage.label(x, output=a)` would write nothing. From NumPy 2.4, it raises this text instead.
    """

    def __get__(self, instance: object, owner: type | None = None) -> str:
        if not _is_asked_by("scipy.ndimage."):
            raise AttributeError("__numpy_dtype__")
        return "An Array is not a dtype. Pass a.dtype, or a.numpy() as an output."


def _is_asked_by(package: str) -> bool:
    """Whether the code that looks up the calling descriptor is in a package."""
    asker = sys._getframe(1).f_back
    return asker is not None and str(asker.f_globals.get("__name__")).startswith(package)


class ZeroDimensional(np.ndarray[Any, Any]):
    """The contents of a result of the namespace that has no dimensions.

    NumPy's operators give a subclass an array where they would give a scalar. A scalar belongs to
    NumPy's namespace, so SciPy would refuse to mix `xp.sum(a) / n` with `a`.
    """

    def __getitem__(self, key: Any) -> Any:
        item = super().__getitem__(key)
        return self.view() if isinstance(item, np.generic) and not self.ndim else item

    def select_from(self, array: Any) -> Any:
        """Return `array[self]`, so that `a[xp.argmax(a)]` is no scalar either."""
        item = array[self]
        return np.asarray(item).view(ZeroDimensional) if isinstance(item, np.generic) else item

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return self.view(np.ndarray).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))
