"""Gives stand-ins all the methods, attributes and operators of the arrays that they stand for."""

import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tenure import _strips
from tenure._array import ARITHMETIC_UFUNCS, Array
from tenure._fusion import calls
from tenure._fusion.elementwise import unary_power
from tenure._fusion.fast_path import record_quickly
from tenure._fusion.products import multiplication
from tenure._fusion.sites import Site
from tenure._fusion.stand_ins import ArrayStandIn, Call, expose, variable_of
from tenure._strips import StandIn

_Function = Callable[..., Any]

_UFUNCS = ARITHMETIC_UFUNCS | {
    operator.matmul: np.matmul,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
    operator.eq: np.equal,
    operator.ne: np.not_equal,
}
_SPECIAL_METHODS = {
    *("__bool__", "__int__", "__float__", "__complex__", "__str__", "__format__"),
    *("__getitem__", "__setitem__", "__delitem__", "__contains__", "__copy__", "__deepcopy__"),
}
_EXPORTS = {
    *("__array__", "__array_interface__", "__array_struct__", "__array_namespace__"),
    *("__dlpack__", "__dlpack_device__", "__reduce__", "__reduce_ex__"),
}
# These write nothing, so steps that are pending can stay so.
_VIEWS = frozenset({"reshape", "ravel", "transpose", "swapaxes", "squeeze", "__getitem__"})
_KNOWN: dict[str, _Function] = {
    "shape": operator.attrgetter("shape"),
    "dtype": operator.attrgetter("dtype"),
    "size": operator.attrgetter("size"),
    "ndim": lambda node: len(node.shape),
    "itemsize": lambda node: node.dtype.itemsize,
    "nbytes": lambda node: node.size * node.dtype.itemsize,
    "device": lambda node: "cpu",
}


def _operator(name: str, function: _Function, ufunc: Any, *, reflected: bool = False) -> _Function:
    record = calls.operator_recorder(function, ufunc)

    def method(*args: Any) -> Any:
        frame, operands = sys._getframe(1), args[::-1] if reflected else args
        if ufunc and (result := record_quickly(ufunc, operands, frame)) is not None:
            return result
        return Call(name, function, operands, {}).run(args[0], frame, record, only_reads=True)

    return method


_record_power = calls.operator_recorder(operator.pow, None)


def _power(self: Any, exponent: Any) -> Any:
    frame, variable = sys._getframe(1), variable_of(self)
    if variable and type(exponent) in (int, float):
        ufunc = unary_power(variable.node.dtype.char, exponent)
        if ufunc and (result := record_quickly(ufunc, [self], frame)) is not None:
            return result
    call = Call("power", operator.pow, (self, exponent), {})
    return call.run(self, frame, _record_power, only_reads=True)


def _operator_in_place(name: str, function: _Function, pure: _Function, ufunc: Any) -> _Function:
    record = calls.operator_recorder(pure, ufunc, in_place=True)
    return lambda *args: Call(name, function, args, {}).run(args[0], sys._getframe(1), record)


def _method(name: str, function: _Function) -> _Function:
    record, only_reads = calls.METHODS.get(name), name in _VIEWS

    def method(*args: Any, **kwargs: Any) -> Any:
        call = Call(name.strip("_"), function, args, kwargs)
        reads = only_reads or (record is not None and not calls.may_have_out(call))
        return call.run(args[0], sys._getframe(1), record, only_reads=reads)

    return method


def _attribute(name: str) -> property:
    known, function = _KNOWN.get(name), operator.attrgetter(name)

    def read(self: Any) -> Any:
        frame, variable = sys._getframe(1), variable_of(self)
        if known and variable and variable.recording.admits(frame):
            return known(variable.node)
        return Call(name, function, [self], {}).run(self, frame, only_reads=True)

    def write(self: Any, value: Any) -> None:
        Call(name, setattr, [self, name, value], {}).run(self, sys._getframe(1))

    return property(read, write)


def _on_the_real_array(name: str, real_type: type) -> Any:
    """For what gives out memory, and for what belongs to an Array's handle."""

    def read(self: Any, depth: int = 1) -> Any:
        variable = variable_of(self)
        expose([self], Site(sys._getframe(depth)), f"is asked for its {name}")
        original = variable and variable.original
        return getattr(self if original is None else original, name)

    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return read(self, 2)(*args, **kwargs)

    return method if callable(getattr(real_type, name)) else property(read)


class _Protocols:
    """Its members are copied to the two types, since the native one can have no base."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
        frame = sys._getframe(1)
        is_plain = method == "__call__" and not kwargs
        if is_plain and (result := record_quickly(ufunc, inputs, frame)) is not None:
            return result
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        call = Call(name, getattr(ufunc, method), inputs, kwargs)
        record = calls.ufunc_recorder(ufunc, method)
        only_reads = method != "at" and "out" not in kwargs
        return call.run(self, frame, record, only_reads=only_reads)

    def __array_function__(
        self, function: _Function, types: object, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        frame, variable, name = sys._getframe(1), variable_of(self), function.__name__
        if name in ("shape", "ndim", "size") and variable and len(args) + len(kwargs) == 1:
            return _KNOWN[name](variable.node)
        record = calls.FUNCTIONS.get(function)
        call = Call(name, function, args, kwargs)
        reads = name in _VIEWS or (record is not None and not calls.may_have_out(call))
        return call.run(self, frame, record, only_reads=reads)

    def __index__(self) -> int:
        raise TypeError("only integer scalar arrays can be converted to a scalar index")

    def __len__(self) -> int:
        frame, variable = sys._getframe(1), variable_of(self)
        if variable and variable.recording.admits(frame):
            return variable.node.shape[0]
        length: int = Call("len", len, [self], {}).run(self, frame)
        return length

    def __iter__(self: Any) -> Any:
        frame, variable = sys._getframe(1), variable_of(self)
        if variable and variable.recording.admits(frame) and len(variable.node.shape) > 1:
            return map(self.__getitem__, range(variable.node.shape[0]))
        expose([self], Site(frame), "is iterated over")
        return iter(self)


def _become_view(self: Any, value: Any) -> None:
    _strips.become_view(self, value)


def _buffer_source(self: Any) -> Any:
    variable = variable_of(self)
    expose([self], Site(sys._getframe(1)), "is converted, as by np.asarray")
    return variable.node.value if variable else self


def _claimed_class(self: Any) -> type:
    """`__class__`, for `isinstance`. Other code may go on to call C, which needs it to be true."""
    frame, variable = sys._getframe(1), variable_of(self)
    if variable and not variable.recording.admits(frame):
        if variable.node.value is None and variable.node.step is None:  # its call has failed
            return StandIn
        expose([self], Site(frame), "is used by other code than the function's own")
    return np.ndarray


def _representation(self: Any) -> str:
    """A debugger or a test's report may ask for this after the call has failed."""
    variable = variable_of(self)
    if variable and variable.node.value is None and variable.node.step is None:
        return f"<array of shape {variable.node.shape} that a failed call left without values>"
    text: str = Call("repr", repr, [self], {}).run(self, sys._getframe(1), only_reads=True)
    return text


def _members(real_type: type) -> dict[str, Any]:
    members = {name: each for name, each in vars(_Protocols).items() if callable(each)}
    members |= {"__hash__": None, "__repr__": _representation}
    for name in dir(real_type):
        if not name.startswith("_") and name != "disposed":
            if name in ("flat", "flags", "base") or not hasattr(np.ndarray, name):
                members[name] = _on_the_real_array(name, real_type)
            elif callable(member := getattr(real_type, name)):
                members[name] = _method(name, member)
            else:
                members[name] = _attribute(name)
    for name in _SPECIAL_METHODS & {*dir(real_type)}:
        members[name] = _method(name, getattr(real_type, name))
    for name in _EXPORTS & {*dir(real_type)}:
        members[name] = _on_the_real_array(name, real_type)
    for function, ufunc in _UFUNCS.items():
        name, label = function.__name__.rstrip("_"), ufunc.__name__
        known = None if ufunc is np.power else ufunc  # `**` has shortcuts, such as `square`
        members[f"__{name}__"] = _operator(label, function, known)
        if update := getattr(operator, f"__i{name}__", None):
            members[f"__r{name}__"] = _operator(label, function, known, reflected=True)
            members[f"__i{name}__"] = _operator_in_place(label, update, function, known)
    members["__pow__"] = _power
    members["__divmod__"] = _operator("divmod", divmod, np.divmod)
    members["__rdivmod__"] = _operator("divmod", divmod, np.divmod, reflected=True)
    return members


_FOR_NDARRAYS = {
    "__mul__": multiplication(reflected=False),
    "__rmul__": multiplication(reflected=True),
    "_become_real": _become_view,
    "_expose": _buffer_source,
    "_claimed_class": _claimed_class,
}
for _name, _member in _members(Array).items():
    setattr(ArrayStandIn, _name, _member)
for _name, _member in (_members(np.ndarray) | _FOR_NDARRAYS).items():
    setattr(StandIn, _name, _member)
