"""Timing, and a fresh process for each measurement: an allocator's history changes its speed, and
only a new process can preload another."""

import contextlib
import json
import os
import subprocess
import sys
import time

# One core for all, since the cores of a shared machine differ from moment to moment.
_CALL = """
import importlib, json, os, sys
os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
module, name, arguments = json.loads(sys.argv[1])
result = getattr(importlib.import_module(module), name)(*arguments)
for _ in sys.stdin:
    print(json.dumps(next(result) if hasattr(result, "__next__") else result), flush=True)
"""


@contextlib.contextmanager
def worker(function, *arguments, under=(), **variables):
    """Gives a function that asks for the result, or for the next if `function` is a generator."""
    call = json.dumps([function.__module__, function.__name__, arguments])
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1", "TENURE_GUARD": "0"} | variables
    command, pipe = [*under, sys.executable, "-c", _CALL, call], subprocess.PIPE

    def ask():
        process.stdin.write(b"\n")
        if not (answer := process.stdout.readline()):
            raise RuntimeError(f"{function.__name__}{arguments} ended with {process.wait()}")
        return json.loads(answer)

    with subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, bufsize=0) as process:
        yield ask


def in_fresh_process(function, *arguments, **options):
    with worker(function, *arguments, **options) as ask:
        return ask()


def seconds(step):
    start = time.perf_counter()
    step()
    return time.perf_counter() - start
