"""`tenure run --memory` under a real cgroup, with no swap: `nox -s memory_limit`."""

import json
import re
import textwrap

import pytest

from support import container

HEADER = "import os, time\nimport numpy as np\nMiB = 2**20\n"
AUTO = ("tenure", "run", "--memory", "auto")


@pytest.fixture
def run(tmp_path):
    def run(command, script, **options):
        (tmp_path / "job.py").write_text(HEADER + textwrap.dedent(script))
        (tmp_path / "scratch").mkdir(exist_ok=True)
        options = {"scratch": tmp_path / "scratch", **options}
        return container.run([*command, "job.py"], memory="200m", cwd=tmp_path, **options)

    return run


def test_job_that_the_kernel_kills_finishes_with_auto(run):
    script = """
        arrays = [np.full(40 * MiB, each, "u1") for each in range(7)]
        if not os.fork():
            os._exit(sum(int(array.min()) for array in arrays))
        for array in arrays:
            array += 1
        print(os.waitstatus_to_exitcode(os.wait()[1]), sum(int(array.max()) for array in arrays))
    """
    assert run(["python"], script).returncode == container.KILLED
    done = run(AUTO, script)
    assert (done.returncode, done.stdout) == (0, "21 28\n")
    assert 120 < int(re.search(r"limit of (\d+) MiB", done.stderr)[1]) <= 150


def test_spilled_pages_are_written_before_the_container_is_full(run):
    """Under cgroup v1, the kernel would leave them for half a minute."""
    script = """
        from _tenure_run import cgroups
        (group, *_), deadline = cgroups.limited(), time.monotonic() + 10
        size = group.room_and_dirty()[0] * 7 // 8
        array = np.ones(size, "u1")
        while group.room_and_dirty()[1] > size * 7 // 8 and time.monotonic() < deadline:
            time.sleep(0.02)
        print(time.monotonic() < deadline)
    """
    assert run(["tenure", "run", "--memory", "1MiB"], script).stdout == "True\n"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--tmpfs=/var/tmp", "--env=TMPDIR=/dev/shm"], " in /tmp"),
        (["--tmpfs=/tmp", "--read-only"], "no writable folder on a disk"),
    ],
)
def test_default_folder_is_never_a_tmpfs(options, said, run):
    done = run(AUTO, "print(np.ones(80 * MiB, 'u1').min())", scratch=None, options=options)
    assert (done.returncode, done.stdout, said in done.stderr) == (0, "1\n", True)


def test_full_disk_is_a_memory_error_and_every_array_can_still_be_written(run):
    script = """
        arrays = []
        for size in 9 * MiB, 300_000:
            try:
                while True:
                    arrays.append(np.empty(size, "u1"))
            except MemoryError:
                pass
        for array in arrays:
            array[:] = 1
        print(sum(map(len, arrays)) > 30 * MiB, all(array.min() for array in arrays))
    """
    command = ["tenure", "run", "--memory", "1MiB", "--spill", "/small"]
    done = run(command, script, options=["--tmpfs=/small:size=40m"])
    assert (done.returncode, done.stdout) == (0, "True True\n")
    assert done.stderr.count("No space left on device") == done.stderr.count("on a tmpfs") == 1


def test_supervisor_works_as_the_first_process(run):
    script = """
        import subprocess
        orphan = int(subprocess.check_output("sleep 0 >&- & echo $!", shell=True))
        while os.path.exists(f"/proc/{orphan}"):
            time.sleep(0.01)
        print(os.getppid(), flush=True)
        os.kill(1, 15)
        time.sleep(60)
    """
    done = run(AUTO, script)
    assert (done.returncode, done.stdout) == (128 + 15, "1\n")


def test_report_survives_a_kill_for_memory_and_names_the_line(run, tmp_path):
    script = """
        idle, rows = np.empty(500 * MiB, "u1"), []
        while True: rows.append(str(len(rows)) * 20)
    """
    done = run(["tenure", "run", "--report", "/var/tmp/r.json"], script)
    assert done.returncode == container.KILLED
    assert "the program was killed for lack of memory, last seen at job.py:6;" in done.stderr
    top = json.loads((tmp_path / "scratch/r.json").read_text())["tree"]["holders"][0]
    assert (top["source"][:10], top["estimated"] > 100 * 2**20) == ("while True", True)


def test_report_survives_a_kill_of_the_whole_container(run, tmp_path):
    script = """
        large = np.ones(110 * MiB, "u1")
        while not os.path.exists("/var/tmp/r.html"):
            time.sleep(0.01)
        os.kill(os.getppid(), 9)
        time.sleep(60)
    """
    done = run(["tenure", "run", "--report", "/var/tmp/r.html"], script, options=["--init"])
    page = (tmp_path / "scratch/r.html").read_text()
    assert done.returncode == container.KILLED
    assert "was still running" in page
    assert "large = np.ones" in page
