"""Whether each job keeps within a limit, and what the limit and the report cost in time."""

import functools
import statistics
import subprocess
import sys

from benchmarks.harness.measure import seconds
from benchmarks.harness.report import Target, at_most, print_table
from benchmarks.jobs.catalogue import JOBS, working_folder
from benchmarks.jobs.witnesses import output_and_peak

MiB = 2**20
LIMIT = 512

# Each way to run a job, with the most that its time may be over plain Python's.
WAYS = {
    "512 MiB": (("--memory", f"{LIMIT}MiB"), 1.5),
    "Never reached": (("--memory", "16GiB"), 1.05),
    "With a report": (("--memory", "16GiB", "--report", "report.html"), 1.10),
}


def time_ratios(job, rounds):
    """Return plain Python's time, and each way's over it. The order turns in each round."""
    commands = [job.plain(), *(job.under(*options) for options, _ in WAYS.values())]
    times = [[] for _ in commands]
    for turn in range(rounds):
        for step in range(len(commands)):
            at = (turn + step) % len(commands)
            run = functools.partial(subprocess.run, commands[at], capture_output=True, check=True)
            times[at].append(seconds(run))
    plain, *others = map(statistics.median, times)
    return plain, [each / plain for each in others]


def run(rounds):
    rows, targets = [], []
    with working_folder():
        for job in JOBS:
            expected, plain_peak = output_and_peak(job.plain())
            printed, peak = output_and_peak(job.under("--memory", f"{LIMIT}MiB"))
            plain, ratios = time_ratios(job, rounds)
            same = bool(expected) and printed == expected
            targets += [
                Target(f"{job.name}: prints the same", "yes" if same else printed, same),
                at_most(f"{job.name}: peak", peak / MiB, LIMIT, " MiB"),
                *(
                    at_most(f"{job.name}: time, {way.lower()}", ratio, most)
                    for (way, (_, most)), ratio in zip(WAYS.items(), ratios, strict=True)
                ),
            ]
            peaks = (f"{each / MiB:,.0f}" for each in (plain_peak, peak))
            rows.append([job.name, *peaks, f"{plain:.1f} s", *(f"{each:.2f}" for each in ratios)])
            print(*rows[-1], sep="  ", file=sys.stderr)
    header = ["Job", "Plain peak", "Peak", "Plain time", *WAYS]
    print_table("Peak anonymous MiB, and time over plain Python's", header, rows)
    return targets
