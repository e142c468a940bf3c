"""Tiles, word vectors and reports never use a descriptor that has become the program's."""

import textwrap

import pytest

from support.library import run_python

pytestmark = pytest.mark.not_in(
    "tsan", because="it reports the program's own misuse of descriptors"
)

PRELUDE = """
import gc, os, threading
from tenure.tiled import _plan

USER_DATA = b"precious" * 1000
with open("mine", "wb") as file:
    file.write(USER_DATA)
np.save("a.npy", A := np.arange(64.0).reshape(8, 8))
with open("words", "w") as file:
    file.write("a 1 0\\nb 1 1\\n")
tn.tiled, tn.vectors

def close_and_reopen():
    "As a daemon does. Every descriptor number then refers to the program's file."
    os.closerange(3, 256)
    return [os.open("mine", os.O_RDWR) for _ in range(12)]

def replace():
    first = os.open("mine", os.O_RDWR)
    return [number if number == first else os.dup2(first, number) for number in range(3, 40)]

def is_untouched(numbers):
    gc.collect()
    return all(os.read(n, 0) == b"" and os.pread(n, 9000, 0) == USER_DATA for n in numbers)

def negation(name="out.npy"):
    out = tn.tiled.create(name, A.shape, tile=2)
    return tn.tiled.map(np.negative, tn.tiled.open("a.npy", 2), out).plan(max_tiles=2)
"""

# A seccomp filter that makes close_range fail with ENOSYS, as on kernels before 5.9.
OLD_KERNEL = """
import ctypes, errno, struct
steps = (0x20, 0, 0, 0), (0x15, 0, 1, 436), (6, 0, 0, 0x50000 | errno.ENOSYS), (6, 0, 0, 0x7FFF0000)
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
assert prctl(38, word(1), word(0), word(0), word(0)) == 0
assert prctl(22, word(2), struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
"""


@pytest.fixture
def run(tmp_path):
    def run(code, system=""):
        start = f"import os; os.chdir({str(tmp_path)!r})\n"
        return run_python(start + PRELUDE + system + textwrap.dedent(code))

    return run


@pytest.mark.parametrize("interfere", ["close_and_reopen", "replace"])
@pytest.mark.parametrize(
    "setting", ["", "_plan._MIN_PREFETCH_BYTES = 0", "os.O_TMPFILE = os.O_DIRECTORY"]
)
def test_run_goes_on_when_its_callback_takes_every_descriptor(setting, interfere, run):
    output = run(f"""
        {setting}
        plan, numbers = negation(), []
        close_and_reopen()
        plan.run(progress=lambda done, total: done == 5 and numbers.extend({interfere}()))
        print(is_untouched(numbers), (np.load("out.npy") == -A).all(), sorted(os.listdir()))
    """)
    assert output == "True True ['a.npy', 'mine', 'out.npy', 'words']\n"


@pytest.mark.parametrize("system", ["", OLD_KERNEL], ids=["", "old kernel"])
def test_dropped_vectors_close_nothing(system, run):
    code = """
        made, reopened = (tn.vectors.load("words", cache=".") for _ in range(2))
        numbers = close_and_reopen()
        print(made["b"], reopened["a"])
        del made, reopened
        print(is_untouched(numbers))
    """
    assert run(code, system) == "[1. 1.] [1. 0.]\nTrue\n"


def test_another_thread_can_take_every_descriptor_at_any_moment(run):
    output = run("""
        def work(name):
            negation(f"{name}.npy").run()
            for _ in range(2):
                assert tn.vectors.load("words", cache=name)["b"].tolist() == [1, 1]
            with tn.trace() as trace:
                pass
            trace.save("report.json")

        def interfere():
            while not done:
                verdicts.add(is_untouched(close_and_reopen()))

        work("first")  # since Python's own imports would not survive this
        gc.collect, done, verdicts = lambda: None, False, set()
        (thread := threading.Thread(target=interfere)).start()
        try:
            for number in range(20):
                work(str(number))
        finally:
            done = True
            thread.join()
        print(verdicts, all((np.load(f"{n}.npy") == -A).all() for n in range(20)))
    """)
    assert output == "{True} True\n"


def test_program_keeps_its_lock_on_an_input(run):
    """Closing any descriptor of a file drops the POSIX locks of the table that it was in."""
    output = run("""
        import fcntl
        fcntl.lockf(held := os.open("a.npy", os.O_RDWR), fcntl.LOCK_EX)
        negation().run()
        print("POSIX" in open(f"/proc/self/fdinfo/{held}").read())
    """)
    assert output == "True\n"


@pytest.mark.parametrize("interfere", ["close_and_reopen()", "replace()", "reopen_the_input()"])
def test_run_on_an_old_kernel_fails_and_touches_nothing(interfere, run):
    code = f"""
        def reopen_the_input():
            os.closerange(3, 256)
            return [os.open("a.npy", os.O_RDWR) for _ in range(12)]

        if "input" in {interfere!r}:
            with open("a.npy", "rb") as file:
                USER_DATA = file.read()
        plan, numbers = negation(), []
        try:
            plan.run(progress=lambda done, total: done == 5 and numbers.extend({interfere}))
        except OSError as error:
            print(error.strerror)
        print(is_untouched(numbers), os.path.exists("out.npy"))
        plan.run()
        print((np.load("out.npy") == -A).all())
    """
    assert run(code, OLD_KERNEL).splitlines() == [
        "cannot write: the program has closed Tenure's descriptor, or forked",
        "True False",
        "True",
    ]


def test_many_files_fit_a_low_limit_on_an_old_kernel(run):
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (10, 10))
        for n in range(30):
            np.save(f"{n}.npy", [[n]])
        inputs = [tn.tiled.open(f"{n}.npy")[0, 0] for n in range(30)]
        outputs = [tn.tiled.create(f"out{n}", (1, 1))[0, 0] for n in range(30)]
        tasks = (tn.tiled.Task(np.negative, [a], [b]) for a, b in zip(inputs, outputs))
        tn.tiled.Job(tasks).plan(99).run()
        print(all(np.load(f"out{n}") == -n for n in range(30)))
    """
    assert run(code, OLD_KERNEL) == "True\n"
