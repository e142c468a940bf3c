"""Calls malloc and its family, and starts programs under the malloc that `tenure run` preloads."""

import ctypes
import os
import random
import subprocess
import sys
import textwrap
from ctypes import POINTER, c_int, c_size_t, c_void_p
from pathlib import Path

from tenure import _core

LIBRARY = Path(_core.__file__).with_name("libtenure_malloc.so")
LARGE = 2**16

SIGNATURES = {
    "malloc": (c_void_p, c_size_t),
    "calloc": (c_void_p, c_size_t, c_size_t),
    "realloc": (c_void_p, c_void_p, c_size_t),
    "reallocarray": (c_void_p, c_void_p, c_size_t, c_size_t),
    "free": (None, c_void_p),
    "posix_memalign": (c_int, POINTER(c_void_p), c_size_t, c_size_t),
    "aligned_alloc": (c_void_p, c_size_t, c_size_t),
    "memalign": (c_void_p, c_size_t, c_size_t),
    "valloc": (c_void_p, c_size_t),
    "pvalloc": (c_void_p, c_size_t),
    "malloc_usable_size": (c_size_t, c_void_p),
    "malloc_trim": (c_int, c_size_t),
}


def load(name):
    library = ctypes.CDLL(name, use_errno=True)
    for each, (result, *arguments) in SIGNATURES.items():
        function = getattr(library, each)
        function.restype, function.argtypes = result, arguments
    return library


c = load(None)


def preload(*before, after=()):
    """The variable that loads Tenure's malloc ahead of a sanitizer, if there is one."""
    libraries = [*before, LIBRARY, *after, os.environ.get("LD_PRELOAD", "")]
    return {"LD_PRELOAD": " ".join(map(str, libraries)).strip()}


def run_spilling(code, folder, **variables):
    """Run `code` with a limit that sends every large block to a file. Returns its output."""
    script = folder / "program.py"
    tests = f"__import__('sys').path.append({str(Path(__file__).parents[1])!r})"
    script.write_text(f"import numpy as np, tenure as tn; {tests}\n{textwrap.dedent(code)}")
    command = [sys.executable, "-m", "tenure", "run", "--memory=1MiB", "--spill", folder, script]
    done = subprocess.run(
        command,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    errors = [line for line in done.stderr.splitlines() if not line.startswith("tenure: ")]
    assert (done.returncode, errors) == (0, []), done.stderr
    return done.stdout


def held():
    """The bytes and the blocks on the ledger, in RAM and in files, which must be intact."""
    assert (_core.host.check(), _core.files.check()) == (None, None)
    host, files = _core.host.stats(), _core.files.stats()
    return host[0] + files[0], host[3] + files[3]


def posix_memalign(alignment, size):
    result = c_void_p()
    ctypes.set_errno(c.posix_memalign(result, alignment, size))
    return result.value


def holds(address, size, byte):
    """Allocates no large block itself."""
    expected = bytes([byte]) * 32768
    return all(
        expected.startswith(ctypes.string_at(address + start, min(size - start, len(expected))))
        for start in range(0, size, len(expected))
    )


def churn(seed, steps):
    """Allocate, resize and free at random on both sides of the threshold, and check every byte."""
    choose, live = random.Random(seed), []
    for step in range(steps):
        size = choose.choice([1, LARGE - 1, LARGE, int(2 ** choose.uniform(13, 21))])
        alignment, action = 2 ** choose.randrange(4, 19), choose.randrange(7 if live else 3)
        if action > 2 or len(live) > 20:
            address, old_size, byte = live.pop(choose.randrange(len(live)))
            assert holds(address, old_size, byte)
            if action > 4:
                c.free(address)
                continue
            address = c.realloc(address, size)
            assert holds(address, min(size, old_size), byte)
        elif action == 2:
            address = choose.choice([posix_memalign, c.memalign])(alignment, size)
            assert address % alignment == 0
        else:
            address = c.calloc(size, 1) if action else c.malloc(size)
            assert not action or holds(address, size, 0)
        usable = c.malloc_usable_size(address)
        assert usable >= size
        ctypes.memset(address, step % 255 + 1, usable)
        live.append((address, usable, step % 255 + 1))
    for address, size, byte in live:
        assert holds(address, size, byte)
        c.free(address)
