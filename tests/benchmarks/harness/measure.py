"""Timing, and a fresh process for each measurement: an allocator's history changes its speed, and
only a new process can preload another."""

import contextlib
import json
import os
import subprocess
import sys
import threading
import time

from support.proc import status

# One core by default, since the cores of a shared machine differ from moment to moment.
_CALL = """
import importlib, json, os, sys
module, name, arguments, all_cores = json.loads(sys.argv[1])
if not all_cores:
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
result = getattr(importlib.import_module(module), name)(*arguments)
for _ in sys.stdin:
    print(json.dumps(next(result) if hasattr(result, "__next__") else result), flush=True)
"""


@contextlib.contextmanager
def worker(function, *arguments, under=(), all_cores=False, python=sys.executable, **variables):
    """Gives a function that asks for the result, or for the next if `function` is a generator."""
    call = json.dumps([function.__module__, function.__name__, arguments, all_cores])
    threads = {} if all_cores else {"OPENBLAS_NUM_THREADS": "1"}
    env = os.environ | threads | {"TENURE_GUARD": "0"} | variables
    command, pipe = [*under, python, "-c", _CALL, call], subprocess.PIPE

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


class Peak(threading.Thread):
    """The most that a field of `status` is during the block, sampled every 5 ms."""

    def __init__(self, field):
        super().__init__()
        self._field, self._done, self.value = field, threading.Event(), 0

    def run(self):
        while not self._done.wait(0.005):
            self.value = max(self.value, status(self._field))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self._done.set()
        self.join()
        self.value = max(self.value, status(self._field))
