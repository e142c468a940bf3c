"""A fork is a snapshot: a child and its parent never change each other's arrays."""

import itertools
import textwrap

import pytest

from support.library import measures_resident_memory, python, run_python

pytestmark = pytest.mark.thorough("guard")

PRELUDE = """
import os, psutil, resource, signal, sys, traceback, warnings
from tenure import _core
warnings.simplefilter("ignore", DeprecationWarning)
MiB, UNLIMITED = 2**20, resource.RLIM_INFINITY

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

CONTEXTS = {
    "scope": "tn.scope()",
    "workspace": "tn.Workspace()",
    "scratch file": "tn.Workspace(dir='.')",
    "full scratch file": "tn.Workspace('4MiB', dir='.', overflow='fail')",
    "named file": "tn.Workspace(path='named')",
    "spill": "tn.budget(0, spill='.')",
}
IN_FILES = ["scratch file", "named file", "spill"]

CONDITIONS = {
    "none": "",
    "no disk space for a copy": "resource.setrlimit(resource.RLIMIT_FSIZE, (0, UNLIMITED))",
    "closed descriptors": "os.closerange(3, 1024)",
    "memory limit": "resource.setrlimit("
    "resource.RLIMIT_DATA, (psutil.Process().memory_info().data + 50 * MiB, UNLIMITED))",
}


@pytest.fixture
def run(tmp_path):
    start = f"{PRELUDE}os.chdir({str(tmp_path)!r})\n"

    def run(code, warning=None):
        """Return its output. With `warning`, every line of its standard error must contain it."""
        done = python(start + textwrap.dedent(code))
        unexpected = [line for line in done.stderr.splitlines() if (warning or "\n") not in line]
        assert (done.returncode, unexpected, bool(done.stderr)) == (0, [], bool(warning))
        return done.stdout

    return run


@pytest.mark.parametrize("context", CONTEXTS)
def test_childs_writes_frees_and_allocations_do_not_reach_its_parent(context, run):
    output = run(f"""
        def child():
            assert (held[0] == 1).all()
            held[0][:] = 2
            held.clear()
            tn.trim()
            held.extend(np.full(MiB, 3, "u1") for _ in range(3))
            assert not np.zeros(1000).any() and all(array.min() == 3 for array in held)
        with {CONTEXTS[context]}:
            held = [np.full(MiB, 1, "u1"), np.full(100, 1, "u1")]
            np.empty(MiB, "u1")  # leaves a gap, which the two must not both fill
            finish = fork(child)
            held.append(np.full(MiB, 1, "u1"))
            status = finish()
        print(status, [(array.min(), array.max()) == (1, 1) for array in held])
    """)
    assert output == "0 [True, True, True]\n"


@pytest.mark.parametrize(
    ("context", "condition"),
    [
        case
        for case in itertools.product(IN_FILES, CONDITIONS)
        if case != ("named file", "no disk space for a copy")
    ],
)
def test_parents_later_writes_and_frees_do_not_reach_its_child(context, condition, run):
    output = run(
        f"""
        def child():
            assert [set(array.tolist()) for array in held] == [{{1}}] * 3
        with {CONTEXTS[context]}:
            held = [np.full(size, 1, "u1") for size in (MiB, 100, MiB)]
            {CONDITIONS[condition]}
            finish = fork(child)
            resource.setrlimit(resource.RLIMIT_FSIZE, (UNLIMITED, UNLIMITED))
            held[0] += 1
            held[1] += 1
            held.pop()
            tn.trim()
            held.append(np.full(MiB, 2, "u1"))
            print(finish(), [set(array.tolist()) for array in held], _core.files.check())
    """,
        "will take RAM" if condition == "no disk space for a copy" else None,
    )
    assert output == "0 [{2}, {2}, {2}] None\n"


@pytest.mark.parametrize("context", IN_FILES)
@pytest.mark.parametrize("folder", [".", "/dev/shm"])
def test_each_child_sees_the_arrays_as_they_were_at_its_own_fork(context, folder, run):
    output = run(f"""
        import tempfile
        def expect(value):
            return fork(lambda: os._exit(int(array[-1] != value or late.any())))
        with tempfile.TemporaryDirectory(dir="{folder}") as folder:
            os.chdir(folder)
            with {CONTEXTS[context]}:
                array, late = np.zeros(MiB, "u1"), np.zeros(0)
                children = []
                for value in range(4):
                    assert not array[0]  # a page that is read first must still report its write
                    children += [expect(value), expect(value)]
                    late = np.zeros(1000 * value)
                    children += [expect(value)]
                    array[-1] += 1
            print({{finish() for finish in children}})
            os.chdir("..")
    """)
    assert output == "{0}\n"


@pytest.mark.parametrize("context", IN_FILES)
@measures_resident_memory
def test_parents_arrays_stay_in_their_file_after_a_fork(context, run):
    output = run(f"""
        from support.proc import anonymous
        with {CONTEXTS[context]}:
            array = np.ones(40 * MiB, "u1")
            finish, before = fork(lambda: os._exit(int(array.max()))), anonymous()
            array += 1
            print(os.waitstatus_to_exitcode(finish()), anonymous() - before < 4 * MiB)
        if os.path.exists("named"):
            assert np.fromfile("named", "u1", 1, offset=tn.locate(array).offset) == 2
    """)
    assert output == "1 True\n"


def test_forks_in_a_row_share_one_copy_which_trim_returns(run):
    output = run("""
        import mmap, pathlib
        from support.proc import open_files
        def copies():
            return {link.stat().st_ino for link in open_files(pathlib.Path.cwd())} - own
        with open("trial", "w+b") as file:  # a tmpfs cannot tell whether the parent has written
            file.truncate(1)
            with mmap.mmap(file.fileno(), 1) as page:
                first = page[0]
                os.utime(file.fileno(), (0, 0))
                page[0] = first
            reports_writes = os.stat("trial").st_mtime > 0
        with tn.budget(0, spill="."):
            array, own = np.ones(MiB, "u1"), set()
        own, seen, children = copies(), set(), []
        for _ in range(5):
            children.append(fork(lambda: os._exit(int(array.min() != 1))))
            seen |= copies()
        tn.trim()
        print(len(seen) == reports_writes, copies(), {finish() for finish in children})
    """)
    assert output == "True set() {0}\n"


@pytest.mark.thorough
def test_large_array_that_is_only_read_is_copied_once_however_others_change(run):
    output = run("""
        from pathlib import Path
        from support.proc import open_files
        with tn.budget(0, spill="."):
            table, seen = np.ones(130 * MiB, "u1"), []
            for step in range(3):
                batch = np.full(MiB, step + table[0], "u1")
                assert not fork(lambda: os._exit(int(batch[-1] != step + table[-1])))()
                files = [link.stat() for link in open_files(Path.cwd())]
                large = [file for file in files if file.st_size > 100 * MiB]
                seen.append({(file.st_ino, file.st_mtime_ns) for file in large})
        print(seen[0] == seen[1] == seen[2])
    """)
    assert output == "True\n"


def test_named_file_that_cannot_be_copied_says_so_and_is_not_recycled(run):
    code = f"""
        with tn.Workspace(path="named"):
            array = np.full(MiB, 1, "u1")
            {CONDITIONS["no disk space for a copy"]}
            finish = fork(lambda: os._exit(set(array.tolist()) != {{1}}))
            resource.setrlimit(resource.RLIMIT_FSIZE, (UNLIMITED, UNLIMITED))
            del array
            others = [np.full(MiB, 2, "u1") for _ in range(4)]
        print(finish(), os.path.basename(tn.locate(others[0]).path))
    """
    warning = "/named for a forked child (File too large). The child will see"
    assert run(code, warning) == "0 named\n"


@measures_resident_memory
def test_limit_on_addresses_does_not_stop_copy_on_write(run):
    code = f"""
        from support.proc import status
        with tn.budget(0, spill="."):
            array = np.ones(MiB, "u1")
        resource.setrlimit(resource.RLIMIT_AS, (status("VmSize") + 40 * MiB, UNLIMITED))
        {CONDITIONS["no disk space for a copy"]}
        finish = fork(lambda: os._exit(set(array.tolist()) != {{1}}))
        array += 1
        print(finish())
    """
    assert run(code, "will take RAM") == "0\n"


@measures_resident_memory
def test_child_gets_back_the_memory_of_an_inherited_array(run):
    output = run("""
        from support.proc import anonymous
        def child():
            before = anonymous()
            held[0] += 1
            assert anonymous() - before > 30 * MiB
            held.pop(0)
            assert anonymous() - before < 4 * MiB
        with tn.Workspace(dir="."):
            held = [np.ones(40 * MiB, "u1"), np.ones(10)]
            print(fork(child)())
    """)
    assert output == "0\n"


@pytest.mark.parametrize("limited", [False, True])
def test_child_can_fork_a_snapshot_of_its_own(limited, run):
    output = run(f"""
        def child():
            array[:] += 1
            finish = fork(lambda: os._exit(int(set(array.tolist()) != {{2}})))
            array[:] += 1
            assert (finish(), array.min()) == (0, 3)
        with tn.budget(0, spill="."):
            array = np.ones(MiB, "u1")
        if {limited}:
            {CONDITIONS["memory limit"]}
        print(fork(child)(), array.max())
    """)
    assert output == "0 1\n"


@pytest.mark.parametrize("lasting", [False, True])
def test_fork_is_a_snapshot_and_leaks_nothing_whichever_step_fails(lasting, run):
    output = run(
        f"""
        from pathlib import Path
        from support.proc import open_files
        failing, statuses = 0, set()
        while True:
            failing += 1
            with tn.budget(0, spill="."):
                array = np.ones(MiB, "u1")
            _core.inject_faults(failing, {lasting})
            finish = fork(lambda: os._exit(set(array.tolist()) != {{1}}))
            steps = _core.inject_faults(0, False)
            array += 1
            statuses.add(finish())
            del array
            if steps < failing:
                break
        mapped = os.getcwd() in Path("/proc/self/maps").read_text()
        print(failing > 2, statuses, open_files(Path.cwd()), mapped)
    """,
        "will take RAM",
    )
    assert output == "True {0} [] False\n"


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


def test_child_can_use_a_file_larger_than_its_memory_limit(run):
    output = run("""
        def child():
            array[:] += 1
            assert array.min() == 2 and len(bytearray(10 * MiB))
        limit = psutil.Process().memory_info().data + 40 * MiB
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        with tn.Workspace(dir="."):
            array = np.full(80 * MiB, 1, "u1")
        print(fork(child)(), array.max())
    """)
    assert output == "0 1\n"


@pytest.mark.parametrize("context", ["scope", "scratch file"])
def test_child_forked_during_churn_can_allocate(context, run):
    output = run(f"""
        import threading
        stop = threading.Event()
        def churn():
            while not stop.is_set():
                with {CONTEXTS[context]}:
                    tn.empty(100_000)
                tn.trim()
        def child():
            mine[:] = 2
            assert np.sum(tn.ones(1000) + mine) == 3000
        thread = threading.Thread(target=churn)
        thread.start()
        with {CONTEXTS[context]}:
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
        from tenure._backends.cuda import runtime as gpu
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
