"""The steps of one call that have not run yet, and the decision of when to run them."""

import threading
import weakref
from collections.abc import Sequence
from types import FrameType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenure import _strips
from tenure._errors import TenureError
from tenure._fusion.graph import Node, Shape, Step
from tenure._fusion.kernel import Kernel, allocate, steps_behind

MAX_PENDING_STEPS = 256
# A value that still has a name is not stored for a reduction's sake, and is computed again when it
# is next needed. A function that reaches one of these limits is a loop, where storing is cheaper.
MAX_RUNS = 4
MAX_STORED_BETWEEN_FLUSHES = 2


class Variable:
    """What a stand-in stands for. An operation in place gives it another node."""

    __slots__ = ("node", "original", "recording")

    def __init__(self, recording: "Recording", node: Node, original: Any = None) -> None:
        self.recording, self.node = recording, node
        self.original = original
        """The caller's own object, if this is an argument."""


class Recording:
    """`code` has the ids of the code objects that may use stand-ins. Any other gets real arrays."""

    def __init__(self, code: set[int], threads: int | None, log: list[str] | None) -> None:
        self._code, self._threads, self._log = code, threads, log
        self._thread = threading.get_ident()
        self.lock = threading.RLock()
        """Held to record or run steps, since another thread can ask for a real array."""
        self._pending: list[Step] = []
        self._stand_ins: list[weakref.ref[Any]] = []
        self._prune_at = 256
        self._stored = self._passes = 0
        self._is_a_loop = False
        self.largest = 0
        """The most items that a value has had."""
        self.unfused_in_a_row = 0
        self.dropped_error: BaseException | None = None
        """NumPy drops errors as it tries ways to convert a value, so `flush` raises this again."""

    def admits(self, frame: FrameType) -> bool:
        return id(frame.f_code) in self._code and threading.get_ident() == self._thread

    def note(self, site: object, text: str) -> None:
        if self._log is not None:
            self._log.append(f"{site}: {text}")

    def track(self, stand_in: Any, node: Node) -> None:
        self.largest = node.size if node.size > self.largest else self.largest
        self._stand_ins.append(weakref.ref(stand_in))
        if len(self._stand_ins) > self._prune_at:
            with self.lock:
                self._stand_ins = [weakref.ref(each) for each, _ in self._alive()]
            self._prune_at = 2 * len(self._stand_ins) + 256

    def add(self, step: Step) -> None:
        for node in step.inputs:
            node.is_read = True
        for node in step.outputs:
            node.step = step
        self._pending.append(step)
        self.unfused_in_a_row = 0

    def make_room(self) -> None:
        """Call this before recording an operation, while every value that it needs has a name."""
        if len(self._pending) >= MAX_PENDING_STEPS or self._stored > MAX_STORED_BETWEEN_FLUSHES:
            self.flush()

    def count_stored(self) -> None:
        """Count a large array that pending steps may come to keep alive."""
        self._stored += 1

    def may_run_alone(self, node: Node) -> bool:
        """Whether to compute `node` without storing the named values behind it."""
        if self._passes >= MAX_RUNS and not self._is_a_loop:
            steps = steps_behind([node], self._pending)
            self._is_a_loop = any(step.runs >= MAX_RUNS for step in steps)
        return not self._is_a_loop

    def store(self, nodes: Sequence[Node]) -> None:
        """Compute these nodes, which have one shape, and leave the others pending."""
        if not self.may_run_alone(nodes[0]):
            self.flush()
        self._compute([[node for node in nodes if node.value is None]], set(nodes))
        self.count_stored()

    def reduce(self, step: Step, accumulators: NDArray[Any]) -> None:
        """Run a reduction's step, which is never pending, with the steps behind it."""
        (source,), (total,) = step.inputs, step.outputs
        steps = [*steps_behind([source], self._pending), step]
        self._report(self._run(Kernel(steps, source, {total: accumulators})))

    def flush(self) -> None:
        """Compute every value that still has a stand-in, and run the other steps for their
        warnings."""
        with self.lock:
            self._stored = 0
            if self.dropped_error:
                raise self._take_dropped_error()
            if not self._pending:
                return
            named = {variable.node for _, variable in self._alive()}
            groups: dict[tuple[int, Shape, Shape], list[Node]] = {}
            for step in self._pending:
                for node in step.outputs:
                    if node.value is None and (node in named or not (step.runs or node.is_read)):
                        groups.setdefault((node.size, node.shape, node.order()), []).append(node)
            self._compute([groups[key] for key in sorted(groups)], named)
            self._drop_pending()

    def expose(self, variables: Sequence[Variable]) -> None:
        """Turn into real arrays all the stand-ins that share memory with these."""
        with self.lock:
            self.flush()
            values = [variable.node.value for variable in variables]
            if any(value is None for value in values):
                raise TenureError("this array has no values: the fused call that made it failed")
            for stand_in, variable in self._alive():
                own = variable.node.value
                if own is not None and any(own is v or np.may_share_memory(own, v) for v in values):
                    stand_in._become_real(own)

    def close(self) -> None:
        """Turn every stand-in that has a value into a real array, and give up on the others."""
        self._code, self.dropped_error = set(), None
        with self.lock:
            self._drop_pending()
            for stand_in, variable in self._alive():
                if variable.node.value is not None:
                    stand_in._become_real(variable.node.value)

    def _take_dropped_error(self) -> Any:
        """A local variable would make a cycle through the error's traceback."""
        error, self.dropped_error = self.dropped_error, None
        return error

    def _alive(self) -> list[tuple[Any, Variable]]:
        return [
            (stand_in, variable)
            for reference in self._stand_ins
            if (stand_in := reference()) is not None
            and type(variable := getattr(stand_in, "_data", None)) is Variable
        ]

    def _drop_pending(self) -> None:
        for step in self._pending:
            for node in step.outputs:
                node.step = None
        self._pending = []

    def _compute(self, groups: list[list[Node]], stored: set[Node]) -> None:
        raised: dict[Step, int] = {}
        for nodes in filter(None, groups):
            results = {node: _allocate_for(node) for node in nodes if node in stored}
            raised |= self._run(Kernel(steps_behind(nodes, self._pending), nodes[0], results))
            for node, value in results.items():
                node.value, node.step = value, None
        if raised:
            self._report({step: raised[step] for step in self._pending if step in raised})

    def _run(self, kernel: Kernel) -> dict[Step, int]:
        """Return the floating-point exceptions of the steps that ran for the first time."""
        steps, raised = kernel.steps, {}
        self._passes += 1
        try:
            flags = kernel.run(self._threads)
        except BaseException as error:
            self.dropped_error = error
            raise
        for step, own in zip(steps, flags, strict=True):
            if own and not step.runs:
                raised[step] = own
            step.runs += 1
        if self._log is not None:
            names = ", ".join("cast" if step.kind == _strips.CAST else step.name for step in steps)
            threads = f"{kernel.threads} threads" if kernel.threads > 1 else "1 thread"
            self.note(steps[-1].site, f"fused {names} over {kernel.like.shape}, on {threads}")
        return raised

    def _report(self, raised: dict[Step, int]) -> None:
        try:
            for step, flags in raised.items():
                name = "reduce" if step.kind == _strips.REDUCE else step.name
                step.site.context.run(step.site.call, _strips.report, name, flags)
        except BaseException as error:
            self.dropped_error = error
            raise


def _allocate_for(node: Node) -> NDArray[Any]:
    """In the scope, workspace or budget in which the operation was asked for."""
    assert node.step
    return node.step.site.context.run(allocate, node.shape, node.dtype, node.order())
