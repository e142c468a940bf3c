"""A program may close or replace any descriptor of Tenure's. Its own files are never touched."""

import textwrap

import pytest

from support.library import run_python

PRELUDE = """
import contextlib, os
from pathlib import Path
from support.proc import open_files
MiB = 2**20
USER_DATA = b"precious" * 1000

def tenure_descriptors():
    return [int(link.name) for link in open_files(Path.cwd())]

def user_file(name):
    descriptor = os.open(name, os.O_RDWR | os.O_CREAT)
    os.write(descriptor, USER_DATA)
    return descriptor

def close():
    "Close all, as a daemon does. New files then reuse every number, and perhaps a freed inode."
    last = max(tenure_descriptors())
    os.closerange(3, last + 1)
    return [user_file(f"user-{number}") for number in range(3, last + 1)]

def replace():
    numbers, own = tenure_descriptors(), user_file("user-0")
    return [os.dup2(own, number) for number in numbers]

def untouched(descriptors):
    "Whether they are all still open, with the same position and contents."
    states = {(os.lseek(each, 0, os.SEEK_CUR), os.pread(each, MiB, 0)) for each in descriptors}
    return states == {(len(USER_DATA), USER_DATA)}
"""

CONTEXTS = {
    "spill": "tn.budget(0, spill='.')",
    "scratch file": "tn.Workspace(dir='.')",
    "named file": "tn.Workspace(path='named')",
}


@pytest.fixture
def run(tmp_path):
    start = f"{PRELUDE}os.chdir({str(tmp_path)!r})\n"
    return lambda code: run_python(start + textwrap.dedent(code))


@pytest.mark.parametrize("context", CONTEXTS)
@pytest.mark.parametrize("loss", ["close", "replace"])
@pytest.mark.parametrize("earlier", [0, 3])
def test_file_that_takes_a_descriptors_number_is_untouched(context, loss, earlier, run):
    output = run(f"""
        with {CONTEXTS[context]}:
            held = [np.full(MiB, 7, "u1") for _ in range({earlier})]
            users = {loss}()
            del held[1:]
            tn.trim()
            held += [np.full(size, 7, "u1") for size in (100, MiB, 8 * MiB)]
            print(all((array == 7).all() for array in held), np.zeros(MiB, "u1").any())
            print({{tn.locate(array).place for array in held}})
        del held
        tn.trim()
        print(untouched(users))
    """)
    assert output == "True False\n{'file'}\nTrue\n"


@pytest.mark.parametrize("loss", ["close", "replace"])
def test_fork_leaves_a_file_with_a_reused_descriptor_alone_in_both_processes(loss, run):
    output = run(f"""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        with tn.budget(0, spill="."):
            array = np.ones(MiB, "u1")
        os.waitpid(os.fork() or os._exit(0), 0)  # which leaves Tenure a descriptor for the copy
        users = {loss}()
        if not (child := os.fork()):
            array += 1
            os._exit(not untouched(users))
        print(os.waitpid(child, 0)[1], array.max(), untouched(users))
    """)
    assert output == "0 1 True\n"


def test_programs_own_descriptor_of_a_named_file_is_not_closed(run):
    output = run("""
        workspace = tn.Workspace("1MiB", path="named")
        (number,) = tenure_descriptors()
        os.dup2(os.open("named", os.O_RDWR), number)
        workspace.close()
        print(os.fstat(number).st_size >= MiB)
    """)
    assert output == "True\n"


def test_file_that_takes_a_named_files_place_is_untouched(run):
    output = run("""
        workspace = tn.Workspace(path="named")
        os.closerange(3, max(tenure_descriptors()) + 1)
        os.unlink("named")
        user = user_file("named")
        with contextlib.suppress(OSError), workspace:
            print(tn.ones(MiB))
        print(untouched([user]))
    """)
    assert output == "True\n"


def test_scratch_file_does_not_take_the_number_of_a_closed_standard_stream(run):
    output = run("""
        os.close(0)
        with tn.budget(0, spill="."):
            print(os.open(os.devnull, os.O_RDONLY))
    """)
    assert output == "0\n"


def test_disk_space_still_goes_back_without_the_descriptor(run):
    output = run("""
        with tn.Workspace(dir="."):
            large, small = np.ones(8 * MiB, "u1"), np.arange(10)
        (number,) = tenure_descriptors()
        watcher = os.open(f"/proc/self/fd/{number}", os.O_RDONLY)
        os.close(number)
        del large
        tn.trim()
        print(os.fstat(watcher).st_blocks * 512 < MiB, small.sum())
    """)
    assert output == "True 45\n"
