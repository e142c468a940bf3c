"""Reads the arguments of each kind of call that can be fused, and records it.

A recorder takes a `Call`, and returns its result or raises `Unfusable`.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tenure import _strips
from tenure._array import new_array
from tenure._fusion import elementwise, reductions
from tenure._fusion.elementwise import Operation
from tenure._fusion.graph import Node, Unfusable
from tenure._fusion.stand_ins import Call, variable_of

Recorder = Callable[[Call], Any]

# How many positional arguments, with the array, come before any `out`. For the other calls it is 2.
_BEFORE_OUT = {"conj": 1, "conjugate": 1, "sum": 3, "mean": 3, "clip": 3, "where": 3}


def may_have_out(call: Call) -> bool:
    """For one of the `METHODS` or `FUNCTIONS`, which write nowhere else."""
    return "out" in call.kwargs or len(call.args) > _BEFORE_OUT.get(call.name, 2)


def _results(call: Call, operation: Operation, nodes: list[Node]) -> Any:
    stand_ins = [call.stand_in_for(node) for node in nodes]
    _settle(call, operation, nodes)
    return stand_ins[0] if len(nodes) == 1 else tuple(stand_ins)


def _settle(call: Call, operation: Operation, nodes: list[Node]) -> None:
    if operation.reads_foreign_memory:
        call.recording.store(nodes)
        call.recording.note(call.site, f"{call.name} is stored, since an operand is no argument")


def _ufunc(call: Call, ufunc: np.ufunc, operands: list[Any], out: Any, dtype: Any = None) -> Any:
    operation = Operation(call.recording, call.site, operands)
    loop = elementwise.ufunc_call(operation, ufunc, dtype)
    if out is None:
        nodes = operation.record(_strips.UFUNC, ufunc.__name__, loop.capsule, loop.dtypes)
        return _results(call, operation, nodes)

    # A value that is still pending has no memory, and so no view that would have to change too.
    target = variable_of(out)
    if not target or target.recording is not call.recording or target.node.value is not None:
        raise Unfusable("writes to an array that is in memory")
    old = target.node
    if ufunc.nout > 1 or old.shape != operation.shape:
        raise Unfusable("has an `out` of another shape")
    if not np.can_cast(loop.dtypes[-1], old.dtype, "same_kind"):
        raise Unfusable("has an `out` of another kind")
    operation.layout = old.layout
    (new,) = operation.record(_strips.UFUNC, ufunc.__name__, loop.capsule, loop.dtypes)
    if new.dtype != old.dtype:
        new = elementwise.cast(call.recording, call.site, new, old.dtype, ufunc.__name__)
    target.node = new
    _settle(call, operation, [new])
    return out


def operator_recorder(function: Callable[..., Any], ufunc: Any, in_place: bool = False) -> Recorder:
    """Without a `ufunc`, NumPy is asked which one the operator would call."""

    def record(call: Call) -> Any:
        found, operands = ufunc, call.operands(call.args)
        if found is None:
            found, operands = elementwise.ufunc_behind(function, operands)
        return _ufunc(call, found, operands, call.args[0] if in_place else None)

    return record


def ufunc_recorder(ufunc: np.ufunc, method: str) -> Recorder | None:
    def record(call: Call) -> Any:
        if other := call.kwargs.keys() - {"out", "dtype"}:
            raise Unfusable(f"has the argument {min(other)!r}")
        out, *more = call.kwargs.get("out", [None])
        if more:
            raise Unfusable("has several `out`s")
        return _ufunc(call, ufunc, call.operands(call.args), out, call.kwargs.get("dtype"))

    if method == "reduce" and ufunc in _REDUCTION_NAMES:
        return functools.partial(_reduction, _REDUCTION_NAMES[ufunc], axis=0)
    return record if method == "__call__" else None


def _arguments(call: Call, positional: Sequence[str], *keywords: str) -> dict[str, Any]:
    """The arguments after the array by name, if there are no others."""
    named = dict(zip(positional, call.args[1:], strict=False))
    unknown = call.kwargs.keys() - {*positional, *keywords} or call.kwargs.keys() & named
    if unknown or len(call.args) > len(positional) + 1 or not call.args:
        raise Unfusable(f"has the argument {min(unknown)!r}" if unknown else "has more arguments")
    return named | call.kwargs


def _reduction(name: str, call: Call, **defaults: Any) -> Any:
    positional = ("axis", "dtype") if name in ("sum", "mean") else ("axis",)
    options = defaults | _arguments(call, positional, "keepdims")
    (node,) = call.operands(call.args[:1])
    if type(node) is not Node or node.value is not None:
        raise Unfusable("has nothing to fuse with")
    if type(options.get("keepdims", False)) is not bool:
        raise Unfusable("has a `keepdims` that is no bool")
    if not call.recording.may_run_alone(node):
        raise Unfusable("is in a loop, where storing is cheaper than computing again")
    result = reductions.reduce(call.recording, call.site, name, node, **options)
    if type(result) is not np.ndarray:
        return result
    if result.size >= elementwise.MIN_ITEMS:
        call.recording.count_stored()
    return call.adopt(new_array(result) if call.is_handle else result)


def _where(call: Call) -> Any:
    if len(call.args) != 3 or call.kwargs:
        raise Unfusable("is not elementwise with one argument")
    operation = Operation(call.recording, call.site, call.operands(call.args))
    return _results(call, operation, elementwise.where(operation))


def _clip(call: Call, names: Sequence[str] = ("min", "max")) -> Any:
    bounds = _arguments(call, names)
    operands = call.operands([call.args[0], *(bounds.get(name) for name in names)])
    ufunc, operands = elementwise.ufunc_behind(np.clip, operands)
    return _ufunc(call, ufunc, operands, None)


def _clip_function(call: Call) -> Any:
    if len(call.args) + len(call.kwargs) == 3 and call.kwargs.keys() <= {"a_min", "a_max"}:
        return _clip(call, ("a_min", "a_max"))
    if len(call.args) > 1 or np.__version__.startswith("2.0."):  # which lacks `min` and `max`
        raise Unfusable("has other arguments than its two bounds")
    return _clip(call)


def _astype(call: Call) -> Any:
    options = _arguments(call, ["dtype"], "copy")
    operation = Operation(call.recording, call.site, call.operands(call.args[:1]))
    if type(options.get("copy", True)) is not bool or "dtype" not in options:
        raise Unfusable("has unusual arguments")
    dtype = np.dtype(options["dtype"])
    if not options.get("copy", True) and dtype == operation.arrays[0].dtype:
        return call.args[0]
    return _results(call, operation, elementwise.astype(operation, dtype))


def _copy(call: Call) -> Any:
    _arguments(call, [])
    operation = Operation(call.recording, call.site, call.operands(call.args))
    operation.layout = None  # the method gives C order
    return _results(call, operation, elementwise.astype(operation, operation.arrays[0].dtype))


def _conjugate(call: Call) -> Any:
    _arguments(call, [])
    (node,) = call.operands(call.args)
    return _ufunc(call, np.conjugate, [node], None) if node.dtype.kind == "c" else call.args[0]


_REDUCTION_NAMES = {ufunc: name for name, ufunc in reductions.UFUNCS.items() if name != "mean"}
_REDUCTIONS = {name: functools.partial(_reduction, name) for name in reductions.UFUNCS}

METHODS: dict[str, Recorder] = {
    **_REDUCTIONS,
    "clip": _clip,
    "astype": _astype,
    "copy": _copy,
    "conj": _conjugate,
    "conjugate": _conjugate,
}
FUNCTIONS: dict[object, Recorder] = {
    **{getattr(np, name): record for name, record in _REDUCTIONS.items()},
    np.amin: _REDUCTIONS["min"],
    np.amax: _REDUCTIONS["max"],
    np.where: _where,
    np.clip: _clip_function,
    np.astype: _astype,
}
