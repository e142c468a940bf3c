"""Looks at what a function can reach, to tell whether its operations can safely be put off.

Stand-ins see everything that is done through them. They cannot see a write through another name for
the same memory, an `except` that waits for an error, or compiled code that insists on an ndarray.
So before a call, this follows the names in the function's code to the objects that they refer to.
"""

import array
import builtins
import concurrent.futures
import contextlib
import dis
import functools
import gc
import io
import itertools
import logging
import mmap
import sys
import threading
import types
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tenure._array import Array
from tenure._fusion.graph import Unfusable
from tenure._util.frames import INSTALLED_FOLDERS, LIBRARY_FOLDERS

MAX_OBJECTS = 4096
MAX_ITEMS = 100_000  # in one container. Numbers and strings do not count as objects

_INERT = frozenset(
    {bool, int, float, complex, str, bytes, slice, range, type(None), np.ufunc, type(np.where)}
)
_BUILTINS = vars(builtins)
_BUFFERS = (np.ndarray, memoryview, bytearray, mmap.mmap, array.array)
# These lead to much of the process, and not to arrays.
_OPAQUE = (logging.Logger, io.IOBase, threading.Thread, concurrent.futures.Executor)
_PROPERTIES = {"shape", "dtype", "strides", "writeable"}
_NEED_A_REAL_OUT = {"dot", "take", "choose", "compress", "cumsum", "cumprod", "round", "trace"}
_NEED_A_REAL_OUT |= {"argmax", "argmin"}
_CATCHES = "catches errors or warnings, which a fused operation would raise too late"
_HIDES = "uses {}, which would tell a stand-in from an array, or hide what is used"
_OBSTACLES = {
    **{id(each): _CATCHES for each in (contextlib.suppress, warnings.catch_warnings)},
    **{id(each): _CATCHES for each in (warnings.simplefilter, warnings.filterwarnings)},
    **{id(each): _HIDES.format(each.__name__) for each in (eval, exec, getattr, globals, vars)},
}


class _Names(NamedTuple):
    """What a code object loads, together with those that are nested in it."""

    code: tuple[types.CodeType, ...]
    globals: frozenset[str]
    attributes: frozenset[str]
    imports: frozenset[str]
    obstacle: str | None


@functools.lru_cache(maxsize=1024)
def _names_in(top: types.CodeType, _identity: int) -> _Names:
    code = [top]
    for each in code:
        code += [constant for constant in each.co_consts if type(constant) is types.CodeType]
    instructions = [step for each in code for step in dis.get_instructions(each)]

    def names(*opnames: str) -> frozenset[str]:
        return frozenset(each.argval for each in instructions if each.opname in opnames)

    loaded = names("LOAD_GLOBAL", "LOAD_NAME")
    attributes = names("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
    obstacle = None
    for first, second in itertools.pairwise(instructions):
        if first.opname == "PUSH_EXC_INFO" and second.opname != "WITH_EXCEPT_START":
            obstacle = _CATCHES
    for at, load in enumerate(instructions):
        if (load.opname, load.argval) == ("LOAD_GLOBAL", "type") and not _raises(instructions[at:]):
            obstacle = _HIDES.format("type")
    if "__dict__" in attributes:
        obstacle = _HIDES.format("__dict__")
    if attributes & {"resize", "setflags"} or names("STORE_ATTR") & _PROPERTIES:
        obstacle = "may change an array's shape, dtype or flags in place"
    has_out = any(type(names) is tuple and "out" in names for c in code for names in c.co_consts)
    if has_out and (methods := attributes & _NEED_A_REAL_OUT):
        obstacle = f"may give `out` to {min(methods)}, which needs a real array"
    return _Names(tuple(code), loaded, attributes, names("IMPORT_NAME"), obstacle)


def _raises(instructions: Iterable[dis.Instruction]) -> bool:
    """Whether the statement that these instructions are in is a `raise`."""
    ends = ("RAISE", "RETURN", "STORE", "POP", "JUMP")
    last = next((each.opname for each in instructions if each.opname.startswith(ends)), "")
    return last.startswith("RAISE")


class Reach:
    """Raises `Unfusable` if the call must run without stand-ins for `arrays`.

    `others` are the call's other arguments. Afterwards `code` has the ids of the user's code that
    the call can run.
    """

    def __init__(self, function: object, arrays: Sequence[Any], others: Iterable[object]) -> None:
        self.code: set[int] = set()
        self._arrays = arrays
        self._package = _package_of(function)
        self._attributes = {"__call__", "__init__"}
        self._namespaces: list[Mapping[str, Any]] = []
        self._queue = [function, *others]
        seen = set()
        for each in self._queue:  # which grows
            if type(each) not in _INERT and id(each) not in seen:
                seen.add(id(each))
                self._visit(each)
                if len(self._queue) > MAX_OBJECTS:
                    raise Unfusable(f"can reach over {MAX_OBJECTS:,} objects, too many to check")

    def _visit(self, value: Any) -> None:
        kind = type(value)
        if obstacle := _OBSTACLES.get(id(value)):
            raise Unfusable(obstacle)
        if kind is types.ModuleType:
            self._search(vars(value))
        elif kind is types.FunctionType:
            self._visit_function(value)
        elif kind is types.BuiltinFunctionType:
            self._check_origin(value.__self__ if value.__module__ is None else value, value)
            self._queue.append(None if type(value.__self__) is types.ModuleType else value.__self__)
        elif issubclass(kind, (*_BUFFERS, Array)):
            self._check_memory(value._data if kind is Array else value)
        elif issubclass(kind, type):
            self._check_origin(value, value)
            for each in value.__mro__:
                if self._is_users(_package_of(each)):
                    if "__exit__" in vars(each):
                        raise Unfusable(_CATCHES)
                    self._search(vars(each), also=[name for name in vars(each) if "__" in name])
        else:
            self._visit_instance(value)

    def _visit_function(self, function: types.FunctionType) -> None:
        if (package := _package_of(function)) != self._package and not self._is_users(package):
            # It gets real arrays as soon as it touches a stand-in.
            self._queue.append(vars(function).get("__wrapped__"))
            return
        if function.__code__.co_filename.startswith(LIBRARY_FOLDERS):  # one of Tenure's wrappers
            self._queue.append(vars(function).get("__wrapped__"))
            return
        names = _names_in(function.__code__, id(function.__code__))
        if names.obstacle:
            raise Unfusable(names.obstacle)
        self.code.update(map(id, names.code))
        own = function.__globals__
        self._queue += [own[name] if name in own else _BUILTINS.get(name) for name in names.globals]
        self._queue += (function.__closure__, function.__defaults__, function.__kwdefaults__)
        for name in names.imports:
            if name not in sys.modules:
                raise Unfusable(f"imports {name}, which cannot be checked before it has loaded")
            self._queue += (sys.modules[name], sys.modules.get(name.partition(".")[0]))
        if new := names.attributes - self._attributes:
            self._attributes |= new
            self._queue += [each[name] for each in self._namespaces for name in new if name in each]

    def _visit_instance(self, value: object) -> None:
        kind = type(value)
        self._check_origin(kind, value)
        self._queue.append(kind)
        if all(self._is_users(_package_of(each)) for each in kind.__mro__[:-1]):
            state: Any = object.__getstate__(value)  # its dictionary, or that and its slots
            for namespace in filter(None, state if type(state) is tuple else [state]):
                self._search(namespace)
        elif not issubclass(kind, _OPAQUE):  # its own methods can reach whatever it holds
            self._add_items(gc.get_referents(value))

    def _add_items(self, items: Sequence[object]) -> None:
        if len(items) > MAX_ITEMS:
            raise Unfusable(f"can reach a container of over {MAX_ITEMS:,} items, too many to check")
        if not _INERT.issuperset(map(type, items)):
            self._queue += [each for each in items if type(each) not in _INERT]

    def _search(self, namespace: Mapping[str, Any], also: Iterable[str] = ()) -> None:
        self._namespaces.append(namespace)
        self._queue += [namespace[name] for name in (*self._attributes, *also) if name in namespace]

    def _check_memory(self, value: object) -> None:
        if isinstance(value, np.ndarray) and value.dtype == object:
            self._add_items(value.flat[: MAX_ITEMS + 1].tolist())
        elif issubclass(type(value), _BUFFERS):
            for each in self._arrays:
                if np.may_share_memory(value, each):
                    raise Unfusable(
                        "can also reach an argument's memory by another name, such as a global "
                        "or an attribute, and could write there unseen"
                    )

    def _check_origin(self, owner: object, value: Any) -> None:
        """Other libraries' classes and compiled functions may check an argument's exact type."""
        module = getattr(owner, "__module__", None) or getattr(owner, "__name__", None)
        module = module if type(module) is str else type(owner).__module__
        package = module.partition(".")[0]
        if package in sys.stdlib_module_names and package != "ctypes":
            return
        if package in ("numpy", "tenure") and not module.startswith("numpy.random"):
            return
        if type(value) is types.BuiltinFunctionType or not self._is_users(package):
            named = value if hasattr(value, "__qualname__") else type(value)
            name = f"{getattr(named, '__module__', None) or module}.{named.__qualname__}"
            raise Unfusable(f"uses {name}, which may need real arrays")

    def _is_users(self, package: str) -> bool:
        if package == self._package:
            return True
        if package in sys.stdlib_module_names or package in ("numpy", "tenure"):
            return False
        file = getattr(sys.modules.get(package), "__file__", None)
        if file is None:  # a notebook, or the classes that compiled code makes
            return package == "__main__"
        return file.endswith(".py") and not file.startswith(INSTALLED_FOLDERS)


def _package_of(value: object) -> str:
    return str(getattr(value, "__module__", None)).partition(".")[0]
