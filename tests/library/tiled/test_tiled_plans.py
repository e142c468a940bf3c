import math
import random

import numpy as np
import pytest

import tenure as tn
from tenure.tiled import Job, Task


def grid(rows, columns):
    return tn.tiled.wrap(np.empty((rows, columns)), tile=1)


def product(rows, columns, terms):
    return tn.tiled.matmul(grid(rows, terms), grid(terms, columns), out=grid(rows, columns))


def factoring(side):
    return tn.tiled.cholesky(grid(side, side), out=grid(side, side))


def nothing(*tiles):
    pass


@pytest.mark.slow
@pytest.mark.parametrize("capacity", [64, 128, 256])
def test_loads_are_near_the_bound_and_each_tile_is_stored_once(capacity):
    plan, bound = product(32, 32, 32).plan(max_tiles=capacity), 2 * 32**3 / math.sqrt(capacity)
    assert (plan.lower_bound, plan.stores) == (int(bound), 32 * 32)
    assert plan.loads <= 1.45 * bound
    plan, bound = factoring(32).plan(max_tiles=capacity), 32**3 / (3 * math.sqrt(2 * capacity))
    assert (plan.lower_bound, plan.stores) == (max(int(bound), 528), 528)
    assert plan.loads <= 1.8 * bound


@pytest.mark.slow
def test_any_shape_respects_its_capacity_and_its_bound():
    rng = random.Random(0)
    for _ in range(150):
        (m, n, k), capacity = rng.choices(range(1, 13), k=3), rng.randint(3, 60)
        for job, outputs in (product(m, n, k), m * n), (factoring(m), m * (m + 1) // 2):
            plan = job.plan(max_tiles=capacity)
            assert plan.stores == outputs
            assert plan.lower_bound <= plan.loads
            assert plan.peak == 8 * plan.peak_tiles <= 8 * capacity


def test_each_tile_is_loaded_once_if_all_fit():
    assert product(4, 5, 6).plan("1GiB").loads == 4 * 6 + 6 * 5
    assert factoring(6).plan("1GiB").loads == 21


def test_tile_whose_next_use_is_furthest_is_evicted():
    a = grid(1, 5)
    job = Job(Task(nothing, [a[0, j]]) for j in [0, 1, 2, 3, 0, 1, 4, 0, 1, 2, 3, 4])
    plan = job.plan(max_tiles=3)  # Belady's own example, on which LRU takes 10
    assert (plan.loads, plan.stores, plan.lower_bound) == (7, 0, 5)


def test_error_gives_the_smallest_budget_that_fits():
    job = product(4, 4, 4)
    for limits in {"budget": 23}, {"max_tiles": 2}, {"budget": 0, "max_tiles": -1}:
        with pytest.raises(tn.OutOfMemory, match=r"budget of 24 bytes .* max_tiles=3"):
            job.plan(**limits)
    assert job.plan(24).peak == 24


def test_planning_needs_neither_the_gpu_nor_the_files(tmp_path):
    np.save(tmp_path / "a.npy", np.eye(256))
    a = tn.tiled.open(tmp_path / "a.npy", 64)
    job = tn.tiled.cholesky(a, out=tn.tiled.create(tmp_path / "l.npy", a.shape, a.dtype, 64))
    (tmp_path / "a.npy").unlink()
    assert str(job.plan("1MiB", device="cuda:7")).splitlines() == [
        "Plan for cholesky: 20 tasks",
        "  loads    10 tiles; the lower bound is 10 (1.00 times that)",
        "  stores   10 tiles",
        "  peak     352 KiB on cuda:7, with 10 tiles; 96 KiB pinned",
        "  traffic  320 KiB from file to pinned",
        "           320 KiB from pinned to cuda:7",
        "           320 KiB from cuda:7 to pinned",
        "           320 KiB from pinned to file",
    ]


A, B = grid(2, 2), grid(2, 2)
SHARED = np.empty((4, 4))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: tn.tiled.matmul(A, grid(3, 2), B), r"shapes do not match.*\(2, 2\) and \(3, 2\)"),
        (lambda: tn.tiled.matmul(A, A, grid(2, 3)), r"cannot give \(2, 3\)"),
        (lambda: tn.tiled.matmul(A, A, tn.tiled.wrap(np.eye(2), 2)), "tiles do not match"),
        (lambda: tn.tiled.matmul(A, B, B), "must not alias"),
        (lambda: tn.tiled.map(abs, *map(tn.tiled.wrap, [SHARED, SHARED.T])), "must not alias"),
        (lambda: tn.tiled.matmul(A, np.eye(2), B), "not a ndarray"),
        (lambda: tn.tiled.cholesky(A, tn.tiled.wrap(np.eye(2, dtype=int), 1)), "needs float64"),
        (lambda: tn.tiled.cholesky(tn.tiled.wrap(np.eye(2) * 1j, 1), B), "needs complex128"),
        (lambda: tn.tiled.cholesky(grid(2, 3), grid(2, 3)), "square matrix"),
        (lambda: tn.tiled.cholesky(tn.tiled.wrap(np.eye(2), (1, 2)), B), "square tiles"),
        (lambda: tn.tiled.map(abs, A, tn.tiled.wrap(np.broadcast_to(1.0, (2, 2)))), "read-only"),
        (lambda: tn.tiled.map(3, A, B), "needs a function"),
        (lambda: product(200, 200, 200), "at most 2,000,000 tasks"),
        (lambda: tn.tiled.wrap(np.ones(3)), "only a matrix"),
        (lambda: tn.tiled.wrap([[1]]), "not a list"),
        (lambda: tn.tiled.wrap(np.array([["a"]])), "only numbers"),
        (lambda: tn.tiled.wrap(SHARED, 0), "at least 1"),
        (lambda: tn.tiled.wrap(SHARED, 1.5), "whole number"),
        (lambda: A[2, 0], "no tile"),
        (lambda: A[0], "row and column"),
        (lambda: Job([nothing]), "made of Task"),
        (lambda: Job([Task(nothing, A[0, 0])]), "lists of tiles"),
        (lambda: Job([Task(nothing, [A])]), "lists of tiles"),
        (lambda: Job([Task(nothing, A)]), "lists of tiles"),
        (lambda: Job([Task(nothing)]), "needs a tile"),
        (lambda: factoring(2).plan(), "needs a budget"),
        (lambda: factoring(2).plan(max_tiles=3.5), "whole number"),
        (lambda: factoring(2).plan(99, device="pinned"), "device must be .* not 'pinned'"),
    ],
)
def test_mistake_is_named(attempt, message):
    with pytest.raises(tn.TenureError, match=message):
        attempt()
