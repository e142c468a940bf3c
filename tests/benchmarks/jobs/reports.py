"""Whether each job's report tells the truth, by witnesses from outside."""

import json
import sys
from pathlib import Path

from benchmarks.harness.report import Target, at_least, at_most, print_table
from benchmarks.jobs.catalogue import JOBS, working_folder
from benchmarks.jobs.witnesses import NO_STACK, memray_lines, output_and_peak

TIE = 0.9  # a line that holds this share of the top line's memory is as good an answer


def measure(job, *options):
    """Return the report's peak over the measured one, its lines' share of growth, and the top."""
    _, measured = output_and_peak(job.under(*options, "--report", "report.json"))
    tree = json.loads(Path("report.json").read_text())["tree"]

    def held_by(*kinds):
        return sum(row["bytes"] for row in tree["holders"] if row["kind"] in kinds)

    growth = tree["peak"]["bytes"] - held_by("supervisor", "interpreter", "imports")
    top = next(row for row in tree["holders"] if row["kind"] == "line")
    lines = Path(top["line"]).name, Path(top["via"]).name
    return tree["peak_anonymous"]["bytes"] / measured, held_by("line") / growth, lines


def run(_rounds):
    rows, targets = [], []
    with working_folder():
        for job in JOBS:
            held = memray_lines(job.in_memray or job.name)
            most, script = max(held.values()), job.name.split()[0]
            right = [line for line, size in held.most_common() if size >= TIE * most]
            row = [job.name, ", ".join(each.removeprefix(f"{script}:") for each in right)]
            for way, options in ("no limit", ()), ("512 MiB", ("--memory", "512MiB")):
                ratio, share, (top, via) = measure(job, *options)
                name = f"{job.name}, {way}"
                agrees = None if right == [NO_STACK] else bool({top, via} & {*right})
                targets += [
                    at_most(f"{name}: error of the report's peak", 100 * abs(ratio - 1), 10, "%"),
                    at_least(f"{name}: share of growth that has a line", share, 0.85),
                    Target(f"{name}: top line is memray's, {right[0]}", top, agrees),
                ]
                row += [f"{ratio:.2f}", f"{share:.0%}", top.removeprefix(f"{script}:")]
            rows.append(row)
            print(*row, sep="  ", file=sys.stderr)
    header = ["Job", "memray's line", *["Peak", "In lines", "Top line"] * 2]
    print_table("Reports with no limit, and under 512 MiB", header, rows)
    return targets
