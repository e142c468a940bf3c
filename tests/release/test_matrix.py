"""The matrix never calls anything but a pass a pass."""

import pytest

from support.release import edit, one, read_json, release
from tenure_release.files import digest


def cells(root, pattern):
    evidence = read_json(root / f"dist/evidence/{digest(one(root, pattern))}.matrix.json")
    return {
        cell["name"]: (cell["device"], cell["status"], cell["detail"]) for cell in evidence["cells"]
    }


def test_cells_say_what_ran_on_what_and_why_not(built):
    assert cells(built, "dist/*gpu*.whl") == {
        "gpu-simulated": ("simulated", "passed", "2 tests"),
        "gpu-real": ("real", "not run", "no <driver> here"),
    }


def test_simulator_on_the_callers_path_is_not_taken_for_a_gpu(built, tmp_path):
    (tmp_path / "demo-driver").touch()
    release("matrix", "gpu", cwd=built, LD_LIBRARY_PATH=tmp_path).assert_ok()
    status = cells(built, "dist/*gpu*.whl")["gpu-real"][1:]
    assert status == ("not run", "the device here is simulated")


FAULTS = {
    "failure": ("def test_it(): assert False", "1 of 1 tests failed"),
    "skip": (
        "import pytest\ndef test_a(): pass\ndef test_b(): pytest.skip()",
        "1 of 2 tests were skipped",
    ),
    "empty": ("", "no test was selected"),
    "crash": ("import os\ndef test_it(): os.abort()", "crashed"),
    "quiet-exit": ("import os\ndef test_it(): os._exit(0)", "it left no report"),
    "crash-at-exit": ("import atexit, os\ndef test_it(): atexit.register(os.abort)", "crashed"),
}


def test_every_kind_of_fault_fails_its_cell(demo):
    with (demo / "ci/matrix.toml").open("a") as settings:
        for name, (source, _) in FAULTS.items():
            (demo / f"checks/{name}.py").write_text(source)
            settings.write(f'[[cell]]\nname = "{name}"\nvariant = "cpu"\ndevice = "real"\n')
            settings.write(f'pytest = ["checks/{name}.py"]\n')
    release("build", "cpu", cwd=demo).assert_ok()
    release("matrix", "cpu", cwd=demo).assert_refused(1, "the matrix failed")
    results = cells(demo, "dist/*.whl")
    assert results["cpu"][1] == "passed"
    for name, (_, reason) in FAULTS.items():
        assert results[name][1] == "failed"
        assert reason in results[name][2]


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


def test_hang_fails_its_cell(demo):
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
