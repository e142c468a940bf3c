"""The jobs, and the ways to start one."""

import contextlib
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import NamedTuple

TENURE = str(Path(sysconfig.get_path("scripts"), "tenure"))


class Job(NamedTuple):
    name: str  # the program and its arguments
    in_memray: str | None = None  # the same work, where memray cannot follow the workers

    def plain(self):
        return [sys.executable, *self.name.split()]

    def under(self, *options):
        return [TENURE, "run", *options, *self.name.split()]


JOBS = [
    Job("pandas_merge.py"),
    Job("pandas_merge.py arrow"),
    Job("pool.py fork"),
    Job("pool.py spawn", in_memray="pool.py fork"),
    Job("pool_results.py"),
    Job("scipy_work.py fft"),
    Job("scipy_work.py splu"),
    Job("scipy_work.py svd"),
    Job("scipy_work.py npsvd"),
    Job("sklearn_cv.py 1"),
    Job("sklearn_cv.py 2", in_memray="sklearn_cv.py 1"),
    Job("torch_inference.py"),
    Job("pillow_mosaic.py"),
    Job("polars_features.py"),
    Job("word_index.py"),
]


@contextlib.contextmanager
def working_folder():
    """Give a folder with the programs and their data, and make it the current one."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(Path(__file__).with_name("programs"), folder, dirs_exist_ok=True)
        subprocess.run([sys.executable, "make_data.py"], check=True)
        yield Path(folder)
