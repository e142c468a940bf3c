"""Ten times the work should take about ten times the processor's time."""

import contextlib
import tempfile
import time

import numpy as np

import tenure as tn
from benchmarks.harness.measure import in_fresh_process
from benchmarks.harness.report import at_most, print_table


def spill(count, folder):
    with tn.budget(0, spill=folder):
        for array in [np.empty(270_000, np.uint8) for _ in range(count)]:
            tn.locate(array)


def nest(count, folder):
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(tn.scope())
            tn.empty(1)


def construct_job(count, folder):
    def matrices():
        return [tn.tiled.wrap(np.zeros((4, 4))) for _ in range(count)]

    pairs = zip(matrices(), matrices(), strict=True)
    tn.tiled.Job(tn.tiled.Task(np.copyto, [b[0, 0], a[0, 0]], [b[0, 0]]) for a, b in pairs)


WORK = {
    "Spilled arrays of 270 kB, made, located and freed": (spill, 2000),
    "Nested scopes": (nest, 2000),
    "Outputs of a tiled job, to construct it": (construct_job, 300),
}


def processor_seconds(name, count):
    work, _ = WORK[name]
    with tempfile.TemporaryDirectory(dir=".") as folder:
        work(10, folder)
        start = time.process_time()
        work(count, folder)
        return time.process_time() - start


def run(rounds):
    rows, ratios = [], []
    for name, (_, count) in WORK.items():
        times = [
            [in_fresh_process(processor_seconds, name, each) for each in (count, 10 * count)]
            for _ in range(rounds)
        ]
        few, many = np.median(times, axis=0)
        ratios.append(many / few)
        rows.append([name, f"{count:,}", f"{few:.3f} s", f"{many:.3f} s", f"{many / few:.1f}"])
    print_table("Growth", ["Work", "Count", "Time", "Ten times as many", "Ratio"], rows)
    return [at_most("Ten times the work, over the time of one, at worst", max(ratios), 15)]
