"""Finds the library's public names, and describes each as a line of tests/library/public.txt."""

import inspect
import pkgutil
from pathlib import Path

import numpy as np

import tenure as tn

PINNED = (Path(__file__).parents[1] / "library/public.txt").read_text().splitlines()

# Users get these from a function, so their constructors are not public.
_MADE_BY_TENURE = ("Array", "Matrix", "Plan", "Result", "Vectors")
_PROTOCOLS = ("__contains__", "__cuda_stream__", "__dlpack__", "__dlpack_device__", "__enter__")
_PROTOCOLS += ("__array_namespace__",)
_PROTOCOLS += ("__getitem__", "__iter__", "__len__", "__setitem__", "_repr_html_")


def _signature(function):
    """Leave out the annotations, whose text differs between Pythons."""
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))


def _members(path, kind):
    own = [base for base in kind.__mro__ if base.__module__.startswith("tenure")]
    for name in {each for base in own for each in (*vars(base), *inspect.get_annotations(base))}:
        if name in _PROTOCOLS:
            yield f"{path}.{name}", None
        elif not name.startswith("_"):
            member = getattr(kind, name, None)
            yield f"{path}.{name}", member if inspect.isfunction(member) else None


def _exported(module):
    """Yield each path with its class or function, or with None if it has no signature to pin."""
    for name in module.__all__:
        path, value = f"{module.__name__}.{name}", getattr(module, name)
        if inspect.ismodule(value):
            yield from _exported(value)
            continue
        yield path, None if name in _MADE_BY_TENURE else value
        if inspect.isclass(value):
            yield from _members(path, value)


def _returned():
    """Do the same for the classes that users meet only as the results of functions."""
    with tn.scope() as scope:
        array = tn.ones(1)
        location, export = tn.locate(array), array.numpy()
    results = {
        "budget()": tn.budget(export.size),
        "locate()": location,
        "scope()": scope,
        "scope().escaped[]": scope.escaped[0],
        "stats()": tn.stats(),
        "trace()": tn.trace(),
        "unmanaged()": tn.unmanaged(),
    }
    for name, result in results.items():
        yield from _members(f"tenure.{name}", type(result))
    for function in tn.linalg.eigh, tn.linalg.qr, tn.linalg.svd:
        kind = type(function(np.eye(2)))
        path = f"{kind.__module__}.{kind.__name__}"  # as pickles name it
        yield path, kind
        yield from _members(f"tenure.linalg.{function.__name__}()", kind)


def _line(path, value):
    if inspect.isclass(value) and issubclass(value, Exception):
        bases = (base.__name__ for base in value.__mro__[1:-3])
        return f"{path}: {', '.join(bases) or 'Exception'}"
    return path + (_signature(value) if value else "")


def lines(module=None):
    """Describe one module, or else all of the library that needs no Dask."""
    found = _exported(module) if module else (*_exported(tn), *_returned())
    return sorted(_line(path, value) for path, value in found)


def functions():
    """Return every public function and method, by its path."""
    found = *_exported(tn), *_returned()
    return {path: value for path, value in found if inspect.isfunction(value)}


def documented():
    """Return what the API reference shows, by its path: functions, classes and properties."""
    found = functions()
    for path, _ in _exported(tn):
        owner, _, name = path.rpartition(".")
        value = getattr(pkgutil.resolve_name(owner), name, None)
        if inspect.isclass(value) or isinstance(value, property):
            found[path] = value
    del found["tenure.reconstruct"]  # only pickles call it
    return found
