"""A fused call needs little memory beyond its results, and the ledger sees all of it."""

import numpy as np
import pytest

import tenure as tn
from support.library import MiB, ledger

ITEMS = 2**19  # 4 MiB of float64
ORDER = np.arange(2**16)


def named_steps(a, b):
    difference = a - b
    scale = np.sqrt((difference * difference).mean())
    difference /= scale + 1
    return np.exp(difference, out=difference), difference.min(), difference.max()


def stencil(a, _):
    u = a.reshape(512, -1)
    return (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4 - u[1:-1, 1:-1]


def distances(a, b):
    points, centres = a[:6000].reshape(-1, 3), b[:600].reshape(-1, 3)
    return ((points[:, None] - centres[None]) ** 2).min(axis=(1, 2))


@tn.fuse
def inner(a):
    return a * a + 1


def in_a_scope(a, b):
    with tn.scope(), np.errstate(all="ignore"):
        return ((a + b) / (a - b) > 0).any()


FUNCTIONS = {
    "chain": lambda a, b: (a * b + 2) * (a - b) / (b + 2),
    "several results": lambda a, b: (*divmod(a + b, 3), (a > b).astype("f4")),
    "where and clip": lambda a, b: np.where(a > b, a * 2, 0).clip(1, 5).astype("u1"),
    "named steps": named_steps,
    "stencil": stencil,
    "distances": distances,
    "transposed": lambda a, b: a.reshape(512, -1).T * 2 + b.reshape(-1, 512) * 3,
    "sum along an axis": lambda a, _: (a.reshape(64, -1) * 2).sum(0),
    "another fused function": lambda a, b: inner(a + b) * 2,
    "in a scope": in_a_scope,
    "isinstance": lambda a, b: a * 2 + b * 3 if isinstance(a, np.ndarray | tn.Array) else None,
}


@pytest.mark.parametrize("make", [np.array, tn.array], ids=["ndarray", "Array"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_no_temporary_is_made(name, make):
    a, b = map(make, np.random.default_rng(0).random((2, ITEMS)))
    function, before = FUNCTIONS[name], ledger()
    with tn.budget("1GiB") as budget:
        found = tn.fuse(function, threads=1)(a, b)
    found, expected = (each if type(each) is tuple else (each,) for each in (found, function(a, b)))
    assert 0 < budget.peak - sum(each.nbytes for each in found if each.ndim) < MiB
    for each, other in zip(found, expected, strict=True):
        assert type(each) is type(other)
        np.testing.assert_allclose(each, other, rtol=1e-12)
    del found, expected, each, other
    assert ledger() == before


def test_small_arguments_that_broadcast_to_a_large_array_are_fused_every_time():
    function, a = tn.fuse(lambda a, b: np.exp(a[:, None] - b).sum(), threads=1), np.zeros(1000)
    for _ in range(2):
        with tn.budget("1MiB"):
            assert function(a, a) == 10**6


def test_small_call_gets_the_real_arrays_from_the_second_time():
    seen = []
    function = tn.fuse(lambda a: seen.append(a) or a + 1)
    function(np.ones(3)), function(given := np.ones(3))
    assert seen[1] is given


@pytest.mark.parametrize(
    "step",
    [
        lambda total, a, _: total * 0.5 + a,
        lambda total, a, foreign: total + a * foreign,
        lambda total, a, _: total + a[ORDER],
        lambda total, a, _: total + a * ((total + 1).max() > 0),
    ],
    ids=["elementwise", "stored", "indexed", "reduced"],
)
def test_long_loop_holds_only_a_few_arrays(step):
    a, foreign = np.ones(2**16), np.ones(2**16)

    def loop(a):
        total = a * 0
        for _ in range(150):
            total = step(total, a, foreign)
        return total

    with tn.budget(8 * a.nbytes):
        found = tn.fuse(loop, threads=1)(a)
    assert np.array_equal(found, loop(a))


def test_result_that_passes_the_budget_raises_and_leaves_nothing():
    a, before = np.ones(ITEMS), ledger()
    with tn.budget("1MiB"), pytest.raises(tn.OutOfMemory, match="the budget of 1 MiB"):
        inner(a)
    assert ledger() == before
    assert inner(a)[-1] == 2


def test_results_that_are_arrays_belong_to_the_scope_that_made_them():
    @tn.fuse
    def function(a):
        with tn.scope():
            lost, kept = a + 1, (a + 2).keep()
        return a * 2, kept, lost

    with tn.scope():
        result, kept, lost = function(tn.ones(2**16))
        assert (type(result), result[0], kept[0], lost.disposed) == (tn.Array, 2, 3, True)
        with pytest.raises(tn.DisposedError):
            lost + 1
    assert result.disposed
    assert kept.disposed


def test_scoped_function_can_be_fused():
    function = tn.fuse(tn.scoped(lambda a: a * 2 + a * 3), threads=1)
    a = tn.ones(ITEMS)
    with tn.budget(a.nbytes + MiB):
        assert function(a)[0] == 5


def test_array_on_a_gpu_runs_unfused(gpu, cupy):
    a = tn.ones(2**16, device=gpu)
    assert inner(a).to("cpu")[0] == 2
    assert "nothing is fused" in inner.explain(a)
