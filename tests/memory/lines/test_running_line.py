"""The core's reader of Python stacks, which malloc and the supervisor use. `sys._getframe` and
stacks that are built to order give the right answers."""

import asyncio
import contextlib
import ctypes
import operator
import os
import random
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tenure import _core

LIBRARY = str(Path(_core.__file__).with_name("libtenure_core.so"))
PACKAGES, STANDARD = "/env/lib/python3.12/site-packages", "/usr/lib/python3.12"

# This counts as NumPy's code, so that its own lines are never the answer.
READER = f"""
import ctypes, os, sys
core, locked, libc = ctypes.CDLL({LIBRARY!r}), ctypes.PyDLL({LIBRARY!r}), ctypes.CDLL(None)
core.tn_site_text.restype = ctypes.c_char_p
core.tn_python_address.restype = ctypes.c_size_t

def text(site):
    return os.fsdecode(core.tn_site_text(site & 0xFFFF))

def with_the_gil():
    return text(locked.tn_running_site())

def without_the_gil():
    return text(core.tn_running_site())

def from_a_native_thread():
    thread, site = ctypes.c_size_t(), ctypes.c_size_t()
    assert libc.pthread_create(ctypes.byref(thread), None, core.tn_running_site, None) == 0
    libc.pthread_join(thread, ctypes.byref(site))
    return text(site.value)

def from_outside(process=None, address=core.tn_python_address()):
    line = ctypes.create_string_buffer(2304)
    length = core.tn_running_line_of(process or os.getpid(), ctypes.c_size_t(address), line)
    assert len(line.value) == max(length, 0)
    return os.fsdecode(line.value) if length >= 0 else "refused"

def compare_at_each_instruction(function, file, ask):
    pairs = []
    def step(frame, event, _):
        if frame.f_code.co_filename == file:
            frame.f_trace_opcodes = True
            if event in ("line", "opcode") and frame.f_lineno:
                pairs.append((ask(), f"{{file}}:{{frame.f_lineno}}"))
            return step
    before = sys.gettrace()
    sys.settrace(step)
    try:
        function()
    finally:
        sys.settrace(before)
    return pairs
"""
LOAD_READER = f"exec(compile({READER!r}, '{PACKAGES}/numpy/reader.py', 'exec'))"
reader = {}
exec(LOAD_READER, reader)
from_outside = reader["from_outside"]
OWN_THREAD = ["with_the_gil", "without_the_gil"]


@pytest.fixture(params=[*OWN_THREAD, "from_a_native_thread", "from_outside"])
def ask(request):
    if request.param == "from_a_native_thread":
        time.sleep(0.011)  # for 10 ms, the reader would not look between the two ends of a stack
    return reader[request.param]


def define(source, file, **names):
    exec(compile(textwrap.dedent(source), file, "exec"), names)
    return names


def call_through(files, function):
    """Call `function` from line 1 of each file, the first being the outermost."""
    for file in reversed(files):
        function = define("call = lambda: inner()", file, inner=function)["call"]
    return function()


def in_a_thread(function, *arguments):
    """Call `function` in another thread, while this one waits in the standard library. The first
    look from outside makes the reader forget which pages this thread has touched."""
    source = """
        def wait(): start.set(); return future.result()
        def work(): start.wait(); from_outside(); return function(*arguments)
    """
    names = {"function": function, "arguments": arguments, "from_outside": from_outside}
    names = define(source, f"{STANDARD}/waiting.py", start=threading.Event(), **names)
    with ThreadPoolExecutor(1) as pool:
        names["future"] = pool.submit(names["work"])
        return call_through(["/waits.py"], names["wait"])


@contextlib.contextmanager
def program(tmp_path, source):
    """Run a script that has the reader's functions, and yield it once it has loaded them."""
    script = tmp_path / "script.py"
    start = f"{LOAD_READER}; print(core.tn_python_address(), flush=True)"
    script.write_text(start + textwrap.dedent(source))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, script], **pipes) as child:
        try:
            child.address = int(child.stdout.readline())
            yield child
        finally:
            child.kill()


SAMPLE = f"""
class Point:
    def __init__(self, x):
        self.x = (
            x
            + 1
        )

def numbers(count):
    try:
        yield from (
            each * 2
            for each in range(count)
        )
    finally:
        count = None
{chr(10) * 5000}
async def later(value):
    await asyncio.sleep(0)
    return [Point(each).x
            for each in numbers(value)]

def sample():
    total = 0
    while total < 2:
        with contextlib.suppress(KeyError):
            total += 1
            {{}}[total]
    {"total += 1; " * 300}
    coroutine = later(12)
    with contextlib.suppress(StopIteration):
        while True:
            coroutine.send(None)
"""


@pytest.mark.parametrize("way", [*OWN_THREAD, "from_outside"])
@pytest.mark.parametrize("call", [operator.call, in_a_thread])
def test_line_is_pythons_own_at_every_instruction(way, call):
    file = "/project/sample.py"
    sample = define(SAMPLE, file, asyncio=asyncio, contextlib=contextlib)["sample"]
    for _ in range(20):
        sample()  # so that Python specialises it
    pairs = call(reader["compare_at_each_instruction"], sample, file, reader[way])
    assert len({right for _, right in pairs}) > 20
    assert [pair for pair in pairs if pair[0] != pair[1]] == []


def test_frame_that_python_puts_under_a_hot_constructor_is_not_blamed(ask):
    made = define("class Made:\n def __init__(s): s.line = ask()", f"{PACKAGES}/a.py", ask=ask)
    lines = define("lines = {Made().line for _ in range(200)}", "/user.py", **made)["lines"]
    assert lines == {f"/user.py:1 via {PACKAGES}/a.py:2"}


STACKS = {
    "/outer.py /inner.py": "/inner.py:1",
    "/user.py P/pandas/a.py P/pandas/b.py": "/user.py:1 via P/pandas/b.py:1",
    "/user.py P/pandas/a.py P/numpy/b.py": "/user.py:1 via P/pandas/a.py:1",
    "/user.py P/pandas/a.py /callback.py P/numpy/b.py P/tenure/linalg/c.py": "/callback.py:1",
    "/user.py S/json/a.py": "/user.py:1 via S/json/a.py:1",
    "/user.py /usr/lib64/python3.14t/a.py": "/user.py:1 via /usr/lib64/python3.14t/a.py:1",
    "/user.py /usr/lib/python3/dist-packages/numpy/a.py": "/user.py:1",
    "/user.py <string>": "/user.py:1 via <string>:1",
    "/user.py <ipython-input-3-0123abc>": "<ipython-input-3-0123abc>:1",
    "/user.py /src/tenure/_cli/launch.py S/runpy.py": "/user.py:1",
    "/user.py /home/tenure/lib/python3.x/mine.py": "/home/tenure/lib/python3.x/mine.py:1",
    "/user.py <frozen_importlib._bootstrap> P/pandas/a.py": "/user.py:1 via <import>",
    "/user.py <frozen_importlib._bootstrap> /editable/mine.py": "/editable/mine.py:1",
}


def expand(text):
    return text.replace("P/", f"{PACKAGES}/").replace("S/", f"{STANDARD}/").replace("n_i", "n i")


@pytest.mark.parametrize("stack", STACKS)
def test_innermost_line_of_the_users_code_is_blamed(stack, ask):
    assert call_through([expand(each) for each in stack.split()], ask) == expand(STACKS[stack])


@pytest.mark.parametrize("name", ["/café.py", "/データ.py", "/🐍 é.py", "/not-utf8-\udcff.py"])
def test_file_is_named_as_the_file_system_has_it(name, ask):
    assert call_through([name], ask) == f"{name}:1"


@pytest.mark.parametrize("letter", ["a", "é", "🐍"])
def test_overlong_name_keeps_its_end(letter, ask):
    line = call_through([f"/{letter * 5000}/end.py"], ask)
    assert line.removesuffix("/end.py:1").strip(letter) == ""
    assert 1000 < len(line.encode()) < 1030


def test_relative_name_is_resolved_only_where_that_file_is(ask, tmp_path, monkeypatch):
    (tmp_path / "step.py").touch()
    monkeypatch.chdir(tmp_path)
    assert call_through(["step.py"], ask) == f"{tmp_path.resolve()}/step.py:1"
    assert call_through(["other.py"], ask) == "other.py:1"


def test_code_that_takes_the_address_of_freed_code_gets_its_own_line(ask):
    for number in range(1, 60):
        file = f"/cell{number % 3}.py"
        assert define("\n" * (number - 1) + "a = ask()", file, ask=ask)["a"] == f"{file}:{number}"


@pytest.mark.parametrize(("depth", "user"), [(900, "/user.py:1 via "), (3000, "")])
def test_walk_through_deep_recursion_is_bounded(depth, user):
    source = f"down = lambda n={depth}: down(n - 1) if n else ask()"
    down = define(source, f"{PACKAGES}/a.py", ask=reader["with_the_gil"])["down"]
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(5000)
    try:
        assert call_through(["/user.py"], down) == f"{user}{PACKAGES}/a.py:1"
    finally:
        sys.setrecursionlimit(limit)


def test_helper_thread_works_for_the_line_that_waits_for_it(ask):
    work = define("work = lambda: ask()", f"{PACKAGES}/a.py", ask=ask)["work"]
    assert in_a_thread(work) == f"/waits.py:1 via {PACKAGES}/a.py:1"


def test_native_thread_works_for_a_busy_thread_and_not_for_an_idle_one():
    done = threading.Event()
    idle = threading.Thread(target=done.wait)
    idle.start()
    line = in_a_thread(call_through, ["/busy.py"], reader["from_a_native_thread"])
    done.set()
    idle.join()
    assert line == "/busy.py:1"


@pytest.mark.parametrize(
    ("files", "line"),
    [
        (["P/joblib/a.py", "P/sklearn/b.py", "P/numpy/c.py", "S/copy.py"], "P/sklearn/b.py:1"),
        (["<frozen runpy>", "S/multiprocessing/a.py"], "P/numpy/reader.py:11"),
        (["P/joblib/a.py", "<frozen importlib._bootstrap>"], "<import>"),
    ],
)
def test_worker_without_user_code_gets_its_most_telling_line(files, line):
    code = f"""{LOAD_READER}; call = with_the_gil
for file in {[expand(each) for each in reversed(files)]}:
    call = eval(compile("lambda inner=call: inner()", file, "eval"))
print(call())"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == f"{expand(line)}\n"


def test_growth_is_given_to_the_thread_that_touches_new_pages(tmp_path):
    source = """
        import threading
        def grow():
            kept = []
            for _ in sys.stdin: kept.append(b"x" * 40_000_000); print(flush=True)
        threading.Thread(target=grow).start()
        while True: pass
    """
    with program(tmp_path, source) as child:
        for _ in range(3):
            print(file=child.stdin, flush=True)
            child.stdout.readline()
            assert from_outside(child.pid, child.address) == f"{tmp_path}/script.py:5"


CHURN = """
import threading, time
def numbers(depth):
    yield from numbers(depth - 1) if depth else range(3)
def churn():
    exec(compile("\\n" * 100 + "sum(numbers(30))", __file__, "exec"))
def restart():
    while True: thread = threading.Thread(target=churn, daemon=True); thread.start(); thread.join()
def read():
    while True: without_the_gil(); from_a_native_thread()
sys.setswitchinterval(1e-5)
"""


def test_stacks_that_change_and_end_while_they_are_read_give_no_wrong_file(tmp_path):
    source = f"{CHURN}threading.Thread(target=restart).start()\nprint(flush=True)\nread()"
    with program(tmp_path, source) as child:
        child.stdout.readline()
        lines = [from_outside(child.pid, child.address) for _ in range(1500)]
        assert child.poll() is None
    files = {line.partition(":")[0] for line in lines if line}
    assert f"{tmp_path}/script.py" in files
    assert [file for file in files if not Path(file).exists() and PACKAGES not in file] == []


def test_python_can_exit_while_other_threads_read(tmp_path, monkeypatch):
    monkeypatch.setenv("TSAN_OPTIONS", f"{os.getenv('TSAN_OPTIONS', '')}:report_thread_leaks=0")
    source = f"""{CHURN}
for work in read, read, read, restart: threading.Thread(target=work, daemon=True).start()
libc.__cxa_atexit(core.tn_running_site, None, None)  # runs when Python is gone
time.sleep(0.05)
sys.unraisablehook = threading.excepthook = id  # a thread cannot start once Python is ending"""
    for _ in range(3):
        with program(tmp_path, source) as child:
            assert child.wait() == 0


def test_forked_child_is_read_at_its_parents_address(tmp_path):
    source = """
        if not os.fork(): print(os.getpid(), without_the_gil(), flush=True); input(); os._exit(0)
        os.wait()
    """
    with program(tmp_path, source) as child:
        forked, line = child.stdout.readline().rstrip().split(maxsplit=1)
        assert from_outside(int(forked), child.address) == line == f"{tmp_path}/script.py:2"
        child.communicate("\n")


def test_process_that_became_another_program_or_ended_has_no_line(tmp_path):
    source = "\nos.execv(sys.executable, [sys.executable, '-uc', 'print(); input()'])"
    with program(tmp_path, source) as child:
        child.stdout.readline()
        assert from_outside(child.pid, child.address) == ""
    assert from_outside(child.pid, child.address) == ""


def test_process_that_may_not_be_read_is_told_apart(tmp_path):
    source = """
        libc.prctl(4, 0, 0, 0, 0)  # PR_SET_DUMPABLE
        if not os.fork():
            if os.getuid() == 0: os.setuid(65534)
            print(from_outside(os.getppid()), flush=True)
            os._exit(0)
        os.wait()
    """
    with program(tmp_path, source) as child:
        assert child.stdout.readline() == "refused\n"


def test_damaged_description_of_a_process_cannot_crash_its_reader():
    rng = random.Random(0)
    sound = ctypes.string_at(reader["core"].tn_python_address(), 640)
    copy = ctypes.create_string_buffer(1024)
    address, lines = ctypes.addressof(copy), set()
    for _ in range(1500):
        copy.raw = address.to_bytes(8, "little") + sound[8:]
        copy[rng.randrange(8, 132)] = rng.choice([0, 8, 16, 64, rng.randrange(256)])
        lines.add(from_outside(os.getpid(), address).partition(":")[0])
    assert {"", __file__} <= lines


@pytest.mark.parametrize(
    "version", [0x036300F0, 0x030B00F0 if sys.version_info[1] > 11 else 0x030C00F0, 0x030F00A1]
)
def test_python_with_an_unknown_layout_gets_no_lines(version):
    """The program changes the version that its Python states, and then loads the library."""
    code = f"""
import ctypes, mmap
stated = ctypes.c_ulong.in_dll(ctypes.pythonapi, "Py_Version")
page = ctypes.c_size_t(ctypes.addressof(stated) & -mmap.PAGESIZE)
assert ctypes.CDLL(None).mprotect(page, 1, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC) == 0
stated.value = {version}
{LOAD_READER}
print(core.tn_python_version(), core.tn_python_address(), with_the_gil())"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output == f"{version} 0 an unknown line\n"
