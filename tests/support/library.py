"""Small helpers for tests of the library."""

import gc
import inspect
import itertools
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil
import pytest

import tenure as tn
from support.proc import open_files
from tenure import _core
from tenure._contexts.places import cuda_place

MiB = 2**20

# The runs of a seeded scenario. The quick profile has only the first.
RUNS = [0, *(pytest.param(each, marks=pytest.mark.thorough) for each in (1, 2))]

measures_resident_memory = pytest.mark.not_in(
    "asan", "tsan", because="their shadow memory is resident too"
)


def values(array):
    """Return an Array's contents, from any place."""
    return array.to("cpu").numpy()


def here(offset=0):
    """Return the caller's file:line, as Tenure writes it."""
    frame = inspect.currentframe().f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno + offset}"


def ledger(place="cpu"):
    stats = tn.stats(place)
    return stats.live, stats.blocks


def address(plain):
    return plain.__array_interface__["data"][0]


def resident():
    return psutil.Process().memory_info().rss


def reserve(workspace):
    stats = workspace.stats()
    return stats.live + stats.cached


def broken_invariant(place):
    cuda = cuda_place(place)
    return cuda.root.check() if cuda else _core.host.check() or _core.files.check()


def python(code, **variables):
    """Run `code` in a new interpreter that has `np` and `tn`. A variable set to None is removed."""
    env = {name: value for name, value in (os.environ | variables).items() if value is not None}
    tests = f"__import__('sys').path.append({str(Path(__file__).parents[1])!r})"
    script = f"import numpy as np, tenure as tn; {tests}\n{textwrap.dedent(code)}"
    command = [sys.executable, "-P", "-X", "faulthandler", "-c", script]
    return subprocess.run(
        command, env=env, capture_output=True, text=True, timeout=120, check=False
    )


def run_python(code, **variables):
    """Call `python`, require status 0 and an empty standard error, and return the output."""
    done = python(code, **variables)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout


def interrupted(operation, moment, inside=lambda frame: True):
    """Press Ctrl-C at the Nth moment when Python would see it: as a function starts, or after a
    call of C. Returns whether the operation lasted until then."""
    moments, pressed = itertools.count(), []

    def press(frame, event, _):
        # Closing a generator is reported as a call too, but Python looks for no signal then.
        starts = event == "call" and not frame.f_code.co_flags & inspect.CO_GENERATOR
        if (starts or event == "c_return") and inside(frame) and next(moments) == moment:
            pressed.append(True)
            raise KeyboardInterrupt

    # Python drops a Ctrl-C that lands in a finaliser, so no garbage or result may die meanwhile.
    gc.disable()
    try:
        sys.setprofile(press)
        _result = operation()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
        gc.enable()
    assert not pressed, "Ctrl-C was swallowed"
    return False


def disk_use(folder):
    return sum(link.stat().st_blocks * 512 for link in open_files(folder))
