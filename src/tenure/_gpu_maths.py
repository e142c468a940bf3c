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
    def __init__(
        self, gpu: Gpu, handle: Callable[[DeviceData], Any], *, writes: bool | None
    ) -> None:
        """`handle` makes an Array of a result. `writes` is as for `DeviceMemory.use`."""
        self._cupy = import_cupy("maths on a GPU")
        self._lane = gpu.current_lane()
        self._handle = handle
        self._writes = writes
        # By the id of each array as it came. CuPy copies an input that overlaps its output, unless
        # the two are one object.
        self._views: dict[int, Any] = {}
        self._given: list[Any] = []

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
        handles = [isinstance(given, Handle) for given in self._given]
        if not any(handles):
            raise InvalidType("give GPU Arrays as arguments, or in tuples or lists")
        # CuPy's own arrays are in the order of CuPy's own stream, before and after.
        own = self._lane if all(handles) else current_lane(self._cupy, self._lane.gpu)
        self._lane.follow(own)
        try:
            with working_on(self._cupy, self._lane):
                result = function(*operands, **options)
        finally:
            own.follow(self._lane)
        outs = self._given if in_place else self._given[1:]  # the first is always an input
        return map_results(lambda each: self._wrap(each, outs), result)

    def _convert(self, value: Any) -> Any:
        if not isinstance(value, (Handle, self._cupy.ndarray)):
            return value
        if id(value) not in self._views:
            self._views[id(value)] = self._view(value)
        self._given.append(value)
        return self._views[id(value)]

    def _view(self, array: Any) -> Any:
        gpu = self._lane.gpu
        data = array if isinstance(array, self._cupy.ndarray) else array._live()
        if place_name(data) != gpu.name:
            raise mixed_devices(gpu.name, place_name(data))
        if not isinstance(data, DeviceData):
            return array
        data.memory.use(self._lane, writes=self._writes)
        return as_cupy(self._cupy, data, data.memory)

    def _wrap(self, result: Any, outs: list[Any]) -> Any:
        if not isinstance(result, self._cupy.ndarray):
            return result
        given = [each for each in outs if self._views[id(each)] is result]
        return given[0] if given else self._handle(from_cupy(result, self._lane))
