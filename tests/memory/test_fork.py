"""A forked child and its parent never change each other's arrays."""

import textwrap

import pytest

from support.library import run_python

pytestmark = pytest.mark.thorough("guard")

PRELUDE = """
import os, signal, sys, traceback, warnings
warnings.simplefilter("ignore", DeprecationWarning)
MiB = 2**20

def fork(work):
    "Returns a function that lets the child work, and gives its exit status."
    read, write = os.pipe()
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os.read(read, 1)
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    return lambda: os.write(write, b".") and os.waitpid(child, 0)[1]
"""

BLOCKS = {
    "scope": "tn.scope()",
    "workspace": "tn.Workspace()",
    "scratch file": "tn.Workspace(dir='.')",
    "full scratch file": "tn.Workspace('4MiB', dir='.', overflow='fail')",
    "named file": "tn.Workspace(path='named')",
    "spill": "tn.budget(0, spill='.')",
}


@pytest.fixture
def run(tmp_path):
    start = f"{PRELUDE}os.chdir({str(tmp_path)!r})\n"
    return lambda code: run_python(start + textwrap.dedent(code))


@pytest.mark.parametrize("block", BLOCKS)
def test_childs_writes_frees_and_allocations_do_not_reach_its_parent(block, run):
    output = run(f"""
        def child():
            assert (held[0] == 1).all()
            held[0][:] = 2
            held.clear()
            tn.trim()
            held.extend(np.full(MiB, 3, "u1") for _ in range(3))
            assert not np.zeros(1000).any() and all(array.min() == 3 for array in held)
        with {BLOCKS[block]}:
            held = [np.full(MiB, 1, "u1"), np.full(100, 1, "u1")]
            np.empty(MiB, "u1")  # leaves a gap, which the two must not both fill
            finish = fork(child)
            held.append(np.full(MiB, 1, "u1"))
            status = finish()
        print(status, [(array.min(), array.max()) == (1, 1) for array in held])
    """)
    assert output == "0 [True, True, True]\n"


@pytest.mark.parametrize("block", ["scratch file", "named file", "spill"])
def test_file_memory_is_not_recycled_while_a_child_can_read_it(block, run):
    output = run(f"""
        def child():
            assert (array == 1).all()
        with {BLOCKS[block]}:
            array = np.full(MiB, 1, "u1")
            offset = tn.locate(array).offset
            finish = fork(child)
            del array
            tn.trim()
            others = [np.full(MiB, 2, "u1") for _ in range(4)]
            print(offset in [tn.locate(other).offset for other in others], finish())
    """)
    assert output == "False 0\n"


@pytest.mark.unguarded
def test_file_memory_is_recycled_once_the_children_have_ended(run):
    output = run("""
        with tn.Workspace("1MiB", dir=".", overflow="fail"):
            for _ in range(5):
                array = np.empty(MiB, "u1")
                finish = fork(lambda: None)
                del array
                try:
                    np.empty(MiB, "u1")
                except MemoryError:
                    print(finish(), end="")
    """)
    assert output == "00000"


def test_grandchild_keeps_what_it_inherited_after_its_parent_has_gone(run):
    output = run("""
        go, done = os.pipe(), os.pipe()
        def child():
            if os.fork() == 0:
                signal.alarm(60)
                os.read(go[0], 1)
                os.write(done[1], b"%d" % array.max())
        with tn.Workspace(dir="."):
            array = np.full(MiB, 1, "u1")
            fork(child)()
            del array
            others = [np.full(MiB, 2, "u1") for _ in range(4)]
        os.write(go[1], b".")
        print(os.read(done[0], 9))
    """)
    assert output == "b'1'\n"


def test_child_can_use_a_file_larger_than_its_memory_cap(run):
    output = run("""
        import psutil, resource
        def child():
            array[:] += 1
            assert array.min() == 2 and len(bytearray(10 * MiB))
        cap = psutil.Process().memory_info().data + 40 * MiB
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
        with tn.Workspace(dir="."):
            array = np.full(80 * MiB, 1, "u1")
        print(fork(child)(), array.max())
    """)
    assert output == "0 1\n"


@pytest.mark.parametrize("block", ["scope", "scratch file"])
def test_child_forked_during_churn_can_allocate(block, run):
    output = run(f"""
        import threading
        stop = threading.Event()
        def churn():
            while not stop.is_set():
                with {BLOCKS[block]}:
                    tn.empty(100_000)
                tn.trim()
        def child():
            mine[:] = 2
            assert np.sum(tn.ones(1000) + mine) == 3000
        thread = threading.Thread(target=churn)
        thread.start()
        with {BLOCKS[block]}:
            mine = tn.ones(1000)
            failed = any(fork(child)() for _ in range(30))
            stop.set()
            thread.join()
            print(failed, np.sum(mine))
    """)
    assert output == "False 1000.0\n"


def test_forked_child_gets_a_clear_error_and_the_parent_is_unharmed(gpu):
    """explosion/spaCy 5507"""
    output = run_python(f"""
        import os, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        array = tn.array([5, 5, 5], device="{gpu}")
        pinned, capsule = array.to("pinned"), array.__dlpack__()
        if os.fork() == 0:
            for use in lambda: array.to("cpu"), pinned.numpy, tn.cuda.Stream:
                try:
                    use()
                except tn.TenureError as error:
                    print(error, flush=True)
            del pinned, capsule
            array.dispose()
            tn.trim()
            os._exit(0)
        print(os.wait()[1], array.to("cpu"))
    """)
    assert output.count("forked") == 3
    assert output.endswith("0 Array([5, 5, 5])\n")


def test_child_forked_while_cuda_starts_gets_the_same_error(gpu):
    output = run_python("""
        import os, signal, threading, warnings
        from tenure._backends import runtime as gpu
        warnings.simplefilter("ignore", DeprecationWarning)
        starting, forked, find_plugin = threading.Event(), threading.Event(), gpu.find_plugin
        gpu.find_plugin = lambda: (starting.set(), forked.wait(), find_plugin())[-1]
        threading.Thread(target=tn.cuda.devices).start()
        starting.wait()
        if os.fork() == 0:
            signal.alarm(20)
            try:
                tn.cuda.devices()
            except tn.TenureError as error:
                print(error, flush=True)
            os._exit(0)
        forked.set()
        os.wait()
    """)
    assert "forked" in output


def test_child_that_exits_leaves_its_parents_hidden_output(tmp_path):
    output = run_python(f"""
        import os, sys, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        os.O_TMPFILE = os.O_DIRECTORY  # as on NFS
        def double(tile):
            os.waitpid(os.fork() or sys.exit(), 0)
            return 2 * tile
        out = tn.tiled.create("{tmp_path}/out.npy", (1, 1))
        tn.tiled.map(double, tn.tiled.wrap(np.eye(1)), out).plan(max_tiles=2).run()
        print(os.listdir("{tmp_path}"), np.load("{tmp_path}/out.npy"))
    """)
    assert output == "['out.npy'] [[2.]]\n"
