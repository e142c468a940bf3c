"""Runs an operation on GPU Arrays as the same operation on CuPy's, on Tenure's stream."""

from collections.abc import Callable, Mapping
from typing import Any

from tenure._backends.cupy import current_lane, import_cupy
from tenure._backends.gpu import Gpu
from tenure._core import Handle
from tenure._cupy import as_cupy, from_cupy, working_on
from tenure._device_data import DeviceData
from tenure._errors import InvalidType, mixed_devices
from tenure._nesting import map_arguments, map_results
from tenure._transfers import place_name


class Operation:
    def __init__(self, gpu: Gpu, handle: Callable[[DeviceData], Any], *, writes: bool) -> None:
        """`handle` makes an Array of a result. With `writes`, any operand may be changed."""
        self._cupy = import_cupy("maths on a GPU")
        self._lane = gpu.current_lane()
        self._handle = handle
        self._writes = writes
        self._given: list[tuple[Any, Any]] = []  # each array as CuPy gets it, and as it came

    def run(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        *,
        in_place: bool,
    ) -> Any:
        operands = map_arguments(self._convert, args)
        options = {name: map_arguments(self._convert, value) for name, value in kwargs.items()}
        if not any(isinstance(given, Handle) for _, given in self._given):
            raise InvalidType("give GPU Arrays as arguments, or in tuples or lists")
        plain = any(view is given for view, given in self._given)
        # CuPy's own arrays are in the order of CuPy's own stream, before and after.
        own = current_lane(self._cupy, self._lane.gpu) if plain else self._lane
        self._lane.follow(own)
        try:
            with working_on(self._cupy, self._lane):
                result = function(*operands, **options)
        finally:
            own.follow(self._lane)
        first = None if in_place or not operands else operands[0]
        return map_results(lambda each: self._wrap(each, first), result)

    def _convert(self, value: Any) -> Any:
        view, gpu = value, self._lane.gpu
        if isinstance(value, self._cupy.ndarray):
            if value.device.id != gpu.ordinal:
                raise mixed_devices(gpu.name, f"cuda:{value.device.id}")
        elif isinstance(value, Handle):
            data = value._live()  # type: ignore[attr-defined]
            if not isinstance(data, DeviceData) or data.place is not gpu:
                raise mixed_devices(gpu.name, place_name(data))
            data.memory.use(self._lane, writes=self._writes)
            view = as_cupy(self._cupy, data, data.memory)
        else:
            return value
        self._given.append((view, value))
        return view

    def _wrap(self, result: Any, first: Any) -> Any:
        """A result that is an operand, but for the first, was an `out`."""
        if not isinstance(result, self._cupy.ndarray):
            return result
        outs = [given for view, given in self._given if view is result and view is not first]
        return outs[0] if outs else self._handle(from_cupy(result, self._lane))
