"""Arm and free-threaded Python, from the index to a verified candidate. On x86-64, Arm is qemu."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from support.release import MACHINE, ROOT, commit, edit, read_json, release
from support.release.demo import demo, fresh_demo, manager  # noqa: F401
from tenure_release.environments.interpreters import require_python
from tenure_release.environments.venvs import Environment, cached_downloads
from tenure_release.rehearsal.index import loopback_index
from tenure_release.system.files import cache_folder

ON_ARM = MACHINE == "aarch64"

INSTALLED = """
import importlib.metadata, sys, tenure, tenure_cu13
for name in "tenure", "tenure-cu13":
    print(importlib.metadata.distribution(name).read_text("WHEEL").partition("Tag: ")[2].split()[0])
print(tenure.linalg.solve([[2.0]], [3.0])[0], getattr(sys, "_is_gil_enabled", lambda: True)())
"""


def output(*command, **variables):
    env = os.environ | variables
    return subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout


def find_python(version, architecture):
    if architecture == MACHINE:
        return require_python(version).path
    prepare = sys.executable, ROOT / "ci/modes.py", "aarch64", cache_folder() / "modes/aarch64"
    setup = json.loads(output(*prepare, MATRIX_PYTHON=version))
    assert "python" in setup, setup
    return ROOT / setup["python"]


@pytest.fixture(scope="module")
def index(tmp_path_factory, every_wheel):
    folder = tmp_path_factory.mktemp("index")
    with loopback_index(folder) as server:
        for wheel in every_wheel.glob("*.whl"):
            shutil.copy(wheel, folder / "packages")
        yield f"{server.index}simple/"


@pytest.mark.parametrize("architecture", sorted({"aarch64", MACHINE}))
@pytest.mark.parametrize(("version", "abi"), [("3.12", "cp311-abi3"), ("3.14t", "cp314-cp314t")])
def test_pip_picks_the_wheel_for_its_processor_and_python(
    index, tmp_path, architecture, version, abi
):
    python = find_python(version, architecture)
    pins = ROOT / "ci/constraints.txt"
    others = cached_downloads("NumPy", ["numpy"], pins, python)
    environment = Environment.create(tmp_path / "environment", python)
    environment.install("--index-url", index, "--find-links", others, "tenure-cu13", to="install")
    tag = f"{abi}-manylinux_2_28_{architecture}"
    gil = str(not version.endswith("t"))
    assert output(environment.python, "-c", INSTALLED).split() == [tag, tag, "1.5", gil]


CELLS = """
[mode.aarch64]
prepare = "ci/modes.py"
architecture = "aarch64"
[[cell]]
name = "cpu"
variant = "cpu"
device = "real"
python = ["3.14t"]
pytest = ["checks/installed.py"]
[[cell]]
name = "gpu-simulated"
variant = "gpu"
device = "simulated"
mode = ["aarch64"]
pytest = ["checks/installed.py"]
"""


def test_candidate_with_every_kind_of_wheel_verifies_and_says_how_each_was_tested(demo, manager):  # noqa: F811
    for name in "packaging/build.toml", "ci/modes.py":
        shutil.copy(ROOT / name, demo / name)
    shutil.copytree(ROOT / "ci/emulation", demo / "ci/emulation", ignore=lambda *_: ["__pycache__"])
    edit(demo / "packaging/build.toml", '["release", "src/leaks"]', "[]")
    for name in "pyproject.toml", "packaging/gpu/pyproject.toml":
        edit(demo / name, '"py3"', '"cp311"')
    edit(demo / "ci/matrix.toml", "pins =", "fetch-pythons = true\npins =")
    with (demo / "ci/matrix.toml").open("a") as settings:
        settings.write(CELLS)
    commit(demo)
    options = ("--number", 1, "--base-url", "https://example.org/")
    release("rc", *options, cwd=demo, GNUPGHOME=manager[0].home).assert_ok()

    candidate = demo / "dist/rc/1.0-rc1"
    wheels = read_json(candidate / "manifest.json")["distributions"]
    wheels = [each for each in wheels if each["kind"] != "sdist"]
    tested = {each["file"]: each["tested_on"] for each in wheels}
    assert (len(wheels), all(each["reproducible"] for each in wheels)) == (8, True)
    assert tested[f"tenure_demo-1.0-cp314-cp314t-manylinux_2_28_{MACHINE}.whl"]
    call = (demo / "dist/rc/1.0-rc1.record/vote.md").read_text()
    for file in (name for name, places in tested.items() if not places):
        assert "@" + file.removesuffix(".whl").partition("-1.0-")[2] in call

    run = release("verify", candidate, "--keys", demo / "release/KEYS", "--profile=release")
    reply = " ".join(run.assert_ok().stdout.split())
    hardware = "simulated" if ON_ARM else "emulated, simulated"
    assert f"cell gpu-simulated-aarch64 ({hardware} device): 3 tests" in reply
    said = ["tests were emulated" in reply, "passed on an emulated processor" in call]
    assert said == [not ON_ARM] * 2
