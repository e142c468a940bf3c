"""The run on the GPU machine. The wheels, their tests, CuPy and the sanitizer are all toys here;
`nox -s gpu_check` runs the real ones on the simulator."""

import io
import os
import re
import shutil
import signal
import subprocess
import sysconfig
import tarfile
import time
import venv
import zipfile

import psutil
import pytest

from gpu_check import pack, steps
from gpu_check.jobs import Job, run_jobs
from support.release import MACHINE, ROOT, one, read_json
from support.release.gpu_check import gpu_check
from tenure_release.errors import CheckFailed
from tenure_release.settings.platforms import is_free_threaded
from tenure_release.system.files import digest

pytestmark = pytest.mark.slow

ABI = "cp314-cp314t" if is_free_threaded() else "cp311-abi3"
TAG = f"{ABI}-manylinux_2_28_{MACHINE}"
WHEEL = {
    "tenure/__init__.py": "show_config, TenureError = print, LookupError",
    "tenure/_backends/cuda/libraries.py": "import os\ndef require_library(name):\n"
    "    if name == os.environ.get('LACKS'): raise LookupError(f'it needs {name}')",
    "_tenure_pytest.py": "",
    "tenure-1.dist-info/METADATA": "Name: tenure\nVersion: 1\nRequires-Dist: numpy>=2\n"
    'Requires-Dist: cupy-cuda13x[ctk]>=14.1; extra == "cu13"\n',
}
CUPY = """
import os
from unittest.mock import MagicMock
__version__, cuda, arange = os.environ.get("CUPY", "14.2.0"), MagicMock(), MagicMock()
cuda.driver.get_build_version.return_value = int(os.environ.get("CUDA", 13020))
"""
SANITIZER = """#!/bin/sh
while [ "${1#--}" != "$1" ]; do shift; done
case "$*" in *stray*) echo "========= $CONTROL"; exit 9 ;; esac
"$@"
echo "========= ERROR SUMMARY: $ERRORS errors"
exit $((ERRORS * 9))
"""
SOURCE = {
    "pyproject.toml": "[tool.pytest]\nstrict_markers = true",  # or one around TMPDIR would count
    "ci/matrix.toml": """
copy = ["tests", "pyproject.toml"]
profile.release.pytest = ["tests/library", "--maxfail=1"]
mode.guard = { environment = { TENURE_GUARD = "1" }, pytest = ["-k", "mode"] }
cell = [{ name = "cu12-real", pytest = [] }, { name = "cu13-real", pytest = [] }]
""",
    "tests/probe.py": "import os\n"
    "find_gpu = lambda: (os.environ.get('DEVICE', 'real'), os.getenv('CARD', 'a toy card'))",
    "tests/benchmarks.py": """
import json, sys
row = {"name": "speed", "measured": "3", "met": False, "ratio": 3, "target": 1}
json.dump({"targets": [row]}, open(sys.argv[-1], "w"))
sys.exit(1)
""",
    "tests/library/storage/test_cupy_operations.py": """
import os, subprocess, sys
def test_mode():
    assert (os.environ["MATRIX_MODE"] == "guard") == ("TENURE_GUARD" in os.environ)
def test_child_has_the_packages_in_site_packages():
    code = "import cupy, site, tenure; assert cupy.__file__.startswith(*site.getsitepackages())"
    subprocess.run([sys.executable, "-I", "-c", code + "; tenure.TenureError"], check=True)
""",
}
HANG = """
import subprocess, time
def test_first(): pass
def test_hang():
    child = subprocess.Popen(["sh", "-c", "trap '' ABRT TERM; exec sleep 100"])
    open({!r}, "w").write(str(child.pid))
    time.sleep(100)
def test_never(): pass
"""


class GpuMachine:
    """A machine whose Python is a venv without pip, and a pack for it."""

    def __init__(self, folder):
        self.out, self.dist, self.pack = folder / "out", folder / "dist", folder / "check.pyz"
        venv.create(folder / "venv", symlinks=True)
        self.python = folder / "venv/bin/python"
        self.packages = one(folder, "venv/lib/*/site-packages")
        (self.packages / "tools.pth").write_text(sysconfig.get_path("purelib"))
        (self.packages / "cupy.py").write_text(CUPY)
        (self.packages / "numpy.py").write_text("__version__ = '2.5.2'")
        (self.packages / "tenure").mkdir()
        (self.packages / "tenure/__init__.py").write_text("raise ImportError('an old copy')")
        (folder / "compute-sanitizer").write_text(SANITIZER)
        (folder / "compute-sanitizer").chmod(0o755)
        self.env = os.environ | {"PATH": f"{folder}:{os.defpath}", "TMPDIR": str(folder)}
        self.env |= {"CONTROL": "Invalid __global__ write", "ERRORS": "0", "TENURE_GUARD": "1"}
        self.dist.mkdir()
        self.build()

    def build(self, **tests):
        for name, files in {"tenure": WHEEL, "tenure_cu12": {}, "tenure_cu13": {}}.items():
            with zipfile.ZipFile(self.dist / f"{name}-1-{TAG}.whl", "w") as wheel:
                for path, text in files.items():
                    wheel.writestr(path, text)
        with tarfile.open(self.dist / "tenure-1.tar.gz", "w:gz") as sdist:
            more = {f"tests/library/{name}.py": text for name, text in tests.items()}
            for path, text in (SOURCE | more).items():
                member = tarfile.TarInfo(f"tenure-1/{path}")
                member.size = len(text)
                sdist.addfile(member, io.BytesIO(text.encode()))
        pack.write_pack({file.name: file for file in self.dist.iterdir()}, self.pack)

    def run(self, *options, **variables):
        command = self.python, self.pack, "--out", self.out
        return gpu_check(*options, command=command, env=self.env | variables)

    def result(self):
        return read_json(self.out / "result.json")

    def steps(self):
        return {step["name"]: step for step in self.result()["steps"]}

    def statuses(self):
        return {name: step["status"] for name, step in self.steps().items()}


@pytest.fixture
def machine(tmp_path):
    return GpuMachine(tmp_path)


def wait_until(condition):
    limit = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < limit
        time.sleep(0.05)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_steps_run_in_order_and_a_missed_target_fails_nothing(machine):
    before = set(machine.packages.iterdir())
    run = machine.run().assert_ok()
    order = ["suite", "benchmark", "guard", "sanitizer"]
    assert re.findall(r"(\w+): started", run.stderr) == order
    assert machine.statuses() == dict.fromkeys(order, "passed")
    assert [len(step["cases"]) for step in machine.steps().values()] == [2, 0, 1, 2]
    assert "MISSED: speed" in run.stdout.partition("Speed")[2]

    wheels = (one(machine.dist, pattern) for pattern in ("tenure-*.whl", "*cu13*"))
    assert machine.result()["subject"]["wheels"] == {each.name: digest(each) for each in wheels}
    logs = {f"{name}.log" for name in (*order, "config")}
    assert {each.name for each in machine.out.iterdir()} == {"result.json", *logs}
    assert set(machine.packages.iterdir()) == before


def test_steps_that_run_apart_add_up_only_for_the_same_wheels(machine):
    machine.run("--step=guard", CUDA="12090").assert_ok()
    machine.run("--step=benchmark", CUDA="12090").assert_ok()
    machine.run("--step=benchmark").assert_refused(2, "other wheels")
    assert machine.result()["subject"]["variant"] == "cu12"
    assert machine.statuses() == {"benchmark": "passed", "guard": "passed"}


def test_steps_from_another_machine_are_not_credited_to_this_one(machine):
    machine.run("--step=benchmark").assert_ok()
    machine.run("--step=guard", CARD="another card").assert_refused(2, "another machine")
    assert machine.result()["machine"]["description"] == "a toy card"


def test_machines_plugins_stay_out_of_a_pytest_that_a_test_starts(machine):
    (plugin := machine.packages / "meddler-1.dist-info").mkdir()
    (plugin / "METADATA").write_text("Name: meddler\nVersion: 1\n")
    (plugin / "entry_points.txt").write_text("[pytest11]\nmeddler = meddler\n")
    (machine.packages / "meddler.py").write_text("raise ImportError('it is for an older pytest')")
    command = "[sys.executable, '-m', 'pytest', '--collect-only', __file__]"
    machine.build(
        test_child=f"import subprocess, sys\ndef test_it(): subprocess.check_call({command})"
    )
    machine.run("--step=suite").assert_ok()


def test_old_pytest_is_no_failure_of_the_wheels(machine):
    (machine.packages / "pytest.py").write_text("__version__ = '8.4.2'")
    machine.run().assert_refused(2, "has pytest 8.4.2")
    assert not list(machine.out.iterdir())


def test_crash_failure_and_skip_each_cost_no_other_file(machine):
    machine.build(
        test_crash="import os\ndef test_abort(): os.abort()",
        test_exit="import atexit, os\ndef test_it(): atexit.register(os._exit, 3)",
        test_wrong="def test_sum(): raise ValueError(chr(0xDC80))",
        test_skip="import pytest\ndef test_skip(): pytest.skip()",
    )
    run = machine.run("--step=suite", "--jobs=2")
    assert (run.status, machine.statuses()) == (1, {"suite": "failed"})
    assert "3 of 6 tests passed, and 4 failed" in run.stdout
    for text in "test_abort: it crashed", "status 3", r"test_sum: ValueError: \udc80", "skipped: ":
        assert text in run.stdout


def test_file_that_cannot_be_collected_fails(machine):
    machine.build(test_broken="import no_such_module")
    assert (machine.run("--step=suite").status, machine.statuses()) == (1, {"suite": "failed"})
    assert "no_such_module" in (machine.out / "suite.log").read_text()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_run_that_is_ended_tells_how_far_it_came(number, machine, tmp_path):
    marker = tmp_path / "pid"
    machine.build(test_hang=HANG.format(str(marker)))
    command = [machine.python, machine.pack, "--out", machine.out]
    with subprocess.Popen(command, env=machine.env) as runner:
        try:
            wait_until(lambda: marker.exists() and marker.read_text())
            group = os.getpgid(sleeper := int(marker.read_text()))
            if number == signal.SIGKILL:
                wait_until(lambda: "test_hang" in "".join(machine.steps()["suite"]["running"]))
        finally:
            runner.send_signal(number)
    if number == signal.SIGKILL:
        os.killpg(group, signal.SIGKILL)
    else:
        assert "in test_hang" in (machine.out / "suite.log").read_text()  # its stack
    wait_until(lambda: has_ended(sleeper))
    suite = machine.steps()["suite"]
    assert (machine.statuses(), suite["selected"]) == ({"suite": "cut off"}, 5)
    assert "tests/library/test_hang.py::test_hang" in suite["running"]
    assert "test_first" in [case["name"] for case in suite["cases"]]


def test_step_with_no_time_left_is_cut_off(machine):
    assert machine.run("--minutes=0.0001").status == 1
    assert list(machine.statuses().values()) == ["cut off"] * 4


@pytest.mark.parametrize(
    ("variables", "status", "words"),
    [
        ({"ERRORS": "1"}, "failed", "ERROR SUMMARY: 1"),
        ({"CONTROL": "Error: Device not supported"}, "not run", "Device not supported"),
        ({"DEVICE": "simulated"}, "not run", "needs a real GPU"),
    ],
)
def test_sanitizer_passes_only_where_it_works_and_finds_nothing(variables, status, words, machine):
    assert machine.run("--step=sanitizer", **variables).status == 1
    assert machine.statuses() == {"sanitizer": status}
    assert words in (machine.out / "result.json").read_text()


@pytest.mark.parametrize(
    ("options", "variables", "cause"),
    [
        ((), {"CUPY": "14.0.1"}, "has cupy 14.0.1, and Tenure needs >=14.1"),
        ((), {"CUDA": "none"}, "cannot import cupy"),
        ((), {"CUDA": "11080"}, "CuPy is for cu11"),
        (("cu12",), {}, "CuPy is for cu13, not cu12"),
        ((), {"DEVICE": "none"}, "a toy card"),
        ((), {"LACKS": "NCCL"}, "it needs NCCL"),
    ],
)
def test_unfit_machine_is_refused_before_any_step(options, variables, cause, machine):
    machine.run(*options, **variables).assert_refused(2, cause)
    assert not list(machine.out.iterdir())


def test_checkout_runs_its_dist_without_a_pack(machine):
    (machine.dist / "tenure-1-cp399-cp399t-manylinux_2_28_riscv64.whl").touch()  # for others
    command = machine.python, ROOT / "ci/gpu-check", "cu13", "--dist", machine.dist
    run = gpu_check("--step=guard", command=command, env=machine.env | {"DEVICE": "simulated"})
    assert (run.status, "guard: passed" in run.stdout) == (1, True)
    assert (
        read_json(machine.dist / "gpu-check-cu13/result.json")["machine"]["device"] == "simulated"
    )


def test_damaged_pack_is_refused(machine):
    machine.pack.write_bytes(machine.pack.read_bytes().replace(b"Name: tenure", b"Name: tenurf"))
    machine.run().assert_refused(2, "is damaged")


def test_pack_past_its_limit_is_refused_and_the_old_one_stays(machine, tmp_path):
    before = machine.pack.read_bytes()
    (tmp_path / "big.whl").write_bytes(bytes(20 * 2**20))
    with pytest.raises(CheckFailed, match=r"must be under 20\.0 MiB"):
        pack.write_pack({"big.whl": tmp_path / "big.whl"}, machine.pack)
    assert machine.pack.read_bytes() == before


def shell(folder, name, script, **more):
    return Job([shutil.which("sh"), "-c", script], folder, os.environ, folder / name, **more)


def test_deadline_ends_a_whole_group_and_starts_nothing_more(tmp_path):
    first = shell(tmp_path, "first", "trap '' ABRT; sleep 100 & echo $!; wait")
    second = shell(tmp_path, "second", "true")
    run_jobs([first, second], time.monotonic() + 2)
    wait_until(lambda: has_ended(int(first.output())))
    assert (first.status, second.status, second.log.exists()) == (None, None, False)


def test_silent_job_makes_way_for_the_next(tmp_path):
    jobs = [shell(tmp_path, "silent", "exec sleep 100"), shell(tmp_path, "next", "exit 3")]
    run_jobs(jobs, time.monotonic() + 60, hang_seconds=1)
    assert [job.status for job in jobs] == [None, 3]


def test_jobs_share_the_cores_except_one_that_must_be_alone(tmp_path):
    meet = "touch {}; until [ -e {} ]; do sleep 0.05; done; sleep 0.2; touch {}-ended"
    jobs = [shell(tmp_path, f"{a}.log", meet.format(a, b, a)) for a, b in ("ab", "ba")]
    alone = "[ -e a-ended -a -e b-ended ] && sleep 0.2 && [ ! -e c ]"
    jobs += [shell(tmp_path, "alone.log", alone, alone=True), shell(tmp_path, "c.log", "touch c")]
    run_jobs(jobs, time.monotonic() + 60, at_once=4)
    assert [job.status for job in jobs] == [0] * 4


def test_steps_name_the_files_that_they_mean():
    def files_with(pattern):
        files = (*ROOT.glob("tests/library/**/*.py"), *ROOT.glob("tests/memory/**/*.py"))
        texts = {str(each.relative_to(ROOT)): each.read_text() for each in files}
        on_a_gpu = r"def test_\w+\([^)]*\b(place|gpu)\b"
        return {
            name
            for name, text in texts.items()
            if re.search(pattern, text) and re.search(on_a_gpu, text)
        }

    # The leak checks in tests/support read no outside counter in guard mode.
    always = r"\bassert_no_leaks\(|\bsweep_failures\(|MemGetInfo|memGetInfo"
    assert files_with(always) == set(steps.ALONE_IN_GUARD_MODE)
    assert files_with(always + r"|assert_leak_free|assert_survives_failures") == set(steps.ALONE)
    assert set(steps.UNDER_THE_SANITIZER) <= files_with("def test_")
