"""`tenure run --report` says what took the memory of a whole tree."""

import json
import os
import signal
import subprocess
import textwrap
from html.parser import HTMLParser
from pathlib import Path

import pytest

from _tenure_run.program.interpreter import calling

MiB = 2**20

pytestmark = [
    pytest.mark.slow,
    pytest.mark.unguarded,
    pytest.mark.not_in("asan", "tsan", because="their shadow memory is anonymous too"),
]

# `settle` returns once the supervisor has taken several samples, however busy the machine is.
HELPERS = """
import mmap, os, signal, time
import numpy as np

MiB = 2**20
SUPERVISOR = int(os.environ["TENURE_REPORT"].split("/")[2])

def wakeups():
    with open(f"/proc/{SUPERVISOR}/status") as file:
        return int(file.read().split("voluntary_ctxt_switches:")[1].split()[0])

def settle():
    enough = wakeups() + 6
    while wakeups() < enough:
        time.sleep(0.01)

def filled(size):
    return np.ones(size * MiB, "u1")

def hold(size):
    kept = filled(size)
    settle()

def unseen(size):
    pages = mmap.mmap(-1, size * MiB, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
    settle()
    return pages
"""


class Run:
    def __init__(self, folder, script, *options, name="r.json"):
        # The helpers pass for a part of the standard library, so their callers get the blame.
        library = Path(os.__file__).with_name("helpers.py")
        start = f"exec(compile({HELPERS!r}, '{library}', 'exec'))\nsettle()\n"
        source = start + textwrap.dedent(script)
        (folder / "job.py").write_text(source)
        command = calling("_tenure_run.cli", "main", ["run", "--report", name, *options, "job.py"])
        done = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, timeout=300, check=False
        )
        self.status, self.errors = done.returncode, done.stderr
        self.text = (folder / name).read_text()
        if name.endswith(".json") and self.text.startswith("{"):
            self.report = json.loads(self.text)
            self.tree = self.report["tree"]
            assert sum(row["bytes"] for row in self.tree["holders"]) == self.tree["peak"]["bytes"]

    def held(self, mark):
        """The holder whose line ends with this comment."""
        [row] = [row for row in self.tree["holders"] if row["source"].endswith(f"# {mark}")]
        return row


def about(size):
    return pytest.approx(size * MiB, abs=6 * MiB)


def test_line_that_holds_most_ranks_first_whichever_library_allocated(tmp_path):
    run = Run(
        tmp_path,
        """
        import ctypes
        malloc = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(("malloc", ctypes.pythonapi))
        small = filled(8)  # array
        ctypes.memset(malloc(90 * MiB), 1, 90 * MiB)  # malloc
        settle()
        """,
        *("--budget", "32MiB"),
    )
    assert (run.status, run.errors) == (0, "")
    assert run.tree["holders"][0] == run.held("malloc")
    assert (run.held("malloc")["bytes"], run.held("array")["bytes"]) == (about(90), about(8))
    assert run.report["lines"][0]["source"].endswith("# malloc")
    assert run.report["places"]["cpu"]["peak"] < 9 * MiB, "these are arrays, as they always were"


def test_memory_that_was_reserved_and_never_written_is_not_counted(tmp_path):
    run = Run(
        tmp_path,
        """
        idle = np.empty(3000 * MiB, "u1")  # idle
        idle[: 10 * MiB] = 1
        zeros = np.zeros(200 * MiB, "u1")  # only read
        zeros[::4096].sum()
        late = np.empty(60 * MiB, "u1")  # filled later
        settle()
        late[:] = 1
        settle()
        """,
    )
    assert run.tree["holders"][0] == run.held("filled later")
    found = [run.held(mark)["bytes"] for mark in ("idle", "only read", "filled later")]
    assert (found, run.held("idle")["untouched"]) == ([about(10), about(0), about(60)], about(2990))
    assert run.tree["peak"]["bytes"] < 200 * MiB


def test_growth_that_no_hook_sees_is_an_estimate_and_is_taken_back(tmp_path):
    run = Run(
        tmp_path,
        """
        gone = unseen(40)  # gone
        del gone
        settle()
        kept = unseen(70)  # kept
        """,
    )
    assert run.tree["holders"][0] == run.held("kept")
    assert (run.held("kept")["bytes"], run.held("kept")["estimated"]) == (about(70), about(70))
    assert not [
        row for row in run.tree["holders"] if "# gone" in row["source"] and row["bytes"] > MiB
    ]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_add_up_and_what_they_inherit_counts_once(method, tmp_path):
    run = Run(
        tmp_path,
        f"""
        import multiprocessing
        def work(barrier):
            own = filled(40)  # work
            barrier.wait(), settle(), barrier.wait()
        if __name__ == "__main__":
            shared = filled(60)  # shared
            context = multiprocessing.get_context({method!r})
            barrier = context.Barrier(2)
            workers = [context.Process(target=work, args=[barrier]) for _ in range(2)]
            [each.start() for each in workers], [each.join() for each in workers]
        """,
    )
    work, shared = run.held("work"), run.held("shared")
    assert (work["bytes"], work["processes"], shared["bytes"]) == (about(80), 2, about(60))
    workers = [each for each in run.tree["processes"] if each["role"] == f"{method}ed worker"]
    assert [40 * MiB <= each["at_peak"] < 80 * MiB for each in workers] == [True, True]
    assert run.tree["holders"][0] == work


def test_worker_that_runs_only_a_librarys_code_works_for_the_line_that_waits(tmp_path):
    run = Run(
        tmp_path,
        """
        import multiprocessing
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.apply(hold, [50])  # waits
        """,
    )
    assert run.held("waits")["bytes"] == about(50)
    assert "/numpy/" in run.held("waits")["via"]


def test_peak_tells_what_was_in_ram_from_what_spilled(tmp_path):
    run = Run(
        tmp_path,
        """
        idle = np.empty(300 * MiB, "u1")  # idle
        large = filled(150)  # large
        settle()
        """,
        *("--memory", "128MiB", "--spill", "."),
    )
    peak, large = run.tree["peak"], run.held("large")
    assert (large["bytes"], large["spilled"], peak["spilled"]) == (about(150),) * 3
    assert peak["anonymous"] <= run.tree["peak_anonymous"]["bytes"] < run.tree["limit"] == 128 * MiB
    line = large["line"].rpartition("/")[2]
    assert run.errors.count("\n") == 1
    assert " of a limit of 128 MiB; needed " in run.errors
    assert run.errors.endswith(f" spilled; {line} held 150 MiB; report in r.json\n")


@pytest.mark.parametrize(
    ("last", "status", "ending"),
    [
        ("os._exit(3)", 3, "exited with status 3"),
        ("os.kill(os.getpid(), 9)", -signal.SIGKILL, "killed by SIGKILL"),
        ("os.execvp('true', ['true'])", 0, "exited with status 0"),
    ],
)
def test_report_survives_an_abrupt_end(last, status, ending, tmp_path):
    run = Run(tmp_path, f"kept = filled(50)  # kept\nsettle()\n{last}")
    assert (run.status, run.tree["ending"], run.held("kept")["bytes"]) == (
        status,
        ending,
        about(50),
    )
    first = run.report["lines"][0]
    assert (first["live"], first["place"], first["source"][-6:]) == (50 * MiB, "cpu", "# kept")
    assert ("the program was killed by SIGKILL, last seen at job.py:" in run.errors) == (status < 0)


def test_peak_between_two_samples_is_seen(tmp_path):
    run = Run(
        tmp_path,
        """
        os.kill(SUPERVISOR, signal.SIGSTOP)
        idle = np.empty(1000 * MiB, "u1")
        filled(100)  # brief
        del idle
        os.kill(SUPERVISOR, signal.SIGCONT)
        settle()
        """,
    )
    assert run.tree["holders"][0] == run.held("brief")
    assert run.held("brief")["estimated"] == about(100)


@pytest.mark.thorough
def test_more_workers_than_there_are_records_are_all_counted_in_a_short_report(tmp_path):
    run = Run(
        tmp_path,
        """
        for number in range(1101):
            if not os.fork():
                if number == 1100:
                    last = filled(50)  # last
                    settle()
                os._exit(0)
            os.wait()
            number % 500 or settle()
        """,
    )
    processes = run.tree["processes"]
    assert (sum(each["count"] for each in processes), len(processes) < 210) == (1102, True)
    assert run.held("last")["bytes"] == about(50)


def test_record_is_not_cleared_under_a_process_that_only_looks_dead(tmp_path):
    """Once its first thread has exited, /proc shows a process as a zombie."""
    run = Run(
        tmp_path,
        """
        import ctypes, threading
        def go_on():
            settle(), settle(), settle()
            os._exit(7 * int(filled(2)[0]))
        if not os.fork():
            threading.Thread(target=go_on).start()
            settle()
            ctypes.CDLL(None).syscall({"x86_64": 60, "aarch64": 93}[os.uname().machine], 0)
        os._exit(os.waitstatus_to_exitcode(os.wait()[1]))
        """,
    )
    assert run.status == 7


def test_page_shows_the_users_text_as_text(tmp_path):
    run = Run(
        tmp_path,
        """
        import subprocess
        with subprocess.Popen(["sh", "-c", "read line # <img src=x>"], stdin=subprocess.PIPE):
            code = "a = np.ones(50 * MiB, 'u1'); settle(); os.kill(os.getpid(), 9)"
            exec(compile(code, "<script>\\x1b[2J", "exec"))
        """,
        name="r.html",
    )
    parser, tags = HTMLParser(), set()
    parser.handle_starttag = lambda tag, attributes: tags.update([tag, *dict(attributes)])
    parser.feed(run.text)
    assert not tags & {"script", "img", "link", "src", "href"}
    assert "&lt;script&gt;\\x1b[2J:1" in run.text
    assert "&lt;img src=x&gt;" in run.text
    assert run.errors[:-1].isprintable()


def test_file_that_the_program_made_at_the_reports_path_is_kept(tmp_path):
    run = Run(tmp_path, "open('r.json', 'w').write('mine')")
    assert (run.status, run.text, len(list(tmp_path.iterdir()))) == (0, "mine", 2)
    assert "no report was written" in run.errors
