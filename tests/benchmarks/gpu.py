"""A real GPU: Tenure's allocations, views, copies and products against CuPy's."""

import importlib.util

import numpy as np

import tenure as tn
from benchmarks.harness.measure import seconds
from benchmarks.harness.report import Target, at_least, at_most, print_table
from support.gpu import is_simulated

GPU = "cuda:0"
MiB = 2**20
TURNS = 10
PROMISES = (
    "GPU allocation, time over CuPy's pool",
    "GPU allocation, time over an allocator that does nothing",
    "GPU indexing, time over CuPy's",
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


def under(cupy, allocator, step):
    """CuPy alone. Once a context has been opened, its own allocator is behind Tenure's hook."""

    def run():
        with cupy.cuda.using_allocator(allocator):
            step()

    return run


def allocations(cupy, size, allocator):
    def loop():
        for _ in range(1000):
            cupy.empty(size, "u1")

    def in_a_scope():
        with tn.scope():
            loop()

    return in_a_scope, under(cupy, allocator, loop)


def doing_nothing(pointer):
    return lambda size: pointer


def views(cupy, pool):
    def loop(array):
        for _ in range(250):
            array[1], array[1:], array[1:5, ::2], array[1, 2]

    ours, theirs = tn.empty((8, 8), device=GPU), cupy.ndarray((8, 8), float, pool(512))
    return lambda: loop(ours), lambda: loop(theirs)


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


def products(cupy, pool, side, dtype):
    host = np.random.default_rng(0).random((side, side), dtype)
    ours, theirs = tn.array(host, device=GPU), cupy.asarray(host)
    return lambda: tn.linalg.matmul(ours, ours), under(
        cupy, pool, lambda: cupy.matmul(theirs, theirs)
    )


def measure(cupy, pool, rounds, *, copied=256 * MiB, side=4096):
    """`pool` is the allocator that CuPy would have without Tenure."""
    rows = []

    def ratio(name, pair):
        ours, theirs, over = race(*pair, rounds)
        rows.append([name, f"{ours * 1e3:.3g} ms", f"{theirs * 1e3:.3g} ms", f"{over:.2f}"])
        return over

    sizes = {"1 KiB": 1024, "16 MiB": 16 * MiB}
    allocating = [ratio(f"1,000 of {name}", allocations(cupy, sizes[name], pool)) for name in sizes]
    idle = allocations(cupy, 1024, doing_nothing(pool(1024)))
    hooking = ratio("1,000 of 1 KiB, against no allocator", idle)
    indexing = ratio("1,000 views", views(cupy, pool))
    copying = {name: ratio(name, pair) for name, pair in transfers(cupy, copied).items()}
    multiplying = [ratio(f"matmul, {t}", products(cupy, pool, side, t)) for t in ("f4", "f8")]
    print_table("On a GPU", ["Work", "Tenure", "CuPy or a pinned copy", "Ratio"], rows)
    return [
        at_most(PROMISES[0], max(allocating), 1),
        at_most(PROMISES[1], hooking, 1.75),
        at_most(PROMISES[2], indexing, 5),
        at_least(PROMISES[3], 1 / max(copying[name] for name in copying if "pinned" in name), 0.95),
        at_least(PROMISES[4], 1 / max(multiplying), 0.95),
    ]


def run(rounds):
    if reason := why_not():
        return [Target(promise, reason, None) for promise in PROMISES]
    cupy = importlib.import_module("cupy")
    return measure(cupy, cupy.get_default_memory_pool().malloc, rounds)
