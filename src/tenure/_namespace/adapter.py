"""Makes the namespace out of NumPy's own, which follows the standard nearly everywhere.

NumPy's functions already take Arrays, and pass those on a GPU to CuPy. What remains is to make
Arrays of their other results, and to replace the few that fall short.
"""

import functools
import operator
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from tenure._array import Array, array, wrap
from tenure._array.array_api import ZeroDimensional
from tenure._contexts import managed
from tenure._errors import InvalidValue
from tenure._namespace import corrections, creation, cupy_gaps
from tenure._namespace.inspection import Info
from tenure._storage import storage_of
from tenure._util.nested_values import map_results

# Each revision only adds to those before it, so one namespace serves them all.
_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
_EXTENSIONS = ("fft", "linalg")


class _Namespace(ModuleType):
    """Adapts each attribute of one of NumPy's modules, when it is first used."""

    def __init__(self, source: ModuleType, prefix: str = "") -> None:
        super().__init__(f"tenure.array_api.{prefix}".rstrip("."), "The array API over Arrays.")
        self._source, self._prefix = source, prefix

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{self.__name__} has no attribute {name!r}")
        path = self._prefix + name
        found: Any = creation.FUNCTIONS.get(path) or corrections.FUNCTIONS.get(path)
        found = found or getattr(self._source, name)
        if path in _EXTENSIONS:
            found = _Namespace(found, f"{path}.")
        elif isinstance(found, ModuleType):
            raise AttributeError(f"the array API has no {name!r}: use numpy.{path}")
        elif callable(found) and not isinstance(found, type):
            found = _Function(found, path)
        return vars(self).setdefault(name, found)

    def __dir__(self) -> list[str]:
        paths = (path.rpartition(".") for path in corrections.FUNCTIONS)
        added = (name for module, dot, name in paths if module + dot == self._prefix)
        names = {*vars(self), *vars(self._source), *_EXTENSIONS, *added}
        return [name for name in names if hasattr(self, name)]

    def __reduce__(self) -> tuple[Any, ...]:
        """SciPy's objects hold the namespace and its functions, which have no path to import."""
        if self._prefix:
            return getattr, (_ROOT, self._prefix.rstrip("."))
        return operator.methodcaller("__array_namespace__"), (array(False),)


class _Function:
    """Calls a function on the ledger, and returns Arrays on the requested `device`."""

    def __init__(self, function: Callable[..., Any], path: str) -> None:
        functools.update_wrapper(self, function, ("__name__", "__doc__"), ())
        self._function, self._path = function, path
        self._for_gpu = cupy_gaps.FUNCTIONS.get(path)
        self._takes_device = path in creation.FUNCTIONS

    @managed
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        device = None if self._takes_device else kwargs.pop("device", None)
        function = self._for_gpu if self._for_gpu and any(map(_is_on_gpu, args)) else self._function
        result = map_results(_as_array, function(*args, **kwargs))
        return result if device is None else _as_array(creation.asarray(result, device=device))

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.attrgetter(self._path), (_ROOT,)

    def __repr__(self) -> str:
        return f"<function {_ROOT.__name__}.{self._path}>"


def _is_on_gpu(value: object) -> bool:
    return isinstance(value, Array) and storage_of(value._live()).is_cuda


def _as_array(result: Any) -> Any:
    """The standard has no scalars: it wants arrays of no dimensions, which stay arrays."""
    data = result._live() if isinstance(result, Array) else result
    if isinstance(data, np.generic) or (type(data) is np.ndarray and not data.ndim):
        result = np.asarray(data).view(ZeroDimensional)
    return wrap(result)


_ROOT = _Namespace(np)
vars(_ROOT).update(__array_api_version__=_VERSIONS[-1], __array_namespace_info__=Info)


def namespace(api_version: str | None) -> ModuleType:
    if api_version is not None and api_version not in _VERSIONS:
        raise InvalidValue(
            f"api_version must be None or one of {', '.join(_VERSIONS)}, not {api_version!r}"
        )
    return _ROOT
