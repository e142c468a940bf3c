"""Records elementwise operations, with the dtypes and the loops that NumPy itself would choose.

An operand is a Node, or whatever else the user gave. Each function returns the nodes of the
results, or raises `Unfusable` before it has recorded anything.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tenure import _strips
from tenure._fusion.graph import (
    NUMERIC_DTYPES,
    Node,
    Step,
    Unfusable,
    is_fusable,
    is_numeric,
    leaf,
    result_layout,
)
from tenure._fusion.recording import Recording
from tenure._fusion.sites import Site

# Below this, temporaries stay in the processor's cache, and recording costs more than it saves.
MIN_ITEMS = 2**16
# An operand that broadcasting repeats more often than this is stored, not computed each time.
MAX_REPEATS = 4

SMALL = "has too few items to gain from fusion"
BOOL = np.dtype(bool)

_ROUND_EXACTLY = frozenset(
    {"add", "subtract", "multiply", "divide", "sqrt", "square", "negative", "absolute"}
    | {"minimum", "maximum", "clip"}
)
_WEAK = (int, float, complex)  # Python's numbers, which take the dtype of the other operands
_SCALARS = frozenset({bool, *(each.type for each in NUMERIC_DTYPES)})


class Loop(NamedTuple):
    dtypes: tuple[np.dtype[Any], ...]
    capsule: object
    is_direct: bool
    """Whether it has one result, and takes the arrays without a cast."""


@functools.lru_cache(maxsize=1024)
def find_loop(ufunc: np.ufunc, kinds: tuple[Any, ...], result: str | None = None) -> Loop:
    """`kinds` has a dtype's code or a weak type for each input, and `result` a code if any."""
    if ufunc.signature or ufunc.nargs > _strips.MAX_OPERANDS:
        raise Unfusable("is not elementwise")
    given = (*(kind if kind in _WEAK else np.dtype(kind) for kind in kinds), *[None] * ufunc.nout)
    signature = (*[None] * ufunc.nin, *[result and np.dtype(result)] * ufunc.nout)
    lender: Any = ufunc
    try:
        dtypes, capsule = lender._resolve_dtypes_and_context(given, signature=signature)
        lender._get_strided_loop(capsule)
    except (TypeError, AttributeError):
        raise Unfusable("has no loop for these dtypes") from None
    if not (_strips.can_run(capsule) and all(map(is_numeric, dtypes))):
        raise Unfusable("has a loop that needs Python")
    casts = [
        kind not in _WEAK and kind != dtype for kind, dtype in zip(kinds, dtypes, strict=False)
    ]
    return Loop(dtypes, capsule, ufunc.nout == 1 and not any(casts))


class Operation:
    """The operands of one elementwise operation, and the shape of its results."""

    def __init__(self, recording: Recording, site: Site, given: Sequence[Any]) -> None:
        self._recording, self._site = recording, site
        self.reads_foreign_memory = False
        """Whether an operand could change unseen, so that the results must be computed now."""
        self.operands = [each if type(each) in _AS_GIVEN else self._node(each) for each in given]
        self.arrays = [each for each in self.operands if type(each) is Node and each.shape]
        if not self.arrays:
            raise Unfusable("has only scalars as operands")
        self.shape, self.size = self.arrays[0].shape, self.arrays[0].size
        for each in self.arrays:
            if each.shape != self.shape:
                self._broadcast()
                break
        if self.size < MIN_ITEMS or self.size < 2:
            raise Unfusable(SMALL)
        self.layout = result_layout(self.arrays)

    def _node(self, value: Any) -> Node:
        if type(value) in _SCALARS:
            return leaf(np.array(value))
        if not is_fusable(value):
            kind = f"dtype {value.dtype}" if type(value) is np.ndarray else type(value).__name__
            raise Unfusable(f"has an operand of {kind}")
        if value.size < MIN_ITEMS:
            return leaf(value.copy("K"))
        self.reads_foreign_memory = True
        return leaf(value)

    def _broadcast(self) -> None:
        try:
            self.shape = np.broadcast_shapes(*(each.shape for each in self.arrays))
        except ValueError:
            raise Unfusable("has operands that do not broadcast") from None
        self.size = math.prod(self.shape)

    def kinds(self) -> tuple[Any, ...]:
        return tuple(
            [each.dtype.char if type(each) is Node else type(each) for each in self.operands]
        )

    def record(
        self, kind: int, name: str, loop: object, dtypes: Sequence[np.dtype[Any]]
    ) -> list[Node]:
        """`dtypes` are those of the loop's inputs, and then those of its outputs."""
        inputs = list(map(as_node, self.operands, dtypes))
        for node in inputs:  # before any cast is recorded, which has no name to survive a flush
            if node.value is None and node.size * MAX_REPEATS < self.size:
                self._recording.store([node])
        for index, node in enumerate(inputs):
            if node.dtype != dtypes[index]:
                inputs[index] = cast(self._recording, self._site, node, dtypes[index], name)
        outputs = [
            Node(dtype, self.shape, self.size, self.layout) for dtype in dtypes[len(inputs) :]
        ]
        self._recording.add(Step(kind, name, loop, inputs, outputs, self._site))
        return outputs


_AS_GIVEN = frozenset({Node, *_WEAK})


def as_node(number: Any, dtype: np.dtype[Any]) -> Node:
    """A number that does not fit is left to NumPy, which raises, warns or compares it exactly."""
    if type(number) is Node:
        return number
    low, high = _range_of(dtype.char, type(number) is int)
    for part in (number.real, number.imag) if type(number) is complex else (number,):
        if not low <= part <= high and part - part == 0:  # infinities and NaN fit every float
            raise Unfusable(f"has an operand outside the range of {dtype}")
    node = Node(dtype, (), 1, None)
    node.value = np.array(number, dtype)
    return node


@functools.cache
def _range_of(code: str, is_integer: bool) -> tuple[float, float]:
    if np.dtype(code).kind in "iu":
        return np.iinfo(code).min, np.iinfo(code).max
    largest = math.inf if code == "?" else float(np.finfo(code).max)
    largest = min(largest, 2**53) if is_integer else largest  # larger ones would be rounded twice
    return -largest, largest


def cast(
    recording: Recording, site: Site, node: Node, dtype: np.dtype[Any], name: str = "cast"
) -> Node:
    """`name` is for its warnings. A cast from complex to real would lack NumPy's own warning."""
    if node.value is not None and not node.shape:
        return leaf(site.call(node.value.astype, dtype))
    result = Node(dtype, node.shape, node.size, node.layout)
    recording.add(Step(_strips.CAST, name, None, [node], [result], site))
    return result


def ufunc_call(operation: Operation, ufunc: np.ufunc, dtype: Any = None) -> Loop:
    if dtype is not None and not is_numeric(dtype := np.dtype(dtype)):
        raise Unfusable(f"gives dtype {dtype}")
    loop = find_loop(ufunc, operation.kinds(), None if dtype is None else dtype.char)
    if loop.dtypes[-1].kind in "fc" and _depends_on_buffering(operation, ufunc, loop):
        raise Unfusable("would round differently on these strides")
    return loop


def _depends_on_buffering(operation: Operation, ufunc: np.ufunc, loop: Loop) -> bool:
    """Some loops have other code for a negative stride, and `power` has for an exponent with none.
    Whether NumPy passes them such a stride, or a buffer, depends on its version."""
    if ufunc is np.power and type(exponent := operation.operands[1]) is Node:
        is_row = operation.layout is None and exponent.shape[-1:] == operation.shape[-1:] != (1,)
        if exponent.shape not in ((), operation.shape) and not is_row:
            return True
    if ufunc.__name__ in _ROUND_EXACTLY and loop.dtypes[0].kind != "c":
        return False
    return any(each.value is not None and min(each.value.strides) < 0 for each in operation.arrays)


def where(operation: Operation) -> list[Node]:
    dtype = _common_dtype(operation.kinds()[1:])
    return operation.record(_strips.WHERE, "where", None, [BOOL, dtype, dtype, dtype])


@functools.cache
def _common_dtype(kinds: tuple[Any, ...]) -> np.dtype[Any]:
    return np.result_type(*(kind() if kind in _WEAK else kind for kind in kinds))


def astype(operation: Operation, dtype: np.dtype[Any]) -> list[Node]:
    source = operation.arrays[0].dtype
    if not is_numeric(dtype) or (source.kind == "c" and dtype.kind not in "bc"):
        raise Unfusable(f"casts {source} to {dtype}")
    return operation.record(_strips.CAST, "cast", None, [source, dtype])


class _Spy(np.ndarray[Any, Any]):
    """Takes the place of an operand, to learn which ufunc NumPy would call."""

    operand: Any = None

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        operands = [each.operand if type(each) is _Spy else each for each in inputs]
        if method != "__call__" or kwargs or any(each is None for each in operands):
            raise Unfusable("takes several steps in NumPy")
        return ufunc, operands


def ufunc_behind(call: Callable[..., Any], operands: Sequence[Any]) -> tuple[np.ufunc, list[Any]]:
    """The ufunc, and its operands, that a call comes down to in this version of NumPy.

    For example, ``x ** 2`` may be ``square(x)``, and ``x.clip(0, None)`` is ``maximum(x, 0)``.
    """
    found = call(*map(_spy_on, operands))
    if type(found) is not tuple:
        raise Unfusable("takes several steps in NumPy")
    return found


@functools.lru_cache(maxsize=256, typed=True)
def unary_power(code: str, exponent: float) -> np.ufunc | None:
    """The ufunc that ``x ** exponent`` calls with `x` alone, if there is one."""
    try:
        ufunc, operands = ufunc_behind(pow, [Node(np.dtype(code), (1,), 1, None), exponent])
    except Unfusable:
        return None
    return ufunc if len(operands) == 1 else None


def _spy_on(operand: Any) -> Any:
    if type(operand) is Node or (is_fusable(operand) and operand.ndim):
        spy = _Spy((1,), operand.dtype, _ANY_ITEM)
        spy.operand = operand
        return spy
    if not (operand is None or type(operand) in _SCALARS | _AS_GIVEN or is_fusable(operand)):
        raise Unfusable(f"has an operand of {type(operand).__name__}")
    return operand


_ANY_ITEM: NDArray[Any] = np.frombuffer(bytes(32), "u1")
