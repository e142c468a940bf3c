"""The matrix never calls anything but a pass a pass."""

import contextlib
import dataclasses
import json
import re
import shlex
import shutil
import sys

import psutil
import pytest

from support.release import MACHINE, OTHER_MACHINE, add_cell, edit, one, read_json, release
from support.release.wheels import add_member
from tenure_release.candidate.requirements import has_matrix_result
from tenure_release.evidence.results import (
    BuildEvidence,
    MatrixEvidence,
    load_evidence,
    save_evidence,
)
from tenure_release.settings.project import load_project
from tenure_release.system.files import digest


def results(root, pattern="dist/*.whl"):
    return {cell.name: cell for cell in load_evidence(one(root, pattern), MatrixEvidence).cells}


def cells(root, pattern):
    found = results(root, pattern).values()
    return {cell.name: (cell.device, cell.status, cell.detail) for cell in found}


def matrix(root, *options):
    release("build", "cpu", cwd=root).assert_ok()
    return release("matrix", "cpu", *options, cwd=root)


def test_cells_say_what_ran_on_what_and_why_not(built):
    assert cells(built, "dist/*gpu*.whl") == {
        "gpu-simulated": ("simulated", "passed", "3 tests"),
        "gpu-real": ("real", "not run", "no <driver> here"),
    }


def test_simulator_on_the_callers_path_is_not_taken_for_a_gpu(built, tmp_path):
    (tmp_path / "demo-driver").touch()
    run = release("matrix", "gpu", cwd=built, LD_LIBRARY_PATH=tmp_path).assert_ok()
    assert re.search(r"gpu-real .* not run .* the device here is simulated", run.stdout)


FAULTS = {
    "failure": ("def test_it(): assert False", "1 of 1 tests failed"),
    "skip": (
        "import pytest\ndef test_a(): pass\ndef test_b(): pytest.skip()",
        "1 of 2 tests were skipped",
    ),
    "expected-failure": ("import pytest\ndef test_it(): pytest.xfail()", "were skipped"),
    "early-end": (
        "import pytest\ndef test_a(): pass\ndef test_b(): pytest.exit('', 0)",
        "stopped after 1 of 2 tests",
    ),
    "runaway": (
        "import time\ndef test_it(): held = b'x' * 2**29; time.sleep(60)",
        "over its cap of 300 MiB",
    ),
    "empty": ("", "no test was selected"),
    "crash": ("import os\ndef test_it(): os.abort()", "was in checks/crash.py::test_it"),
    "quiet-exit": ("import os\ndef test_it(): os._exit(0)", "it left no report"),
    "crash-at-exit": ("import atexit, os\ndef test_it(): atexit.register(os.abort)", "crashed"),
}


def test_every_kind_of_fault_fails_its_cell(demo):
    edit(demo / "ci/matrix.toml", "pins =", "memory-mib = 300\npins =")
    for name, (source, _) in FAULTS.items():
        add_cell(demo, name, source)
    run = matrix(demo, "--seed", 7)
    run.assert_refused(1, "the matrix failed")
    found = results(demo)
    assert found["cpu"].status == "passed"
    for name, (_, reason) in FAULTS.items():
        assert (found[name].status, reason in found[name].detail) == ("failed", True), found[name]
        assert f"tenure-release matrix --profile quick --cell {name} --seed 7\n" in run.stderr


def test_printed_command_repeats_the_failure(demo, tmp_path):
    add_cell(demo, "odd", "import os\ndef test_it(): assert os.environ['MATRIX_SEED'] == 'even'")
    dist = ("--dist", tmp_path / "built; files")
    release("build", "cpu", *dist, cwd=demo).assert_ok()
    first = release("matrix", "cpu", *dist, cwd=demo)
    seed, command = re.search(r"seed was (\d+). To repeat it: (.*)", first.stderr).groups()
    again = release(*shlex.split(command)[1:], cwd=tmp_path)  # with no checkout
    again.assert_refused(1, f"assert '{seed}' == 'even'")


STARTS_A_CHILD = """
import os, pathlib, subprocess, time
def test_it():
    child = subprocess.Popen(["sleep", "600"], start_new_session={hangs})
    pathlib.Path({file!r}).write_text(str(child.pid))
    time.sleep(600) if {hangs} else os.abort()
"""


@pytest.mark.parametrize(("hangs", "ending"), [(True, "timed out after 8 s"), (False, "crashed")])
def test_hang_or_crash_shows_where_it_was_and_leaves_no_process(demo, tmp_path, hangs, ending):
    add_cell(demo, "bad", STARTS_A_CHILD.format(file=str(tmp_path / "pid"), hangs=hangs))
    edit(demo / "ci/matrix.toml", "timeout-seconds = 120", "timeout-seconds = 8")
    matrix(demo, "--cell", "bad").assert_refused(1, ending, 'bad.py", line 6 in test_it', "--seed")
    with contextlib.suppress(psutil.NoSuchProcess):
        assert psutil.Process(int((tmp_path / "pid").read_text())).status() == psutil.STATUS_ZOMBIE


AXES = """
[dependencies]
old = ["psutil==7.0.0"]
[mode.flagged]
environment = {{ FLAG = "on" }}
[mode.launched]
prepare = "checks/prepare.py"
[mode.absent]
prepare = "checks/prepare.py"
[mode.other-build]
rebuild = {{ CFLAGS = "-Danswer=other_answer" }}
[[cell]]
name = "modes"
variant = "cpu"
device = "real"
mode = ["flagged", "launched", "absent", "other-build"]
pytest = ["checks/modes.py"]
[[cell]]
name = "versions"
variant = "cpu"
device = "real"
python = ["{python}", "3.99"]
dependencies = ["old"]
requires = ["psutil"]
pytest = ["checks/installed.py"]
"""

PREPARE = """
import json, sys
answers = {"absent": {"missing": "no such tool"}, "launched": {"launcher": ["env", "FLAG=on"]}}
print(json.dumps(answers[sys.argv[1]]))
"""

MODES = """
import ctypes, os, subprocess, sys, sysconfig
def test_it():
    if os.environ["MATRIX_MODE"] == "other-build":
        assert ctypes.CDLL(sysconfig.get_path("platlib") + "/demo/libanswer.so").other_answer
    else:
        assert os.environ.pop("FLAG") == "on"
    if os.environ["MATRIX_MODE"] == "launched":
        subprocess.run([sys.executable, "-c", "import os, pytest; os.environ['FLAG']"], check=True)
"""


def test_each_axis_reaches_its_cell_and_its_evidence(demo):
    python = "{}.{}".format(*sys.version_info)
    with (demo / "ci/matrix.toml").open("a") as settings:
        settings.write(AXES.format(python=python))
    (demo / "checks/prepare.py").write_text(PREPARE)
    (demo / "checks/modes.py").write_text(MODES)
    table = matrix(demo).assert_ok().stdout
    found = results(demo)
    assert {name: (cell.status, cell.rebuilt) for name, cell in found.items()} == {
        "cpu": ("passed", False),
        "modes-flagged": ("passed", False),
        "modes-launched": ("passed", False),
        "modes-absent": ("not run", False),
        "modes-other-build": ("passed", True),
        f"versions-py{python}-old": ("passed", False),
        "versions-py3.99-old": ("not run", False),
    }
    assert found[f"versions-py{python}-old"].packages["psutil"] == "7.0.0"
    assert re.search(r"modes-other-build +real +a rebuild +passed", table)
    assert re.search(r"modes-absent .* not run .* no such tool", table)


def test_failure_to_start_an_emulator_is_cleared_by_an_emulated_pass(demo, tmp_path):
    with (demo / "ci/matrix.toml").open("a") as settings:
        settings.write(AXES.format(python="3.98"))
    answer = tmp_path / "answer"
    (demo / "checks/prepare.py").write_text(f"print(open({str(answer)!r}).read())")
    (demo / "checks/modes.py").write_text("def test_it(): pass")
    options = ("--cell=modes-launched", "--seed=1")
    answer.write_text("cut short")
    matrix(demo, *options).assert_refused(1, "did not end with its line of JSON")
    answer.write_text('{"emulated": true}')
    release("matrix", *options, cwd=demo).assert_ok()
    assert results(demo)["modes-launched"].status == "passed"


def test_soak_goes_on_with_new_seeds_until_one_fails(demo):
    add_cell(demo, "third", "import os\ndef test_it(): assert os.environ['MATRIX_SEED'] != '12'")
    run = matrix(demo, "--profile=soak", "--duration=1h", "--seed=10")
    run.assert_refused(1, "--cell third --seed 12 --duration 0")
    assert results(demo)["third"].runs == 3
    release("matrix", "--profile=soak", "--duration=0", "--cell=cpu", cwd=demo).assert_ok()


@pytest.mark.parametrize(
    ("options", "status", "expected"),
    [
        ("--cell nothing*", 2, "no cell named"),
        ("cpu --cell gpu-*", 2, "an empty selection is no pass"),
        ("--cell gpu-real", 1, "that is no pass"),
        ("--shard 4/4", 2, "3 cells cannot make 4 shards"),
        ("--shard 0/2", 2, "not a shard"),
        ("--seed -1", 2, "not a number"),
        ("--profile soak", 2, "--duration"),
        ("--duration 1h", 2, "--profile soak"),
        ("--profile soak --duration soon", 2, "not a time"),
        ("--merge dist --cell cpu", 2, "takes only"),
        ("--merge dist", 2, "run.json"),
        ("--dist dist/rc/1.0-rc1", 2, "is a candidate"),
    ],
)
def test_request_that_tests_nothing_is_refused(built, options, status, expected):
    release("matrix", *options.split(), cwd=built).assert_refused(status, expected)


def test_evidence_from_before_profiles_still_opens(built):
    wheel = one(built, "dist/*gpu*.whl")
    path = built / f"dist/evidence/{digest(wheel)}.matrix.json"
    kept = ("schema", "file", "sha256", "sdist_sha256", "installed")
    cell = {"name": "gpu-real", "device": "real", "status": "passed", "detail": "2 tests"}
    old = {key: read_json(path)[key] for key in kept} | {"python": "3.11.7", "packages": {}}
    path.write_text(json.dumps(old | {"cells": [cell]}))
    assert load_evidence(wheel, MatrixEvidence).passed_on("real")


def test_cells_own_requirements_are_installed_only_if_it_can_run(demo):
    (demo / "checks/needy.py").write_text("import psutil\ndef test_it(): assert psutil.pids()")
    with (demo / "ci/matrix.toml").open("a") as settings:
        for device, needs in ("simulated", "psutil"), ("real", "pytest<0"):
            settings.write(f'[[cell]]\nname = "needy-{device}"\nvariant = "gpu"\n')
            settings.write(f'device = "{device}"\nrequires = ["{needs}"]\n')
            settings.write('pytest = ["checks/needy.py"]\n')
    release("build", "cpu", "gpu", cwd=demo).assert_ok()
    release("matrix", "gpu", cwd=demo).assert_ok()
    found = cells(demo, "dist/*gpu*.whl")
    assert (found["needy-simulated"][1], found["needy-real"][1]) == ("passed", "not run")


def test_probe_that_hangs_fails_its_cell(demo):
    (demo / "checks/probe.py").write_text("import time\ntime.sleep(600)")
    edit(demo / "ci/matrix.toml", "timeout-seconds = 120", "timeout-seconds = 1")
    release("build", "cpu", cwd=demo).assert_ok()
    release("matrix", "cpu", cwd=demo).assert_refused(1, "timed out")


def test_wheel_of_an_older_source_is_not_tested(built):
    edit(built / "answer.c", "2 *", "3 *")
    release("sdist", cwd=built).assert_ok()
    release("matrix", cwd=built).assert_refused(1, "was not built from this", "build cpu")


@pytest.mark.parametrize("pattern", ["*.tar.gz", "*gpu*.whl"])
def test_missing_file_says_what_to_build(built, pattern):
    one(built / "dist", pattern).unlink()
    release("matrix", cwd=built).assert_refused(2, "tenure-release build")


def add_wheel(root, tag):
    """Give the cpu variant one more wheel, which is a copy of its own under other tags."""
    wheel = one(root, f"dist/tenure_demo-*-py3-none-*{MACHINE}.whl")
    copy = add_member(shutil.copy(wheel, wheel.with_name(f"tenure_demo-1.0-{tag}.whl")), tag, "")
    build = load_evidence(wheel, BuildEvidence)
    save_evidence(wheel.parent, dataclasses.replace(build, file=copy.name, sha256=digest(copy)))


def test_cell_tests_the_one_wheel_that_its_python_installs(built):
    add_wheel(built, f"py3-none-manylinux_2_28_{OTHER_MACHINE}")
    add_wheel(built, f"cp399-cp399t-manylinux_2_28_{MACHINE}")
    run = release("matrix", "--profile=release", cwd=built).assert_ok()
    assert "2 passed, 0 failed, 3 not run" in run.stdout
    assert cells(built, f"dist/tenure_demo-*-py3-none-*{MACHINE}.whl")["cpu"][1] == "passed"
    assert f"is for Linux {OTHER_MACHINE}" in cells(built, f"dist/*{OTHER_MACHINE}.whl")["cpu"][2]
    assert "cannot install the wheel" in cells(built, "dist/*cp399t*.whl")["cpu"][2]
    assert (built / f"dist/matrix/release/logs/cpu@py3-none-manylinux_2_28_{MACHINE}.log").exists()
    release("matrix", "--merge", "dist/matrix/release", cwd=built).assert_ok()
    project = load_project(built)
    assert has_matrix_result(project, project.policy, built / "dist")


def test_one_setting_gives_the_plain_cells_a_leak_check(demo):
    with (demo / "release/policy.toml").open("a") as policy:
        policy.write("[tests]\nleaks = true\n")
    add_cell(demo, "leaky", "import os\ndef test_it(): os.dup(1)")
    matrix(demo, "--cell=leaky").assert_refused(1, "a new leak in 1 test")
    assert [each.id for each in results(demo)["leaky"].leaks.new] == ["checks/leaky.py::test_it"]
