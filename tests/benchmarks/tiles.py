"""Tiled jobs with a quarter of the memory, beside the same work in memory, and dask.array."""

import os
import statistics
import tempfile
from pathlib import Path

import numpy as np

import tenure as tn
from benchmarks.harness.measure import Peak, in_fresh_process, seconds
from benchmarks.harness.report import at_most, print_table
from support.proc import status

SIDE = 6000
BYTES = 8 * SIDE**2
# A quarter of the operands and the result, and the tile.
SETTINGS = {"matmul": (3 * BYTES // 4, 1500), "cholesky": (2 * BYTES // 4, 750)}
LIMITS = {"matmul": 1.15, "cholesky": 1.25}


def in_core(name, folder):
    """The arrays are loaded before the clock starts, and the result is not saved."""
    operands = [np.load(f"{folder}/{each}.npy") for each in "ab"[: 1 + (name == "matmul")]]
    return lambda: getattr(np.linalg, name)(*operands)


def tiled(name, folder):
    budget, tile = SETTINGS[name]

    def work():
        inputs = [tn.tiled.open(f"{folder}/{each}.npy", tile) for each in "ab"]
        out = tn.tiled.create(f"{folder}/out.npy", (SIDE, SIDE), tile=tile)
        getattr(tn.tiled, name)(*inputs[: 1 + (name == "matmul")], out=out).plan(budget).run()

    return work


def in_dask(name, folder):
    """It has no budget, so it gets the same tiles. Each of its threads has one of BLAS's."""
    import dask.array as da
    import scipy.linalg  # noqa: F401  # which it would load on the clock

    def work():
        maps = (np.load(f"{folder}/{each}.npy", "r") for each in "ab")
        a, b = (da.from_array(each, SETTINGS[name][1], name=False) for each in maps)
        out = np.lib.format.open_memmap(f"{folder}/out.npy", "w+", float, (SIDE, SIDE))
        da.store(a @ b if name == "matmul" else da.linalg.cholesky(a, lower=True), out, lock=False)
        out.flush()

    return work


def measure(contender, name, folder):
    work = globals()[contender](name, folder)
    before = status("RssAnon")
    with Peak("RssAnon") as peak:
        spent = seconds(work)
    Path(folder, "out.npy").unlink(missing_ok=True)
    return spent, peak.value - before


def planning():
    a, b, c = (tn.tiled.wrap(each, 1) for each in np.empty((3, 47, 47)))
    return seconds(lambda: tn.tiled.matmul(a, b, c).plan(max_tiles=128))


def loads():
    a, b, c = (tn.tiled.wrap(each, 1) for each in np.empty((3, 32, 32)))
    jobs = {
        "matmul": (tn.tiled.matmul(a, b, c), 2, 1.45),
        "cholesky": (tn.tiled.cholesky(a, c), 1 / 18**0.5, 1.8),
    }
    return [
        at_most(
            f"Loads of {name} with room for {room}, over the bound",
            job.plan(max_tiles=room).loads / (factor * 32**3 / room**0.5),
            limit,
        )
        for name, (job, factor, limit) in jobs.items()
        for room in (64, 128, 256)
    ]


def run(rounds):
    targets, rows = [*loads(), at_most("Planning 103,823 tasks", planning(), 10, " s")], []
    with tempfile.TemporaryDirectory() as folder:
        b = np.random.default_rng(0).random((SIDE, SIDE))
        np.save(f"{folder}/a.npy", b + b.T + 2 * SIDE * np.eye(SIDE))
        np.save(f"{folder}/b.npy", b)
        os.sync()
        for name, limit in LIMITS.items():
            runs = [
                [
                    in_fresh_process(measure, "in_core", name, folder, all_cores=True),
                    in_fresh_process(measure, "tiled", name, folder, all_cores=True),
                    in_fresh_process(
                        measure, "in_dask", name, folder, all_cores=True, OPENBLAS_NUM_THREADS="1"
                    ),
                ]
                for _ in range(rounds)
            ]
            medians = np.median(runs, 0)
            cells = [f"{spent:.2f} s, {size / 2**20:.0f} MiB" for spent, size in medians[1:]]
            rows.append(
                [name, f"{SETTINGS[name][0] / 2**20:.0f} MiB", f"{medians[0, 0]:.2f} s", *cells]
            )
            for rival, column, most in ("NumPy in memory", 0, limit), ("dask.array", 2, 1):
                ratio = statistics.median(each[1][0] / each[column][0] for each in runs)
                targets.append(at_most(f"Tiled {name}'s time over {rival}", ratio, most))
    print_table(f"Tiles at n = {SIDE}", ["Job", "Budget", "In memory", "Tiled", "dask.array"], rows)
    return targets
