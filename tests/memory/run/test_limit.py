"""`tenure run --memory`: one limit for all the processes of a program."""

import os
import re
import subprocess
import textwrap
from pathlib import Path

import pytest

from _tenure_run.limit import room
from _tenure_run.program.interpreter import calling

MIB = 2**20
HEADER = "import os, signal, subprocess, sys, time\nfrom support.limited import *\n"

real_sizes = pytest.mark.not_in("asan", "tsan", because="their shadow memory is anonymous too")


@pytest.fixture
def run(tmp_path):
    def run(script, *options, memory="1GiB"):
        """Return the words that it printed, and Tenure's lines."""
        (tmp_path / "job.py").write_text(HEADER + textwrap.dedent(script))
        arguments = ["run", "--memory", memory, *(options or ["--spill", "."]), "job.py"]
        done = subprocess.run(
            calling("_tenure_run.cli", "main", arguments),
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])},
            capture_output=True,
            text=True,
            timeout=240,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.split(), [
            each for each in done.stderr.splitlines() if "tmpfs" not in each
        ]

    return run


def test_blocks_get_half_of_what_is_left_and_more_under_a_large_limit():
    rooms = [room(size * MIB, 100 * MIB) // MIB for size in (50, 512, 3172, 8292)]
    assert rooms == [0, 206, 2048, 6144]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_and_their_parent_share_one_limit(method, run):
    script = f"""
        import multiprocessing
        if __name__ == "__main__":
            with multiprocessing.get_context({method!r}).Pool(1) as pool:
                print(pool.apply(keep), probe(), pool.apply(probe))
            print(settle("ram"))
    """
    assert run(script)[0] == ["ram", "file", "file", "ram"]


def test_worker_that_inherits_no_descriptor_shares_it_too(run):
    """loky starts its workers in this way."""
    script = """
        print(keep(), flush=True)
        subprocess.run([sys.executable, "-c", "from support.limited import *; print(keep())"])
    """
    assert run(script)[0] == ["ram", "file"]


def test_daemon_keeps_its_share_when_it_closes_every_descriptor(run):
    script = """
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        main = os.getpid()
        if not os.fork():
            os.setsid()
            if not os.fork():
                print(keep(), flush=True)
                open("pid", "w").write(str(os.getpid()))
                os.closerange(0, 1024)
                os.kill(main, signal.SIGUSR1)
                time.sleep(60)
            os._exit(0)
        signal.sigwait([signal.SIGUSR1])
        print(probe())
        os.kill(int(open("pid").read()), signal.SIGKILL)
    """
    assert run(script)[0] == ["ram", "file"]


@pytest.mark.parametrize(
    "ending", ["os.kill(os.getpid(), signal.SIGKILL)", "os.execvp('sleep', ['sleep', '60'])"]
)
def test_worker_gives_its_share_back_as_a_zombie_or_as_another_program(ending, run):
    script = f"""
        (ready, tell), (proceed, allow) = os.pipe(), os.pipe()
        if not (worker := os.fork()):
            os.write(tell, keep().encode())
            os.read(proceed, 1)
            {ending}
        print(os.read(ready, 9).decode(), probe())
        os.write(allow, b".")
        print(settle("ram"))
        os.kill(worker, signal.SIGKILL)
    """
    assert run(script)[0] == ["ram", "file", "ram"]


def test_forked_child_is_charged_for_its_own_blocks_and_not_for_inherited_ones(run):
    script = """
        large = libc.malloc(BLOCK)
        if not os.fork():
            print(probe(8 * MIB))  # were the block counted twice, there would be no room
            libc.free(large)
            print(probe(), flush=True)  # the parent still has it
            os._exit(0)
        os.wait()
        print(place(large))
    """
    assert run(script)[0] == ["ram", "file", "ram"]


def test_forked_child_cannot_reuse_its_parents_cache_for_free(run):
    script = """
        cached = libc.malloc(30 * MIB)
        while keep(4 * MIB) == "ram": pass
        libc.free(cached)
        if not os.fork():
            print(probe(30 * MIB), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run(script)[0] == ["file"]


@real_sizes
def test_cache_of_an_idle_worker_leaves_room_for_the_others(run):
    script = """
        ready, tell = os.pipe()
        if not (worker := os.fork()):
            for _ in range(9):  # a loop earns the largest cache
                for address in [libc.malloc(MIB) for _ in range(110)]: libc.free(address)
            os.write(tell, b".")
            time.sleep(60)
        os.read(ready, 1)
        print(probe(85 * MIB))
        os.kill(worker, signal.SIGKILL)
    """
    assert run(script, memory="280MiB")[0] == ["ram"]


def test_realloc_cannot_grow_past_the_limit_and_keeps_the_contents(run):
    script = """
        address = libc.malloc(MIB)
        ctypes.memmove(address, b"kept", 4)
        for size in 8 * MIB, 2 * BLOCK:
            address = libc.realloc(address, size)
            print(place(address), ctypes.string_at(address, 4).decode())
        print(probe())
    """
    assert run(script)[0] == ["ram", "kept", "file", "kept", "ram"]


@real_sizes
@pytest.mark.unguarded
def test_block_that_grows_by_steps_is_seldom_copied_when_the_room_barely_holds_two(run):
    script = """
        address, others = libc.malloc(20 * MIB), [libc.malloc(4 * MIB) for _ in range(6)]
        while keep(2 * MIB) == "ram": pass
        for each in others: libc.free(each)
        moves = 0
        for size in range(20 * MIB, 24 * MIB, 2**16):
            old, address = address, libc.realloc(address, size)
            moves += address != old
        print(moves)
    """
    assert int(run(script, memory="512MiB")[0][0]) < 6


@real_sizes
def test_untouched_blocks_do_not_hide_the_memory_that_cannot_be_moved(run):
    script = """
        print(keep(90 * MIB), probe(20 * MIB))
        objects = [bytearray(4000) for _ in range(20_000)]
        print(settle("file", 20 * MIB))
    """
    assert run(script, memory="280MiB")[0] == ["ram", "ram", "file"]


@real_sizes
def test_tree_stays_under_the_limit_when_objects_come_after_the_arrays(run):
    script = """
        from support.proc import anonymous
        arrays = [libc.malloc(8 * MIB) for _ in range(20)]
        for each in arrays: ctypes.memset(each, 97, 8 * MIB)
        objects = [bytearray(4000) for _ in range(8000)]
        print(anonymous() < 120 * MIB, all(ctypes.string_at(each, 1) == b"a" for each in arrays))
    """
    printed, [line] = run(script, memory="128MiB")
    peak = re.match(r"tenure: peak ([\d.]+) MiB of a limit of 128 MiB; ", line)
    assert (printed, 40 < float(peak[1]) < 128) == (["True", "True"], True)


def test_program_goes_on_when_what_cannot_be_moved_passes_the_limit(run):
    script = """
        print(keep(MIB))
        subprocess.run([sys.executable, "-c", "import time; time.sleep(0.6)"])
    """
    printed, [warning, _] = run(script, memory="1MiB")
    assert (printed, "over the limit of 1 MiB" in warning, "alone" in warning) == (["file"], 1, 1)


def test_allocation_fails_cleanly_and_is_explained_once_when_the_disk_refuses(run):
    script = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB))
        print(keep(), libc.malloc(BLOCK), libc.malloc(BLOCK), ctypes.get_errno(), probe(MIB))
    """
    printed, [explanation, _] = run(script)
    assert printed == ["ram", "None", "None", "12", "ram"]
    assert re.search(r"cannot spill to .* \(File too large\)", explanation)


def test_process_without_a_slot_spills_until_it_gets_one(run):
    script = """
        import fcntl
        table = os.open(os.environ["TENURE_LIMIT"].rpartition(":")[2], os.O_RDWR)
        fcntl.lockf(table, fcntl.LOCK_EX, 4095, 1)
        (ready, tell), (proceed, allow) = os.pipe(), os.pipe()
        if not os.fork():
            os.write(tell, probe(8 * MIB).encode())
            os.read(proceed, 1)
            print(probe(8 * MIB), flush=True)
            os._exit(0)
        print(os.read(ready, 9).decode(), flush=True)
        os.close(table)
        os.write(allow, b".")
        os.wait()
    """
    assert run(script)[0] == ["file", "ram"]


@pytest.mark.thorough
@real_sizes
def test_more_workers_than_slots_can_come_and_go(run):
    script = """
        for _ in range(4500):
            if not os.fork():
                os._exit(keep(MIB) != "ram")
            assert os.wait()[1] == 0
        print(settle("ram"))
    """
    assert run(script)[0] == ["ram"]


def test_workers_killed_amid_allocating_threads_leave_nothing_held(run, seed):
    script = f"""
        import random, threading, warnings
        warnings.simplefilter("ignore")  # about forking with threads
        def churn(seed):
            pick = random.Random(seed).randrange
            while not done:
                size, mark = 2 ** pick(16, 25), bytes([pick(256)]) * 64
                address = libc.malloc(size)
                ctypes.memmove(address, mark, 64)
                address = libc.realloc(address, size + size // 4) if size < 8 * MIB else address
                if ctypes.string_at(address, 64) != mark: os._exit(1)
                libc.free(address)
        done, spare = False, libc.malloc(16 * MIB)
        threads = [threading.Thread(target=churn, args=[{seed} + each]) for each in range(2)]
        fillers = [libc.malloc(8 * MIB)]
        while place(fillers[-1]) == "ram": fillers.append(libc.malloc(8 * MIB))
        libc.free(spare)
        for each in threads: each.start()
        for turn in range(6):
            if not (worker := os.fork()): churn(turn)
            time.sleep(0.02)
            os.kill(worker, signal.SIGKILL)
            assert os.wait()[1] == signal.SIGKILL
        done = True
        for each in threads: each.join()
        for address in fillers: libc.free(address)
        print(settle("ram"), probe(2 * BLOCK))
        table = os.open(os.environ["TENURE_LIMIT"].rpartition(":")[2], os.O_RDONLY)
        size = 4096 * 32
        slots = memoryview(os.pread(table, size, os.fstat(table).st_size - size)).cast("Q")
        print(sum(slots[1::4]) < 8 * MIB)  # what all processes hold
    """
    assert run(script)[0] == ["ram", "file", "True"]


def test_nested_run_is_held_to_both_limits(run):
    script = """
        from _tenure_run.program.interpreter import calling
        open("inner.py", "w").write("from support.limited import *; print(probe(), probe(MIB))")
        print(keep(), flush=True)
        for memory in "64GiB", "1MiB":
            arguments = ["run", "--memory", memory, "--spill", ".", "inner.py"]
            subprocess.run(calling("_tenure_run.cli", "main", arguments), check=True)
    """
    assert run(script)[0] == ["ram", "file", "ram", "file", "file"]


def test_limit_ends_with_the_run(run):
    script = """
        supervisor = os.getppid()
        print(keep(), flush=True)
        if not os.fork():
            keep(MIB)
            while os.path.exists(f"/proc/{supervisor}/exe"): time.sleep(0.02)
            print(keep(), keep())
    """
    assert run(script)[0] == ["ram", "ram", "ram"]


@pytest.mark.parametrize("options", [[], ["--budget", "8GiB"], ["--report", "r.json"]])
def test_programs_own_contexts_work_and_are_held_too(options, run):
    script = """
        import numpy as np, tenure as tn
        with tn.scope():
            kept = tn.empty(BLOCK, np.uint8).keep()
            print(tn.locate(kept).place, tn.locate(tn.empty(BLOCK, np.uint8)).place)
        with tn.Workspace(BLOCK):
            print(tn.locate(np.empty(BLOCK, np.uint8)).place)
        with tn.budget(MIB):
            try: np.empty(2 * MIB, np.uint8)
            except MemoryError: print("refused")
    """
    assert run(script, "--spill", ".", *options)[0] == ["cpu", "file", "file", "refused"]
