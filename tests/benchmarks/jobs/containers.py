"""Whether jobs that a container's memory limit kills can finish with `--memory auto`."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.harness.report import Target, at_least, print_table
from benchmarks.jobs.catalogue import JOBS, working_folder
from support import container

PROMISE = "Jobs that are killed in 600 MB, and finish there with --memory auto"
MODELS = Path(os.environ.get("HF_HOME", Path.home() / ".cache/huggingface"))


def in_container(command, folder, expected, timeout):
    """Return what happened, and the seconds that it took, which include starting the container."""
    env, start = {"HF_HOME": MODELS, "HF_HUB_OFFLINE": 1}, time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            done = container.run(
                command, cwd=folder, scratch=scratch, env=env, mounts=[MODELS], timeout=timeout
            )
        except subprocess.TimeoutExpired:
            outcome = "hung"  # as multiprocessing's pool does when it loses a worker
        else:
            killed = done.returncode == container.KILLED or "SIGKILL" in done.stderr
            right = (done.returncode, done.stdout) == (0, expected)
            outcome = "finished" if right else "killed" if killed else "failed"
    return outcome, time.perf_counter() - start


def run(_rounds):
    if not shutil.which("docker"):
        return [Target(PROMISE, "needs Docker", None)]
    rows, saved = [], 0
    with working_folder() as folder:
        for job in JOBS:
            start = time.perf_counter()
            expected = subprocess.run(
                job.plain(), capture_output=True, text=True, check=True
            ).stdout
            unlimited = time.perf_counter() - start
            plain, _ = in_container(job.plain(), folder, expected, 5 + 4 * unlimited)
            ours, seconds = in_container(job.under("--memory", "auto"), folder, expected, 300)
            saved += (plain, ours) == ("killed", "finished")
            rows.append([job.name, f"{unlimited:.1f} s", plain, f"{ours}, {seconds:.1f} s"])
    header = ["Job", "With no limit", "Plain Python", "--memory auto"]
    print_table("In a container with 600 MB and no swap", header, rows)
    return [at_least(PROMISE, saved, 6)]
