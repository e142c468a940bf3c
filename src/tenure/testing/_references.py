"""Reference counts of what a function uses. A C function that leaks a reference to its argument
takes no memory, for as long as a test passes it the same object."""

import contextlib
import functools
import sys
from collections.abc import Iterator
from types import FunctionType, MethodType, ModuleType, NoneType

import numpy as np

_DEPTH = 3
_MOST_ITEMS = 8  # of one container
_MOST_OBJECTS = 100
_IMMORTAL = 2**29  # an older extension can count such an object up, to no effect

# The whole interpreter shares these.
_SHARED = (NoneType, bool, int, ModuleType)


def count_references(fn: object) -> dict[str, int]:
    """By name. No object is held afterwards, which could change what `fn` does."""
    found: dict[str, object] = {}
    seen = {id(fn)}
    level = [("fn", fn)]
    for _ in range(_DEPTH):
        parts = [part for name, whole in level for part in _parts(name, whole)]
        level = []
        for name, part in parts:
            if type(part) not in _SHARED and id(part) not in seen and len(found) < _MOST_OBJECTS:
                seen.add(id(part))
                found.setdefault(name, part)
                level.append((name, part))
    counts = {name: sys.getrefcount(part) for name, part in found.items()}
    return {name: count for name, count in counts.items() if count < _IMMORTAL}


def _parts(name: str, whole: object) -> Iterator[tuple[str, object]]:
    """By exact types, so that none of the user's code runs."""
    if type(whole) is FunctionType:
        code = whole.__code__
        for variable, cell in zip(code.co_freevars, whole.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # it has no value yet
                yield variable, cell.cell_contents
        names = reversed(code.co_varnames[: code.co_argcount])
        yield from zip(names, reversed(whole.__defaults__ or ()), strict=False)
        yield from ((each, whole.__globals__.get(each)) for each in code.co_names)
    elif type(whole) is functools.partial:
        yield f"{name}.func", whole.func
        yield from ((f"{name}.args[{at}]", each) for at, each in enumerate(whole.args))
        yield from whole.keywords.items()
    elif type(whole) is MethodType:
        yield "self", whole.__self__
        yield f"{name}.__func__", whole.__func__
    elif type(whole) is np.ndarray:
        yield f"{name}.dtype", whole.dtype
    elif (type(whole) is tuple or type(whole) is list) and len(whole) <= _MOST_ITEMS:
        yield from ((f"{name}[{at}]", each) for at, each in enumerate(whole))
    elif type(whole) is dict and len(whole) <= _MOST_ITEMS:
        items = list(whole.items())
        yield from ((f"{name}[{key!r}]", each) for key, each in items if type(key) is str)
