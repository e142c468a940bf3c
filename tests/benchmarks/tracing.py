"""What a trace costs."""

import statistics
import timeit

import numpy as np

import tenure as tn
from benchmarks.harness.measure import in_fresh_process
from benchmarks.harness.report import at_most, print_table

TURNS = 40
SIZES = {"1 MiB": (2**17, 100), "1 KiB": (2**7, 10_000)}  # items, and steps in a turn


def ratio(items, steps):
    """Each turn has a new trace, which is when it samples most often."""
    a, b = np.ones((2, items))

    def turn(context):
        with context():
            return timeit.timeit(lambda: (a + b) * (a - b), number=steps)

    return statistics.median(turn(tn.trace) / turn(tn.scope) for _ in range(TURNS))


def run(rounds):
    found = {
        name: statistics.median(in_fresh_process(ratio, *size) for _ in range(rounds))
        for name, size in SIZES.items()
    }
    rows = [[name, f"{value:.2f}"] for name, value in found.items()]
    print_table("Tracing", ["Temporaries of", "Time over a scope"], rows)
    return [at_most("A traced loop of 1 MiB temporaries, over an untraced", found["1 MiB"], 1.1)]
