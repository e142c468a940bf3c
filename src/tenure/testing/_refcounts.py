"""Counts of what a function uses, which can grow without taking memory: references to an argument
that a test passes every time, and items in a container with room to spare."""

import collections
import contextlib
import functools
import itertools
import sys
from collections.abc import Iterator
from types import FunctionType, MethodType, ModuleType, NoneType
from typing import Any

import numpy as np

_DEPTH = 3
_MAX_ITEMS = 8  # of one container
_MAX_OBJECTS = 100
_IMMORTAL = 2**29  # an older extension can count such an object up, to no effect

_CONTAINERS = (list, dict, set, bytearray, collections.deque)

# The whole interpreter shares these, and NumPy itself loses count of its dtypes.
_SHARED = (NoneType, int, ModuleType, type, np.dtype)


def count_surroundings(fn: object) -> tuple[dict[str, int], dict[str, int]]:
    """References and items, by name. No object is held afterwards: that could change `fn`."""
    found: dict[str, Any] = {}
    seen = {id(fn)}
    level = [("fn", fn)]
    for _ in range(_DEPTH):
        parts = [part for name, whole in level for part in _parts(name, whole)]
        level = []
        for name, part in parts:
            shared = issubclass(type(part), _SHARED)
            if not shared and id(part) not in seen and len(found) < _MAX_OBJECTS:
                seen.add(id(part))
                found.setdefault(name, part)
                level.append((name, part))
    counts = {name: sys.getrefcount(part) for name, part in found.items()}
    items = {name: len(part) for name, part in found.items() if type(part) in _CONTAINERS}
    return {name: count for name, count in counts.items() if count < _IMMORTAL}, items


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
    elif type(whole) is tuple or type(whole) is list:
        yield from ((f"{name}[{at}]", each) for at, each in enumerate(whole[:_MAX_ITEMS]))
    elif type(whole) is dict:
        items = list(itertools.islice(whole.items(), _MAX_ITEMS))
        yield from ((f"{name}[{key!r}]", each) for key, each in items if type(key) is str)
    else:
        with contextlib.suppress(AttributeError, TypeError):
            attributes = list(object.__getattribute__(whole, "__dict__").items())
            yield from ((f"{name}.{key}", each) for key, each in attributes)
