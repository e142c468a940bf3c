"""Runs a reduction in the same pass as the pending steps behind it.

The items are cut into parts that do not depend on the number of threads. NumPy's own loop reduces
each strip into its part's accumulator, and NumPy then reduces the accumulators.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tenure import _strips
from tenure._contexts import managed
from tenure._fusion import kernel
from tenure._fusion.elementwise import BOOL, cast, find_loop
from tenure._fusion.graph import Node, Step, Unfusable, is_numeric
from tenure._fusion.recording import Recording
from tenure._fusion.sites import Site

MAX_ACCUMULATOR_BYTES = 128 * 1024

UFUNCS: dict[str, np.ufunc] = {
    "sum": np.add,
    "mean": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "any": np.logical_or,
    "all": np.logical_and,
}


def reduce(
    recording: Recording,
    site: Site,
    name: str,
    node: Node,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: Any = False,
) -> Any:
    """Return what the ndarray's method of that name would."""
    method = _method(name, node.dtype.char, None if dtype is None else np.dtype(dtype))
    working, axes = method.working, _axes(axis, len(node.shape))
    shape = tuple([1 if each in axes else length for each, length in enumerate(node.shape)])
    size = math.prod(shape)
    count = node.size // size
    room = MAX_ACCUMULATOR_BYTES // (size * working.itemsize)
    parts = max(min(room, count, node.size // kernel.STRIP_ITEMS + 1), 1)

    order = (0, *[each + 1 for each in node.order()])
    accumulators = kernel.allocate((parts, *shape), working, order)
    accumulators.fill(method.identity)
    source = node if node.dtype == working else cast(recording, site, node, working)
    total = Node(working, shape, size, None)
    recording.reduce(Step(_strips.REDUCE, name, method.loop, [source], [total], site), accumulators)

    if not keepdims:
        accumulators = accumulators.squeeze(tuple([each + 1 for each in axes]))
    return _finish(site, method, accumulators, count if name == "mean" else None)


@managed
def _finish(site: Site, method: "_Method", accumulators: Any, count: int | None) -> Any:
    total = accumulators[0]
    if len(accumulators) > 1:  # NumPy sums pairwise only along a contiguous axis
        rows = accumulators.transpose(*range(1, accumulators.ndim), 0).copy()
        out = np.empty_like(total) if total.ndim else None
        total = site.call(method.ufunc.reduce, rows, -1, method.working, out)
    if count and total.ndim:
        site.call(np.true_divide, total, np.intp(count), out=total, casting="unsafe")
    elif count:
        total = site.call(np.true_divide, total, np.intp(count))
    return total if total.dtype == method.result else site.call(total.astype, method.result)


class _Method(NamedTuple):
    ufunc: np.ufunc
    loop: object
    working: np.dtype[Any]
    result: np.dtype[Any]
    identity: Any


@functools.lru_cache(maxsize=256)
def _method(name: str, code: str, asked: np.dtype[Any] | None) -> _Method:
    ufunc, result = UFUNCS[name], _result_dtype(name, np.dtype(code), asked)
    # NumPy's loop sums float16 in float32 too.
    working = np.dtype("f4") if result.char == "e" and ufunc is np.add else result
    loop = find_loop(ufunc, (working.char,) * 2)
    return _Method(ufunc, loop.capsule, working, result, _identity(name, working))


def _result_dtype(name: str, source: np.dtype[Any], dtype: np.dtype[Any] | None) -> np.dtype[Any]:
    if dtype is not None:
        widens = is_numeric(dtype) and np.can_cast(source, dtype) and dtype.char not in "?e"
        if not widens or name not in ("sum", "mean"):
            raise Unfusable(f"has dtype={dtype}")
        return dtype
    if name in ("any", "all"):
        return BOOL
    if name == "mean" and source.kind in "biu":
        return np.dtype(float)
    return UFUNCS[name].resolve_dtypes((None, source, None), reduction=True)[0]


def _axes(axis: Any, ndim: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(ndim))
    try:
        if all(type(each) is int for each in (axis if type(axis) is tuple else [axis])):
            return normalize_axis_tuple(axis, ndim)
    except ValueError:
        pass
    raise Unfusable(f"has axis={axis!r}")


def _identity(name: str, dtype: np.dtype[Any]) -> Any:
    if name not in ("min", "max"):
        return name == "all"
    if dtype.kind in "iu":
        return np.iinfo(dtype).max if name == "min" else np.iinfo(dtype).min
    if dtype.kind == "b":
        return name == "min"
    far = math.inf if name == "min" else -math.inf
    return complex(far, far) if dtype.kind == "c" else far
