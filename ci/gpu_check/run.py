"""The command on the GPU machine."""

import os
import resource
import tempfile
import time
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from gpu_check import built
from gpu_check.environment import prepare
from gpu_check.errors import CannotRun
from gpu_check.result import FILE, Machine, Result, StepName, resume
from gpu_check.steps import Check


def run(
    dist: Path,
    variant: str | None,
    out: Path | None,
    names: Sequence[StepName],
    *,
    seconds: float,
    jobs: int | None,
) -> bool:
    """Whether every step that is named passed on a real GPU. `dist` is a pack or a folder."""
    end = time.monotonic() + seconds
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # tests and deadlines abort on purpose
    if out:
        out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="gpu-check-", ignore_cleanup_errors=True) as name:
        work = Path(name)
        files = _open(dist, work / "pack") if dist.is_file() else dist
        environment, variant = prepare(files, variant, work)
        matrix = environment.copy_tests(built.unpack_source(files, work / "source"))
        found, config = environment.preflight("machine", "Nothing was tested.")

        out = out or dist / f"gpu-check-{variant}"
        out.mkdir(exist_ok=True)
        result = resume(Result(built.subject(files, variant), Machine(**found["machine"])), out)
        (out / "config.log").write_text(config, encoding="utf-8")
        cores = len(os.sched_getaffinity(0))
        check = Check(
            result, out, environment, matrix, jobs or min(cores, found["max_jobs"] or cores)
        )
        try:
            steps = check.run(names, end)
        finally:
            print(f"\n{check.result.describe()}\n\nThe result is {out / FILE}, beside the logs.")
    return result.machine.device == "real" and all(step.status == "passed" for step in steps)


def _open(pack: Path, folder: Path) -> Path:
    try:
        with zipfile.ZipFile(pack) as archive:
            archive.extractall(folder)
    except (zipfile.BadZipFile, zlib.error) as error:
        raise CannotRun(f"{pack} is damaged: {error}", "Copy it here again.") from None
    return folder
