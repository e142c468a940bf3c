"""Records the commonest calls of a ufunc in one step, which takes a quarter of the usual time.

At 1 MiB, recording an operation would otherwise cost as much as running it.
"""

from collections.abc import Sequence
from types import FrameType
from typing import Any

import numpy as np

from tenure import _strips
from tenure._fusion import elementwise
from tenure._fusion.graph import Node, Step, Unfusable
from tenure._fusion.recording import Variable
from tenure._fusion.sites import Site
from tenure._fusion.stand_ins import ArrayStandIn, new_stand_in
from tenure._strips import StandIn


def record_quickly(ufunc: np.ufunc, given: Sequence[Any], frame: FrameType) -> Any:
    """Return the result's stand-in, or None unless all of this holds: the operands are Python's
    real numbers and stand-ins of one shape in C order, none needs a cast, and there is one result.
    """
    inputs: list[Any] = []
    kinds: list[Any] = []
    first, is_handle = None, False
    for each in given:
        kind = type(each)
        if kind is float or kind is int:
            inputs.append(each)
            kinds.append(kind)
            continue
        if (kind is not StandIn and kind is not ArrayStandIn) or type(each._data) is not Variable:
            return None
        variable = each._data
        node, first = variable.node, first or variable
        if node.layout is not None or node.shape != first.node.shape:
            return None
        if variable.recording is not first.recording:
            return None
        is_handle = is_handle or kind is ArrayStandIn
        inputs.append(node)
        kinds.append(node.dtype.char)
    if not first or first.node.size < elementwise.MIN_ITEMS or not first.recording.admits(frame):
        return None
    recording, like = first.recording, first.node
    try:
        dtypes, capsule, is_direct = elementwise.find_loop(ufunc, tuple(kinds))
        if not is_direct:
            return None
        if float in kinds or int in kinds:
            inputs = list(map(elementwise.as_node, inputs, dtypes))
    except Unfusable:
        return None
    result = Node(dtypes[-1], like.shape, like.size, None)
    with recording.lock:
        recording.make_room()
        recording.add(Step(_strips.UFUNC, ufunc.__name__, capsule, inputs, [result], Site(frame)))
        return new_stand_in(recording, result, is_handle)
