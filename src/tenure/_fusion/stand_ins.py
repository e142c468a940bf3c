"""The objects that a fused function sees in place of arrays, and what happens when one is used.

An operation is recorded if it can be fused. Otherwise NumPy runs it on the real arrays, once the
pending steps have run. If memory could then be written without a stand-in seeing it, the stand-ins
for that memory are *exposed*: they turn into real arrays.
"""

from collections.abc import Callable, Mapping, Sequence
from types import FrameType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenure import _strips
from tenure._array import Array, new_array
from tenure._core import new_handle
from tenure._fusion import elementwise
from tenure._fusion.graph import NUMERIC_DTYPES, Node, Unfusable, is_fusable, leaf
from tenure._fusion.recording import Recording, Variable
from tenure._fusion.sites import Site
from tenure._strips import StandIn
from tenure._util.nested_values import map_arguments, map_results

# After this many operations that were not fused, a function is taken to work item by item.
MAX_UNFUSED_IN_A_ROW = 500

_HOLD_NO_MEMORY = frozenset(
    {bool, int, float, complex, str, bytes, slice, range, type(None), type(...), type}
    | NUMERIC_DTYPES
    | {each.type for each in NUMERIC_DTYPES}
    | {type(np._NoValue)}
)


class ArrayStandIn(Array):
    """Stands in for an Array. It is a handle like any other, so its scope can revoke it."""

    __slots__ = ()

    def _become_real(self, value: NDArray[Any]) -> None:
        self._data = value
        self.__class__ = Array  # type: ignore[assignment]
        if hasattr(self, "_freed"):  # another thread has revoked it meanwhile
            self._data = None

    def _live(self) -> Any:
        expose([self], None, "is given to a function of Tenure's")
        return Array._live(self)


STAND_INS = frozenset({StandIn, ArrayStandIn})


def variable_of(value: object) -> Variable | None:
    """None unless `value` is a stand-in. It can have become a real array at any time."""
    variable = value._data if type(value) in STAND_INS else None  # type: ignore[attr-defined]
    return variable if type(variable) is Variable else None


def new_stand_in(recording: Recording, node: Node, is_handle: bool, original: Any = None) -> Any:
    variable: Any = Variable(recording, node, original)
    if not is_handle:
        stand_in = _strips.new_stand_in(variable, node.shape, node.dtype)
    elif original is not None:  # the caller's scope, and not the current one, owns an argument
        stand_in = new_handle(ArrayStandIn, variable, None)
    else:
        stand_in = new_array(variable)
        stand_in.__class__ = ArrayStandIn
    recording.track(stand_in, node)
    return stand_in


def expose(stand_ins: Sequence[Any], site: Site | None, reason: str) -> None:
    for stand_in in stand_ins:
        if type(stand_in) is ArrayStandIn and stand_in.disposed:
            stand_in.__class__ = Array  # type: ignore[assignment]
        if variable := variable_of(stand_in):
            variable.recording.expose([variable])
            variable.recording.note(site or "later", f"an array {reason}, and is real from here on")


class Call:
    """`function(*args, **kwargs)`, as the user's code would have made it without stand-ins."""

    __slots__ = ("args", "function", "is_handle", "kwargs", "name", "recording", "site")

    def __init__(
        self, name: str, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> None:
        self.name, self.function, self.args, self.kwargs = name, function, args, kwargs
        self.is_handle = False  # whether the results are Arrays

    def run(
        self,
        receiver: object,
        frame: FrameType,
        record: "Callable[[Call], Any] | None" = None,
        *,
        only_reads: bool = False,
    ) -> Any:
        """`record` fuses the call, or raises `Unfusable`. `frame` is the one that made the call."""
        variable = variable_of(receiver)
        self.site = Site(frame)
        if not variable or not variable.recording.admits(frame):
            return self._run_exposed(receiver, "is used by other code than the function's own")
        self.recording, reason = variable.recording, "cannot be fused"
        if record:
            try:
                with self.recording.lock:
                    self.recording.make_room()
                    return record(self)
            except Unfusable as refusal:
                reason = refusal.args[0]
        return self._run_unfused(receiver, reason, only_reads)

    def operands(self, values: Sequence[Any]) -> list[Any]:
        """Put nodes in place of stand-ins, and ndarrays in place of Arrays."""
        operands = []
        for value in values:
            kind = type(value)
            if kind is not StandIn and kind is not ArrayStandIn and kind is not Array:
                operands.append(value)
                continue
            data = value._data
            self.is_handle = self.is_handle or kind is not StandIn
            if type(data) is Variable and data.recording is self.recording:
                operands.append(data.node)
            else:
                operands.append(data if type(data) is np.ndarray else value)
        return operands

    def stand_in_for(self, node: Node) -> Any:
        return new_stand_in(self.recording, node, self.is_handle)

    def adopt(self, result: Any) -> Any:
        """Put a stand-in in place of an array that nothing else refers to."""
        value: Any = result._data if type(result) is Array else result
        if not is_fusable(value) or not value.ndim:
            return result
        if type(result) is not Array:
            return new_stand_in(self.recording, leaf(value), is_handle=False)
        variable: Any = Variable(self.recording, leaf(value))
        result._data, result.__class__ = variable, ArrayStandIn
        self.recording.track(result, variable.node)
        return result

    def _values(self) -> list[Any]:
        values: list[Any] = []
        map_arguments(values.append, (*self.args, *self.kwargs.values()))
        return values

    def _run_exposed(self, receiver: object, reason: str) -> Any:
        expose([receiver, *self._values()], self.site, reason)
        return self.site.call(self.function, *self.args, **self.kwargs)

    def _run_unfused(self, receiver: object, reason: str, only_reads: bool) -> Any:
        recording, stand_ins, foreign = self.recording, {}, []
        for value in self._values():
            if (variable := variable_of(value)) and variable.recording is recording:
                stand_ins[id(value)] = value, variable
            elif type(value) is np.ndarray or type(value) is Array:
                foreign.append(value._data if type(value) is Array else value)
            elif type(value) not in _HOLD_NO_MEMORY:
                return self._run_exposed(receiver, f"is passed with a {type(value).__name__}")
        recording.unfused_in_a_row += 1
        if id(receiver) not in stand_ins or recording.unfused_in_a_row > MAX_UNFUSED_IN_A_ROW:
            return self._run_exposed(receiver, "is used where nothing is being fused")

        if not only_reads or any(each.node.value is None for _, each in stand_ins.values()):
            recording.flush()
            recording.note(self.site, f"{self.name} {reason}")
        elif reason == elementwise.SMALL:
            recording.note(self.site, f"{self.name} {reason}")
        reals = {key: _real(*each) for key, each in stand_ins.items()}

        def real(value: Any) -> Any:
            return map_arguments(lambda each: reals.get(id(each), each), value)

        kwargs = {name: real(value) for name, value in self.kwargs.items()}
        result = self.site.call(self.function, *real(tuple(self.args)), **kwargs)
        if self.name == "tolist":  # which has many items, and no array among them
            return result
        given = {id(reals[key]): stand_in for key, (stand_in, _) in stand_ins.items()}
        return map_results(lambda each: self._received(each, given, foreign), result)

    def _received(self, result: Any, given: Mapping[int, Any], foreign: list[Any]) -> Any:
        """What the function gets for one result of a call that NumPy ran."""
        if id(result) in given:
            return given[id(result)]
        if type(result) in _HOLD_NO_MEMORY:
            return result
        value = result._data if type(result) is Array else result
        shared = list(given.values())
        if type(value) is np.ndarray:
            if any(type(each) is not np.ndarray or _overlap(value, each) for each in foreign):
                return result
            if value.base is None and value.size >= elementwise.MIN_ITEMS:
                self.recording.count_stored()
            if (adopted := self.adopt(result)) is not result or type(result) is ArrayStandIn:
                return adopted
            variables = zip(shared, map(variable_of, shared), strict=True)
            shared = [each for each, own in variables if own and _overlap(value, own.node.value)]
        expose(shared, self.site, f"can be reached through the result of {self.name}")
        return result


def _overlap(first: Any, second: Any) -> bool:
    return first is second or np.may_share_memory(first, second)


def _real(stand_in: Any, variable: Variable) -> Any:
    if variable.original is not None:
        return variable.original
    if type(stand_in) is StandIn:
        return variable.node.value
    return new_handle(Array, variable.node.value, None)
