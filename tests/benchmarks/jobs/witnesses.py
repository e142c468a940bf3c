"""Measurements of a job that share no code with `tenure run`."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import memray
import psutil

NO_STACK = "a thread with no Python stack"


def _anonymous(process):
    """Each page counts once in a sum of these, however many forked processes share it."""
    rollup = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
    return 1024 * sum(map(int, re.findall(r"^(?:Pss_Anon|SwapPss): +(\d+)", rollup, re.MULTILINE)))


def output_and_peak(command):
    """Return what a command prints, and the most anonymous memory of its whole process tree."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        root, peak = psutil.Popen(command, stdout=output, stderr=errors), 0
        while root.poll() is None:
            total = 0
            for process in root, *root.children(recursive=True):
                with contextlib.suppress(OSError):  # it has ended
                    total += _anonymous(process)
            peak = max(peak, total)
            time.sleep(0.002)
        output.seek(0)
        errors.seek(0)
        if root.returncode:
            raise RuntimeError(f"{command} ended with {root.returncode}:\n{errors.read()}")
        return output.read(), peak


def memray_lines(name):
    """Return the bytes that each line holds at the peak: the job's own, if one is on the stack."""
    script, held = name.split()[0], Counter()
    with tempfile.TemporaryDirectory() as folder:
        # A summary is quicker, but a pool kills its workers before they can write one.
        detail = "--follow-fork" if script == "pool.py" else "--aggregate"
        options = ("--quiet", detail, "--output", Path(folder, "capture"))
        command = [sys.executable, "-m", "memray", "run", *options, *name.split()]
        # In Arrow's own pool, memray would see only the address space that the pool reserves.
        env = os.environ | {"ARROW_DEFAULT_MEMORY_POOL": "system"}
        subprocess.run(command, env=env, capture_output=True, check=True)
        for capture in Path(folder).iterdir():
            for record in memray.FileReader(capture).get_high_watermark_allocation_records():
                stack = [f"{Path(file).name}:{line}" for _, file, line in record.stack_trace()]
                own = [line for line in stack if line.startswith(f"{script}:")]
                held[next(iter(own + stack), NO_STACK)] += record.size
    return held
