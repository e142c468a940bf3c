"""Runs pytest on other projects' code: as it is, with `--leaks`, or with the witness."""

import importlib.util
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from support.published import releases

_PATH = releases.ROOT / "src/leaks", releases.ROOT / "tests"


class Timing(NamedTuple):
    wall: float
    cpu: float  # of all the processes


class Pytest(NamedTuple):
    python: Path | str
    folder: Path
    arguments: tuple[str, ...]
    first_on_the_path: tuple[Path, ...] = ()

    def run(self, *options, **variables):
        env = os.environ | variables
        env["PYTHONPATH"] = os.pathsep.join(map(str, [*self.first_on_the_path, *_PATH]))
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        command = [self.python, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--rootdir=."]
        command += [*options, *self.arguments]
        wall, cpu = time.perf_counter(), _cpu_of_children()
        done = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, check=False)
        if done.returncode not in (0, 1):
            output = (done.stdout + done.stderr).decode()[-3000:]
            raise RuntimeError(f"pytest ended with {done.returncode}:\n{output}")
        return Timing(time.perf_counter() - wall, _cpu_of_children() - cpu)

    def check_for_leaks(self):
        """Return the report's entries by test, and the time."""
        report, timing = self._with_file("-p", "tenure_leaks.plugin", "--leaks", "--leaks-report")
        return {each["id"]: each for each in report["tests"]}, timing

    def witness(self):
        """Return what grows, by test."""
        options = "-p", "support.published.witness", "--witness"
        # glibc counts the free chunks in a thread's cache as in use.
        exact = {"PYTHONMALLOC": "malloc", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
        return self._with_file(*options, **exact)[0]

    def _with_file(self, *options, **variables):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "result.json")
            timing = self.run(*options[:-1], f"{options[-1]}={path}", **variables)
            return json.loads(path.read_text()), timing


def _cpu_of_children():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def reproducer(leak, version):
    """The one test of a published leak, on that release, away from this project's settings."""
    file = Path(importlib.util.find_spec(leak.module).origin)
    options = "--disable-plugin-autoload", "--noconftest", f"--config-file={os.devnull}"
    arguments = (*options, f"{file.name}::{leak.test}")
    return Pytest(sys.executable, file.parent, arguments, (releases.wheel(leak.package, version),))
