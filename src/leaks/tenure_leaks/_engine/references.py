"""Counts things that can grow without allocating memory.

These are reference counts, such as that of a type or of an argument that a test passes every time,
and the lengths of containers, which may have spare capacity.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import gc
import itertools
import sys
import sysconfig
import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from .counters import Counter, Kind

TYPES = Counter(Kind.REFERENCES, "types")
A_TYPE = "the type "  # begins the subject of the counter for one type

_DEPTH = 3
_MAX_ITEMS = 8  # the most items of one container that are followed
_MAX_OBJECTS = 100
_MAX_LITERALS = 1000
_MAX_NAME = 40

# An extension that was built for an older Python can increment an immortal object, harmlessly.
# Free-threaded Python adds a still larger number to the counts of types, which are not immortal.
_IMMORTAL = range(2**29, 2**40) if sys.version_info >= (3, 12) else range(0)

_FREE_THREADED = sysconfig.get_config_var("Py_GIL_DISABLED")

_CONTAINERS = (list, dict, set, bytearray, collections.deque)

_Named = Iterator[tuple[str, Any]]


class References:
    """The reference counts of some objects, which this keeps alive."""

    def __init__(self, objects: Iterable[Any], names: Iterable[str] = ()) -> None:
        """Types need no `names`."""
        self._objects, self._names = list(objects), list(names)

    def total(self) -> int:
        return sum(map(sys.getrefcount, self._objects)) % 2**59  # so that it fits in 64 bits

    def counts(self) -> Sequence[int]:
        if _FREE_THREADED:  # only a collection adds each thread's share to a type's count
            gc.collect()
        # A kept array would be one more reference to its type, and a memoryview is not.
        return memoryview(array("q", map(sys.getrefcount, self._objects)).tobytes()).cast("q")

    def gains(
        self, before: Sequence[int], after: Sequence[int], at_least: float
    ) -> dict[Counter, int]:
        """Return the objects that have gained that many references between two `counts`."""
        return {
            Counter(Kind.REFERENCES, self._name(at)): now - then
            for at, (now, then) in enumerate(zip(after, before))
            if now - then >= at_least
        }

    def find_reader(self, counter: Counter) -> Callable[[], int] | None:
        """Return a reader of one object's count, given a counter that `gains` returned."""
        for at, each in enumerate(self._objects):
            if counter == Counter(Kind.REFERENCES, self._name(at)):
                return functools.partial(sys.getrefcount, each)
        return None

    def _name(self, at: int) -> str:
        if self._names:
            return self._names[at]
        return A_TYPE + type_name(self._objects[at])


def type_name(kind: type) -> str:
    return type.__repr__(kind)[len("<class '") : -len("'>")]


def all_types() -> References:
    """Return every mortal type. New ones are looked for only after an import, which is slow too."""
    alive = (reference() for reference in _mortal_types(len(sys.modules)))
    return References([each for each in alive if each is not None])


@functools.lru_cache(maxsize=1)
def _mortal_types(_modules: int) -> list[weakref.ref[type]]:
    others = (each for each in find_types() if each is not Counter)  # measuring makes counters
    return [weakref.ref(each) for each in others if sys.getrefcount(each) not in _IMMORTAL]


def find_types() -> list[type]:
    found: dict[int, type] = {}
    pending: list[type] = [object]
    while pending:
        if id(each := pending.pop()) not in found:
            found[id(each)] = each
            pending += type.__subclasses__(each)
    return list(found.values())


def containers(objects: Mapping[str, Any]) -> dict[str, Any]:
    return {name: each for name, each in objects.items() if type(each) in _CONTAINERS}


def find_objects(function: object, values: Iterable[tuple[str, object]] = ()) -> dict[str, Any]:
    """Return by name the objects that `function` uses, then `values`, and what those refer to.

    An object comes before those that were found through it.
    """
    found: dict[str, Any] = {}
    seen = {id(function)}

    def add(named: Iterable[tuple[str, object]], limit: int) -> list[tuple[str, Any]]:
        added = []
        for name, each in named:
            if len(found) < limit and id(each) not in seen and _is_worth_counting(each):
                seen.add(id(each))
                found.setdefault(name, each)
                added.append((name, each))
        return added

    level = add(itertools.chain(values, _children("fn", function)), _MAX_OBJECTS)
    for _ in range(_DEPTH - 1):
        level = add((child for pair in level for child in _children(*pair)), _MAX_OBJECTS)
    for each in [function, *found.values()]:
        if type(each) is FunctionType:
            add(_literals(each), _MAX_LITERALS)
    return found


def _is_worth_counting(value: Any) -> bool:
    """Leave out what the whole interpreter shares, and the types, which are counted apart."""
    kind = type(value)
    if value is None or kind is bool or (kind is int and -5 <= value <= 256):
        return False
    # NumPy 2 treats its dtypes as immortal, and so does not count their references exactly.
    dtype = () if _numpy_1() else getattr(sys.modules.get("numpy"), "dtype", ())
    return (
        not issubclass(kind, (ModuleType, type, dtype)) and sys.getrefcount(value) not in _IMMORTAL
    )


def _numpy_1() -> Any:
    numpy = sys.modules.get("numpy")
    return numpy if getattr(numpy, "__version__", "").startswith("1.") else None


def _children(name: str, parent: object) -> _Named:
    """Yield the objects that `parent` refers to. Exact type checks avoid running user code."""
    if type(parent) is FunctionType:
        yield from _variables(parent)
    elif type(parent) is functools.partial:
        yield f"{name}.func", parent.func
        yield from ((f"{name}.args[{at}]", each) for at, each in enumerate(parent.args))
        yield from parent.keywords.items()
    elif type(parent) is MethodType:
        yield "self", parent.__self__
        yield f"{name}.__func__", parent.__func__
    elif type(parent) is tuple or type(parent) is list:
        yield from ((f"{name}[{at}]", each) for at, each in enumerate(parent[:_MAX_ITEMS]))
    elif type(parent) is dict:
        items = list(itertools.islice(parent.items(), _MAX_ITEMS))
        yield from ((f"{name}[{key!r}]", each) for key, each in items if type(key) is str)
        yield from ((f"a key of {name}", key) for key, _ in items[:1])
    else:
        with contextlib.suppress(AttributeError, TypeError):
            attributes = list(object.__getattribute__(parent, "__dict__").items())
            yield from ((f"{name}.{key}", each) for key, each in attributes)


def _variables(function: FunctionType) -> _Named:
    code = function.__code__
    for variable, cell in zip(code.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # the cell is still empty
            yield variable, cell.cell_contents
    names = reversed(code.co_varnames[: code.co_argcount])
    yield from zip(names, reversed(function.__defaults__ or ()))
    yield from ((each, function.__globals__.get(each)) for each in _names(code))


def _literals(function: FunctionType) -> _Named:
    """Yield what a function's source spells out: constants, and names such as `module.EMPTY`."""
    for each in _constants(function.__code__.co_consts):
        if type(each) in (str, bytes):
            yield f"the constant {each[:_MAX_NAME]!r}", each
        elif type(each) is int and each.bit_length() > 3 * _MAX_NAME:  # repr may refuse it
            yield f"the constant {each:#x}"[:_MAX_NAME], each
        elif type(each) in (int, float, complex):
            yield f"the constant {each!r}", each
        elif type(each) in (tuple, frozenset):
            yield f"a constant {type(each).__name__} of {len(each)} items", each
    names = _names(function.__code__)
    for owner, value in _variables(function):
        yield from _dtype_of(value)
        if type(value) is ModuleType or issubclass(type(value), type):
            members = vars(value)
            for name in filter(members.__contains__, names):
                yield f"{owner}.{name}", members[name]
                yield from _dtype_of(members[name])


def _dtype_of(value: Any) -> _Named:
    """Code that names `np.int32` uses that type's dtype."""
    if type(value) is type and (numpy := _numpy_1()) and value in numpy.sctypeDict.values():
        yield f"the dtype {value.__name__}", numpy.dtype(value)


def _constants(constants: Iterable[object]) -> Iterator[Any]:
    for each in constants:
        yield each
        if type(each) is CodeType:
            yield from _constants(each.co_consts)
        elif type(each) is tuple or type(each) is frozenset:
            yield from _constants(each)


def _names(code: CodeType) -> list[str]:
    """Return the globals and attributes that the code names, in its lambdas and loops too."""
    inner = (name for each in code.co_consts if type(each) is CodeType for name in _names(each))
    return list(dict.fromkeys([*code.co_names, *inner]))
