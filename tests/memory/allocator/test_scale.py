"""With many arrays or deep nesting, work grows linearly, and errors name the system's limits."""

import contextlib
import contextvars
import gc
import itertools
import sys

import numpy as np
import pytest

import tenure as tn
from support.library import MiB, address, measures_resident_memory, run_python
from tenure import _core
from tenure._contexts.stack import MemoryContext


def steps_to_nest(depth):
    """Count the lines of Python run to nest scopes that each briefly open a budget."""
    steps = 0

    def count(frame, event, argument):
        nonlocal steps
        steps += 1
        return count

    with contextlib.ExitStack() as stack:
        previous = sys.gettrace()
        sys.settrace(count)
        try:
            for _ in range(depth):
                stack.enter_context(tn.scope())
                with tn.budget("1MiB"):
                    tn.empty(1)
        finally:
            sys.settrace(previous)
    return steps


def test_deeply_nested_scopes_take_linear_work():
    assert steps_to_nest(800) < 4.5 * steps_to_nest(200)


@pytest.mark.thorough
def test_very_deeply_nested_scopes_can_be_freed_at_once():
    output = run_python("""
        import threading
        def nest():
            scopes = [tn.scope().__enter__() for _ in range(100_000)]
            innermost = tn.carry(print)
            while scopes:
                scopes.pop().__exit__(None, None, None)
            del innermost
            print("freed")
        threading.stack_size(2**20)
        threading.Thread(target=nest).start()
    """)
    assert output == "freed\n"


@pytest.mark.parametrize("depth", [1, 20])
def test_tasks_that_each_start_the_next_keep_few_ended_contexts(depth):
    def enter():
        stack = contextlib.ExitStack()
        for _ in range(depth):
            stack.enter_context(tn.scope())
        return stack

    context = contextvars.copy_context()
    stack = context.run(enter)
    for _ in range(200):
        following = context.copy()
        next_stack = following.run(enter)
        context.run(stack.close)
        context, stack = following, next_stack
    kept = sum(isinstance(each, MemoryContext) for each in gc.get_objects())
    context.run(stack.close)
    assert kept < 6 * depth + 20


def test_many_spilled_arrays_reuse_their_files_gaps_and_are_each_found(tmp_path):
    with tn.budget(0, spill=tmp_path):
        arrays = [tn.empty(270_000, "u1") for _ in range(300)]
        offsets = {tn.locate(array).offset for array in arrays}
        del arrays[::2]
        tn.trim()
        arrays += [tn.empty(270_000, "u1") for _ in range(150)]
        assert {tn.locate(array).offset for array in arrays} == offsets
    assert (len(offsets), _core.files.check()) == (300, None)


@pytest.mark.unguarded
def test_spilled_arrays_that_grow_in_turn_are_seldom_moved(tmp_path):
    with tn.budget(0, spill=tmp_path):
        arrays, moves = [np.ones(1, "u1"), np.ones(1, "u1")], 0
        for size, array in itertools.product(range(10_000, 12 * MiB, 10_000), arrays):
            before = address(array)
            array.resize(size, refcheck=False)
            moves += address(array) != before
    assert moves < 60


@pytest.mark.thorough
@measures_resident_memory
@pytest.mark.parametrize("make", ["tn.empty(300_000, 'u1')", "tn.Workspace('1MiB', dir=folder)"])
@pytest.mark.parametrize("left", [20, 21])
def test_limit_on_mappings_is_named_and_not_the_folder(make, left, tmp_path):
    output = run_python(f"""
        import mmap
        folder, fillers, held = {str(tmp_path)!r}, [], []
        pinned_arenas = [bytes(100) for _ in range(200_000)][::1000]  # for Python's own objects
        with tn.budget(0, spill=folder):
            try:
                while True:
                    fillers.append(mmap.mmap(-1, 1))
            except OSError:
                del fillers[-{left}:]
            try:
                while True:
                    held.append({make})
            except tn.OutOfMemory as error:
                fillers.clear()
                print(error, folder in str(error), isinstance(error, OSError))
            print(tn.locate(tn.empty(300_000, "u1")).place)
    """)
    assert "vm.max_map_count" in output
    assert output.endswith("False False\nfile\n")


@measures_resident_memory
def test_limit_on_addresses_is_not_blamed_on_the_folder(tmp_path):
    output = run_python(f"""
        import resource
        from support.proc import status
        resource.setrlimit(resource.RLIMIT_AS, (status("VmSize") + 2**26, resource.RLIM_INFINITY))
        try:
            with tn.budget(0, spill={str(tmp_path)!r}):
                tn.empty(2**27, "u1")
        except tn.OutOfMemory as error:
            print(error)
    """)
    assert "ulimit -v" in output
