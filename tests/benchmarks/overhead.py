"""What Tenure adds to one small call, and how that grows with the number of live arrays."""

import contextlib
import gc
import random
import statistics
import timeit

import numpy as np

import tenure as tn
from benchmarks.harness.measure import in_fresh_process, seconds
from benchmarks.harness.report import at_most, print_table

ITEMS = 128  # 1 KiB
CALLS = 2000
TURNS = 60


@contextlib.contextmanager
def installed():
    tn.install()
    yield
    tn.uninstall()


CONTEXTS = {
    "no context": contextlib.nullcontext,
    "scope": tn.scope,
    "budget": lambda: tn.budget("1GiB"),
    "workspace": lambda: tn.Workspace("1MiB"),
    "install": installed,
}
PLAIN = [
    "np.empty(128)",
    "np.zeros(128)",
    "a + b",
    "a * b + a - b",
    "[a + b for _ in range(100)]",
]
OPERATORS = ["a + b", "a * 2.0", "-a", "a < b", "a[1:]", "c = a; c += b", "plain + a"]
FUNCTIONS = ["np.sqrt(a)", "np.add(a, b, out=b)", "np.sum(a)"]  # shown, but with no target


def time_calls(statement, contenders):
    """The median seconds of a call, for each (array module, context). They take short turns, and so
    meet the same noise."""
    times = [[] for _ in contenders]
    calls = CALLS // 100 if "range(100)" in statement else CALLS
    for _ in range(TURNS):
        for own, (module, context) in zip(times, contenders, strict=True):
            ones = {"np": np.ones, "tn": tn.ones}[module]
            names = {"np": np, "a": ones(ITEMS), "b": ones(ITEMS), "plain": np.ones(ITEMS)}
            timer = timeit.Timer(statement, globals=names)
            with CONTEXTS[context]():
                own.append(timer.timeit(calls) / calls)
    return [statistics.median(each) for each in times]


def race(statement, contenders, rounds):
    """Stock NumPy's time and each contender's, from each round."""
    stock = ("np", "no context")
    return [in_fresh_process(time_calls, statement, [stock, *contenders]) for _ in range(rounds)]


def plain_arrays(rounds):
    contexts, rows, worst = list(CONTEXTS)[1:], [], 0
    for statement in PLAIN:
        stock, *others = np.transpose(race(statement, [("np", each) for each in contexts], rounds))
        ratios = np.median(others / stock, axis=1)
        rows.append([statement, f"{np.median(stock) * 1e9:.0f} ns", *(f"{r:.2f}" for r in ratios)])
        worst = max(worst, *ratios)
    print_table("Plain arrays of 1 KiB: time over stock", ["Call", "Stock takes", *contexts], rows)
    return at_most("Plain arrays of 1 KiB, over stock, at worst", worst, 1.05)


def operators(rounds):
    contexts, rows, worst = ["no context", "scope", "workspace"], [], 0
    for statement in OPERATORS + FUNCTIONS:
        stock, *others = np.transpose(race(statement, [("tn", each) for each in contexts], rounds))
        added = np.median(others - stock, axis=1) * 1e6
        rows.append([statement, f"{np.median(stock) * 1e9:.0f} ns", *(f"{a:.2f}" for a in added)])
        worst = max(worst, *added) if statement in OPERATORS else worst
    print_table("Arrays of 1 KiB: µs added", ["Call", "NumPy takes", *contexts], rows)
    return at_most("An Array operator, added to NumPy's, at worst", worst, 2, " µs")


def time_replacing(live, module, context):
    """The seconds to free one of `live` arrays, chosen at random, and allocate another."""
    rng, empty = random.Random(0), {"np": np.empty, "tn": tn.empty}[module]
    turns = [(rng.randrange(live), rng.randrange(1, 64)) for _ in range(200_000)]

    def replace():
        for index, items in turns:
            arrays[index] = empty(items)

    with tn.Workspace() if context == "workspace" else CONTEXTS[context]():
        arrays = [empty(rng.randrange(1, 64)) for _ in range(live)]
        gc.collect()
        return seconds(replace) / len(turns)


def scaling(rounds):
    cases = {
        "stock NumPy": ("np", "no context"),
        "plain, in a scope": ("np", "scope"),
        "plain, in a workspace": ("np", "workspace"),
        "Arrays, in a scope": ("tn", "scope"),
    }
    rows, ratios = [], []
    for name, case in cases.items():
        times = [
            [in_fresh_process(time_replacing, live, *case) for live in (100_000, 1_000_000)]
            for _ in range(rounds)
        ]
        few, many = np.median(times, axis=0)
        ratios.append(many / few)
        rows.append([name, f"{few * 1e9:.0f} ns", f"{many * 1e9:.0f} ns", f"{many / few:.2f}"])
    header = ["Arrays", "100,000 live", "1,000,000 live", "Ratio"]
    print_table("Freeing a random array and allocating another", header, rows)
    return at_most("A million live arrays over 100,000, at worst", max(ratios[1:]), 2)


def run(rounds):
    return [plain_arrays(rounds), operators(rounds), scaling(rounds)]
