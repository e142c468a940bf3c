"""Turns recorded steps into one pass over memory, and runs it."""

import os
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenure import _strips
from tenure._contexts import managed
from tenure._fusion.graph import Node, Shape, Step

STRIP_ITEMS = 1024  # so that a few strips of float64 fit in the first-level cache
# Starting a thread costs about as much as a cheap step on half this many items.
WORK_PER_THREAD = 2**19


@managed
def allocate(shape: Shape, dtype: np.dtype[Any], order: Shape) -> NDArray[Any]:
    """An array that owns its memory, and has its axes there in `order`."""
    if order == tuple(range(len(shape))):
        return np.empty(shape, dtype)
    miniature = np.empty([min(shape[axis], 2) for axis in order], bool).transpose(np.argsort(order))
    return np.empty_like(miniature, dtype, shape=shape)


_run = managed(_strips.run)


def _usable_threads(limit: int | None) -> int:
    # Unlike NumPy's, SciPy's loops report their errors themselves, by each thread's own settings.
    settings: dict[str, str] = getattr(sys.modules.get("scipy.special"), "geterr", dict)()
    if any(action != "ignore" for name, action in settings.items() if name != "memory"):
        return 1
    return limit or len(os.sched_getaffinity(0))


def steps_behind(nodes: Iterable[Node], recorded: Sequence[Step]) -> list[Step]:
    """The steps that computing these nodes would take, in the order in which they were recorded."""
    wanted = {node.step for node in nodes}
    for step in reversed(recorded):
        if step in wanted:
            for each in step.inputs:
                wanted.add(each.step)
    return [step for step in recorded if step in wanted]


class Kernel:
    """Runs steps over the items of `like`, and writes each node of `results` into its array."""

    def __init__(self, steps: list[Step], like: Node, results: dict[Node, NDArray[Any]]) -> None:
        self.steps, self.like = steps, like
        self._values: list[Any] = []
        self._program: list[tuple[Any, ...]] = []
        values, numbers = self._values, dict[Node, int]()
        for step in steps:
            line = [step.kind, step.loop, len(step.inputs)]
            for node in step.inputs:
                if node not in numbers:
                    numbers[node] = len(values)
                    values.append(node.value)
                line.append(numbers[node])
            for node in step.outputs:
                numbers[node] = len(values)
                line.append(len(values))
                values.append(results.get(node, node.dtype))
            self._program.append(tuple(line))

    def run(self, max_threads: int | None) -> list[int]:
        """Return each step's floating-point exceptions."""
        like = self.like
        self.threads = max(like.size * len(self.steps) // WORK_PER_THREAD, 1)
        if self.threads > 1:
            self.threads = min(self.threads, _usable_threads(max_threads))
        plan = self._values, self._program, STRIP_ITEMS, self.threads
        return _run(like.shape, like.order(), *plan)
