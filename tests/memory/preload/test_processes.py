"""The preloaded malloc across forks and exits, and in the programs that Python starts."""

import os
import shutil
import subprocess
import sys

import pytest

from support.library import python, run_python
from support.malloc import LIBRARY, preload

IS_SERVED = "print(tn.locate(np.empty(2**17)) is not None)"


@pytest.mark.not_in("asan", "tsan", because="their own malloc can be left locked by a fork")
def test_fork_while_threads_allocate_gives_the_child_a_heap_of_its_own(run, seed):
    run(f"""
        import ctypes, itertools, os, threading, warnings
        from support.malloc import LARGE, c, churn, held, holds
        warnings.simplefilter("ignore", DeprecationWarning)
        done = threading.Event()
        def work(size):
            while not done.is_set():
                c.free(c.realloc(c.calloc(size, 1), 3 * size))
        threads = [threading.Thread(target=work, args=[size]) for size in (LARGE, 20 * LARGE)]
        [each.start() for each in threads]
        try:
            block = c.malloc(LARGE)
            for turn in range(1, 16):
                ctypes.memset(block, turn, LARGE)
                if not (child := os.fork()):
                    churn({seed} + turn, 10)
                    inherited = holds(block, LARGE, turn)
                    c.free(c.realloc(ctypes.memset(block, 200, LARGE), 2 * LARGE))
                    os._exit(0 if inherited and held() else 1)
                ctypes.memset(block, 100, LARGE)
                assert os.waitpid(child, 0)[1] == 0 and holds(block, LARGE, 100)
        finally:
            done.set()
    """)


def test_fork_handlers_and_exit_handlers_may_use_large_blocks(run):
    output = run(
        """
        import os
        from ctypes import c_void_p
        from support.malloc import LARGE, c
        getattr(c, "__cxa_atexit")(c.free, c_void_p(c.malloc(LARGE)), c_void_p(1))
        blocks = []
        def resize():
            blocks.append(c.realloc(blocks.pop() if blocks else None, 9 * LARGE))
        os.register_at_fork(before=resize, after_in_child=resize, after_in_parent=resize)
        if os.fork():
            print(os.wait()[1])
    """,
        OPENBLAS_NUM_THREADS="1",
    )
    assert output == "0\n"


def test_other_program_is_left_alone_and_passes_the_preload_on():
    maps = 'while read -r line; do echo "$line"; done </proc/$$/maps; "$@"'
    command = ["sh", "-c", maps, "sh", sys.executable, "-c"]
    done = subprocess.run(
        [*command, f"import numpy as np, tenure as tn; {IS_SERVED}"],
        env=os.environ | preload(),
        capture_output=True,
        text=True,
        check=True,
    )
    assert (done.stderr, done.stdout.splitlines()[-1]) == ("", "True")
    assert "libtenure_core" not in done.stdout


@pytest.mark.not_in("asan", "tsan", because="glibc's free never works on their blocks")
def test_functions_taken_from_glibc_itself_know_the_large_blocks():
    code = """
        from support.malloc import LARGE, c, held, load
        glibc, start = load("libc.so.6"), held()
        block = glibc.realloc(c.malloc(LARGE), 2 * LARGE)
        print(glibc.malloc_usable_size(block) == held()[0] - start[0] == 2 * LARGE)
        glibc.free(block)
        print(held() == start)
    """
    assert run_python(code, **preload()) == "True\nTrue\n"


@pytest.mark.parametrize("how", ["link", "copy"])
def test_core_is_shared_only_with_the_installation_that_it_belongs_to(how, tmp_path):
    """A child may have another version of Tenure, whose core this one could not stand in for."""
    other = tmp_path / LIBRARY.name
    if how == "link":
        other.symlink_to(LIBRARY)
    else:
        shutil.copy(LIBRARY, other)
        shutil.copy(LIBRARY.with_name("libtenure_core.so"), tmp_path)
    libraries = preload()["LD_PRELOAD"].replace(str(LIBRARY), str(other))
    code = f"with tn.scope(): print(tn.locate(np.ones(2**20)).place)\n{IS_SERVED}"
    assert run_python(code, LD_PRELOAD=libraries) == f"cpu\n{how == 'link'}\n"


def test_program_runs_and_says_why_if_the_core_is_missing(tmp_path):
    libraries = preload()["LD_PRELOAD"].replace(str(LIBRARY), shutil.copy(LIBRARY, str(tmp_path)))
    done = python(IS_SERVED, LD_PRELOAD=libraries)
    assert (done.returncode, done.stdout) == (0, "False\n")
    assert f"keeps all its memory in RAM: {tmp_path}/libtenure_core.so" in done.stderr
