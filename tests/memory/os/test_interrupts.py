"""Ctrl-C never leaves a context or a file open, or NumPy's settings changed."""

import contextlib
import gc
import itertools
import os
import time

import numpy as np
import pytest
from numpy._core.multiarray import get_handler_name

import tenure as tn
from support.library import interrupted, run_python
from support.tiles import held_files
from tenure.tiled._matrices import open_files

pytestmark = pytest.mark.thorough("guard")

CONTEXTS = ["workspace", "tn.scope()", "tn.budget('1GiB')"]

PRELUDE = """
        import random, signal, sys
        from numpy._core.multiarray import get_handler_name
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        workspace = tn.Workspace(cycles=2)
"""


@pytest.mark.parametrize("context", CONTEXTS)
def test_interrupt_during_the_last_operator_ends_the_context(context):
    output = run_python(f"""{PRELUDE}
        import ctypes
        class Slow:  # leaves a signal pending, as a long operator does
            __neg__ = staticmethod(ctypes.pythonapi.PyErr_SetInterrupt)
        slow = Slow()
        try:
            with {context}:
                array = tn.ones(1)
                result = -slow
        except KeyboardInterrupt:
            workspace.close()
            print(array.disposed or "budget" in {context!r}, get_handler_name())
    """)
    assert output == "True default_allocator\n"


@pytest.mark.parametrize("context", CONTEXTS)
def test_interrupt_at_any_moment_leaves_no_context_open(context):
    output = run_python(f"""{PRELUDE}
        rng, handlers, armed, caught = random.Random(0), set(), False, 0
        def interrupt(number, frame):
            if armed:
                raise KeyboardInterrupt
        def loop():
            for _ in range(200):  # not endless, since Python drops an error in a finalizer
                with {context}:
                    np.empty(1)
        signal.signal(signal.SIGALRM, interrupt)
        sys.unraisablehook = id
        for _ in range(2000):
            try:
                armed = True
                signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, 1e-4))
                loop()
                armed = False
            except KeyboardInterrupt:
                armed, caught = False, caught + 1
            handlers.add(get_handler_name())
        signal.setitimer(signal.ITIMER_REAL, 0)
        workspace.close()
        print(handlers, caught > 100)
    """)
    assert output == "{'default_allocator'} True\n"


@pytest.mark.parametrize("kind", ["workspace", "scope"])
def test_interrupt_at_any_call_still_revokes_the_arrays(kind):
    workspace, arrays = tn.Workspace(), []

    def step():
        with workspace if kind == "workspace" else tn.scope():
            arrays.extend([tn.empty(1), tn.empty(1)])

    for moment in itertools.count():
        if not interrupted(step, moment):
            break
        assert all(array.disposed for array in arrays)
        assert get_handler_name() == "default_allocator"
    assert len(arrays) > 20  # so some of the moments were during the exit


@pytest.mark.parametrize("context", [contextlib.nullcontext, tn.scope, tn.unmanaged])
@pytest.mark.parametrize("name", ["operator", "full", "lstsq", "carry", "load", "most_similar"])
def test_interrupt_at_any_call_leaves_numpys_allocator_and_warnings(name, context, tmp_path):
    (tmp_path / "words").write_text("a 1 0\nb 1 1\n")
    a, vectors = tn.ones((2, 2)), load_vectors(tmp_path)
    operation = {
        "operator": lambda: a + [1, 2],  # noqa: RUF005
        "full": lambda: tn.full(2, 1.0),
        "lstsq": lambda: tn.linalg.lstsq(a, a),
        "carry": lambda: tn.carry(int)(),  # noqa: PLW0108 (it carries the context around the call)
        "load": lambda: load_vectors(tmp_path),
        "most_similar": lambda: vectors.most_similar("a"),
    }[name]
    seen = set()

    def settings():
        return get_handler_name(), *np.geterr().values()

    def watched():
        try:
            return operation()
        finally:  # while the traceback still holds every frame
            seen.add(settings())

    operation()
    with context():
        before = settings()
        moments = next(n for n in itertools.count() if not interrupted(watched, n))
    assert (seen, moments > 5) == ({before}, True)


def copy_in_tiles(folder):
    a = tn.tiled.open(folder / "a.npy")
    tn.tiled.map(abs, a, tn.tiled.create(folder / "out.npy", a.shape)).plan("1MiB").run()


def write_two_files(folder):
    """The second output waits in a scratch file, as happens in a job with many outputs."""
    outputs = (tn.tiled.create(folder / name, (1, 1))[0, 0] for name in ("first", "second"))
    tn.tiled.Job([tn.tiled.Task(np.copyto, writes=list(outputs))]).plan(99).run()


def load_vectors(folder):
    return tn.vectors.load(folder / "words", cache=folder)


def save_trace(folder):
    with tn.trace() as trace:
        pass
    trace.save(folder / "report.json")


@pytest.mark.thorough
@pytest.mark.not_in("guard", "tsan")  # it is slow there, and would find nothing more
@pytest.mark.usefixtures("unflushed")
@pytest.mark.parametrize("nameless", [True, False])
@pytest.mark.parametrize("operation", [copy_in_tiles, write_two_files, load_vectors, save_trace])
def test_interrupt_at_any_call_leaves_no_descriptor_or_hidden_file(
    operation, nameless, tmp_path, monkeypatch
):
    if not nameless:  # as on NFS
        monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY)
    monkeypatch.setattr(open_files, "_MAX_OPEN", 1)
    np.save(tmp_path / "a.npy", np.eye(2))
    (tmp_path / "words").write_text("a 1 0\nb 1 1\n")
    inputs, errors = set(tmp_path.iterdir()), np.geterr()
    operation(tmp_path)
    results = set(tmp_path.iterdir()) - inputs

    def left():
        return [*held_files(tmp_path), *set(tmp_path.iterdir()) - inputs - results]

    for moment in itertools.count():
        for path in results:
            path.unlink(missing_ok=True)
        if not interrupted(lambda: operation(tmp_path), moment):
            break
        deadline = time.monotonic() + 10  # the thread that moves tiles may still be ending
        while left() and time.monotonic() < deadline:
            gc.collect()
        assert not left(), f"at call {moment}"
    assert (np.geterr(), moment > 20) == (errors, True)
