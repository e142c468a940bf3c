import asyncio
import contextvars
import copy
import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy._core.multiarray import get_handler_name

import tenure as tn
from support.library import ledger, values


def test_exit_frees_what_was_made_inside(place):
    before = ledger(place)
    with tn.scope():
        array = tn.ones(100, device=place)
        assert ledger(place) == (before[0] + 800, before[1] + 1)
    assert (array.disposed, ledger(place)) == (True, before)


def test_keep_moves_one_scope_out_and_never_copies(place):
    with tn.scope():
        with tn.scope(), tn.budget("1MiB"):
            array = tn.ones(3, device=place)
            before = ledger(place)
            assert array.keep() is array
        assert (values(array).tolist(), ledger(place)) == ([1, 1, 1], before)
    assert array.disposed


def test_keep_starts_from_the_owning_scope():
    with tn.scope():
        array = tn.ones(1)
        with tn.scope():
            array.keep()
    assert not array.keep().disposed


def test_detach_leaves_every_scope():
    with tn.scope(), tn.scope():
        array = tn.ones(1).detach()
    assert not array.disposed


def test_temporaries_die_before_the_scope_ends():
    with tn.budget("1MiB") as budget, tn.scope():
        for _ in range(50):
            tn.empty(1000)
    assert budget.peak == 8000


def test_plain_arrays_are_counted_but_never_revoked():
    live = tn.stats().live
    with tn.scope():
        plain = np.arange(100)
    assert (get_handler_name(plain), get_handler_name()) == ("tenure", "default_allocator")
    assert (plain.sum(), tn.stats().live) == (4950, live + 800)


def test_context_can_be_entered_only_once():
    with tn.scope() as scope, pytest.raises(tn.TenureError, match="entered before"), scope:
        pass


@pytest.mark.parametrize("kind", [tn.scope, tn.Workspace])
def test_context_cannot_be_pickled_once_it_is_entered(kind):
    """cloudpickle finds it in the closure of a carried function."""
    with kind(), pytest.raises(TypeError, match=f"{kind.__name__.lower()}.* has been entered"):
        pickle.dumps([cell.cell_contents for cell in tn.carry(len).__closure__])


def test_context_can_be_copied_before_and_after_it_is_entered():
    template = tn.budget("1MiB")
    for size in 100, 200:
        with copy.copy(template) as budget:
            np.empty(size, "u1")
        assert (copy.copy(budget).peak, template.peak) == (size, 0)


def test_contexts_that_refer_to_each_other_are_collected():
    with tn.scope() as outer, tn.scope() as outer.inner:
        alive = weakref.ref(outer)
    del outer
    gc.collect()
    assert alive() is None


def yield_inside_a_scope():
    with tn.scope():
        yield tn.ones(1)


def test_generators_context_that_ends_inside_another_is_an_error():
    generator = yield_inside_a_scope()
    array = next(generator)
    with tn.scope():
        with pytest.raises(tn.TenureError, match="out of order"):
            generator.close()
        assert (array.disposed, get_handler_name()) == (True, "tenure")
    assert get_handler_name() == "default_allocator"


def test_context_that_ends_while_a_generators_is_open_is_an_error():
    generator = yield_inside_a_scope()
    with pytest.raises(tn.TenureError, match="out of order"), tn.scope():
        next(generator)
    generator.close()
    assert get_handler_name() == "default_allocator"


def test_tasks_have_their_own_scopes():
    async def step(pauses):
        with tn.scope():
            await asyncio.sleep(0)
            array = tn.ones(1)
            for _ in range(pauses):
                await asyncio.sleep(0)
            return array.disposed, array

    async def main():
        return await asyncio.gather(step(1), step(5))

    assert [(early, array.disposed) for early, array in asyncio.run(main())] == [(False, True)] * 2


def test_task_that_outlives_its_contexts_uses_the_nearest_open_ones():
    with tn.budget("1MiB") as outer, tn.scope():
        with tn.budget(8) as inner, tn.scope():
            task = contextvars.copy_context()
        array = task.run(tn.empty, 1000)
        assert not array.disposed
    assert (array.disposed, outer.peak, inner.peak) == (True, 8000, 0)


def test_new_thread_starts_outside_every_context():
    with tn.budget(8), tn.scope(), ThreadPoolExecutor(1) as pool:
        array = pool.submit(tn.ones, 1000).result()
    assert not array.disposed


def test_tasks_that_each_start_the_next_do_not_keep_old_contexts():
    scopes = weakref.WeakSet()

    async def step(left, done):
        with tn.scope() as scope:
            scopes.add(scope)
            if not left:
                gc.collect()
                return done.set_result(len(scopes))
            tasks[:] = [asyncio.create_task(step(left - 1, done))]
            return await asyncio.sleep(0)  # so that the next one starts while this scope is open

    async def main():
        done = asyncio.get_running_loop().create_future()
        await step(200, done)
        return await done

    tasks = []
    assert asyncio.run(main()) < 10
