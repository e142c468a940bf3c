"""A real GPU: Tenure's allocations, copies and products against CuPy's."""

import contextlib
import importlib.util

import numpy as np

import tenure as tn
from benchmarks.measure import seconds
from benchmarks.report import Target, at_most, print_table
from support.gpu import is_simulated

GPU = "cuda:0"
MiB = 2**20
TURNS = 10
PROMISES = (
    "GPU allocation, time over CuPy's pool",
    "GPU transfers, share of a plain pinned copy's speed",
    "GPU matmul, share of CuPy's speed",
)


def why_not():
    try:
        tn.stats(GPU)
    except tn.TenureError as error:
        return str(error).splitlines()[0]
    if is_simulated():
        return "the driver is simulated, and its times would mean nothing"
    return None if importlib.util.find_spec("cupy") else "CuPy is not installed"


def race(ours, theirs, rounds):
    """The median seconds of each, and of their ratio. They take turns, each ending idle."""

    def to_the_end(step):
        return seconds(lambda: (step(), tn.cuda.synchronize()))

    times = np.array([[to_the_end(ours), to_the_end(theirs)] for _ in range(1 + rounds * TURNS)])
    return *np.median(times[1:], axis=0), np.median(times[1:, 0] / times[1:, 1])


def allocations(cupy, size):
    def loop(block):
        with block():
            for _ in range(1000):
                cupy.empty(size, "u1")

    return lambda: loop(tn.scope), lambda: loop(contextlib.nullcontext)


def transfers(cupy, size):
    """Tenure allocates the destination each time, and the plain copy does not."""
    runtime = cupy.cuda.runtime
    host, device = cupy.cuda.alloc_pinned_memory(size), cupy.empty(size, "u1")
    sources = {place: tn.ones(size, "u1", device=place) for place in ("cpu", "pinned", GPU)}

    def up():
        runtime.memcpyAsync(device.data.ptr, host.ptr, size, runtime.memcpyHostToDevice, 0)

    def down():
        runtime.memcpyAsync(host.ptr, device.data.ptr, size, runtime.memcpyDeviceToHost, 0)

    return {
        "pinned to GPU": (lambda: sources["pinned"].to(GPU), up),
        "GPU to pinned": (lambda: sources[GPU].to("pinned"), down),
        "cpu to GPU": (lambda: sources["cpu"].to(GPU), up),
        "GPU to cpu": (lambda: sources[GPU].to("cpu"), down),
    }


def products(cupy, side, dtype):
    host = np.random.default_rng(0).random((side, side), dtype)
    ours, theirs = tn.array(host, device=GPU), cupy.asarray(host)
    return lambda: tn.linalg.matmul(ours, ours), lambda: cupy.matmul(theirs, theirs)


def measure(cupy, rounds, *, copied=256 * MiB, side=4096):
    rows = []

    def ratio(name, pair):
        ours, theirs, over = race(*pair, rounds)
        rows.append([name, f"{ours * 1e3:.3g} ms", f"{theirs * 1e3:.3g} ms", f"{over:.2f}"])
        return over

    def at_least(promise, ratios):
        share = 1 / max(ratios)
        return Target(f"{promise}: at least 0.95", f"{share:.3f}", bool(share >= 0.95))

    sizes = {"1 KiB": 1024, "16 MiB": 16 * MiB}
    allocating = [ratio(f"1,000 of {name}", allocations(cupy, sizes[name])) for name in sizes]
    copying = {name: ratio(name, pair) for name, pair in transfers(cupy, copied).items()}
    multiplying = [ratio(f"matmul, {each}", products(cupy, side, each)) for each in ("f4", "f8")]
    print_table("On a GPU", ["Work", "Tenure", "CuPy or a pinned copy", "Ratio"], rows)
    return [
        at_most(PROMISES[0], max(allocating), 1),
        at_least(PROMISES[1], [over for name, over in copying.items() if "pinned" in name]),
        at_least(PROMISES[2], multiplying),
    ]


def run(rounds):
    if reason := why_not():
        return [Target(promise, reason, None) for promise in PROMISES]
    return measure(importlib.import_module("cupy"), rounds)
