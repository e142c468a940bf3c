"""How long a build takes when nothing or little has changed, and an audit beside auditwheel."""

import os
import statistics
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

from benchmarks.harness.measure import seconds
from benchmarks.harness.report import at_most, print_table
from support.release import COMMAND, ROOT, commit, copy_checkout
from tenure_release.environments.venvs import cached_downloads

LARGE = "pyarrow"


def timed(*command, cwd):
    env = os.environ | {"TENURE_RELEASE_ENGINE": "host"}
    return seconds(
        lambda: subprocess.run(command, cwd=cwd, env=env, capture_output=True, check=True)
    )


def run(rounds):
    (wheel,) = cached_downloads("a large wheel", [LARGE], ROOT / "ci/constraints.txt").glob("*.whl")
    build, times = ("ci/nox", "-s", "build_cuda"), []
    with tempfile.TemporaryDirectory() as folder:
        root = copy_checkout(Path(folder))
        commit(root)
        timed(*build, cwd=root)
        for _ in range(rounds):
            with (root / "src/native/cuda/work.c").open("a") as source:
                source.write(f"/* {uuid.uuid4()} */\n")
            changed, unchanged = timed(*build, cwd=root), timed(*build, cwd=root)
            ours = timed(*COMMAND, "audit", wheel, cwd=root)
            theirs = timed(sys.executable, "-m", "auditwheel", "show", wheel, cwd=root)
            times.append((unchanged, changed, ours, theirs, ours / theirs))
    unchanged, changed, ours, theirs, ratio = map(statistics.median, zip(*times, strict=True))
    size = f"{LARGE}, {wheel.stat().st_size / 1e6:.0f} MB"
    rows = [[f"tenure-release audit ({size})", f"{ours:.1f}"], ["auditwheel show", f"{theirs:.1f}"]]
    print_table("Audit", ["Command", "Seconds"], rows)
    return [
        at_most("An unchanged build_cuda", unchanged, 5, " s"),
        at_most("build_cuda after a change to one C file", changed, 60, " s"),
        at_most("An audit, over auditwheel show", ratio, 1.5),
    ]
