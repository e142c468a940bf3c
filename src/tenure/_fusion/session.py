"""One call of a fused function, from its arguments to its results."""

from collections.abc import Callable
from typing import Any

import tenure._fusion.methods  # noqa: F401  # which completes the stand-ins' types
from tenure._array import Array
from tenure._fusion import elementwise
from tenure._fusion.graph import Unfusable, is_fusable, leaf
from tenure._fusion.reach import Reach
from tenure._fusion.recording import Recording
from tenure._fusion.stand_ins import STAND_INS, new_stand_in, variable_of
from tenure._strips import StandIn
from tenure._util.frames import clear_library_frames


def _map_tuples(convert: Callable[[Any], Any], value: Any) -> Any:
    """A list or a dictionary is left alone, since its owner could tell it from a copy."""
    if type(value) is tuple:
        return tuple([_map_tuples(convert, each) for each in value])
    return convert(value)


class Session:
    """After `run`, `is_small` says whether the call made no array that was worth fusing."""

    def __init__(self, function: Callable[..., Any], threads: int | None, log: Any = None) -> None:
        self._function, self._threads, self._log = function, threads, log
        self._arrays: dict[int, tuple[Any, Any]] = {}  # by id: an argument, and its ndarray
        self._others: list[Any] = []
        self.is_small = False

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        _map_tuples(self._sort, (*args, *kwargs.values()))
        try:
            recording = Recording(self._reachable_code(), self._threads, self._log)
        except Unfusable as refusal:
            if self._log is not None:
                self._log.append(f"nothing is fused: the function {refusal}")
        else:
            try:
                return self._run_recorded(recording, args, kwargs)
            except BaseException as error:
                clear_library_frames(error)
                raise
        return self._function(*args, **kwargs)

    def _sort(self, argument: Any) -> None:
        value: Any = argument._data if type(argument) is Array else argument
        if is_fusable(value) and value.ndim:
            self._arrays[id(argument)] = argument, value
        else:
            self._others.append(argument)

    def _reachable_code(self) -> set[int]:
        if not STAND_INS.isdisjoint(map(type, self._others)):
            raise Unfusable("is called from another fused function, and is fused with it")
        if not self._arrays:
            raise Unfusable("has no argument that is a numeric ndarray or an Array on the CPU")
        values = [value for _, value in self._arrays.values()]
        return Reach(self._function, values, self._others).code

    def _run_recorded(self, recording: Recording, args: Any, kwargs: dict[str, Any]) -> Any:
        stand_ins = {
            key: new_stand_in(recording, leaf(value), type(argument) is Array, argument)
            for key, (argument, value) in self._arrays.items()
        }
        originals = {id(stand_ins[key]): each for key, (each, _) in self._arrays.items()}

        def stand_in(argument: Any) -> Any:
            return stand_ins.get(id(argument), argument)

        def real(result: Any) -> Any:
            if id(result) not in originals and type(result) is StandIn:
                variable = variable_of(result)
                if variable and variable.recording is recording:
                    return variable.node.value
            return originals.get(id(result), result)

        try:
            try:
                result = self._function(
                    *_map_tuples(stand_in, args),
                    **{name: _map_tuples(stand_in, each) for name, each in kwargs.items()},
                )
            except Exception:
                if not recording.dropped_error:  # values may be stored away, or have warnings
                    recording.flush()
                raise
            recording.flush()
            self.is_small = recording.largest < elementwise.MIN_ITEMS
            return _map_tuples(real, result)
        finally:
            result = None
            stand_ins.clear()  # only the ones that are still in use need to become real
            recording.close()
