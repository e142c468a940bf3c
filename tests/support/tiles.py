"""Random matrices, and tiled jobs over them in files."""

import contextlib
from pathlib import Path

import numpy as np

import tenure as tn


def sample(shape, dtype="d"):
    rng = np.random.default_rng([len(shape), *shape])
    parts = rng.uniform(-4, 4, shape) + 1j * rng.uniform(-4, 4, shape)
    return (parts if np.dtype(dtype).kind == "c" else parts.real).astype(dtype)


def definite(side, dtype="d"):
    matrix = sample((side, side), dtype)
    return (matrix + matrix.conj().T + 12 * side * np.eye(side)).astype(dtype)


def saved(path, matrix, tile):
    np.save(path, matrix)
    return tn.tiled.open(path, tile)


def held_files(folder):
    """Return the files in a folder that any thread of this process has open."""
    found = set()
    for thread in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):  # it has ended since it was listed
            for link in (thread / "fd").iterdir():
                with contextlib.suppress(OSError):
                    found.add(link.readlink())
    return [path for path in found if folder in path.parents]


def product_job(folder, a, b, tile, dtype=None):
    """Its result will be in out.npy."""
    shape, dtype = (len(a), b.shape[1]), dtype or np.result_type(a, b)
    out = tn.tiled.create(folder / "out.npy", shape, dtype, tile)
    return tn.tiled.matmul(saved(folder / "a.npy", a, tile), saved(folder / "b.npy", b, tile), out)


def cholesky_job(folder, a, tile):
    out = tn.tiled.create(folder / "out.npy", a.shape, a.dtype, tile)
    return tn.tiled.cholesky(saved(folder / "a.npy", a, tile), out=out)


def figures(plan_or_result):
    return [getattr(plan_or_result, name) for name in ("loads", "stores", "traffic", "peak_tiles")]


def run_as_planned(job, device="cpu", **limits):
    """Run a job under a budget of its plan's peak, and check the plan's figures against the run."""
    plan = job.plan(device=device, **limits)
    with tn.budget(plan.peak, device=device) as budget:
        result = plan.run()
    assert (figures(result), budget.peak) == (figures(plan), plan.peak)
    assert plan.peak <= limits.get("budget", plan.peak)
    assert plan.peak_tiles <= limits.get("max_tiles", plan.peak_tiles)
    return plan
