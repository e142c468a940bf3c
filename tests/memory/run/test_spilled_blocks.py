"""A block from malloc that has spilled behaves as it would in RAM."""

import os
import signal
import subprocess
import textwrap

import pytest

from _tenure_run.program.interpreter import calling
from support.malloc import run_spilling

HEADER = """
import ctypes, mmap, os, warnings
from support.limited import MIB, place
from support.malloc import c, holds
warnings.simplefilter("ignore", DeprecationWarning)

def filled(size, byte):
    address = c.valloc(size)
    assert place(address) == "file"
    return ctypes.memset(address, byte, size)
"""


@pytest.fixture
def run(tmp_path):
    return lambda code: run_spilling(HEADER + textwrap.dedent(code), tmp_path)


def test_neither_side_of_a_fork_sees_the_others_writes_whatever_becomes_of_the_descriptors(run):
    output = run("""
        sizes = 100_000, 9 * MIB
        for disturb in int, lambda: os.closerange(3, 1024):
            blocks = {filled(size, 1): size for size in sizes}
            disturb()
            read, write = os.pipe()
            if not os.fork():
                os.read(read, 1)
                intact = all(holds(address, size, 1) for address, size in blocks.items())
                for address, size in blocks.items():
                    ctypes.memset(address, 3, size)
                    c.free(address)
                    filled(size, 3)
                os._exit(not intact)
            for address, size in blocks.items():
                ctypes.memset(address, 2, size)
            os.write(write, b".")
            print(os.wait()[1], all(holds(address, size, 2) for address, size in blocks.items()))
    """)
    assert output == "0 True\n" * 2


def test_file_that_takes_the_number_of_a_spill_file_is_not_touched(run, tmp_path):
    output = run(f"""
        from pathlib import Path
        from support.proc import open_files
        kept, freed, folder = filled(9 * MIB, 1), filled(9 * MIB, 1), Path({str(tmp_path)!r})
        numbers = [int(link.name) for link in open_files(folder)]
        with open(folder / "own", "w+") as own:
            print("mine", file=own, flush=True)
            for number in numbers:
                os.dup2(own.fileno(), number)
        c.free(freed)
        c.malloc_trim(0)
        print(bool(numbers), holds(kept, 9 * MIB, 1), holds(filled(20 * MIB, 2), 20 * MIB, 2))
    """)
    assert (output, (tmp_path / "own").read_text()) == ("True True True\n", "mine\n")


@pytest.mark.not_in("qemu-user", because="qemu ignores the advice")
def test_pages_that_a_library_drops_read_as_zeros_and_other_files_keep_theirs(run):
    output = run("""
        MADV_FREE = 8  # which a Python that was built for an old system lacks
        def advise(address, size, advice):
            return c.madvise(ctypes.c_void_p(address), ctypes.c_size_t(size), advice)
        def check():
            assert advise(block + MIB, MIB, mmap.MADV_DONTNEED) == 0
            return [holds(block + part * MIB, MIB, byte) for part, byte in enumerate([1, 0, 1])]
        block = filled(3 * MIB, 1)
        if not os.fork():
            os._exit(not all(check()))
        print(os.wait()[1], all(check()), advise(block, MIB, MADV_FREE))
        shared = mmap.mmap(-1, MIB)
        shared[0] = 1
        shared.madvise(mmap.MADV_DONTNEED)
        print(shared[0])
    """)
    assert output == "0 True 0\n1\n"


def test_recycled_block_reads_as_zeros_from_calloc(run):
    output = run("""
        for size in 100_001, 9 * MIB + 1:
            c.free(ctypes.memset(c.malloc(size), 1, size))
            print(holds(c.calloc(size, 1), size, 0))
    """)
    assert output == "True\n" * 2


def test_nothing_is_left_in_the_folder_after_kill_9(tmp_path):
    (folder := tmp_path / "spill").mkdir()
    job = "import ctypes; ctypes.CDLL(None).malloc(2**24); print(flush=True); input()"
    (tmp_path / "job.py").write_text(job)
    command = calling(
        "_tenure_run.cli", "main", ["run", "--memory=1MiB", "--spill=spill", "job.py"]
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, start_new_session=True, **pipes) as process:
        assert process.stdout.readline() == b"\n"
        os.killpg(process.pid, signal.SIGKILL)
    assert (process.returncode, list(folder.iterdir())) == (-signal.SIGKILL, [])
