"""Counts things that can grow without allocating memory, among the objects that a function uses.

These are reference counts, such as that of an argument that a test passes every time, and the
lengths of containers, which may have spare capacity.
"""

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
_MAX_ITEMS = 8  # the most items of one container that are followed
_MAX_OBJECTS = 100
_IMMORTAL = 2**29  # an older extension can increment an immortal object's count, harmlessly

_CONTAINERS = (list, dict, set, bytearray, collections.deque)

# The whole interpreter shares these, and NumPy itself miscounts references to dtypes.
_SHARED = (NoneType, int, ModuleType, type, np.dtype)


def count_references_and_items(fn: object) -> tuple[dict[str, int], dict[str, int]]:
    """Return reference counts and container lengths, by name.

    No object is kept afterwards, since an extra reference could change what `fn` does.
    """
    found: dict[str, Any] = {}
    seen = {id(fn)}
    level = [("fn", fn)]
    for _ in range(_DEPTH):
        children = [child for name, parent in level for child in _children(name, parent)]
        level = []
        for name, child in children:
            shared = issubclass(type(child), _SHARED)
            if not shared and id(child) not in seen and len(found) < _MAX_OBJECTS:
                seen.add(id(child))
                found.setdefault(name, child)
                level.append((name, child))
    counts = {name: sys.getrefcount(child) for name, child in found.items()}
    items = {name: len(child) for name, child in found.items() if type(child) in _CONTAINERS}
    return {name: count for name, count in counts.items() if count < _IMMORTAL}, items


def _children(name: str, parent: object) -> Iterator[tuple[str, object]]:
    """Yield the objects that `parent` refers to. Exact type checks avoid running user code."""
    if type(parent) is FunctionType:
        code = parent.__code__
        for variable, cell in zip(code.co_freevars, parent.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # the cell is still empty
                yield variable, cell.cell_contents
        names = reversed(code.co_varnames[: code.co_argcount])
        yield from zip(names, reversed(parent.__defaults__ or ()), strict=False)
        yield from ((each, parent.__globals__.get(each)) for each in code.co_names)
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
    else:
        with contextlib.suppress(AttributeError, TypeError):
            attributes = list(object.__getattribute__(parent, "__dict__").items())
            yield from ((f"{name}.{key}", each) for key, each in attributes)
