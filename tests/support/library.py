"""Small helpers for tests of the library."""

import ctypes
import inspect
import os
import subprocess
import sys
import textwrap

import tenure as tn
from tenure import _core
from tenure._places import gpu_at

MiB = 2**20


def values(array):
    """An Array's contents, from any place."""
    return array.to("cpu").numpy()


def here(offset=0):
    """The caller's file:line, as Tenure writes it."""
    frame = inspect.currentframe().f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno + offset}"


def ledger(place="cpu"):
    stats = tn.stats(place)
    return stats.live, stats.blocks


def broken_invariant(place):
    gpu = gpu_at(place)
    return (gpu.root if gpu else _core.host).check()


def fail_next(function, code):
    """Make the simulated driver's next call of `function` return `code`."""
    ctypes.CDLL("libcuda.so.1").tenure_simulator_fail(function.encode(), code)


def run_python(code, **variables):
    """Run `code` in a new interpreter that has `np` and `tn`. It must end well and in silence on
    standard error. A variable set to None is removed."""
    env = {name: value for name, value in (os.environ | variables).items() if value is not None}
    script = "import numpy as np, tenure as tn\n" + textwrap.dedent(code)
    command = [sys.executable, "-P", "-X", "faulthandler", "-c", script]
    done = subprocess.run(
        command, env=env, capture_output=True, text=True, timeout=120, check=False
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout
