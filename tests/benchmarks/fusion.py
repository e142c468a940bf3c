"""`tn.fuse` against hand-written `out=` code, numexpr and Numba, on five kinds of expression.

Each fused call records the function and allocates its result. `out=` code and numexpr are given
their buffers.
"""

import functools
import inspect
import math
import os
import random
import statistics
import time

import numpy as np

import tenure as tn
from benchmarks import workloads
from benchmarks.harness.measure import in_fresh_process, seconds
from benchmarks.harness.report import Target, at_least, at_most, print_table

KiB, MiB = 2**10, 2**20
SIZES = {KiB: 200, MiB: 15, 16 * MiB: 3, 128 * MiB: 1}  # each with its calls in a turn
LARGE = 16 * MiB, 128 * MiB

_SPREAD = "(sqrt(years) * 0.3)"
_D1 = f"((log(price / strike) + years * 0.065) / {_SPREAD})"
_D2 = f"({_D1} - {_SPREAD})"
_NORMAL = "((tanh(({0} * {0} * 0.0357 + 0.7979) * {0}) + 1.0) * 0.5)"
_LEVEL = "(where(image * gain > knee, image * gain * slope + lift, image * gain) * top)"
_FLOAT32 = {"knee": 0.8, "slope": 0.25, "lift": 0.6, "top": 255, "zero": 0}

# Each with its text for numexpr, which finds the repeated parts itself. numexpr has no bytes, so it
# leaves the image as float32.
EXPRESSIONS = {
    "Arithmetic": (workloads.chain, "(a * b + c) * (a - b) / (c + 2.0)"),
    "Stencil": (workloads.stencil, "(north + south + west + east - centre * 4.0) * 0.1 + centre"),
    "Black-Scholes": (
        workloads.black_scholes,
        f"{_NORMAL.format(_D1)} * price - {_NORMAL.format(_D2)} * (exp(years * -0.02) * strike)",
    ),
    "Tone mapping": (
        workloads.tone_mapping,
        f"where({_LEVEL} > top, top, where({_LEVEL} < zero, zero, {_LEVEL}))",
    ),
    "Chi-squared": (workloads.chi_squared, "sum(((measured - model) / error) ** 2)"),
}


def with_numexpr(text, plain, threads):
    import numexpr

    names = dict(zip(inspect.signature(plain.func).parameters, plain.args, strict=True))
    names |= {name: np.float32(value) for name, value in _FLOAT32.items()}
    out = numexpr.evaluate(text, names)

    def step():
        return numexpr.evaluate(text, names, out=out if out.ndim else None)

    step.prepare = lambda: numexpr.set_num_threads(threads)
    return step


@functools.cache
def compiled(name, parallel):
    """Numba compiles the same function, and the functions that it calls."""
    import numba

    function = EXPRESSIONS[name][0](KiB)[0].func
    for cell in function.__closure__ or ():
        if callable(cell.cell_contents):
            cell.cell_contents = numba.njit(cell.cell_contents, inline="always")
    return numba.njit(function, parallel=parallel)


def contenders(name, size):
    workload, text = EXPRESSIONS[name]
    plain, by_hand = workload(size)
    steps = {"out=": by_hand, "plain": plain} if size == KiB else {"out=": by_hand}
    steps["fused"] = functools.partial(tn.fuse(plain.func), *plain.args)
    for threads in (1, 2) if size > KiB else ():
        steps[f"fused {threads}"] = functools.partial(
            tn.fuse(plain.func, threads=threads), *plain.args
        )
        if size in LARGE:
            steps[f"numexpr {threads}"] = with_numexpr(text, plain, threads)
            steps[f"Numba {threads}"] = functools.partial(compiled(name, threads > 1), *plain.args)
    if size in LARGE:
        del steps["fused"]
    expected = by_hand().copy()
    for contender, step in steps.items():  # Numba computes the image in float64
        slack = 1 if expected.dtype == np.uint8 and "fused" not in contender else 0
        np.testing.assert_allclose(np.float64(step()), expected, 1e-9, slack, err_msg=contender)
    return steps


def race(name, rounds):
    """By size, each contender's median time over that of `out=` in the same turn."""
    results, rng = [], random.Random(0)
    for size, calls in SIZES.items():
        steps = contenders(name, size)
        times = {contender: [] for contender in steps}
        for _ in range(2 * rounds):
            for contender in rng.sample(list(steps), len(steps)):
                step = steps[contender]
                getattr(step, "prepare", int)()
                time.sleep(0.005)  # for the last contender's threads to stop spinning
                if size < max(SIZES):
                    step()
                times[contender].append(statistics.median(seconds(step) for _ in range(calls)))
        base = np.array(times["out="])
        ratios = {contender: np.median(each / base) for contender, each in times.items()}
        results.append(ratios | {"seconds": np.median(base)})
    return results


def extra_memory(name, threads):
    """The ledger's peak during a fused call, less the result, for each thread."""
    plain, _ = EXPRESSIONS[name][0](max(SIZES))
    with tn.budget("1GiB") as budget:
        result = tn.fuse(plain.func, threads=threads)(*plain.args)
    return (budget.peak - result.nbytes) / threads


def mean(values):
    return math.exp(statistics.fmean(map(math.log, values)))


def run(rounds):
    if len(os.sched_getaffinity(0)) < 2:
        return [Target("tn.fuse", "needs two cores", None)]
    times = {}
    for name in EXPRESSIONS:
        found = in_fresh_process(
            race, name, rounds, all_cores=True, NUMBA_THREADING_LAYER="workqueue"
        )
        times |= {(name, size): each for size, each in zip(SIZES, found, strict=True)}

    columns = [
        f"{rival} {threads}" for rival in ("fused", "numexpr", "Numba") for threads in (1, 2)
    ]
    large = {case: each for case, each in times.items() if case[1] in LARGE}
    rows = [
        [f"{name}, {size // MiB} MiB", f"{each['seconds'] * 1e3:,.1f} ms"]
        + [f"{1 / each[column]:.2f}" for column in columns]
        for (name, size), each in large.items()
    ]
    speeds = {column: mean(1 / each[column] for each in large.values()) for column in columns}
    rows.append(["Geometric mean", "", *(f"{speeds[column]:.2f}" for column in columns)])
    print_table("Speed over out= code, by threads", ["Expression", "out= takes", *columns], rows)

    medium = {name: 1 / times[name, MiB]["fused"] for name in EXPRESSIONS}
    alone = {name: 1 / times[name, MiB]["fused 1"] for name in EXPRESSIONS}
    small = {name: times[name, KiB]["fused"] / times[name, KiB]["plain"] for name in EXPRESSIONS}
    memory = {name: max(extra_memory(name, n) for n in (1, 2)) / KiB for name in EXPRESSIONS}
    header = ["Expression", "Speed at 1 MiB", "On one thread", "Time at 1 KiB", "KiB a thread"]
    rows = [
        [name, *(f"{each[name]:.2f}" for each in (medium, alone, small)), f"{memory[name]:.0f}"]
        for name in EXPRESSIONS
    ]
    print_table("Smaller arrays, and memory beyond the results", header, rows)
    return [
        at_least("fused, one thread, speed over out=", speeds["fused 1"], 1.35),
        at_least("fused, two threads, speed over out=", speeds["fused 2"], 2.1),
        at_least("fused, one thread, over numexpr", speeds["fused 1"] / speeds["numexpr 1"], 1.3),
        at_least("fused, two threads, over numexpr", speeds["fused 2"] / speeds["numexpr 2"], 1.3),
        at_least("fused at 1 MiB, speed over out=", mean(medium.values()), 1.0),
        at_most("fused at 1 KiB, the worst time over the plain function", max(small.values()), 3),
        at_most("fused, the most memory beyond the results", max(memory.values()), 1024, " KiB"),
    ]
