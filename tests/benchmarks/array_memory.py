"""The peak memory and the time of expressions on Arrays, over the same on NumPy's arrays."""

import numpy as np

import tenure as tn
from benchmarks.harness.measure import in_fresh_process, seconds
from benchmarks.harness.report import at_most, print_table

MiB = 2**20
EXPRESSIONS = [
    "a * 2 + 1 - 3",
    "(a - a.mean()) / a.std()",
    "a * a + b * b",
    "-abs(a - b) ** 2",
    "1 / (1 + a * a)",
]


def measure(expression, rounds):
    """The ledger's peak and the least time, for NumPy's arrays and then for Tenure's."""
    run, values = eval(f"lambda a, b: {expression}"), np.linspace(0, 1, 32 * MiB // 8)
    pairs = [(make(values), make(values[::-1])) for make in (np.array, tn.array)]
    peaks, times = [0, 0], [[], []]
    for _ in range(3 * rounds):
        for index, pair in enumerate(pairs):
            with tn.budget("1GiB") as budget:
                times[index].append(seconds(lambda pair=pair: run(*pair)))
            peaks[index] = budget.peak
    return peaks, [min(each) for each in times]


def run(rounds):
    rows, worst = [], 0
    for expression in EXPRESSIONS:
        peaks, times = in_fresh_process(measure, expression, rounds)
        sizes = (f"{peak / MiB:.0f} MiB" for peak in peaks)
        rows.append([f"`{expression}`", *sizes, f"{times[1] / times[0]:.2f}"])
        worst = max(worst, peaks[1] / peaks[0])
    header = ["Expression", "Peak with ndarray", "Peak with Array", "Time over ndarray's"]
    print_table("Temporaries in expressions on arrays of 32 MiB", header, rows)
    return [at_most("Peak memory of an expression on Arrays over NumPy's, at worst", worst, 1.01)]
