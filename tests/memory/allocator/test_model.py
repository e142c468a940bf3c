"""Random programs of contexts, arrays, views and exports, checked against a model after every step.

The model knows nothing of heaps: memory is live while a valid handle or an export refers to it.
"""

import contextvars
import functools
import itertools
import tempfile
from dataclasses import dataclass, field

import numpy as np
import pytest
from hypothesis import HealthCheck, settings, stateful
from hypothesis import seed as seeded
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, run_state_machine_as_test

import tenure as tn
from support.library import RUNS, broken_invariant, ledger

SIZES = st.sampled_from([1, 64, 1000, 1024, 9000, 70_000, 300_000])
PICK = st.integers(0, 1000)


@dataclass(eq=False)
class Memory:
    contents: np.ndarray
    place: str
    workspace: "WorkspaceModel | None"
    budgets: list  # the Frames that count it


@dataclass(eq=False)
class Reference:
    """An Array, or a plain array or export, which has no scope and is never revoked."""

    real: object
    memory: Memory | None  # None once it is revoked
    part: slice
    scope: "Frame | None" = None
    source: "Reference | None" = None  # of an export


@dataclass(eq=False)
class WorkspaceModel:
    real: tn.Workspace
    place: str
    cycles: int
    ended: list = field(default_factory=list)


@dataclass(eq=False)
class Frame:
    kind: str
    real: object
    around: list  # the Frames that were open when it was entered, innermost first
    limit: int | None = None
    spills: bool = False
    workspace: WorkspaceModel | None = None
    peak: int = 0


def visible(frames):
    return list(itertools.takewhile(lambda frame: frame.kind != "unmanaged", frames))


def isolated(method):
    """Run `method` in the program's own contextvars context.

    Between steps Hypothesis can import modules, whose arrays must not land in an open context.
    """

    @functools.wraps(method)
    def run(self, *args, **kwargs):
        if running.get():
            return method(self, *args, **kwargs)
        return self.context.run(method, self, *args, **kwargs)

    return run


def step(decorator):
    return lambda **strategies: lambda method: decorator(**strategies)(isolated(method))


running = contextvars.ContextVar("running", default=False)
initialize, invariant, rule = map(step, (stateful.initialize, stateful.invariant, stateful.rule))


class Program(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.context = contextvars.Context()
        self.context.run(running.set, True)
        self.folder = tempfile.TemporaryDirectory()
        self.start = {place: ledger(place) for place in ("cpu", "file")}
        self.stack, self.workspaces, self.references = [], [], []  # the innermost Frame is first

    @isolated
    def teardown(self):
        while self.stack:
            self.leave(False)
        self.references.clear()
        self.folder.cleanup()
        assert {place: ledger(place) for place in self.start} == self.start

    # The model.

    def live(self):
        return {each.memory for each in self.references if each.memory and each.memory.place}

    def charged(self, budget):
        return sum(memory.contents.size for memory in self.live() if budget in memory.budgets)

    def scope_among(self, frames):
        frames = visible(frame for frame in frames if frame in self.stack)
        return next((frame for frame in frames if frame.kind in ("scope", "cycle")), None)

    def predict(self, contents, plain):
        """Where new memory goes, or None if the allocation must fail."""
        frames = visible(self.stack)
        if plain and not frames:
            return Memory(contents, None, None, [])
        workspace = next((frame.workspace for frame in frames if frame.workspace), None)
        if workspace and workspace.place == "file":
            return Memory(contents, "file", workspace, [])
        budgets = [frame for frame in frames if frame.kind == "budget"]
        for budget in budgets:
            if self.charged(budget) + contents.size > budget.limit:
                return Memory(contents, "file", None, []) if budget.spills else None
        for budget in budgets:
            budget.peak = max(budget.peak, self.charged(budget) + contents.size)
        return Memory(contents, "cpu", workspace, budgets)

    def allocate(self, contents, plain, make):
        memory = self.predict(contents, plain)
        if memory is None:
            with pytest.raises(MemoryError if plain else tn.OutOfMemory):
                make()
        else:
            scope = None if plain else self.scope_among(self.stack)
            self.references.append(Reference(make(), memory, slice(None), scope))

    def revoke(self, frame):
        for reference in self.references:
            if reference.scope is frame:
                reference.memory = reference.scope = None

    def handle(self, pick):
        """A valid Array, if there is one."""
        valid = [each for each in self.references if each.memory and type(each.real) is tn.Array]
        return valid[pick % len(valid)] if valid else None

    # Contexts.

    def enter(self, kind, real, **details):
        self.stack.insert(0, Frame(kind, real.__enter__(), list(self.stack), **details))

    @initialize(kind=st.sampled_from(["scope", "workspace", "two cycles", "none"]))
    def begin(self, kind):
        if kind == "scope":
            self.enter_scope(kind)
        elif kind != "none":
            self.make_workspace(None, False, 1 if kind == "workspace" else 2)
        self.make(1000, 1, False)

    @rule(kind=st.sampled_from(["scope", "scope", "unmanaged"]))
    def enter_scope(self, kind):
        self.enter(kind, getattr(tn, kind)())

    @rule(limit=st.sampled_from([0, 2048, 80_000, 700_000]), spills=st.booleans())
    def enter_budget(self, limit, spills):
        real = tn.budget(limit, spill=self.folder.name if spills else None)
        self.enter("budget", real, limit=limit, spills=spills)

    @rule(size=st.none() | SIZES, in_file=st.booleans(), cycles=st.integers(1, 3))
    def make_workspace(self, size, in_file, cycles):
        real = tn.Workspace(size, dir=self.folder.name if in_file else None, cycles=cycles)
        self.workspaces.append(WorkspaceModel(real, "file" if in_file else "cpu", cycles))
        self.enter("cycle", real, workspace=self.workspaces[-1])

    @precondition(lambda self: self.workspaces)
    @rule(pick=PICK, close=st.sampled_from([False, False, True]))
    def enter_or_close_workspace(self, pick, close):
        workspace = self.workspaces[pick % len(self.workspaces)]
        if any(frame.workspace is workspace for frame in self.stack):
            with pytest.raises(tn.TenureError, match="while it is open"):
                workspace.real.close() if close else workspace.real.__enter__()
        elif close:
            workspace.real.close()
            self.workspaces.remove(workspace)
            for frame in workspace.ended:
                self.revoke(frame)
        else:
            self.enter("cycle", workspace.real, workspace=workspace)

    @precondition(lambda self: self.stack)
    @rule(by_error=st.booleans())
    def leave(self, by_error):
        frame = self.stack.pop(0)
        frame.real.__exit__(*((KeyError, KeyError(), None) if by_error else (None,) * 3))
        if frame.kind == "budget":
            assert frame.real.peak == frame.peak
        elif frame.kind == "scope":
            sources = [each.source for each in self.references if each.source]
            assert len(frame.real.escaped) == sum(source.scope is frame for source in sources)
            self.revoke(frame)
        elif frame.workspace:
            frame.workspace.ended.append(frame)
            if len(frame.workspace.ended) == frame.workspace.cycles:
                self.revoke(frame.workspace.ended.pop(0))

    @precondition(lambda self: self.stack and self.stack[0].workspace)
    @rule()
    def next_cycle(self):
        workspace = self.stack[0].workspace
        self.leave(False)
        self.enter("cycle", workspace.real, workspace=workspace)

    # Arrays.

    @rule(size=SIZES, mark=st.integers(0, 3), plain=st.booleans())
    def make(self, size, mark, plain):
        with tn.unmanaged():
            contents = (np.arange(size) * mark).astype("u1")
        module = np if plain else tn
        make = (lambda: module.array(contents)) if mark else lambda: module.zeros(size, "u1")
        self.allocate(contents, plain, make)

    @rule(
        size=SIZES,
        plain=st.booleans(),
        between=st.sampled_from(["nothing", "budget", "workspace", "leave"]),
    )
    def replace(self, size, plain, between):
        """Free and reallocate in one step, since reading the ledger in between prevents reuse."""
        count = len(self.references)
        self.make(size, 1, plain)
        if between == "leave" and self.stack:
            self.leave(False)
        del self.references[count:]
        if between == "budget":
            self.enter_budget(2048, True)
        elif between == "workspace":
            self.make_workspace(None, False, 1)
        self.make(size, 0, plain)

    @rule(pick=PICK)
    def compute(self, pick):
        if operand := self.handle(pick):
            with tn.unmanaged():
                contents = ~operand.memory.contents[operand.part]
            self.allocate(contents, False, lambda: ~operand.real)

    @rule(pick=PICK)
    def update(self, pick):
        if target := self.handle(pick):
            assert np.invert(target.real, out=target.real) is target.real
            part = target.memory.contents[target.part]
            np.invert(part, out=part)

    @rule(pick=PICK)
    def view(self, pick):
        if (whole := self.handle(pick)) and whole.part == slice(None):
            part, scope = slice(len(whole.real) // 2, None), self.scope_among(self.stack)
            self.references.append(Reference(whole.real[part], whole.memory, part, scope))

    @rule(pick=PICK, export=st.sampled_from([np.asarray, np.from_dlpack]), wrapped=st.booleans())
    def export(self, pick, export, wrapped):
        if source := self.handle(pick):
            real = export(source.real)
            real = np.asarray(memoryview(real)) if wrapped else real
            self.references.append(Reference(real, source.memory, source.part, source=source))

    @rule(pick=PICK, action=st.sampled_from(["keep", "keep", "detach", "dispose"]))
    def move(self, pick, action):
        if reference := self.handle(pick):
            getattr(reference.real, action)()
            if action == "dispose":
                reference.memory = None
            elif reference.scope:
                reference.scope = self.scope_among(reference.scope.around * (action == "keep"))

    @precondition(lambda self: self.references)
    @rule(pick=PICK)
    def forget(self, pick):
        reference = self.references[pick % len(self.references)]
        if not any(each.source is reference for each in self.references):
            self.references.remove(reference)
            reference.real = None

    @rule(
        fault=st.sampled_from(
            [
                lambda: tn.empty(-1),
                lambda: tn.empty(2**62, "u1"),
                lambda: tn.empty(3, object),
                lambda: tn.budget("3 apples"),
                lambda: tn.Workspace(dir="/no/such/folder"),
            ]
        )
    )
    def fail(self, fault):
        with pytest.raises(tn.TenureError):
            fault()

    @rule()
    def trim(self):
        tn.trim()

    # Checks.

    @invariant()
    def ledger_agrees(self):
        for place, (live, blocks) in self.start.items():
            sizes = [memory.contents.size for memory in self.live() if memory.place == place]
            assert ledger(place) == (live + sum(sizes), blocks + len(sizes))
        for workspace in self.workspaces:
            sizes = [
                memory.contents.size for memory in self.live() if memory.workspace is workspace
            ]
            stats = workspace.real.stats()
            assert (stats.live, stats.blocks) == (sum(sizes), len(sizes))
        assert broken_invariant("cpu") is None

    @invariant()
    def contents_agree(self):
        for reference in self.references:
            real, memory = reference.real, reference.memory
            if memory is None:
                with pytest.raises(tn.DisposedError):
                    real.numpy()
                continue
            assert np.asarray(real).tobytes() == memory.contents[reference.part].tobytes()
            where = tn.locate(real)
            assert (where and where.place) == memory.place
            assert (where and where.workspace) is (memory.workspace and memory.workspace.real)


@pytest.mark.filterwarnings("ignore:It looks like `register_random`")  # it cannot see frozen owners
@pytest.mark.parametrize("run", RUNS)
def test_any_program_agrees_with_the_model(run, seed):
    chosen = settings(
        max_examples=40,
        stateful_step_count=60,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seeded(3 * seed + run)(Program), settings=chosen)
