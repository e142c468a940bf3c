"""The names under which Tenure's objects are pickled.

A pickle refers to a class or a function by its module and its name, and users keep their pickles.
So a new pickle names only public paths, and the private paths in released ones still resolve.
tests/library/test_released.py checks both.
"""

import functools
import importlib
import sys
from types import FunctionType, ModuleType
from typing import Any

_ERRORS = (
    "CannotShare FileError FileExists FileNotFound InvalidIndex InvalidKey InvalidType "
    "InvalidValue LinAlgError NoFileSpace NoGpu NoPermission NotADirectory"
)

# The private objects that pickles refer to, for each package: the name that is stored, and where
# the object is today. When you move or rename one, change its value here and never its key.
_PRIVATE = {
    "tenure": {
        **{name: f"_errors.{name}" for name in _ERRORS.split()},
        "NoRoom": "_errors.NoPlanFits",
        "Budget": "_contexts.budgets.Budget",
        "Escape": "_contexts.scopes.Escape",
        "Limit": "_contexts.budgets.BudgetSettings",
        "Listener": "_util.events.Listener",
        "Location": "_array.locations.Location",
        "Scope": "_contexts.scopes.Scope",
        "Stats": "_contexts.places.Stats",
        "Tally": "_util.events.EventCounter",
        "Trace": "_tracing.Trace",
        "_Unmanaged": "_contexts.stack._Unmanaged",
        # cloudpickle stores the code of a `scoped` wrapper, with the globals that it uses.
        "_keep_within": "_contexts.scoped_functions._keep_returned_arrays",
    },
    "tenure.tiled": {
        "Kernel": "_execution.executor.Kernel",
        "Room": "_scheduler.Capacity",
        "Setting": "_plan.JobSpec",
        "Stay": "_scheduler.Residency",
        "_Cholesky": "_operations._Cholesky",
        "_Header": "_matrices.npy._Header",
        "_Map": "_operations._Map",
        "_NpyMatrix": "_matrices.npy._NpyMatrix",
        "_Product": "_operations._Product",
        "_Wrapped": "_matrices.ndarray._ArrayMatrix",
        "_apply": "_operations._apply",
        "_factor": "_operations._factor",
    },
    "tenure.vectors": {
        "Cache": "_cache.Cache",
        "Header": "_cache.Header",
        "reopen": "_load._reopen",
    },
}

# An object's attributes are stored by name too. These are the released names that have changed.
_RENAMED_ATTRIBUTES = {
    "tenure": {"Budget": {"_limit": "_settings"}, "Trace": {"_heard": "_listener"}},
    "tenure.tiled": {
        "Plan": {"_room": "_capacity", "_setting": "_spec", "_stays": "_residencies"},
        "Setting": {"stage": "staging"},
    },
}

# The private modules that released pickles name, and what they look up there. Each of those names
# is a key of `_PRIVATE`, or is public in the package.
_RELEASED_MODULES = {
    "tenure": {
        "_array": "Array",
        "_blocks": "carry unmanaged _Unmanaged",
        "_budget": "budget Budget Limit",
        "_collectives": "cuda.all_reduce cuda.broadcast",
        "_config": "show_config",
        "_creation": "empty from_dlpack full ones zeros",
        "_errors": f"{_ERRORS} NoRoom",
        "_events": "Listener Tally",
        "_install": "install uninstall",
        "_locate": "locate Location",
        "_places": "stats trim Stats",
        "_scope": "scope Escape Scope",
        "_scoped": "scoped _keep_within",
        "_tracing": "trace Trace",
        "_workspace": "Workspace",
    },
    "tenure.testing": {"_leaks": "assert_no_leaks", "_sweep": "sweep_failures"},
    "tenure.tiled": {
        "_engine": "Kernel",
        "_job": "Job",
        "_matrix": "Matrix Task Tile",
        "_npy": "create open _Header _NpyMatrix",
        "_operations": "cholesky map matmul _Cholesky _Map _Product _apply _factor",
        "_plan": "Plan Result Setting",
        "_schedule": "Room Stay",
        "_wrapped": "wrap _Wrapped",
    },
    "tenure.vectors": {"_cache": "Cache Header", "_load": "load", "_vectors": "Vectors"},
}

_stored_names: dict[object, tuple[str, str]] = {}  # of the private objects: (package, key)


def reconstruct(package: str, name: str, /, *args: Any) -> Any:
    """Recreate an object whose class has no public name, such as the result of `stats()`.

    Pickles call this function, which is why it is public. A program has no need to.
    """
    importlib.import_module(package)
    found = _find(package, name)
    if not isinstance(found, type):
        return found
    return found(*args) if issubclass(found, BaseException) else found.__new__(found, *args)


def register(package: str) -> None:
    """Set up the pickling of a public package's objects. Its `__init__` calls this last."""
    module = sys.modules[package]
    for name in module.__all__:
        _set_module(vars(module).get(name), package)  # getattr would import the lazy packages
    for name in _PRIVATE.get(package, ()):
        _store_by_name(package, name)
    for name, renamed in _RENAMED_ATTRIBUTES.get(package, {}).items():
        _find(package, name).__setstate__ = functools.partialmethod(_set_renamed_state, renamed)
    for private, names in _RELEASED_MODULES.get(package, {}).items():
        path = f"{package}.{private}"
        released = sys.modules.setdefault(path, ModuleType(path))
        for name in names.split():
            vars(released).setdefault(name.rpartition(".")[2], _find(package, name))


def _locate(package: str, name: str) -> tuple[ModuleType, str]:
    """Return the module that holds a stored name today, and the name that it has there."""
    path = f"{package}.{_PRIVATE.get(package, {}).get(name, name)}"
    module, _, attribute = path.rpartition(".")
    return sys.modules[module], attribute


def _find(package: str, name: str) -> Any:
    return getattr(*_locate(package, name))


def _set_module(public: object, package: str) -> None:
    """Give a function, or a class and its methods, the public path. Tracebacks show it too."""
    if isinstance(public, type | FunctionType):
        private, public.__module__ = public.__module__, package
        for member in vars(public).values():
            if isinstance(member, FunctionType) and member.__module__ == private:
                member.__module__ = package


def _store_by_name(package: str, name: str) -> None:
    found = _find(package, name)
    if not isinstance(found, type):
        found = _StoredFunction(found)
        setattr(*_locate(package, name), found)
    elif issubclass(found, BaseException):  # tblib, which Dask uses, calls only `__reduce__`
        found.__reduce__ = _reduce_error  # type: ignore[assignment,method-assign]
    else:
        found.__reduce_ex__ = _reduce_instance  # type: ignore[assignment,method-assign]
    _stored_names[found] = package, name


def _reduce_error(self: BaseException) -> tuple[Any, ...]:
    base: Any = OSError if isinstance(self, OSError) else BaseException
    kind, args, *state = base.__reduce__(self)
    if kind not in _stored_names:  # a subclass
        return kind, args, *state
    return reconstruct, (*_stored_names[kind], *args), *state


def _reduce_instance(self: object, protocol: int) -> Any:
    """Do what `object.__reduce_ex__` does, but with `reconstruct` in place of the class."""
    reduced: Any = object.__reduce_ex__(self, max(protocol, 2))
    _, (kind, *args), *state = reduced  # a call of `copyreg.__newobj__(kind, *args)`
    if kind not in _stored_names:  # a subclass
        return reduced
    return reconstruct, (*_stored_names[kind], *args), *state


def _set_renamed_state(self: object, renamed: dict[str, str], state: dict[str, Any]) -> None:
    vars(self).update({renamed.get(name, name): value for name, value in state.items()})


class _StoredFunction(functools.partial[Any]):
    """Takes the place of a private function, since pickle ignores a function's `__reduce__`."""

    def __reduce__(self) -> tuple[Any, ...]:
        return reconstruct, _stored_names[self]
