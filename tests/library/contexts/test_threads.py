"""Contexts across threads and tasks: `carry` and `unmanaged`."""

import asyncio
import contextvars
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy._core.multiarray import get_handler_name

import tenure as tn
from support.library import ledger, run_python


@pytest.fixture
def pool():
    with ThreadPoolExecutor(4) as executor:
        yield executor


def test_carried_function_runs_inside_every_open_context(pool):
    with tn.budget("1MiB") as budget, tn.Workspace() as workspace:
        made = list(pool.map(tn.carry(lambda n: (tn.empty(n), np.empty(n))), [100] * 8))
        assert {tn.locate(each).workspace for pair in made for each in pair} == {workspace}
    assert all(array.disposed for array, _ in made)
    assert budget.peak == 8 * 2 * 800


def test_worker_is_left_as_it_was():
    with ThreadPoolExecutor(1) as pool, tn.scope():
        with pytest.raises(ZeroDivisionError):
            pool.submit(tn.carry(lambda: 1 / 0)).result()
        assert pool.submit(get_handler_name).result() == "default_allocator"
        array = pool.submit(tn.ones, 1).result()
    assert not array.disposed


@pytest.mark.parametrize("installed", [False, True])
def test_new_thread_starts_outside_the_contexts_even_if_python_passes_them_on(installed):
    output = run_python(
        f"""
        import contextvars, sys, threading
        from concurrent.futures import ThreadPoolExecutor
        variable = contextvars.ContextVar("the user's", default=False)
        variable.set(True)
        def work():
            return tn.ones(1000), np._core.multiarray.get_handler_name(), variable.get()
        if {installed}:
            tn.install()
        with ThreadPoolExecutor(1) as pool:
            with tn.scope(), tn.budget(100):
                array, handler, inherited = pool.submit(work).result()
                own = tn.ones(1)
        print(array.disposed, own.disposed, handler, inherited == (sys.version_info >= (3, 14)))
        """,
        PYTHON_THREAD_INHERIT_CONTEXT="1",
    )
    assert output == f"False True {'tenure' if installed else 'default_allocator'} True\n"


def test_thread_that_is_given_a_context_runs_inside_it():
    made = []
    with tn.scope():
        context = contextvars.copy_context()
        if sys.version_info >= (3, 14):
            thread = threading.Thread(target=lambda: made.append(tn.ones(1)), context=context)
        else:
            thread = threading.Thread(target=context.run, args=[lambda: made.append(tn.ones(1))])
        thread.start()
        thread.join()
    assert made[0].disposed


def test_allocation_failure_in_a_worker_is_explained(pool):
    with tn.budget(100):
        error = pool.submit(tn.carry(np.empty), 1000).exception()
    assert "budget of 100 B" in error.__notes__[0]


def test_carried_function_skips_contexts_that_have_ended(pool):
    with tn.scope():
        with tn.budget(8), tn.scope():
            make = tn.carry(tn.ones)
        array = pool.submit(make, 1000).result()
        assert not array.disposed
    assert (array.disposed, pool.submit(make, 1000).result().disposed) == (True, False)


def test_workers_own_scope_nests_in_the_carried_one(pool):
    def work():
        with tn.scope():
            return tn.ones(1), tn.ones(1).keep()

    with tn.scope():
        dropped, kept = pool.submit(tn.carry(work)).result()
        assert (dropped.disposed, kept.disposed) == (True, False)
    assert kept.disposed


def test_running_operation_keeps_its_memory_when_its_scope_ends(pool):
    started, ended = threading.Event(), threading.Event()

    def slow_sum(row):
        started.set()
        assert ended.wait(30)
        return row.sum()

    before = ledger()
    with tn.scope():
        running = pool.submit(np.apply_along_axis, slow_sum, 0, tn.ones(10_000))
        assert started.wait(30)
    others = [tn.zeros(10_000) for _ in range(10)]
    ended.set()
    assert running.result() == 10_000
    pool.shutdown()
    del others, running
    assert ledger() == before


def test_carry_rejects_coroutines_generators_and_other_values():
    async def coroutine():
        pass

    for function in coroutine, lambda: (yield), None:
        with pytest.raises(TypeError, match="carry needs a function"):
            tn.carry(function)


def test_interleaved_tasks_keep_their_own_budgets_and_workspaces():
    async def task(items):
        with tn.budget(3 * 8 * items) as budget, tn.Workspace() as workspace:
            held = []
            for _ in range(2):
                held.append(np.empty(items))
                await asyncio.sleep(0)
            held.append(await asyncio.to_thread(np.empty, items))
        return budget.peak, {tn.locate(array).workspace is workspace for array in held}

    async def main():
        return await asyncio.gather(*map(task, [10, 20, 30]))

    assert asyncio.run(main()) == [(240, {True}), (480, {True}), (720, {True})]


def test_cancelled_task_frees_its_arrays():
    async def task():
        with tn.scope():
            arrays.append(tn.ones(100))
            await asyncio.Event().wait()

    async def main():
        running = asyncio.create_task(task())
        await asyncio.sleep(0)
        running.cancel()
        await asyncio.wait([running])

    arrays, before = [], ledger()
    asyncio.run(main())
    assert (arrays[0].disposed, ledger()) == (True, before)


def test_unmanaged_suspends_every_context_around_it():
    with tn.budget(80) as budget, tn.Workspace(), tn.scope():
        with tn.unmanaged():
            plain, array = np.ones(1000), tn.ones(1000) + 1
            with tn.scope():
                inner, kept = tn.ones(1000), tn.ones(1000).keep().keep()
            assert get_handler_name() == "default_allocator"
        assert get_handler_name() == "tenure"
    assert (tn.locate(plain), tn.locate(array).workspace, budget.peak) == (None, None, 0)
    assert (array.disposed, inner.disposed, kept.disposed) == (False, True, False)
